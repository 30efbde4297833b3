package why

import (
	"strings"
	"testing"
)

func FuzzParseTarget(f *testing.F) {
	for _, seed := range []string{"pod/web-1", "Deployments.apps/web", "pdb/../x", "web", "/"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if target, err := ParseTarget(text); err == nil {
			if again, err := ParseTarget(target.String()); err != nil ||
				again != target || strings.ContainsAny(target.Name, "/?%") {
				t.Errorf("%q gave %v, and then %v, %v", text, target, again, err)
			}
		}
	})
}

var summaryCases = map[string]string{
	"HTTP probe failed with statuscode: 503":                                                                "HTTP 503",
	`Get "http://10.0.0.1:80/": dial tcp 10.0.0.1:80: connect: connection refused`:                          refused,
	`Get "http://10.0.0.1:80/": context deadline exceeded (Client.Timeout exceeded while awaiting headers)`: timedOut,
	`command timed out: "sleep 3" timed out after 1s`:                                                       timedOut,
	"context deadline exceeded (Client.Timeout or context cancellation while reading body)":                 stalledBody,
	`rpc error: exec: "/bin/absent": stat /bin/absent: no such file or directory: unknown`:                  noProgram,
	"password is hunter2": "",
}

func TestSummarizeProbe(t *testing.T) {
	for message, want := range summaryCases {
		if got := SummarizeProbe(message); got != want {
			t.Errorf("%s: got %q, want %q", message, got, want)
		}
	}
}

func FuzzSummarizeProbe(f *testing.F) {
	for message := range summaryCases {
		f.Add(message)
	}
	f.Fuzz(func(t *testing.T, message string) {
		summary := SummarizeProbe(message + " §")
		if strings.Contains(summary, "§") || len(SummarizeProbe(message)) > 40 {
			t.Errorf("the summary of %q repeats it", message)
		}
	})
}
