package scheduler

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
)

// amounts are resources in thousandths for CPU, and in whole units otherwise.
type amounts map[corev1.ResourceName]int64

func amountsOf(list corev1.ResourceList) amounts {
	converted := make(amounts, len(list))
	for name, quantity := range list {
		if name == corev1.ResourceCPU {
			converted[name] = quantity.MilliValue()
		} else {
			converted[name] = quantity.Value()
		}
	}
	return converted
}

// requestsOf is what a pod takes from its node (SCHED-1).
func requestsOf(pod *corev1.Pod) amounts {
	return amountsOf(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}))
}

// host is a node and what has been placed on it.
type host struct {
	*corev1.Node
	allocatable amounts
	requested   amounts
	pods        []*corev1.Pod
	ports       []corev1.ContainerPort
}

func newHost(node *corev1.Node) *host {
	return &host{Node: node, allocatable: amountsOf(node.Status.Allocatable), requested: amounts{}}
}

func (h *host) add(pod *corev1.Pod, requests amounts) {
	h.pods = append(h.pods, pod)
	h.ports = append(h.ports, hostPorts(pod)...)
	for name, amount := range requests {
		h.requested[name] += amount
	}
}

func hostPorts(pod *corev1.Pod) []corev1.ContainerPort {
	var ports []corev1.ContainerPort
	for _, container := range workload.LongRunning(pod) {
		for _, port := range container.Ports {
			if port.HostPort > 0 {
				ports = append(ports, port)
			}
		}
	}
	return ports
}

// cluster is everything that a placement depends on.
type cluster struct {
	hosts           []*host
	namespaceLabels func(name string) labels.Set
}

// A filter returns its reasons to reject a host; none means the pod may run there.
type filter func(*host) []string

// A preference rates a host. Ratings are scaled to 0..1 over the hosts that
// fit, unless they already are fractions, and then weighted.
type preference struct {
	weight   float64
	fraction bool
	rate     func(*host) float64
}

// place picks the best host for a pod, or says why there is none (SCHED-2).
func (c *cluster) place(pod *corev1.Pod, requests amounts, storage filter) (*host, string) {
	if len(c.hosts) == 0 {
		return nil, "no nodes available to schedule pods"
	}
	filters := []filter{
		cordonFilter(pod), taintFilter(pod), nodeAffinityFilter(pod), portFilter(pod), resourceFilter(requests),
		storage, c.spreadFilter(pod), c.podAffinityFilter(pod),
	}
	reasons := map[string]int{}
	fitting := workload.Filter(c.hosts, func(h *host) bool {
		for _, filter := range filters {
			if found := filter(h); len(found) > 0 {
				for _, reason := range found {
					reasons[reason]++
				}
				return false
			}
		}
		return true
	})
	switch len(fitting) {
	case 0:
		var counted []string
		for reason, hosts := range reasons {
			counted = append(counted, fmt.Sprintf("%d %s", hosts, reason))
		}
		slices.Sort(counted)
		return nil, c.noneAvailable(strings.Join(counted, ", "))
	case 1:
		return fitting[0], ""
	}
	return best(fitting, []preference{
		{weight: 3, rate: fewestSoftTaints(pod)},
		{weight: 2, rate: preferredNodes(pod)},
		{weight: 2, rate: c.preferredPodAffinity(pod)},
		{weight: 2, rate: c.preferredSpread(pod)},
		{weight: 1, fraction: true, rate: mostRoom(requests)},
	}), ""
}

func (c *cluster) noneAvailable(why string) string {
	return fmt.Sprintf("0/%d nodes are available: %s.", len(c.hosts), why)
}

// best returns the host with the highest score, and of equals the one with fewest pods.
func best(hosts []*host, preferences []preference) *host {
	scores := make([]float64, len(hosts))
	ratings := make([]float64, len(hosts))
	for _, preference := range preferences {
		for i, h := range hosts {
			ratings[i] = preference.rate(h)
		}
		low, high := slices.Min(ratings), slices.Max(ratings)
		if preference.fraction {
			low, high = 0, 1
		}
		for i := range hosts {
			if high > low {
				scores[i] += preference.weight * (ratings[i] - low) / (high - low)
			}
		}
	}
	winner := 0
	for i := range hosts {
		winsTie := scores[i] == scores[winner] && len(hosts[i].pods) < len(hosts[winner].pods)
		if scores[i] > scores[winner] || winsTie {
			winner = i
		}
	}
	return hosts[winner]
}
