package lifecycle

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Status merges the report into the status that the pod has. It changes neither.
func (r Report) Status(pod *corev1.Pod, hostIP string, now time.Time) corev1.PodStatus {
	status := pod.Status
	status.ObservedGeneration = pod.Generation
	status.Phase, status.Reason, status.Message = r.Phase, r.Reason, r.Message
	status.StartTime = &r.StartTime
	status.HostIP, status.HostIPs = hostIP, []corev1.HostIP{{IP: hostIP}}
	status.PodIP, status.PodIPs = r.IP, nil
	if r.IP != "" {
		status.PodIPs = []corev1.PodIP{{IP: r.IP}}
	}
	status.InitContainerStatuses, status.ContainerStatuses = r.Init, r.App
	status.Conditions = r.conditions(pod, now)
	return status
}

// conditions lists other writers' conditions first, then the node's own (POD-4).
func (r Report) conditions(pod *corev1.Pod, now time.Time) []corev1.PodCondition {
	containersReady := r.containersReady()
	ready := containersReady
	if ready.Status == corev1.ConditionTrue {
		ready = gates(pod)
	}
	ready.Type = corev1.PodReady
	own := []corev1.PodCondition{
		condition(corev1.PodReadyToStartContainers, r.SandboxReady),
		r.initialized(),
		ready,
		containersReady,
		condition(corev1.PodScheduled, true),
	}
	for i := range own {
		c := &own[i]
		c.ObservedGeneration, c.LastTransitionTime = pod.Generation, metav1.NewTime(now)
		if old := find(pod.Status.Conditions, c.Type); old != nil && old.Status == c.Status {
			c.LastTransitionTime = old.LastTransitionTime
		}
	}
	others := slices.DeleteFunc(slices.Clone(pod.Status.Conditions), func(c corev1.PodCondition) bool {
		return find(own, c.Type) != nil
	})
	return append(others, own...)
}

// initialized is the Initialized condition, which names the outstanding init containers (POD-5).
func (r Report) initialized() corev1.PodCondition {
	c := condition(corev1.PodInitialized, len(r.Incomplete) == 0)
	if len(r.Incomplete) > 0 {
		c.Reason = "ContainersNotInitialized"
		c.Message = fmt.Sprintf("containers with incomplete status: %v", r.Incomplete)
	} else if r.Phase == corev1.PodSucceeded {
		c.Reason = "PodCompleted"
	}
	return c
}

// containersReady is the ContainersReady condition, which names the unready containers (POD-6).
func (r Report) containersReady() corev1.PodCondition {
	c := condition(corev1.ContainersReady, len(r.Unready) == 0)
	switch {
	case r.Phase == corev1.PodSucceeded:
		c.Reason = "PodCompleted"
	case r.Phase == corev1.PodFailed:
		c.Reason = "PodFailed"
	case len(r.Unready) > 0:
		c.Reason, c.Message = "ContainersNotReady", fmt.Sprintf("containers with unready status: %v", r.Unready)
	}
	return c
}

// gates is the Ready condition as the readiness gates alone decide it (POD-7).
func gates(pod *corev1.Pod) corev1.PodCondition {
	var closed []string
	for _, gate := range pod.Spec.ReadinessGates {
		switch c := find(pod.Status.Conditions, gate.ConditionType); {
		case c == nil:
			closed = append(closed,
				fmt.Sprintf("corresponding condition of pod readiness gate %q does not exist.", gate.ConditionType))
		case c.Status != corev1.ConditionTrue:
			closed = append(closed, fmt.Sprintf("the status of pod readiness gate %q is not \"True\", but %s",
				gate.ConditionType, c.Status))
		}
	}
	c := condition(corev1.PodReady, len(closed) == 0)
	if len(closed) > 0 {
		c.Reason, c.Message = "ReadinessGatesNotReady", strings.Join(closed, ", ")
	}
	return c
}

func condition(kind corev1.PodConditionType, holds bool) corev1.PodCondition {
	if holds {
		return corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue}
	}
	return corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse}
}

func find(conditions []corev1.PodCondition, kind corev1.PodConditionType) *corev1.PodCondition {
	if i := slices.IndexFunc(conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return &conditions[i]
	}
	return nil
}
