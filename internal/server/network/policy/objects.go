package policy

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

// objects are the Enforcer's copies of what it is fed.
type objects struct {
	policies   map[types.UID]*networkingv1.NetworkPolicy
	namespaces map[types.UID]*corev1.Namespace
	pods       map[types.UID]*corev1.Pod
	services   map[types.UID]*corev1.Service
	slices     map[types.UID]*discoveryv1.EndpointSlice
	// admitted holds the addresses that the node has given, which a pod's status shows only later.
	admitted map[types.UID]netip.Addr
}

// SetPolicy takes in a change to a NetworkPolicy; nil is absent. Like the other Set methods, it does not block.
func (e *Enforcer) SetPolicy(old, current *networkingv1.NetworkPolicy) {
	e.change(true, func(o *objects) { replace(o.policies, old, current) })
}

// SetNamespace takes in a change to a namespace.
func (e *Enforcer) SetNamespace(old, current *corev1.Namespace) {
	e.change(true, func(o *objects) { replace(o.namespaces, old, current) })
}

// SetService takes in a change to a Service.
func (e *Enforcer) SetService(old, current *corev1.Service) {
	e.change(true, func(o *objects) { replace(o.services, old, current) })
}

// SetSlice takes in a change to an EndpointSlice.
func (e *Enforcer) SetSlice(old, current *discoveryv1.EndpointSlice) {
	e.change(true, func(o *objects) { replace(o.slices, old, current) })
}

// SetPod takes in a change to a pod.
func (e *Enforcer) SetPod(old, current *corev1.Pod) {
	samePod := old != nil && current != nil && old.UID == current.UID
	sameToPolicies := samePod && old.Status.PodIP == current.Status.PodIP &&
		kube.IsFinished(old) == kube.IsFinished(current) && maps.Equal(old.Labels, current.Labels)
	e.change(!sameToPolicies, func(o *objects) {
		if old != nil && !samePod {
			delete(o.admitted, old.UID)
		}
		replace(o.pods, old, current)
	})
}

func replace[T interface {
	comparable
	metav1.Object
}](held map[types.UID]T, old, current T) {
	var absent T
	if old != absent {
		delete(held, old.GetUID())
	}
	if current != absent {
		held[current.GetUID()] = current
	}
}

// inOrder gives the same objects the same order, so that an unchanged filter is seen to be that.
func inOrder[T metav1.Object](held map[types.UID]T) []T {
	return slices.SortedFunc(maps.Values(held), func(a, b T) int { return cmp.Compare(a.GetUID(), b.GetUID()) })
}

func (o *objects) clone() *objects {
	return &objects{
		maps.Clone(o.policies), maps.Clone(o.namespaces), maps.Clone(o.pods),
		maps.Clone(o.services), maps.Clone(o.slices), maps.Clone(o.admitted),
	}
}

func (o *objects) cluster() Cluster {
	cluster := Cluster{Policies: inOrder(o.policies), Pods: o.podsByAddress(), Namespaces: map[string]labels.Set{}}
	for _, namespace := range o.namespaces {
		cluster.Namespaces[namespace.Name] = namespace.Labels
	}
	return cluster
}

// podsByAddress trusts the node over a status, which after a reboot can hold an address that another pod has got.
// An address that only two statuses claim is nobody's.
func (o *objects) podsByAddress() map[netip.Addr]*corev1.Pod {
	admitted, claimed := map[netip.Addr]*corev1.Pod{}, map[netip.Addr][]*corev1.Pod{}
	for uid, pod := range o.pods {
		if pod.Spec.HostNetwork || kube.IsFinished(pod) {
			continue
		}
		if addr, ok := o.admitted[uid]; ok {
			admitted[addr] = pod
		} else if addr, err := netip.ParseAddr(pod.Status.PodIP); err == nil && isPodAddress(addr) {
			claimed[addr] = append(claimed[addr], pod)
		}
	}
	for addr, pods := range claimed {
		if admitted[addr] == nil && len(pods) == 1 {
			admitted[addr] = pods[0]
		}
	}
	return admitted
}

func (o *objects) frontends() []frontend {
	endpoints := map[types.NamespacedName][]*discoveryv1.EndpointSlice{}
	for _, slice := range o.slices {
		if service, ok := route.ServiceOf(slice); ok {
			endpoints[service] = append(endpoints[service], slice)
		}
	}
	frontends := builtInFrontends()
	for _, service := range inOrder(o.services) {
		name := types.NamespacedName{Namespace: service.Namespace, Name: service.Name}
		frontends = append(frontends, frontendsOf(service, endpoints[name])...)
	}
	return frontends
}
