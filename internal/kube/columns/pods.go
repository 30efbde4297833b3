package columns

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

func init() {
	type pod = *corev1.Pod
	define(
		text("Ready", readyContainers),
		text("Status", PodStatus),
		text("Restarts", restarts),
		age[pod](),
		text("IP", func(p pod) string { return cmp.Or(p.Status.PodIP, none) }).wide(),
		text("Node", func(p pod) string { return cmp.Or(p.Spec.NodeName, none) }).wide(),
		text("Nominated Node", func(p pod) string { return cmp.Or(p.Status.NominatedNodeName, none) }).wide(),
		text("Readiness Gates", readinessGates).wide(),
	)
}

// PodStatus is the STATUS column (STATUS-1 to STATUS-4).
func PodStatus(pod *corev1.Pod) string {
	if pod.DeletionTimestamp != nil && !kube.IsFinished(pod) {
		return "Terminating"
	}
	status := cmp.Or(pod.Status.Reason, string(pod.Status.Phase))
	if kube.PodCondition(pod, corev1.PodScheduled).Reason == corev1.PodReasonSchedulingGated {
		status = corev1.PodReasonSchedulingGated
	}
	if i := unfinishedInit(pod); i >= 0 {
		reason := stateReason(pod.Status.InitContainerStatuses[i].State)
		if reason == "" || reason == "PodInitializing" {
			reason = ratio(i, len(pod.Spec.InitContainers))
		}
		status = "Init:" + reason
	}
	if initializing(pod) {
		return status
	}
	failure := ""
	for _, container := range slices.Backward(pod.Status.ContainerStatuses) {
		status = cmp.Or(stateReason(container.State), status)
		if exit := container.State.Terminated; exit != nil && exit.ExitCode != 0 {
			failure = status
		}
	}
	if status != "Completed" {
		return status
	}
	running := slices.ContainsFunc(pod.Status.ContainerStatuses, serving)
	switch {
	case running && isTrue(pod, corev1.PodReady):
		return "Running"
	case failure != "":
		return failure
	case running:
		return "NotReady"
	}
	return status
}

func stateReason(state corev1.ContainerState) string {
	switch exit := state.Terminated; {
	case state.Waiting != nil:
		return state.Waiting.Reason
	case exit == nil:
		return ""
	case exit.Reason != "":
		return exit.Reason
	case exit.Signal != 0:
		return fmt.Sprintf("Signal:%d", exit.Signal)
	default:
		return fmt.Sprintf("ExitCode:%d", exit.ExitCode)
	}
}

// unfinishedInit is the index of the init container that the pod waits for, or -1.
func unfinishedInit(pod *corev1.Pod) int {
	return slices.IndexFunc(pod.Status.InitContainerStatuses, func(c corev1.ContainerStatus) bool {
		succeeded := c.State.Terminated != nil && c.State.Terminated.ExitCode == 0
		startedSidecar := isSidecar(pod, c.Name) && ptr.Deref(c.Started, false)
		return !succeeded && !startedSidecar
	})
}

func initializing(pod *corev1.Pod) bool {
	return unfinishedInit(pod) >= 0 && !isTrue(pod, corev1.PodInitialized)
}

func isSidecar(pod *corev1.Pod, name string) bool {
	return slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool {
		return c.Name == name && kube.IsSidecar(&c)
	})
}

// counted is the containers that READY and RESTARTS cover (STATUS-5).
func counted(pod *corev1.Pod) []corev1.ContainerStatus {
	if initializing(pod) {
		return pod.Status.InitContainerStatuses[:unfinishedInit(pod)+1]
	}
	sidecars := slices.DeleteFunc(slices.Clone(pod.Status.InitContainerStatuses), func(c corev1.ContainerStatus) bool {
		return !isSidecar(pod, c.Name)
	})
	return append(sidecars, pod.Status.ContainerStatuses...)
}

func serving(c corev1.ContainerStatus) bool { return c.Ready && c.State.Running != nil }

func readyContainers(pod *corev1.Pod) string {
	ready, total := 0, len(pod.Spec.Containers)
	for _, container := range pod.Spec.InitContainers {
		if isSidecar(pod, container.Name) {
			total++
		}
	}
	for _, container := range counted(pod) {
		if serving(container) {
			ready++
		}
	}
	return ratio(ready, total)
}

func restarts(pod *corev1.Pod) string {
	count, latest := 0, time.Time{}
	for _, container := range counted(pod) {
		count += int(container.RestartCount)
		if exit := container.LastTerminationState.Terminated; exit != nil && exit.FinishedAt.After(latest) {
			latest = exit.FinishedAt.Time
		}
	}
	if count == 0 || latest.IsZero() {
		return strconv.Itoa(count)
	}
	return fmt.Sprintf("%d (%s ago)", count, since(latest))
}

func readinessGates(pod *corev1.Pod) string {
	if len(pod.Spec.ReadinessGates) == 0 {
		return none
	}
	open := 0
	for _, gate := range pod.Spec.ReadinessGates {
		if isTrue(pod, gate.ConditionType) {
			open++
		}
	}
	return ratio(open, len(pod.Spec.ReadinessGates))
}

func isTrue(pod *corev1.Pod, name corev1.PodConditionType) bool {
	return kube.PodCondition(pod, name).Status == corev1.ConditionTrue
}
