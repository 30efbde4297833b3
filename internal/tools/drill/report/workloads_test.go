package report

import (
	"strings"
	"testing"
)

func reportOn(target string, verdict Verdict) *Report {
	r := &Report{Target: target, Namespace: "default", Load: "load on " + target, Notes: []string{"note on " + target}}
	r.Scenarios = []Scenario{{Name: "rollout", Verdict: verdict, Passed: verdict == Passed}}
	r.Conclude()
	return r
}

var skippedStore = []Workload{{Target: "statefulset/redis", Verdict: Skipped, Reason: "it is a store"}}

func TestNoWorkloadHidesAnother(t *testing.T) {
	for _, other := range []Verdict{Passed, Failed, Inconclusive} {
		all := Combine([]*Report{reportOn("deployment/web", Passed), reportOn("deployment/api", other)}, skippedStore)
		if all.Verdict != other || all.Passed != (other == Passed) {
			t.Errorf("with one workload %s, the verdict is %s", other, all.Verdict)
		}
		if all.Target != "deployment/web" || all.Scenarios[1].Target != "deployment/api" || len(all.Notes) != 1 {
			t.Errorf("the first workload does not lead: %+v", all)
		}
		for _, format := range []string{"text", "json", "junit", "html"} {
			text := writtenAs(t, format, all)
			for _, want := range []string{"note on deployment/api", "statefulset/redis", "it is a store", string(other)} {
				inCounts := format == "junit" && want == string(other)
				if !strings.Contains(text, want) && !inCounts {
					t.Errorf("%s lacks %q:\n%s", format, want, text)
				}
			}
		}
	}
}

func TestNothingDrilledIsNoPass(t *testing.T) {
	all := Combine(nil, skippedStore)
	if all.Passed || all.Verdict != Inconclusive {
		t.Errorf("the verdict is %s", all.Verdict)
	}
	for format, want := range map[string]string{
		"text": "INCONCLUSIVE no workload was drilled", "junit": `errors="1"`, "html": "no workload was drilled",
	} {
		if text := writtenAs(t, format, all); !strings.Contains(text, want) {
			t.Errorf("%s lacks %q:\n%s", format, want, text)
		}
	}
}

func writtenAs(t *testing.T, format string, r *Report) string {
	t.Helper()
	var text strings.Builder
	write, err := WriterFor(format)
	if err == nil {
		err = write(&text, r)
	}
	if err != nil {
		t.Fatal(err)
	}
	return text.String()
}
