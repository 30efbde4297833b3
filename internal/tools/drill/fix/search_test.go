package fix

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// scripted answers each drill with the next report, and records the changes that it was asked to drill.
func scripted(t *testing.T, drilled *[]string, reports ...*report.Report) Redrill {
	return func(_ context.Context, trial Trial) (*report.Report, error) {
		*drilled = append(*drilled, strings.Join(trial.Changes, "; "))
		if len(*drilled) > len(reports) {
			t.Fatalf("one drill too many: %q", *drilled)
		}
		return reports[len(*drilled)-1], nil
	}
}

func mustAdvise(t *testing.T, outcome *Outcome, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(strings.Join(outcome.Advice, "\n"), text) {
			t.Errorf("the advice lacks %q: %q", text, outcome.Advice)
		}
	}
}

func mustOfferNothing(t *testing.T, outcome *Outcome) {
	t.Helper()
	if outcome.Verified || outcome.Diff+outcome.Patch != "" || len(outcome.Changes)+len(outcome.files) > 0 {
		t.Errorf("want no change, got %+v", outcome)
	}
}

func TestAChangeThatDoesNotHelpEndsTheSearch(t *testing.T) {
	stuck := failure("rollout", diagnose.KeepAliveClosed, diagnose.GraceTooShort)
	inconclusive := &report.Report{Verdict: report.Inconclusive, Scenarios: []report.Scenario{
		{Name: "rollout", Verdict: report.Inconclusive, Reason: "too busy"},
	}}
	for name, tt := range map[string]struct {
		reports []*report.Report
		advice  string
	}{
		"the same finding": {[]*report.Report{stuck}, "killed with a longer grace period too"},
		"killed under another name": {
			[]*report.Report{failure("rollout", diagnose.SignalIgnored)}, "not enough",
		},
		"no pod starts": {[]*report.Report{failure("rollout", diagnose.NeverReady)}, "not enough"},
		"no verdict":    {[]*report.Report{inconclusive, inconclusive}, "could not be judged"},
	} {
		t.Run(name, func(t *testing.T) {
			_, files := onDisk(t, web)
			outcome := search(t, files, stuck, scripted(t, new([]string), tt.reports...))
			mustOfferNothing(t, outcome)
			mustAdvise(t, outcome, tt.advice, "keepalive-closed: the remedy")
		})
	}
}

func TestWhatHelpedIsOfferedThoughTheDrillStillFails(t *testing.T) {
	_, files := onDisk(t, web)
	first := failure("rollout", diagnose.CutInFlight, diagnose.GraceTooShort, diagnose.StoppedWhileRouted)
	left := failure("rollout", diagnose.CutInFlight, diagnose.GraceTooShort)
	var drilled []string
	outcome := search(t, files, first, scripted(t, &drilled, left, left))
	if len(drilled) != 2 || strings.Contains(drilled[1], "grace") {
		t.Errorf("the change that is offered was not drilled alone: %q", drilled)
	}
	if !strings.Contains(outcome.Diff, "sleep: {seconds: 6}") || strings.Contains(outcome.Diff, "GracePeriod") {
		t.Errorf("want only the sleep, got\n%s", outcome.Diff)
	}
	if outcome.Verified || !slices.Equal(outcome.Removed, []diagnose.ID{diagnose.StoppedWhileRouted}) {
		t.Errorf("got %+v", outcome)
	}
	if err := outcome.Write(); err != nil || len(outcome.Written) > 0 {
		t.Errorf("wrote %v: %v", outcome.Written, err)
	}
	mustAdvise(t, outcome, "not enough: a grace period", "cut-in-flight: the remedy")
}

func TestASecondChoiceReplacesTheFirst(t *testing.T) {
	_, files := onDisk(t, inContainer("livenessProbe:\n  httpGet: {path: /db, port: http}\n"))
	cascade := failure("outage", diagnose.LivenessCascade)
	outcome := search(t, files, cascade, scripted(t, new([]string), cascade, &report.Report{Passed: true}))
	if !outcome.Verified || !slices.Equal(outcome.Changes, []string{"a liveness probe that connects to port http"}) {
		t.Errorf("got %+v", outcome)
	}
}

