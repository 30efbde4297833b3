package why

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
)

// diagnose finds what is wrong with one pod. Of a pod that is gone, it tells only how it stopped, unless asked for all.
func (p *pod) diagnose(asked bool) (found []Finding) {
	if f, lost := p.lostNode(); lost {
		return []Finding{f}
	}
	if deleted, grace, ok := p.deletion(); ok || p.gone {
		return p.diagnoseDeleted(deleted, grace, asked)
	}
	if p.Status.Phase == corev1.PodFailed && p.Status.Reason != "" {
		f := p.finding(cause.PodFailed, fmt.Sprintf("The node ended the pod (%s).", p.Status.Reason))
		f.note("The node says: %s", p.Status.Message)
		return []Finding{f}
	}
	if p.Spec.NodeName == "" {
		return []Finding{p.whyUnscheduled()}
	}
	for _, c := range p.containers() {
		found = append(found, c.diagnose()...)
	}
	for i, f := range found {
		if !f.Past && rank(f) == 0 {
			p.noteConfigChanges(&found[i])
		}
	}
	if kube.IsReady(p.Pod) {
		if f, refuses := p.whyConnectionsFail(); refuses {
			return append(found, f)
		}
		if f, fails := p.whyRequestsFail(); fails {
			found = append(found, f)
		}
		return found
	}
	if p.Status.Phase == corev1.PodFailed && len(found) == 0 {
		return []Finding{p.cannotTell("The pod has failed.")}
	}
	if kube.IsFinished(p.Pod) || anyCurrent(found) {
		return found
	}
	for _, gate := range p.Spec.ReadinessGates {
		condition := kube.PodCondition(p.Pod, gate.ConditionType)
		if condition.Status != corev1.ConditionTrue &&
			kube.PodCondition(p.Pod, corev1.ContainersReady).Status == corev1.ConditionTrue {
			f := p.finding(cause.ReadinessGate,
				fmt.Sprintf("The containers are ready, but the readiness gate %s is not, so the pod gets no traffic.",
					gate.ConditionType))
			f.note("The node says: %s", kube.PodCondition(p.Pod, corev1.PodReady).Message)
			return append(found, f)
		}
	}
	return append(found, p.whyNotReady())
}

func (c *container) diagnose() (found []Finding) {
	if f, ok := c.whyNotStarted(); ok {
		return []Finding{f}
	}
	if f, ok := c.whyEnded(); ok {
		found = append(found, f)
	}
	restarting := anyCurrent(found)
	if c.status.State.Running == nil {
		return found
	}
	if c.oneShot() {
		if !restarting {
			f := c.finding(cause.InitRunning, c.title()+" has not finished, and the containers after it wait.")
			f.note("It started %s.", c.pod.ago(c.startedAt()))
			f.log = currentLog
			found = append(found, f)
		}
		return found
	}
	blocked := false
	for _, kind := range probeKinds {
		if f, ok := c.whyProbeHasNoVerdict(kind); ok {
			found = append(found, f)
			if kind != liveness && f.ID != cause.ProbeRedirected.Why {
				blocked = true
			}
		}
	}
	if f, ok := c.whyLivenessFails(); ok && !restarting {
		found = append(found, f)
	}
	explained := slices.ContainsFunc(found, func(f Finding) bool { return f.ID == cause.ProbeWrongProtocol.Why })
	if !c.status.Ready && !blocked && !explained {
		// A restarting container is expected to be unready, so that is reported only if it is a separate failure.
		f := c.whyUnready()
		separate := f.failureTimes != nil && !slices.ContainsFunc(found, isLiveness)
		if !restarting || separate {
			found = append(found, f)
		}
	}
	return found
}

func (p *pod) diagnoseDeleted(deleted time.Time, grace time.Duration, asked bool) (found []Finding) {
	running := false
	for _, c := range p.containers() {
		running = running || c.status.State.Running != nil
		if !deleted.IsZero() {
			found = append(found, c.whyStopping(deleted, grace)...)
		}
		if asked && p.gone {
			if f, ok := c.whyEnded(); ok {
				found = append(found, f)
			}
		}
	}
	late := p.snapshot.now.Sub(deleted) - grace
	switch {
	case p.gone:
	case len(p.Finalizers) > 0 && !running, len(p.Finalizers) > 0 && late > overdue:
		f := p.finding(cause.Finalizers, "The pod is kept by its finalizers: "+strings.Join(p.Finalizers, ", ")+".")
		f.note("It was deleted %s.", p.ago(deleted))
		return append(found, f)
	case late > overdue:
		f := p.finding(cause.NodeLost,
			fmt.Sprintf("Node %s has not confirmed that the pod has stopped.", p.Spec.NodeName)).
			withRemedy("Look at the node: it may be down, or unable to kill a process or unmount a volume.")
		f.note("The grace period ended %s ago.", span(late))
		return []Finding{f}
	}
	return found
}

func (p *pod) lostNode() (f Finding, lost bool) {
	if p.node == nil || kube.IsFinished(p.Pod) {
		return f, false
	}
	for _, condition := range p.node.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status != corev1.ConditionTrue {
			f = p.finding(cause.NodeLost, fmt.Sprintf("Its node, %s, is not ready, so the pod's status is stale.",
				p.node.Name))
			f.note("Since %s: %s", p.ago(condition.LastTransitionTime.Time), condition.Message)
			return f, true
		}
	}
	return f, false
}

func anyCurrent(found []Finding) bool {
	return slices.ContainsFunc(found, func(f Finding) bool { return !f.Past })
}

func isLiveness(f Finding) bool {
	return f.ID == cause.LivenessKill.Why || f.ID == cause.LivenessTooTight.Why || f.ID == cause.LivenessFailing.Why
}
