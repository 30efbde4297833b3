package diagnose

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

func childKilled(s float64, draining bool) records {
	killed := ofApp(s, timeline.ChildKilled, "")
	killed[0].Child = &timeline.Child{Command: []string{"node"}, Parent: []string{"bash"}, Draining: draining}
	return killed
}

func TestBlameNeedsEvidence(t *testing.T) {
	inHook := slices.Concat(running, deleted(1, 30), ofApp(1, timeline.HookStarted, "preStop"))
	hooked := corev1.Container{Lifecycle: &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{}}}
	hookDied := ofApp(1.12, timeline.HookFailed, "preStop")
	hookDied[0].Message = "command 'drain' exited with 137: "
	sidecar := func(exit float64) records {
		return ofContainer("logs", ofApp(1, timeline.ContainerStopping, timeline.StopDeleted), term(1), exited(exit, 0))
	}
	noHook := slices.Concat(running, deleted(1, 30), term(1), exited(6, 0))
	worker := func(draining bool) Observation {
		return observe(Rollout, nil, pod("old", abrupt.Records, childKilled(1.003, draining))).with(unloaded)
	}
	newPort := func(o *Observation) {
		o.Release.Service = &ServiceChange{What: "changed the targetPort", Edited: true}
	}
	for name, tt := range map[string]struct {
		seen       Observation
		want, says string
	}{
		"a crash takes its hook with it": {
			observe(Rollout, refusalsOf("old", 20, 1.2), pod("old", inHook, hookDied, exited(1.12, 1))),
			"error crashed 20", "120 ms into its preStop hook",
		},
		"the signal is sent before the crash is seen": {
			observe(Rollout, refusalsOf("old", 20, 1.2), pod("old", inHook, hookDied, term(1.121), exited(1.13, 1))),
			"error crashed 20", "",
		},
		"a hook stops the server on purpose": {
			observe(Rollout, refusalsOf("old", 20, 1.2),
				pod("old", inHook, hookDied, exited(1.12, 0)).having(hooked)),
			"error stopped-while-routed 20", "The preStop hook stops the server",
		},
		"a sidecar exits as the server begins its own shutdown": {
			observe(Rollout, errorsOf("old", 500, 30, 1.05), pod("old", noHook, sidecar(1.2))),
			"error stopped-while-routed 30", "cannot tell whether it needs logs",
		},
		"the server's own shutdown fails requests on kept connections": {
			observe(Rollout, by("old", answers(500, lost(4, 6.01, 0.001, load.BadStatus, reused))),
				pod("old", running, deleted(1, 30), term(6), exited(9, 0), sidecar(1.2)).answering(0, 6)),
			"error cut-in-flight 4", "with errors once it had got SIGTERM",
		},
		"the server served on until its sidecar went": {
			observe(Rollout, errorsOf("old", 500, 15, 2.05), pod("old", noHook, sidecar(2)).answering(0, 2)),
			"error sibling-exited-first 15", "",
		},
		"a wrapper does not wait":      {worker(true), "error child-killed 0", "still handling the signal"},
		"a child that may be a helper": {worker(false), "warning child-killed 0", "its child `node`"},
		"losses outlast an outage": {
			observe(Outage, slices.Concat(errorsOf("bystander", 500, 50, 1), errorsOf("bystander", 500, 7, 20))).
				with(away, func(o *Observation) { o.Unsettled, o.FailingSince = "7 failed", at(12) }),
			"error never-ready 7", "did not recover",
		},
		"a release moves the Service's target port": {
			observe(Rollout, refusalsOf("bystander", 40, 1)).with(upgrade(), newPort, saturated, func(o *Observation) {
				o.Release.Undone, o.Release.UndoStalled = at(20), "requests still fail"
			}),
			"error service-mismatch 40, error rollback-broken 0", "apply the earlier Service",
		},
		"a pod that stops meanwhile is not blamed for the moved port": {
			observe(Rollout, slices.Concat(refusalsOf("bystander", 40, 1), refusalsOf("old", 10, 1.2)),
				pod("old", running, deleted(1, 30), term(1), exited(9, 0))).with(upgrade(), newPort),
			"error service-mismatch 50", "",
		},
		"a harmless change to the Service": {observe(Rollout, nil, graceful).with(upgrade(), newPort), "", ""},
		"no second writer is advised": {
			observe(Rollout, undelivered(timeline.NoPod, lost(5, 4, 0, load.Closed, fresh)), abrupt).
				with(alone, func(o *Observation) { o.Safeguards.NoOverlap = "the Recreate strategy" }),
			"error no-ready-pods 5", "has the Recreate strategy",
		},
	} {
		got := Judge(tt.seen.with(traced))
		said := slices.Clone(got.Notes)
		for _, f := range got.Findings {
			said = append(said, f.Message, f.Remedy)
		}
		if summary(got) != tt.want || !strings.Contains(strings.Join(said, "\n"), tt.says) {
			t.Errorf("%s: got %q, saying %q", name, summary(got), said)
		}
	}
}
