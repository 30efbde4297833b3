package fix

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
)

func siblingExited() *report.Report {
	failed := failure("rollout", diagnose.SiblingExitedFirst)
	failed.Scenarios[0].Findings[0].Container = "sidecar"
	return failed
}

func TestASiblingBecomesANativeSidecar(t *testing.T) {
	const (
		containers = "      containers:\n"
		inits      = "      initContainers:\n"
		setUp      = "      - {name: set-up, image: busybox}\n"
		sidecar    = "      # Reaches the database.\n      - name: sidecar\n        image: 'proxy:1' # pinned\n"
		native     = sidecar + "        restartPolicy: Always\n"
		app        = "      # Serves.\n      - name: app\n        image: web\n"
	)
	head, _, _ := strings.Cut(web, containers)
	for name, tt := range map[string]struct{ before, after string }{
		"listed first": {containers + sidecar + app, inits + native + containers + app},
		"listed last":  {containers + app + sidecar, inits + native + containers + app},
		"after set-up": {containers + app + sidecar + inits + setUp, containers + app + inits + setUp + native},
	} {
		got, outcome := fixFile(t, head+tt.before, siblingExited())
		if diff := cmp.Diff(head+tt.after, got); diff != "" {
			t.Errorf("%s: %s\n%q", name, diff, outcome.Advice)
		}
	}
}

func TestAReleaseKeepsItsOwnVersionOfTheSidecar(t *testing.T) {
	trial := Begin(readFiles(t, "-", web))
	if err := trial.Answer(siblingExited(), facts); err != nil {
		t.Fatal(err)
	}
	release, err := trial.ApplyTo(readFiles(t, "-", strings.Replace(web, "proxy:1", "proxy:2", 1)))
	if err != nil {
		t.Fatal(err)
	}
	const want = `"initContainers":[{"image":"proxy:2","name":"sidecar","restartPolicy":"Always"}]`
	if got := string(release.Documents[0].JSON); !strings.Contains(got, want) || strings.Count(got, "sidecar") != 1 {
		t.Errorf("got %s", got)
	}
}

func TestTheSamePreStopIsTheSecondChoice(t *testing.T) {
	_, files := onDisk(t, inContainer(sleep6))
	outcome := search(t, files, siblingExited(),
		scripted(t, new([]string), failure("rollout", diagnose.NeverReady), &report.Report{Passed: true}))
	if !strings.Contains(outcome.Diff, "+            sleep: {seconds: 6}") || strings.Contains(outcome.Diff, "init") {
		t.Errorf("got %+v", outcome)
	}
}