func TestNoPodIsAddedBesideAClaimOrUnderRecreate(t *testing.T) {
	const (
		claim     = "      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]\n"
		templates = "  volumeClaimTemplates: [{metadata: {name: data}}]\n"
		noSurge   = "  strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}\n"
	)
	single := withReplicas("1")
	as := func(kind string) string { return strings.Replace(single, "Deployment", kind, 1) }
	for name, tt := range map[string]struct{ kind, text, advice string }{
		"a Deployment's claim":  {workload.Deployment, single + claim + noSurge, "second writer"},
		"an autoscaler":         {workload.Deployment, single + claim + noSurge + autoscaler("1"), "second writer"},
		"Recreate":              {workload.Deployment, single + "  strategy: {type: Recreate}\n", "Recreate"},
		"a StatefulSet's claim": {workload.StatefulSet, as("StatefulSet") + claim, "second writer"},
		"volumeClaimTemplates":  {workload.StatefulSet, as("StatefulSet") + templates, "empty volume"},
	} {
		for _, failed := range []*report.Report{
			failure("rollout", diagnose.NoReadyPods),
			failure("evict", diagnose.NoReadyPods),
			failure("evict", diagnose.EvictionBlocked),
			failure("rollout", diagnose.CapacityLost),
		} {
			t.Run(name, func(t *testing.T) {
				_, files := onDisk(t, tt.text)
				facts := facts
				facts.Target.Kind = tt.kind
				outcome, err := Search(t.Context(), files, facts, failed, passes)
				if err != nil {
					t.Fatal(err)
				}
				mustOfferNothing(t, outcome)
				mustAdvise(t, outcome, tt.advice)
			})
		}
	}
}

func TestReplicasAreLeftToTheAutoscalerInARelease(t *testing.T) {
	_, files := onDisk(t, web+autoscaler("3"))
	shortage := failure("rollout", diagnose.CapacityLost)
	mustOfferNothing(t, search(t, files, shortage, passes))

	facts := facts
	facts.Release = files
	outcome, err := Search(t.Context(), files, facts, shortage, passes)
	if err != nil || !strings.Contains(outcome.Diff, "\n-  replicas: 3") || strings.Contains(outcome.Diff, "\n+ ") {
		t.Errorf("got %+v: %v", outcome, err)
	}
}

func TestNoChangeRepeatsWhatTheManifestSays(t *testing.T) {
	oneAtATime := strings.Replace(newBudget, "maxUnavailable: 1", "minAvailable: 2", 1)
	// A quarter of three replicas rounds down, so the default strategy already takes none away.
	for scenario, text := range map[string]string{"rollout": web, "evict": web + oneAtATime} {
		_, files := onDisk(t, text)
		mustOfferNothing(t, search(t, files, failure(scenario, diagnose.NoReadyPods), passes))
	}
}

func TestAFindingThatOneScenarioStillHasIsNotRemoved(t *testing.T) {
	_, files := onDisk(t, web)
	first := failure("rollout", diagnose.StoppedWhileRouted, diagnose.NoReadyPods)
	first.Scenarios = append(first.Scenarios, failure("evict", diagnose.NoReadyPods).Scenarios...)
	left := failure("rollout", diagnose.NoReadyPods)
	left.Scenarios[0].Lost = 9
	left.Scenarios = append(left.Scenarios, report.Scenario{Name: "evict", Verdict: report.Passed})
	outcome := search(t, files, first, scripted(t, new([]string), left, left, left))
	if !slices.Equal(outcome.Removed, []diagnose.ID{diagnose.StoppedWhileRouted}) {
		t.Errorf("removed %q", outcome.Removed)
	}
	mustAdvise(t, outcome, "rollout lost more requests: 9")
}

func TestTheReleaseIsWrittenAsItWasDrilled(t *testing.T) {
	next := strings.Replace(web, "web:1", "web:2", 1)
	running, files := onDisk(t, web)
	released, release := onDisk(t, next)
	write := func(to *manifest.Set) *Outcome {
		facts := facts
		facts.To = to
		outcome, err := Search(t.Context(), files, facts, stale, passes)
		if err != nil {
			t.Fatal(err)
		}
		if err := outcome.Write(); err != nil {
			t.Fatal(err)
		}
		return outcome
	}
	if piped := write(readFiles(t, "-", next)); len(piped.Written) > 0 || piped.Patch == "" {
		t.Errorf("half of a change was written: %+v", piped)
	}
	outcome := write(release)
	if !slices.Equal(outcome.Written, []string{running, released}) || strings.Count(outcome.Diff, "preStop") != 2 {
		t.Errorf("wrote %q, with the diff\n%s", outcome.Written, outcome.Diff)
	}
	if text := string(readFiles(t, released, "").Documents[0].JSON); !strings.Contains(text, "preStop") {
		t.Errorf("the release is %s", text)
	}
}
