package kube

import (
	corev1 "k8s.io/api/core/v1"
)

const (
	// RootCAConfigMap holds the cluster's certificate authority, in every namespace.
	RootCAConfigMap = "kube-root-ca.crt"
	// FailedAnnotation, set to "true" on a Node, kills its containers and silences it.
	FailedAnnotation = "evenkeel/failed"
	// KeepCapacityAnnotation, set to "true" on a Node, keeps the capacity in its status from being reset.
	KeepCapacityAnnotation = "evenkeel/keep-capacity"
	// ThrottleAnnotation starts a pod's containers capped at that many millicores.
	ThrottleAnnotation = "evenkeel/throttle-millicpu"
)

// IsFailed reports whether the node, which may be nil, has FailedAnnotation set.
func IsFailed(node *corev1.Node) bool {
	return node != nil && node.Annotations[FailedAnnotation] == "true"
}

// PodCondition returns the pod's condition of a type, or an empty one.
func PodCondition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.PodCondition{}
}

// IsReady reports whether the pod's Ready condition is True.
func IsReady(pod *corev1.Pod) bool {
	return PodCondition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

// IsFinished reports whether the pod is in a final phase.
func IsFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
