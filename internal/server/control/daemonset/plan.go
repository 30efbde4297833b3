package daemonset

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
)

// nodeState is one node and the DaemonSet's pods on it.
type nodeState struct {
	node    string
	wanted  bool          // a pod should be started here
	allowed bool          // a pod that is here may stay
	pods    []*corev1.Pod // oldest first
}

// step is the nodes to start a pod on and the pods to delete, now.
type step struct {
	create []string
	remove []*corev1.Pod
}

type planner struct {
	hash      string
	available func(*corev1.Pod) bool
	rolling   bool
	// How many more nodes may be without an available pod, and may have two pods.
	unavailable, surge int
	surging            bool
}

func newPlanner(set *appsv1.DaemonSet, states []nodeState, hash string, available func(*corev1.Pod) bool) *planner {
	p := &planner{hash: hash, available: available}
	rolling := set.Spec.UpdateStrategy.RollingUpdate
	if rolling != nil && set.Spec.UpdateStrategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
		desired := int(workload.Count(states, func(p nodeState) bool { return p.wanted }))
		// Validation has refused whatever these could fail on.
		p.unavailable, _ = intstr.GetScaledValueFromIntOrPercent(rolling.MaxUnavailable, desired, true)
		p.surge, _ = intstr.GetScaledValueFromIntOrPercent(rolling.MaxSurge, desired, true)
		p.rolling, p.surging, p.unavailable = true, p.surge > 0, max(p.unavailable, 1)
	}
	return p
}

func (p *planner) updated(pod *corev1.Pod) bool {
	return pod.Labels[appsv1.DefaultDaemonSetUniqueLabelKey] == p.hash
}

// plan keeps one pod on each eligible node, and replaces old ones within the update's bounds (DS-1).
func (p *planner) plan(states []nodeState) step {
	var s step
	var replaceable []nodeState // each with the one old, available pod
	for _, at := range states {
		var old, fresh *corev1.Pod
		for _, pod := range at.pods {
			hasRoom := p.surging || cmp.Or(old, fresh) == nil
			switch {
			case pod.DeletionTimestamp != nil:
			case !at.allowed || kube.IsFinished(pod):
				s.remove = append(s.remove, pod)
			case p.updated(pod) && fresh == nil && hasRoom:
				fresh = pod
			case !p.updated(pod) && old == nil && hasRoom:
				old = pod
			default:
				s.remove = append(s.remove, pod)
			}
		}
		switch {
		case old != nil && fresh != nil:
			if p.available(fresh) || !kube.IsReady(old) {
				s.remove = append(s.remove, old)
			} else {
				p.surge--
			}
		case !at.wanted:
		case fresh != nil:
			if !p.available(fresh) {
				p.unavailable--
			}
		case old == nil:
			p.unavailable--
			mayOverlap := p.surging && !slices.ContainsFunc(at.pods, kube.IsFinished)
			if len(at.pods) == 0 || mayOverlap {
				s.create = append(s.create, at.node)
			}
		case !p.rolling:
		case p.available(old):
			replaceable = append(replaceable, nodeState{node: at.node, pods: []*corev1.Pod{old}})
		default:
			p.unavailable--
			p.replace(&s, at.node, old)
		}
	}
	room := p.unavailable
	if p.surging {
		room = p.surge
	}
	for _, at := range replaceable[:min(max(room, 0), len(replaceable))] {
		p.replace(&s, at.node, at.pods[0])
	}
	return s
}

func (p *planner) replace(s *step, node string, old *corev1.Pod) {
	if p.surging {
		s.create = append(s.create, node)
	} else {
		s.remove = append(s.remove, old)
	}
}

func (p *planner) count(states []nodeState) appsv1.DaemonSetStatus {
	var status appsv1.DaemonSetStatus
	tick := func(counter *int32, yes bool) {
		if yes {
			*counter++
		}
	}
	for _, at := range states {
		tick(&status.DesiredNumberScheduled, at.wanted)
		tick(&status.NumberMisscheduled, !at.wanted && len(at.pods) > 0)
		if at.wanted && len(at.pods) > 0 {
			oldest := at.pods[0]
			status.CurrentNumberScheduled++
			tick(&status.NumberReady, kube.IsReady(oldest))
			tick(&status.NumberAvailable, p.available(oldest))
			tick(&status.UpdatedNumberScheduled, p.updated(oldest))
		}
	}
	status.NumberUnavailable = status.DesiredNumberScheduled - status.NumberAvailable
	return status
}
