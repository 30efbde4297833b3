package statefulset

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
)

// members are a set's pods by ordinal.
type members map[int]*corev1.Pod

func podName(set *appsv1.StatefulSet, ordinal int) string {
	return set.Name + "-" + strconv.Itoa(ordinal)
}

func membersOf(set *appsv1.StatefulSet, pods []*corev1.Pod) members {
	found := members{}
	for _, pod := range pods {
		ordinal, err := strconv.Atoi(strings.TrimPrefix(pod.Name, set.Name+"-"))
		if err == nil && pod.Name == podName(set, ordinal) {
			found[ordinal] = pod
		}
	}
	return found
}

// ordinalRange returns the ordinals that the set asks for: from first up to, not including, end.
func ordinalRange(set *appsv1.StatefulSet) (first, end int) {
	if set.Spec.Ordinals != nil {
		first = int(set.Spec.Ordinals.Start)
	}
	return first, first + int(*set.Spec.Replicas)
}

// partition is the lowest ordinal that gets the latest template.
func partition(set *appsv1.StatefulSet) int {
	first, _ := ordinalRange(set)
	if rolling := set.Spec.UpdateStrategy.RollingUpdate; rolling != nil && rolling.Partition != nil {
		return first + int(*rolling.Partition)
	}
	return first
}

func revisionOf(pod *corev1.Pod) string { return pod.Labels[appsv1.ControllerRevisionHashLabelKey] }

// step is the ordinals whose pods are to be made and deleted now.
type step struct{ create, remove []int }

// plan takes a set one step toward its size (STS-1), then toward the latest revision (STS-2).
func plan(set *appsv1.StatefulSet, pods members, latest string, available func(*corev1.Pod) bool) step {
	var s step
	ordered := set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
	healthy := func(ordinal int) bool {
		pod := pods[ordinal]
		return pod != nil && workload.Active(pod) && available(pod)
	}
	first, end := ordinalRange(set)
	for ordinal := first; ordinal < end; ordinal++ {
		switch pod := pods[ordinal]; {
		case pod == nil:
			s.create = append(s.create, ordinal)
		case kube.IsFinished(pod) && pod.DeletionTimestamp == nil:
			s.remove = append(s.remove, ordinal)
		}
		blocksNext := ordered && !healthy(ordinal)
		if blocksNext || len(s.create) == workload.MaxBurst {
			return s
		}
	}

	surplus := workload.Filter(slices.Sorted(maps.Keys(pods)), func(ordinal int) bool {
		return ordinal < first || ordinal >= end
	})
	for i, ordinal := range slices.Backward(surplus) {
		// An unhealthy pod waits for those below it, which may be why it is unhealthy.
		waits := ordered && !healthy(ordinal) &&
			slices.ContainsFunc(surplus[:i], func(lower int) bool { return !healthy(lower) })
		if pods[ordinal].DeletionTimestamp == nil && !waits {
			s.remove = append(s.remove, ordinal)
		}
		if ordered {
			return s
		}
	}

	if set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		return s
	}
	for ordinal := end - 1; ordinal >= partition(set); ordinal-- {
		if pod := pods[ordinal]; pod != nil && workload.Active(pod) && revisionOf(pod) != latest {
			s.remove = append(s.remove, ordinal)
			break
		}
		if !healthy(ordinal) {
			break
		}
	}
	return s
}
