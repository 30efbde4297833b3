package fix

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// foundFor searches for a workload's fix with drills that pass. With no first report, the workload had passed.
func foundFor(t *testing.T, files *manifest.Set, kind, name string, first *report.Report) Found {
	t.Helper()
	found := Found{Facts: facts}
	found.Facts.Target.Kind, found.Facts.Target.Name = kind, name
	if first == nil {
		return found
	}
	var err error
	found.Outcome, err = Search(t.Context(), files, found.Facts, first, passes)
	if err != nil {
		t.Fatal(err)
	}
	return found
}

// writeTogether returns the outcome, the file after --write, and the lags of the drill of the whole.
func writeTogether(
	t *testing.T, files *manifest.Set, whole *report.Report, found ...Found,
) (outcome *Outcome, text string, lags map[string]time.Duration) {
	t.Helper()
	lags = map[string]time.Duration{}
	outcome, err := Together(t.Context(), files, found, func(covered map[workload.Ref]time.Duration) Redrill {
		return func(context.Context, Trial) (*report.Report, error) {
			for ref, lag := range covered {
				lags[ref.Name] = lag
			}
			return whole, nil
		}
	})
	if err == nil {
		err = outcome.Write()
	}
	if err != nil {
		t.Fatal(err)
	}
	written, err := os.ReadFile(files.Documents[0].File)
	if err != nil {
		t.Fatal(err)
	}
	return outcome, string(written), lags
}

func TestOneChangeForSeveralWorkloads(t *testing.T) {
	three := web + "---\n" + strings.ReplaceAll(web, "web", "api") + "---\n" + strings.ReplaceAll(web, "web", "docs")
	passed := &report.Report{Passed: true}
	for name, tt := range map[string]struct {
		api, whole  *report.Report
		sleeps      int
		fixed, left []string
		drilled     int
		advice      string
	}{
		"all are fixed": {
			api: stale, whole: passed, sleeps: 2, fixed: []string{"deployment/web", "deployment/api"}, drilled: 3,
		},
		"one needs new code": {
			api: failure("rollout", diagnose.UncleanExit), whole: passed, sleeps: 1, drilled: 2,
			fixed: []string{"deployment/web"}, left: []string{"deployment/api"},
			advice: "deployment/api: unclean-exit: the remedy",
		},
		"they fail together": {
			api: stale, whole: stale, left: []string{"deployment/web", "deployment/api"}, drilled: 3,
			advice: "With all of them made",
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, files := onDisk(t, three)
			outcome, text, lags := writeTogether(t, files, tt.whole,
				foundFor(t, files, workload.Deployment, "web", stale),
				foundFor(t, files, workload.Deployment, "api", tt.api),
				foundFor(t, files, workload.Deployment, "docs", nil))
			if !slices.Equal(outcome.Fixed, tt.fixed) || !slices.Equal(outcome.Left, tt.left) ||
				outcome.Verified != (tt.left == nil) || strings.Count(text, "preStop") != tt.sleeps {
				t.Errorf("got %+v, and the file\n%s", outcome.Fix, text)
			}
			if len(lags) != tt.drilled || lags["web"] != 5*time.Second || lags["docs"] != 0 {
				t.Errorf("the whole was drilled with %v", lags)
			}
			mustAdvise(t, outcome, tt.advice)
		})
	}
}

func TestARolloutIsPatchedWhereItSaysEachThing(t *testing.T) {
	const referring = `---
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata: {name: web}
spec:
  replicas: 3
  workloadRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  strategy:
    canary:
      maxUnavailable: 1
      steps: [{setWeight: 50}]
`
	const sleep = "        lifecycle:\n          preStop:\n            sleep: {seconds: 6}\n"
	own := strings.Replace(web, "apps/v1\nkind: Deployment", "argoproj.io/v1alpha1\nkind: Rollout", 1)
	for before, want := range map[string]string{
		own:             own + sleep,
		web + referring: web + sleep + strings.Replace(referring, "maxUnavailable: 1", "maxUnavailable: 0", 1),
	} {
		_, files := onDisk(t, before)
		first := failure("rollout", diagnose.StoppedWhileRouted, diagnose.NoReadyPods)
		if _, got, _ := writeTogether(t, files, nil, foundFor(t, files, workload.Rollout, "web", first)); got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}

func TestAServerThatIgnoresTheSignalIsLetDie(t *testing.T) {
	deaf := failure("rollout", diagnose.SignalIgnored)
	deaf.Scenarios[0].Sent, deaf.Scenarios[0].Latency = 100, &report.Latency{P99: 3}

	_, files := onDisk(t, web)
	outcome := search(t, files, deaf, passes)
	if !strings.Contains(outcome.Diff, "+      shareProcessNamespace: true") || !strings.Contains(outcome.Diff, "seconds: 9") {
		t.Errorf("got\n%s", outcome.Diff)
	}
	mustAdvise(t, outcome, "no handler")

	cut := failure("rollout", diagnose.CutInFlight)
	outcome = search(t, files, deaf, scripted(t, new([]string), cut))
	mustOfferNothing(t, outcome)
	mustAdvise(t, outcome, "it lost requests")

	// With no load, nothing shows that it has no work left.
	mustOfferNothing(t, search(t, files, failure("rollout", diagnose.SignalIgnored), passes))
}

func TestAStoreIsNotDoubled(t *testing.T) {
	_, files := onDisk(t, strings.Replace(web, "replicas: 3", "replicas: 1", 1))
	ofStore := facts
	ofStore.Store = "Redis"
	outcome, err := Search(t.Context(), files, ofStore, failure("evict", diagnose.NoReadyPods), passes)
	if err != nil {
		t.Fatal(err)
	}
	mustOfferNothing(t, outcome)
	mustAdvise(t, outcome, "is a store (Redis)")
}
