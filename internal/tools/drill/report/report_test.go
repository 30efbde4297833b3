package report

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/net/html"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

// hostile is what a probe might print.
const hostile = "</pre></svg>\"><script>alert(1)</script>]]>\x1b[2J\x00"

func sample() *Report {
	began := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	records := []timeline.Record{
		{Time: began, Kind: timeline.PodReady},
		{
			Time:      began.Add(time.Second),
			Kind:      timeline.HookFailed,
			Container: "app",
			Reason:    "preStop",
			Message:   hostile,
		},
	}
	r := &Report{
		Target: "deployment/web", Namespace: "shop", Cluster: hostile, Load: hostile, Notes: []string{hostile},
		Scenarios: []Scenario{
			{
				Name:      "rollout",
				Verdict:   Failed,
				Sent:      200,
				Lost:      1,
				Restarts:  2,
				Began:     began,
				Disrupted: began,
				Ended:     began.Add(2 * time.Second),
				Findings: []diagnose.Finding{
					{
						ID:       diagnose.PreStopFailed,
						Severity: diagnose.Error,
						Message:  hostile,
						Remedy:   "Mend it.",
						Pods:     []string{"web-a"},
						Evidence: records,
					},
				},
				Losses: []diagnose.Loss{{Loss: load.Loss{ID: "r-7", Sent: began, Detail: hostile}}},
				Slices: []load.Slice{{Sent: 100}, {Sent: 100, Lost: 1}},
				Pods:   []timeline.Pod{{PodRef: timeline.PodRef{Name: "web-a"}, Records: records}},
			},
			{Name: "evict", Verdict: Passed, Passed: true, Findings: []diagnose.Finding{}},
			{Name: "outage", Verdict: Inconclusive, Reason: hostile, Findings: []diagnose.Finding{}},
			{Name: "pause", Verdict: Unsupported, Reason: "no freezer", Findings: []diagnose.Finding{}},
		},
		Fix: &Fix{
			Verified: true,
			Changes:  []string{hostile},
			Diff:     "+" + hostile + "\n",
			Patch:    hostile,
			Advice:   []string{hostile},
		},
	}
	r.Conclude()
	return r
}

