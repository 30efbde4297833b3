package scenario

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// Downtime says why a scenario is bound to leave a workload with no ready pod, or returns "".
// The pods are the target's.
func (c *Scenario) Downtime(ctx context.Context, s *Setup, pods []*corev1.Pod) string {
	var why string
	switch c {
	case Outage:
		return s.Dependency.String() + " will be down, for everything that calls it"
	case Evict:
		why = s.whyEvictionTakesAll(ctx, pods)
	case Startup, BadRelease:
		why = whyRolloutTakesAll(s.Target)
	case Rollout:
		rolled := s.Target
		if s.NewVersion != nil {
			rolled = workload.Of(s.Target.Object.DeepCopyObject().(kube.Object))
			rolled.Become(s.NewVersion)
			rolled = workload.Of(rolled.Object)
		}
		why = whyRolloutTakesAll(rolled)
	}
	if why == "" || s.Target.Replicas == 0 {
		return ""
	}
	return s.Target.String() + " will have no ready pod, since " + why
}

func whyRolloutTakesAll(w *workload.Workload) string {
	const onlyPod = "its only pod stops before the next one starts"
	const allMayGo = "its maxUnavailable lets every replica go at once"
	switch o := w.Object.(type) {
	case *appsv1.Deployment:
		if o.Spec.Strategy.RollingUpdate == nil {
			return "its strategy is Recreate"
		}
		_, unavailable := kube.RolloutLimits(o.Spec.Strategy, w.Replicas)
		if unavailable >= w.Replicas {
			return allMayGo
		}
	case *appsv1.StatefulSet:
		if w.Replicas == 1 {
			return onlyPod
		}
	case *appsv1.DaemonSet:
		update := o.Spec.UpdateStrategy.RollingUpdate
		if update != nil && scaled(update.MaxUnavailable, w.Replicas, true) >= w.Replicas {
			return allMayGo
		}
	}
	return ""
}

func (s *Setup) whyEvictionTakesAll(ctx context.Context, pods []*corev1.Pod) string {
	budgets, err := s.budgets(ctx)
	for _, budget := range budgets {
		if mayGoAtOnce(budget, s.Target.Replicas) < s.Target.Replicas {
			return ""
		}
	}
	unprotected := "no PodDisruptionBudget keeps one"
	if err != nil {
		unprotected = "drill may not read whether a PodDisruptionBudget keeps one"
	}
	spread := slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName != pods[0].Spec.NodeName
	})
	switch {
	case !spread:
		return "all its pods are on one node, and " + unprotected
	case s.EvictAllAtOnce:
		return "all its pods are evicted at once, and " + unprotected
	}
	return ""
}
