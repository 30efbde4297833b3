package scenario

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
)

// Pause freezes a pod just before its liveness probe runs. At any other moment, a
// probe that is too tight but runs seldom would pass by luck.
var Pause = &Scenario{
	Scenario: diagnose.Scenario{
		Name: "pause", Began: "the pause began", Fault: diagnose.BriefFreeze,
		Fails: func(f diagnose.Impact) bool { return f.Restart },
	},
	Help:        "freeze a pod for --pause",
	Flags:       []string{"pause"},
	Unsupported: needsFreezer,
	Describe: func(s *Setup) string {
		return fmt.Sprintf("freeze one pod of %s for %s", s.Target, timeline.Brief(s.Pause))
	},
	run: (*scenarioRun).pause,
}

// nextLiveness returns when the pod's liveness probe next runs after t (PROBE-3), or t if it has none.
func nextLiveness(pod follow.PodHistory, t time.Time) time.Time {
	for _, record := range slices.Backward(pod.Records) {
		for container := range kube.Containers(&pod.Object.Spec) {
			if record.Kind == timeline.ProbePassed && record.Reason == "liveness" &&
				record.Container == container.Name && container.LivenessProbe != nil {
				period := time.Duration(container.LivenessProbe.PeriodSeconds) * time.Second
				ran := record.Time.Add(-record.Duration)
				return t.Add(period - t.Sub(ran)%period)
			}
		}
	}
	return t
}

func (s *scenarioRun) pause(ctx context.Context) error {
	pod, err := s.victim(ctx)
	if err != nil {
		return err
	}
	const lead, tries = 300 * time.Millisecond, 3
	for range tries {
		soonest := time.Now().Add(lead)
		probe := nextLiveness(pod, soonest)
		if err := sleep(ctx, time.Until(probe)-lead); err != nil {
			return err
		}
		if err := s.freeze(ctx, pod); err != nil {
			return err
		}
		inTime := probe.Equal(soonest) || time.Now().Before(probe)
		if _, err := s.pollUntil(ctx, s.Pause, never); err != nil {
			return err
		}
		if err := s.restore(ctx); err != nil {
			return err
		}
		if _, err := s.pollUntil(ctx, time.Second, never); err != nil {
			return err
		}
		if _, stopped := s.since(pod, timeline.ContainerStopping); inTime || stopped {
			return s.settle(ctx, s.steady)
		}
	}
	return inconclusive("this machine is too busy to time the pause against the liveness probe")
}
