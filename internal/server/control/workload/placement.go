package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// Tolerates reports whether a toleration covers a taint.
func Tolerates(toleration corev1.Toleration, taint corev1.Taint) bool {
	effect := toleration.Effect == "" || toleration.Effect == taint.Effect
	key := toleration.Key == "" || toleration.Key == taint.Key
	value := toleration.Operator == corev1.TolerationOpExists || toleration.Value == taint.Value
	return effect && key && value
}

// Untolerated returns the taints of the given effects that the pod does not tolerate.
func Untolerated(pod *corev1.Pod, taints []corev1.Taint, effects ...corev1.TaintEffect) []corev1.Taint {
	return Filter(taints, func(taint corev1.Taint) bool {
		return slices.Contains(effects, taint.Effect) &&
			!slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return Tolerates(t, taint) })
	})
}

// Repels reports whether a taint of the node keeps the pod from being scheduled there.
func Repels(node *corev1.Node, pod *corev1.Pod) bool {
	return len(Untolerated(pod, node.Spec.Taints, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute)) > 0
}

// NodeMatcher returns a test of the pod's node selector and required node affinity.
func NodeMatcher(pod *corev1.Pod) func(*corev1.Node) bool {
	required := nodeaffinity.GetRequiredNodeAffinity(pod)
	return func(node *corev1.Node) bool {
		matches, _ := required.Match(node) // a malformed term matches no node
		return matches
	}
}
