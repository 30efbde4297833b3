package scenario

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// BadRelease rolls out a version that never gets ready, which must not take the old one out of service.
var BadRelease = &Scenario{
	Scenario: diagnose.Scenario{
		Name: "bad-release", Began: "the bad release began", NeedsReadyPod: true,
		Fails: func(f diagnose.Impact) bool { return f.Costly || f.ID == diagnose.NoReadyPods },
	},
	Help:        "roll out a version that never gets ready",
	Flags:       []string{"max-lost"},
	Unsupported: needsRollingUpdate,
	Describe: func(s *Setup) string {
		return "roll out a version of " + s.Target.String() + " that never gets ready, and undo it"
	},
	run: (*scenarioRun).badRelease,
}

// neverReady is a readiness gate that nothing opens.
const neverReady corev1.PodConditionType = "evenkeel/drill-bad-release"

func (s *scenarioRun) badRelease(ctx context.Context) error {
	before := s.current
	s.disrupt()
	s.deleteBrokenPodsAfterUndo()
	err := s.change(ctx, s.Target.Ref, func(w *workload.Workload) {
		w.Template.Spec.ReadinessGates = append(w.Template.Spec.ReadinessGates,
			corev1.PodReadinessGate{ConditionType: neverReady})
	})
	if err != nil {
		return err
	}
	// The rollout has stalled once no pod has been created or deleted for this long.
	const still = 2 * time.Second
	waiting, err := s.await(ctx, "", func() string {
		arrived := false
		for _, pod := range s.pods {
			_, isNew := pod.First(timeline.PodCreated, s.seen.Since)
			_, justCreated := pod.First(timeline.PodCreated, time.Now().Add(-still))
			deleted, wasDeleted := pod.First(timeline.PodDeleted, time.Time{})
			justDeleted := wasDeleted && s.skips.Since(deleted.Time) < still+s.Lag
			arrived = arrived || isNew
			terminating := !pod.Gone && pod.Object.DeletionTimestamp != nil
			if justCreated || justDeleted || terminating {
				return "pod " + pod.Name + " is coming or going"
			}
		}
		if !arrived {
			return "no pod of the new version was created"
		}
		return ""
	})
	switch {
	case err != nil:
		return err
	case waiting != "":
		return inconclusive("the bad release did not come to rest: " + waiting)
	case s.Target.Kind == workload.StatefulSet:
		return s.undoRollout(ctx, before) // only a StatefulSet's can get stuck
	}
	return nil
}
