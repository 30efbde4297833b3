package scenario

import (
	"cmp"
	"context"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
)

// Hang freezes a pod for good, which its probes must notice.
var Hang = &Scenario{
	Scenario: diagnose.Scenario{
		Name: "hang", Began: "the hang began", Fault: diagnose.LastingFreeze,
		Fails: func(f diagnose.Impact) bool { return f.ID == diagnose.HangUnnoticed },
	},
	Help:        "freeze a pod for good",
	Unsupported: needsFreezer,
	Describe:    func(s *Setup) string { return "freeze one pod of " + s.Target.String() + " until its probes notice" },
	run:         (*scenarioRun).hang,
}

func (s *scenarioRun) hang(ctx context.Context) error {
	pod, err := s.victim(ctx)
	if err != nil {
		return err
	}
	if err := s.freeze(ctx, pod); err != nil {
		return err
	}
	has := func(kind timeline.Kind) func() bool {
		return func() bool { _, found := s.since(pod, kind); return found }
	}
	const margin = 2 * time.Second
	noticed, err := s.pollUntil(ctx, s.slowestReaction()+margin, has(timeline.ContainerStopping))
	if err != nil {
		return err
	}
	if noticed {
		// A frozen process cannot obey its stop signal, so it lasts out its grace period.
		stop, _ := s.since(pod, timeline.ContainerStopping)
		exited, err := s.pollUntil(ctx, stop.Duration+s.Wait, has(timeline.ContainerExited))
		if err != nil || !exited {
			return cmp.Or[error](err, inconclusive("the frozen pod was not killed at the end of its grace period"))
		}
	}
	if err := s.restore(ctx); err != nil {
		return err
	}
	return s.settle(ctx, s.steady)
}
