package scenario

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
)

// gatherEvidence starts what the diagnosis needs beyond the timelines. Call the result when the scenario is judged.
func (s *scenarioRun) gatherEvidence(ctx context.Context) (stop func()) {
	s.seen.Protocol, s.seen.Proxied = s.Plan.Protocol, s.Proxied
	s.seen.Upgrade = s.Release != nil && s.seen.Scenario.Name == Rollout.Name
	s.seen.Safeguards = s.safeguards(ctx)
	if s.Trace == nil || s.Service == "" {
		return func() {}
	}
	var err error
	if s.recording, err = s.Trace(ctx); err != nil {
		s.noteUntraced(err)
		return func() {}
	}
	return s.recording.Close
}

func (s *scenarioRun) noteUntraced(err error) {
	s.note("Which pod got each request is unknown: %v.", err)
}

// joinTrace tells the observation which pod got each request.
func (s *scenarioRun) joinTrace(o *diagnose.Observation) {
	if s.Model != nil && s.loaded {
		s.joinModel(o)
		return
	}
	if s.recording == nil || !s.loaded {
		return
	}
	log, err := s.recording.Log()
	if err != nil {
		s.noteUntraced(err)
	}
	if s.Caller != nil {
		joinCalls(o, log)
		return
	}
	if len(log) == 0 {
		return // the load did not go through this cluster's proxy
	}
	tally, answered := log.Join(o.Tally)
	o.Tally, o.Traced = tally, true
	for i := range o.Pods {
		o.Pods[i].Answered = answered[o.Pods[i].UID]
	}
}

// holdRequests keeps requests unfinished at a pod that is being deleted, to see whether it drains.
// Behind a proxy that balances requests, a pod gets none once its route has gone, so it need not.
func (w *portWatcher) holdRequests(ctx context.Context, pod *corev1.Pod, seen *watchedPod) {
	if w.Proxied || w.Plan.Protocol != load.HTTP1 {
		return
	}
	plan := w.Plan
	plan.Address = w.PodAddress(pod)
	held, _ := w.Source.Hold(ctx, plan, w.holdLimit(pod)) // after an error, draining is reported as untested
	w.mu.Lock()
	defer w.mu.Unlock()
	seen.held = held
}

// holdLimit ends the held requests after the stop signal, and before the pod is killed:
// a server that waits for a moment with no request must find one.
func (w *portWatcher) holdLimit(pod *corev1.Pod) time.Duration {
	grace := time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second
	var slept time.Duration
	if hooks := containerNamed(&pod.Spec, w.Container).Lifecycle; hooks != nil && hooks.PreStop != nil {
		slept = time.Duration(ptr.Deref(hooks.PreStop.Sleep, corev1.SleepAction{}).Seconds) * time.Second
	}
	return slept + (grace-slept)*4/5
}

// skipHeld takes time that was skipped off a pod's held requests, as it is taken off its grace period.
func (w *portWatcher) skipHeld(pod *corev1.Pod, by time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if seen := w.pods[pod.UID]; seen != nil && seen.endHold != nil {
		seen.holdUntil = seen.holdUntil.Add(-by)
	}
}

func (w *portWatcher) heldAt(pod *corev1.Pod) []load.Held {
	w.mu.Lock()
	defer w.mu.Unlock()
	if seen := w.pods[pod.UID]; seen != nil {
		return seen.held
	}
	return nil
}

// safeguards reads what keeps the target's pods in service, so that no remedy asks for it again.
func (s *Setup) safeguards(ctx context.Context) diagnose.Safeguards {
	target := s.Target
	if s.NewVersion != nil {
		target = s.NewVersion
	}
	found := diagnose.Safeguards{Replicas: s.Target.Replicas, NoneUnavailable: true}
	if deployment, ok := target.Object.(*appsv1.Deployment); ok {
		_, unavailable := kube.RolloutLimits(deployment.Spec.Strategy, found.Replicas)
		found.NoneUnavailable = unavailable == 0
	}
	found.NoOverlap = noOverlap(target)
	budgets, _ := s.budgets(ctx) // a drill needs no right to read them; the remedy then mentions one
	for _, budget := range budgets {
		found.Budget = found.Budget || mayGoAtOnce(budget, found.Replicas) <= 1
	}
	return found
}

// budgets are the PodDisruptionBudgets that cover the target.
func (s *Setup) budgets(ctx context.Context) (covering []policyv1.PodDisruptionBudgetSpec, _ error) {
	budgets, err := s.Client.PolicyV1().PodDisruptionBudgets(s.Target.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for i := range budgets.Items {
		if budget := &budgets.Items[i]; graph.Selects(budget, s.Target.Template.Labels) {
			covering = append(covering, budget.Spec)
		}
	}
	return covering, nil
}

func mayGoAtOnce(budget policyv1.PodDisruptionBudgetSpec, replicas int) int {
	if budget.MaxUnavailable != nil {
		return scaled(budget.MaxUnavailable, replicas, true)
	}
	return replicas - scaled(budget.MinAvailable, replicas, true)
}

// scaled gives 0 for a field that is not set.
func scaled(value *intstr.IntOrString, total int, roundUp bool) int {
	n, _ := intstr.GetScaledValueFromIntOrPercent(value, total, roundUp)
	return n
}
