package drill

import (
	"strings"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/idle"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

func TestAWorkedOutRowClaimsNoMoreThanWasSeen(t *testing.T) {
	sleepsTen := trafficpath.Pods{
		PreStop: 10 * time.Second, Grace: 30 * time.Second, Replicas: 1, Surge: 1, Startup: time.Second,
		Method: "GET",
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
			"envoy", passed, report.Unknown, "an idle timeout over 3600 s, which was not seen",
		},
		"one whose race is retried": {
			"traefik", passed, report.Safe, "an idle timeout over 90 s, which was not seen",
		},
		"a pool shorter than the watch": {"linkerd", passed, report.Safe, ""},
	} {
		path, _ := trafficpath.Named(tt.path)
		s := survey{
			disruptions: []trafficpath.Pods{sleepsTen}, scenarios: []report.Scenario{tt.drilled},
			patience: 5 * time.Second, pooled: true, idle: idle.Result{Lasted: 22 * time.Second},
			finishingTested: true,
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

func TestARowDoesNotInheritWhatTheDrilledPathHid(t *testing.T) {
	warned := func(f diagnose.Finding) func(*survey) {
		return func(s *survey) { s.scenarios[0].Findings = []diagnose.Finding{f} }
	}
	cold := warned(diagnose.Finding{ID: diagnose.NotReadyWhenRouted, EarlyLoss: &load.Loss{Status: 503}})
	closed := warned(diagnose.Finding{ID: diagnose.NotReadyWhenRouted, EarlyLoss: &load.Loss{}})
	slow := func(s *survey) {
		s.disruptions[0].PreStop, s.disruptions[0].LongestRequest = 5*time.Second, 1500*time.Millisecond
	}
	posts := func(s *survey) { s.disruptions[0].Method = "POST" }
	cuts := func(s *survey) { s.disruptions[0].CutsRequests = true }
	tested := func(s *survey) { s.finishingTested = true }
	direct := func(s *survey) { s.proxied = false }
	unmeasured := func(s *survey) { s.pooled = true }
	failsCheck := func(s *survey) { s.failsCheck = func(trafficpath.Path) bool { return true } }
	type changes []func(*survey)
	for name, tt := range map[string]struct {
		path    string
		changes changes
		want    report.Safety
		says    string
	}{
		"a cold pod, added at once":      {"ingress-nginx", changes{cold}, report.Unsafe, "not-ready-when-routed"},
		"a closed port, which it skips":  {"ingress-nginx", changes{closed}, report.Safe, "not-ready-when-routed"},
		"a cold pod, added sooner":       {"alb", changes{cold}, report.Unknown, "not-ready-when-routed"},
		"a cold pod, added as late":      {"nlb", changes{cold, tested, direct}, report.Safe, ""},
		"requests that outlast the hook": {"ingress-nginx", changes{slow, posts}, report.Unknown, "not tested"},
		"they were seen to be finished":  {"ingress-nginx", changes{slow, posts, tested}, report.Safe, ""},
		"they were seen to be cut":       {"ingress-nginx", changes{slow, posts, cuts}, report.Unsafe, "cut-in-flight"},
		"a GET is sent again":            {"ingress-nginx", changes{slow, cuts}, report.Safe, "only through retries"},
		"they are over before the stop":  {"envoy", changes{slow, posts, cuts}, report.Safe, ""},
		"no idle timeout was measured":   {"ingress-nginx", changes{unmeasured}, report.Unknown, "not seen"},
		"the path's own check fails":     {"agic", changes{failsCheck}, report.Unsafe, "path-check-fails"},
	} {
		s := survey{
			disruptions: []trafficpath.Pods{{PreStop: time.Hour}}, proxied: true, addLag: 40 * time.Second,
			scenarios: []report.Scenario{{Verdict: report.Passed}},
		}
		for _, change := range tt.changes {
			change(&s)
		}
		path, _ := trafficpath.Named(tt.path)
		if row := s.workedOutRow(path); row.Safety != tt.want || !strings.Contains(row.Needs(), tt.says) {
			t.Errorf("%s: it is %s and needs %q, want %s and %q", name, row.Safety, row.Needs(), tt.want, tt.says)
		}
	}
}
