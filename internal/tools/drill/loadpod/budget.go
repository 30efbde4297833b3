package loadpod

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	podresource "k8s.io/component-helpers/resource"
)

// budget is what a namespace allows a pod. Amounts are in thousandths.
type budget struct {
	ranges []corev1.LimitRange
	quotas []corev1.ResourceQuota
}

// readBudget leaves out what the user may not list. The dry run then says whether the pod fits.
func readBudget(ctx context.Context, client kubernetes.Interface, namespace string) (b budget, _ error) {
	ranges, err := client.CoreV1().LimitRanges(namespace).List(ctx, metav1.ListOptions{})
	if err == nil {
		b.ranges = ranges.Items
	} else if !apierrors.IsForbidden(err) {
		return b, fmt.Errorf("list the LimitRanges: %w", err)
	}
	quotas, err := client.CoreV1().ResourceQuotas(namespace).List(ctx, metav1.ListOptions{})
	if err == nil {
		b.quotas = slices.DeleteFunc(quotas.Items, func(quota corev1.ResourceQuota) bool {
			return len(quota.Spec.Scopes) > 0 || quota.Spec.ScopeSelector != nil
		})
	} else if !apierrors.IsForbidden(err) {
		return b, fmt.Errorf("list the ResourceQuotas: %w", err)
	}
	return b, nil
}

// appetite is what the agent would like of a resource, and the least that it asks of a quota.
type appetite struct{ request, limit, least int64 }

const mebibyte = 1000 << 20

var (
	forCPU    = appetite{request: 100, limit: 1000, least: 100}
	forMemory = appetite{request: 128 * mebibyte, limit: 256 * mebibyte, least: 64 * mebibyte}
)

func (b budget) resources(target *corev1.PodTemplateSpec) corev1.ResourceRequirements {
	nextPod := usageOf(&corev1.Pod{Spec: target.Spec})
	cpuRequest, cpuLimit := b.fit(corev1.ResourceCPU, forCPU, nextPod)
	memoryRequest, memoryLimit := b.fit(corev1.ResourceMemory, forMemory, nextPod)
	list := func(cpu, memory int64) corev1.ResourceList {
		return corev1.ResourceList{
			corev1.ResourceCPU:    *resource.NewMilliQuantity(cpu, resource.DecimalSI),
			corev1.ResourceMemory: *resource.NewQuantity(memory/1000, resource.BinarySI),
		}
	}
	return corev1.ResourceRequirements{Requests: list(cpuRequest, memoryRequest), Limits: list(cpuLimit, memoryLimit)}
}

func (b budget) fit(name corev1.ResourceName, wanted appetite, nextPod usage) (request, limit int64) {
	// Half of what is left stays for the new pods of a rollout, and at least enough for one.
	within := func(amount int64, keys ...corev1.ResourceName) int64 {
		for _, quota := range b.quotas {
			for _, key := range keys {
				if room, limited := roomIn(quota, key); limited {
					amount = min(amount, max(min(room/2, room-nextPod[key]), wanted.least))
				}
			}
		}
		return amount
	}
	request, limit = within(wanted.request, name, "requests."+name), within(wanted.limit, "limits."+name)
	var ratios []int64
	for _, limitRange := range b.ranges {
		for _, item := range limitRange.Spec.Limits {
			if least, set := item.Min[name]; set {
				request, limit = max(request, least.MilliValue()), max(limit, least.MilliValue())
			}
			if most, set := item.Max[name]; set {
				limit = min(limit, most.MilliValue())
			}
			if ratio, set := item.MaxLimitRequestRatio[name]; set {
				ratios = append(ratios, ratio.MilliValue())
			}
		}
	}
	request = min(request, limit)
	for _, ratio := range ratios {
		limit = min(limit, int64(float64(request)*float64(ratio)/1000))
	}
	return request, limit
}

func roomIn(quota corev1.ResourceQuota, key corev1.ResourceName) (room int64, limited bool) {
	hard, limited := quota.Spec.Hard[key]
	used := quota.Status.Used[key]
	const plenty = 1 << 50 // thousandths of more would overflow
	return int64(min(hard.AsApproximateFloat64()-used.AsApproximateFloat64(), plenty)*1000 + 0.5), limited
}

// crowdedOut names a quota that has room for one more pod of the target only without the load pod, or returns "".
func (b budget) crowdedOut(pod *corev1.Pod, target *corev1.PodTemplateSpec) string {
	ours, theirs := usageOf(pod), usageOf(&corev1.Pod{Spec: target.Spec})
	for _, quota := range b.quotas {
		for _, key := range slices.Sorted(maps.Keys(theirs)) {
			room, limited := roomIn(quota, key)
			if limited && theirs[key] <= room && ours[key]+theirs[key] > room {
				return fmt.Sprintf("resourcequota/%s (%s)", quota.Name, key)
			}
		}
	}
	return ""
}

// usage is what a pod takes of each of a quota's keys.
type usage = map[corev1.ResourceName]int64

func usageOf(pod *corev1.Pod) usage {
	usage := usage{corev1.ResourcePods: 1000, "count/pods": 1000}
	for name, amount := range podresource.PodRequests(pod, podresource.PodResourcesOptions{}) {
		usage[name], usage["requests."+name] = amount.MilliValue(), amount.MilliValue()
	}
	for name, amount := range podresource.PodLimits(pod, podresource.PodResourcesOptions{}) {
		usage["limits."+name] = amount.MilliValue()
	}
	return usage
}
