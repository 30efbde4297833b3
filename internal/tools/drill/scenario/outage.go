package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
)

// Outage scales the dependency to zero for a while.
var Outage = &Scenario{
	Scenario: diagnose.Scenario{
		Name: "outage", Began: "the dependency was told to stop", Fault: diagnose.DependencyFault,
		Fails: func(f diagnose.Impact) bool { return f.Restart },
	},
	Help: "take --dependency away for a while",
	Unsupported: func(s *Setup) string {
		if s.Dependency == nil {
			return "no --dependency was given"
		}
		return ""
	},
	Describe: func(s *Setup) string {
		return fmt.Sprintf("stop %s for %s", s.Dependency.Ref, timeline.Brief(s.outageLength()))
	},
	run: (*scenarioRun).outage,
}

func (s *Setup) outageLength() time.Duration {
	if s.Outage > 0 {
		return s.Outage
	}
	return s.slowestReaction() + s.Lag
}

func (s *scenarioRun) outage(ctx context.Context) error {
	if err := s.awaitLiveness(ctx); err != nil {
		return err
	}
	if s.Dependency.Replicas == 0 {
		return inconclusive(s.Dependency.String() + " has no replicas to take away")
	}
	s.disrupt()
	s.seen.Away.From = s.seen.Since
	if err := s.change(ctx, s.Dependency.Ref, workload.ScaleToZero); err != nil {
		return err
	}
	var failure error
	waiting, err := s.await(ctx, s.Dependency.String(), func() (waiting string) {
		waiting, failure = s.dependencyLeaving(ctx)
		return waiting
	})
	if err != nil || failure != nil {
		return errors.Join(err, failure)
	}
	if waiting != "" {
		return inconclusive(fmt.Sprintf("%s did not go away: %s", s.Dependency.Ref, waiting))
	}
	if _, err := s.pollUntil(ctx, s.outageLength(), s.allStopped); err != nil {
		return err
	}

	s.step("outage: bring %s back", s.Dependency.Ref)
	if err := s.restore(ctx); err != nil {
		return err
	}
	s.seen.Away.To = time.Now()
	waiting, err = s.await(ctx, s.Dependency.String(), func() string {
		dependency, err := workload.Get(ctx, s.Client, s.Dependency.Ref)
		if err != nil {
			failure = err
			return ""
		}
		return dependency.Pending
	})
	if err != nil || failure != nil {
		return errors.Join(err, failure)
	}
	if waiting != "" {
		return inconclusive(fmt.Sprintf("%s did not come back: %s", s.Dependency.Ref, waiting))
	}
	return s.settle(ctx, s.steady)
}

func (s *scenarioRun) dependencyLeaving(ctx context.Context) (string, error) {
	pods, err := s.Client.CoreV1().Pods(s.Dependency.Namespace).List(ctx, metav1.ListOptions{
		LabelSelector: s.Dependency.Selector.String(),
	})
	if err != nil {
		return "", err
	}
	for i := range pods.Items {
		if s.Dependency.Owns(&pods.Items[i]) {
			return "pod " + pods.Items[i].Name + " is still there", nil
		}
	}
	return "", nil
}

// allStopped reports whether every pod has been restarted, so that a longer outage would show no more.
func (s *scenarioRun) allStopped() bool {
	return s.Outage == 0 && !slices.ContainsFunc(s.live(), func(pod follow.PodHistory) bool {
		_, stopped := pod.First(timeline.ContainerStopping, s.seen.Since)
		_, exited := pod.First(timeline.ContainerExited, s.seen.Since)
		return !stopped && !exited
	})
}
