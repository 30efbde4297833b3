package scenario

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
)

// SlowDependency holds back the dependency's answers. Unlike in an outage, it stays ready and accepts connections.
var SlowDependency = &Scenario{
	Scenario: diagnose.Scenario{
		Name: "slow-dependency", Began: "the dependency became slow", Fault: diagnose.DependencyFault,
		Fails: failsWithDependency,
	},
	Help:  "make --dependency answer late, or never",
	Flags: []string{"dependency", "outage", "dependency-delay"},
	Unsupported: func(s *Setup) string {
		if !s.Records {
			return "Kubernetes has no way to delay a pod's answers; drill the manifests with -f"
		}
		return needsDependency(s)
	},
	Describe: func(s *Setup) string {
		behaviour := "accept connections and never answer"
		if s.DependencyDelay > 0 {
			behaviour = "answer " + timeline.Brief(s.DependencyDelay) + " late"
		}
		return fmt.Sprintf("make %s %s, for %s", s.Dependency.Ref, behaviour, timeline.Brief(s.outageLength()))
	},
	run: (*scenarioRun).slowDependency,
}

func (s *scenarioRun) slowDependency(ctx context.Context) error {
	if err := s.beginDependencyFault(ctx); err != nil {
		return err
	}
	pods, err := s.dependencyPods(ctx)
	if err != nil {
		return err
	}
	const forever = 24 * time.Hour
	for _, pod := range pods {
		faults := timeline.Faults{AnswerDelay: cmp.Or(s.DependencyDelay, forever)}
		if err := s.setFaults(ctx, &pod, faults); err != nil {
			return err
		}
	}
	if err := s.endureDependencyFault(ctx); err != nil {
		return err
	}
	if err := s.requireDelayedAnswer(ctx, pods); err != nil {
		return err
	}
	return s.settle(ctx, s.steady)
}

// requireDelayedAnswer keeps the scenario from passing when the fault touched nothing.
func (s *scenarioRun) requireDelayedAnswer(ctx context.Context, dependency []corev1.Pod) error {
	for _, pod := range dependency {
		records, err := follow.Get(ctx, s.Client, timeline.PodRef{
			Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID,
		})
		if err != nil {
			return err
		}
		if _, delayed := records.First(timeline.AnswerDelayed, s.seen.Since); delayed {
			return nil
		}
	}
	return unsupported("nothing called " + s.Dependency.String() + " through a Service with a cluster IP, " +
		"so no answer could be delayed")
}