func render(t *testing.T, format string) string {
	t.Helper()
	write, err := WriterFor(format)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := write(&out, sample()); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestOnlyPassesMakeAPass(t *testing.T) {
	for _, tt := range []struct {
		of   []Verdict
		want Verdict
	}{
		{[]Verdict{Passed, Passed}, Passed},
		{[]Verdict{Passed, Unsupported}, Inconclusive},
		{[]Verdict{Passed, Inconclusive}, Inconclusive},
		{[]Verdict{Inconclusive, Failed}, Failed},
		{nil, Inconclusive},
	} {
		var r Report
		for _, verdict := range tt.of {
			r.Scenarios = append(r.Scenarios, Scenario{Verdict: verdict})
		}
		if r.Conclude(); r.Verdict != tt.want || r.Passed != (tt.want == Passed) {
			t.Errorf("%v gave %s, passed %t", tt.of, r.Verdict, r.Passed)
		}
	}
}

func TestJSONKeepsItsPromisedFields(t *testing.T) {
	// Maps, since decoding into a struct would forgive a name in the wrong case.
	var got map[string]any
	if err := json.Unmarshal([]byte(render(t, "json")), &got); err != nil {
		t.Fatal(err)
	}
	scenarios := got["scenarios"].([]any)
	failed, passed := scenarios[0].(map[string]any), scenarios[1].(map[string]any)
	finding := failed["findings"].([]any)[0].(map[string]any)
	if diff := cmp.Diff(
		[]any{false, "rollout", false, 200.0, 1.0, 2.0, "prestop-failed", hostile, "Mend it.", 0.0, 0.0, 0.0, []any{}},
		[]any{
			got["passed"], failed["name"], failed["passed"], failed["sent"], failed["lost"],
			failed["restarts"], finding["id"], finding["message"], finding["remedy"],
			passed["sent"], passed["lost"], passed["restarts"], passed["findings"],
		}); diff != "" {
		t.Error(diff)
	}
}

func TestJUnitHasACaseForEachScenario(t *testing.T) {
	var got struct {
		Suite junitSuite `xml:"testsuite"`
	}
	if err := xml.Unmarshal([]byte(render(t, "junit")), &got); err != nil {
		t.Fatal(err)
	}
	s := got.Suite
	if s.Tests != 4 || s.Failures != 1 || s.Errors != 1 || s.Skipped != 1 ||
		s.Cases[1].Failure != nil || s.Cases[2].Error == nil || s.Cases[3].Skipped == nil {
		t.Fatalf("got %+v", s)
	}
	if problem := s.Cases[2].Error; problem.Text == "" || problem.Text != problem.Message {
		t.Errorf("the reason is not in the element, where GitLab looks: %+v", problem)
	}
	failure := s.Cases[0].Failure
	if failure.Type != "prestop-failed" || !strings.Contains(failure.Message, "<script>") ||
		!strings.Contains(failure.Text, "Remedy: Mend it.") {
		t.Errorf("got %+v", failure)
	}
}

func TestHTMLIsInertAndSelfContained(t *testing.T) {
	source := render(t, "html")
	page, err := html.Parse(strings.NewReader(source))
	if err != nil {
		t.Fatal(err)
	}
	elements, text := map[string]int{}, ""
	for node := range page.Descendants() {
		if node.Type == html.TextNode {
			text += node.Data
			continue
		}
		elements[node.Data]++
		for _, attribute := range node.Attr {
			if id, inPage := strings.CutPrefix(attribute.Val, "#"); attribute.Key == "href" && inPage {
				if !strings.Contains(source, `id="`+id+`"`) {
					t.Errorf("the link to %s leads nowhere", attribute.Val)
				}
			} else if attribute.Key == "src" || attribute.Key == "href" || strings.HasPrefix(attribute.Key, "on") {
				t.Errorf("<%s> has %s", node.Data, attribute.Key)
			}
		}
	}
	if elements["script"] > 0 || elements["svg"] == 0 {
		t.Errorf("the page has %v", elements)
	}
	for _, want := range []string{"<script>alert(1)", "web-a", "r-7", "prestop-failed", "Mend it.", "no freezer"} {
		if !strings.Contains(text, want) {
			t.Errorf("the page does not say %q", want)
		}
	}
}

func TestTextCannotDriveTheTerminal(t *testing.T) {
	text := render(t, "text")
	if strings.ContainsAny(text, "\x1b\x00") {
		t.Errorf("control characters in %q", text)
	}
	for _, want := range []string{
		"FAILED rollout: sent 200, lost 1", "Remedy: Mend it.",
		"UNSUPPORTED pause", "deployment/web passed 1 of 4 scenarios",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in\n%s", want, text)
		}
	}
}

func TestEveryCaveatIsInEveryFormat(t *testing.T) {
	caveats := 0
	caveat := func() string {
		caveats++
		return fmt.Sprintf("caveat-%d-end", caveats)
	}
	r := sample()
	r.Notes, r.Fix.Advice, r.Fix.Changes = []string{caveat()}, []string{caveat()}, []string{caveat()}
	for i := range r.Scenarios {
		s := &r.Scenarios[i]
		s.Notes = []string{caveat()}
		s.Findings = append(s.Findings, diagnose.Finding{
			ID: diagnose.Crashed, Severity: diagnose.Warning, Message: caveat(), Remedy: caveat(),
		})
		if s.Reason != "" {
			s.Reason = caveat()
		}
	}
	for _, format := range []string{"text", "json", "junit", "html"} {
		var out strings.Builder
		write, err := WriterFor(format)
		if err == nil {
			err = write(&out, r)
		}
		if err != nil {
			t.Fatal(err)
		}
		for n := 1; n <= caveats; n++ {
			if want := fmt.Sprintf("caveat-%d-end", n); !strings.Contains(out.String(), want) {
				t.Errorf("%s leaves out %s", format, want)
			}
		}
	}
}

func TestFiguresCountStatusesAndEachPathOfAMix(t *testing.T) {
	s := Scenario{Ended: time.Now()}
	s.Count(load.Tally{
		Slices: []load.Slice{{Sent: 10}}, Losses: make([]load.Loss, 2), Statuses: map[int]int{503: 2, 200: 8},
		Paths: []load.PathTally{{Path: "/a", Sent: 5}, {Path: "/b", Sent: 5, Lost: 2}},
	})
	want := []string{"sent 10, lost 2", "statuses 200 (8), 503 (2)", "/a lost 0 of 5", "/b lost 2 of 5"}
	if diff := cmp.Diff(want, s.Figures()[:len(want)]); diff != "" {
		t.Error(diff)
	}
}
