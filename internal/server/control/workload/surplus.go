package workload

import (
	"cmp"
	"math/bits"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// Surplus picks the n pods to delete first (RS-3). crowding counts the
// workload's pods on each node.
//
// Beyond that rule, a pod still within minReadySeconds goes before an
// available one: a rollout counts on losing no available pod to the removal of
// unavailable ones.
func Surplus(pods []*corev1.Pod, n int, crowding map[string]int, availability Availability) []*corev1.Pod {
	now := availability.Now
	sorted := slices.Clone(pods)
	slices.SortFunc(sorted, func(a, b *corev1.Pod) int {
		return cmp.Or(
			falseFirst(a.Spec.NodeName != "", b.Spec.NodeName != ""),
			cmp.Compare(phaseRank[a.Status.Phase], phaseRank[b.Status.Phase]),
			falseFirst(kube.IsReady(a), kube.IsReady(b)),
			falseFirst(availability.Of(a), availability.Of(b)),
			cmp.Compare(deletionCost(a), deletionCost(b)),
			cmp.Compare(crowding[b.Spec.NodeName], crowding[a.Spec.NodeName]),
			recentFirst(a, b, readySince(a), readySince(b), now),
			cmp.Compare(mostRestarts(b), mostRestarts(a)),
			recentFirst(a, b, a.CreationTimestamp.Time, b.CreationTimestamp.Time, now),
			cmp.Compare(a.UID, b.UID),
		)
	})
	return sorted[:min(n, len(sorted))]
}

var phaseRank = map[corev1.PodPhase]int{corev1.PodUnknown: 1, corev1.PodRunning: 2}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// recentFirst compares ages by their binary order of magnitude, so that pods
// of about one age are picked at random.
func recentFirst(a, b *corev1.Pod, timeA, timeB, now time.Time) int {
	if timeA.Unix() == timeB.Unix() {
		return 0
	}
	magnitude := func(t time.Time) int { return bits.Len64(uint64(max(now.Sub(t), 0))) }
	return cmp.Or(cmp.Compare(magnitude(timeA), magnitude(timeB)), cmp.Compare(a.UID, b.UID))
}

func readySince(pod *corev1.Pod) time.Time {
	if !kube.IsReady(pod) {
		return time.Time{}
	}
	return Condition(pod, corev1.PodReady).LastTransitionTime.Time
}

func deletionCost(pod *corev1.Pod) int {
	cost, _ := strconv.Atoi(pod.Annotations[corev1.PodDeletionCost]) // missing or malformed is 0
	return cost
}

func mostRestarts(pod *corev1.Pod) int32 {
	var most int32
	for _, status := range pod.Status.ContainerStatuses {
		most = max(most, status.RestartCount)
	}
	return most
}
