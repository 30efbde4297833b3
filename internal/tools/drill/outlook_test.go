package drill

import (
	"strings"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/idle"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

func TestAWorkedOutRowClaimsNoMoreThanWasSeen(t *testing.T) {
	sleepsTen := trafficpath.Pods{
		PreStop: 10 * time.Second, Grace: 30 * time.Second, Replicas: 1, Surge: 1, Startup: time.Second,
	}
	passed := report.Scenario{Verdict: report.Passed}
	unjudged := report.Scenario{Verdict: report.Inconclusive}
	killed := report.Scenario{
		Verdict: report.Failed, Findings: []diagnose.Finding{{ID: diagnose.SignalIgnored, Severity: diagnose.Error}},
	}
	for name, tt := range map[string]struct {
		path    string
		drilled report.Scenario
		want    report.Safety
		needs   string
	}{
		"a sleep that is long enough": {"kube-proxy", passed, report.Safe, ""},
		"one that is not":             {"nlb", passed, report.Unsafe, "preStop 121 s, grace 141 s, readiness gate"},
		"a retry that comes too late": {"gke", passed, report.Unsafe, "preStop 61 s, grace 81 s"},
		"a fault of its own":          {"kube-proxy", killed, report.Unknown, "a fix for signal-ignored"},
		"no verdict":                  {"kube-proxy", unjudged, report.Unknown, ""},
		"a pool longer than the watch": {
			"traefik", passed, report.Safe, "an idle timeout over 90 s, which was not seen",
		},
		"a pool shorter than the watch": {"linkerd", passed, report.Safe, ""},
	} {
		path, _ := trafficpath.Named(tt.path)
		s := survey{
			disruptions: []trafficpath.Pods{sleepsTen}, scenarios: []report.Scenario{tt.drilled},
			patience: 5 * time.Second, pooled: true, idle: idle.Result{Lasted: 22 * time.Second},
		}
		row := s.workedOutRow(path)
		if row.Safety != tt.want || row.Needs() != tt.needs || !strings.HasSuffix(row.Label(), "*") {
			t.Errorf("%s: %s is %s and needs %q, want %s and %q",
				name, row.Label(), row.Safety, row.Needs(), tt.want, tt.needs)
		}
	}
}

func TestADrillBehindAProxyShowsNothingOfDraining(t *testing.T) {
	s := survey{
		disruptions: []trafficpath.Pods{{PreStop: 10 * time.Second}}, proxied: true,
		scenarios: []report.Scenario{{Verdict: report.Passed}},
	}
	for name, want := range map[string]report.Safety{"kube-proxy": report.Unknown, "traefik": report.Safe} {
		path, _ := trafficpath.Named(name)
		if row := s.workedOutRow(path); row.Safety != want {
			t.Errorf("%s is %s, want %s", name, row.Safety, want)
		}
	}
}

func TestAPodThatIgnoresTheSignalNeedsASleepOnceItObeys(t *testing.T) {
	ignored := diagnose.Finding{ID: diagnose.SignalIgnored, Severity: diagnose.Error}
	s := survey{
		disruptions: []trafficpath.Pods{{Accepts: 30 * time.Second, Grace: 30 * time.Second}},
		scenarios:   []report.Scenario{{Verdict: report.Failed, Findings: []diagnose.Finding{ignored}}},
	}
	path, _ := trafficpath.Named("alb")
	const want = "preStop 21 s, grace 51 s; a fix for signal-ignored"
	if row := s.workedOutRow(path); row.Safety != report.Unknown || row.Needs() != want {
		t.Errorf("it is %s and needs %q, want unknown and %q", row.Safety, row.Needs(), want)
	}
}
