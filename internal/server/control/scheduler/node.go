package scheduler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
)

func rejectIf(reason string, unfit func(*host) bool) filter {
	return func(h *host) []string {
		if unfit(h) {
			return []string{reason}
		}
		return nil
	}
}

func cordonFilter(pod *corev1.Pod) filter {
	cordon := []corev1.Taint{{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}}
	return rejectIf("node(s) were unschedulable", func(h *host) bool {
		return h.Spec.Unschedulable && len(workload.Untolerated(pod, cordon, corev1.TaintEffectNoSchedule)) > 0
	})
}

func taintFilter(pod *corev1.Pod) filter {
	return rejectIf("node(s) had untolerated taint(s)", func(h *host) bool { return workload.Repels(h.Node, pod) })
}

func nodeAffinityFilter(pod *corev1.Pod) filter {
	matches := workload.NodeMatcher(pod)
	return rejectIf("node(s) didn't match Pod's node affinity/selector", func(h *host) bool { return !matches(h.Node) })
}

func portFilter(pod *corev1.Pod) filter {
	wanted := hostPorts(pod)
	everywhere := func(port corev1.ContainerPort) bool { return port.HostIP == "" || port.HostIP == "0.0.0.0" }
	return rejectIf("node(s) didn't have free ports for the requested pod ports", func(h *host) bool {
		return slices.ContainsFunc(wanted, func(a corev1.ContainerPort) bool {
			return slices.ContainsFunc(h.ports, func(b corev1.ContainerPort) bool {
				sameAddress := a.HostIP == b.HostIP || everywhere(a) || everywhere(b)
				return sameAddress && a.HostPort == b.HostPort && a.Protocol == b.Protocol
			})
		})
	})
}

func resourceFilter(requests amounts) filter {
	return func(h *host) []string {
		var reasons []string
		if limit, limited := h.allocatable[corev1.ResourcePods]; limited && int64(len(h.pods)) >= limit {
			reasons = append(reasons, "Too many pods")
		}
		for name, amount := range requests {
			if amount > 0 && amount > h.allocatable[name]-h.requested[name] {
				reasons = append(reasons, "Insufficient "+string(name))
			}
		}
		return reasons
	}
}

func fewestSoftTaints(pod *corev1.Pod) func(*host) float64 {
	return func(h *host) float64 {
		return -float64(len(workload.Untolerated(pod, h.Spec.Taints, corev1.TaintEffectPreferNoSchedule)))
	}
}

func preferredNodes(pod *corev1.Pod) func(*host) float64 {
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		terms, err := nodeaffinity.NewPreferredSchedulingTerms(
			affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
		if err == nil {
			return func(h *host) float64 { return float64(terms.Score(h.Node)) }
		}
	}
	return func(*host) float64 { return 0 }
}

// mostRoom is the share of CPU and memory that would be left.
func mostRoom(requests amounts) func(*host) float64 {
	return func(h *host) float64 {
		var room float64
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			if total := h.allocatable[name]; total > 0 {
				room += float64(max(total-h.requested[name]-requests[name], 0)) / float64(total) / 2
			}
		}
		return room
	}
}
