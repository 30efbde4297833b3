package scenario

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// Outage scales the dependency to zero for a while.
var Outage = &Scenario{
	Scenario: diagnose.Scenario{
		Name: "outage", Began: "the dependency was told to stop", Fault: diagnose.DependencyFault,
		Fails: failsWithDependency,
	},
	Help:        "take --dependency away for a while",
	Flags:       []string{"dependency", "outage"},
	Unsupported: needsDependency,
	Describe: func(s *Setup) string {
		return fmt.Sprintf("stop %s for %s", s.Dependency.Ref, timeline.Brief(s.outageLength()))
	},
	run: (*scenarioRun).outage,
}

func (s *scenarioRun) outage(ctx context.Context) error {
	if err := s.beginDependencyFault(ctx); err != nil {
		return err
	}
	if err := s.change(ctx, s.Dependency.Ref, workload.ScaleToZero); err != nil {
		return err
	}
	var failure error
	waiting, err := s.await(ctx, s.Dependency.String(), func() string {
		var pods []corev1.Pod
		pods, failure = s.dependencyPods(ctx)
		if len(pods) == 0 {
			return ""
		}
		return "pod " + pods[0].Name + " is still there"
	})
	if err != nil || failure != nil {
		return errors.Join(err, failure)
	}
	if waiting != "" {
		return inconclusive(fmt.Sprintf("%s did not go away: %s", s.Dependency.Ref, waiting))
	}
	if err := s.endureDependencyFault(ctx); err != nil {
		return err
	}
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
