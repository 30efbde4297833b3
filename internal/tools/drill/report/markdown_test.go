package report

import (
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/testkit"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/markdown"
)

func TestMarkdownKeepsTheVerdictsAndTheFixOfALongReport(t *testing.T) {
	worker := &Report{Target: "deployment/worker", Scenarios: []Scenario{
		{Name: "rollout", Passed: true, Verdict: Passed, Caveats: []string{"jobs were not counted"}},
	}}
	web := &Report{Target: "deployment/web", Scenarios: []Scenario{{Name: "rollout", Verdict: Failed}}}
	for range 1000 {
		web.Scenarios[0].Findings = append(web.Scenarios[0].Findings, diagnose.Finding{
			ID: diagnose.CutInFlight, Severity: diagnose.Error,
			Message: "it said <img src=x>\n" + strings.Repeat("a", 99),
		})
	}
	worker.Conclude()
	web.Conclude()
	r := Combine([]*Report{worker, web}, []Workload{{Target: "statefulset/db", Verdict: Skipped, Reason: "a | b"}})
	r.Fix = &Fix{Verified: true, Values: "preStopSeconds: 6\n"}

	var page strings.Builder
	testkit.Must(t, WriteMarkdown(&page, r))
	for _, want := range []string{
		"## evenkeel drill: failed", "| deployment/web | **failed** |", "jobs were not counted",
		`| statefulset/db | skipped | a \| b |`, "preStopSeconds: 6\n```", `it said \<img src=x\>`,
		"The rest is left out",
	} {
		if !strings.Contains(page.String(), want) {
			t.Errorf("the page lacks %q:\n%.1500s", want, &page)
		}
	}
	if page.Len() > markdown.MaxSize {
		t.Errorf("the page has %d bytes", page.Len())
	}
}
