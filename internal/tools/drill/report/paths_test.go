package report

import (
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

func reportBehind(name string, verdict Verdict, safety Safety) *Report {
	r := &Report{
		Scenarios: []Scenario{{Name: "rollout", Behind: name, Verdict: verdict}},
		Behind: []Behind{{
			Name: name, Why: "Ingress/\x1b[2Jweb has the class " + name, Modelled: true,
			Figures: []trafficpath.Figure{{Name: "drop-lag", Value: "20s"}},
		}},
	}
	for _, path := range []string{"alb", "gke", "nlb"} {
		row := Outlook{Behind: path, Safety: Unknown, PreStop: 121}
		if path == name {
			row = Outlook{Behind: path, Safety: safety, Run: true}
		}
		r.Outlook = append(r.Outlook, row)
	}
	return r
}

func TestEveryFormatNamesThePathsAndHasTheTable(t *testing.T) {
	r := reportBehind("alb", Failed, Unsafe)
	r.Merge(reportBehind("gke", Passed, Safe))
	if r.Verdict != Failed || r.Outlook[0].Safety != Unsafe || r.Outlook[1].Safety != Safe {
		t.Fatalf("the merged report lost a result: %s, %+v", r.Verdict, r.Outlook)
	}
	for _, format := range []string{"text", "junit", "html"} {
		write, _ := WriterFor(format)
		var out strings.Builder
		if err := write(&out, r); err != nil {
			t.Fatal(err)
		}
		for _, want := range []string{
			"rollout behind alb", "rollout behind gke", "has the class gke", "is not checked", "drop-lag=20s",
			"nlb *", "preStop 121 s", "worked out",
		} {
			if !strings.Contains(out.String(), want) {
				t.Errorf("%s lacks %q", format, want)
			}
		}
		if strings.Contains(out.String(), "\x1b") || strings.Contains(out.String(), "alb *") {
			t.Errorf("%s has an escape, or marks a row that was run:\n%s", format, &out)
		}
	}
}
