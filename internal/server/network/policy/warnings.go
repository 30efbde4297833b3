package policy

import (
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
)

// Neighbourhood is the objects of one namespace.
type Neighbourhood struct {
	Policies  []*networkingv1.NetworkPolicy
	Services  []*corev1.Service
	Workloads []Workload
	Routed    []Backend
}

// Workload is something that runs pods, under a name such as "Deployment web".
type Workload struct {
	Name     string
	Template corev1.PodTemplateSpec
}

// Backend is a Service's port that an Ingress or a Gateway's route leads to.
type Backend struct {
	// Route is a name such as "Ingress shop".
	Route   string
	Service string
	Port    networkingv1.ServiceBackendPort
}

// BackendsOf lists what an Ingress or a Gateway's route leads to, by namespace. Other objects lead nowhere.
func BackendsOf(object kube.Object) map[string][]Backend {
	if ingress, ok := object.(*networkingv1.Ingress); ok {
		return map[string][]Backend{ingress.Namespace: ingressBackends(ingress)}
	}
	route := gatewayapi.RouteOf(object)
	if route == nil {
		return nil
	}
	name := string(route.Kind) + " " + route.GetName()
	backends := map[string][]Backend{}
	for _, rule := range route.Rules {
		for _, ref := range rule.BackendRefs {
			if ref.Port != nil && gatewayapi.IsService(ref.BackendObjectReference) {
				namespace := gatewayapi.NamespaceOf(ref.Namespace, route)
				port := networkingv1.ServiceBackendPort{Number: *ref.Port}
				backends[namespace] = append(backends[namespace], Backend{name, string(ref.Name), port})
			}
		}
	}
	return backends
}

func ingressBackends(ingress *networkingv1.Ingress) (backends []Backend) {
	add := func(backend *networkingv1.IngressBackend) {
		if backend != nil && backend.Service != nil {
			backends = append(backends, Backend{"Ingress " + ingress.Name, backend.Service.Name, backend.Service.Port})
		}
	}
	add(ingress.Spec.DefaultBackend)
	for _, rule := range ingress.Spec.Rules {
		if rule.HTTP != nil {
			for _, path := range rule.HTTP.Paths {
				add(&path.Backend)
			}
		}
	}
	return backends
}

// PolicyWarnings says what gets in or out although policy seems to forbid it.
func (n Neighbourhood) PolicyWarnings(policy *networkingv1.NetworkPolicy) (warnings []string) {
	others := slices.DeleteFunc(slices.Clone(n.Policies), func(other *networkingv1.NetworkPolicy) bool {
		return other.Name == policy.Name
	})
	n.Policies = slices.Concat(others, []*networkingv1.NetworkPolicy{policy})
	n.Workloads = slices.DeleteFunc(slices.Clone(n.Workloads), func(w Workload) bool { return !selects(policy, w) })
	for _, w := range n.Workloads {
		if w.Template.Spec.HostNetwork {
			warnings = append(warnings, fmt.Sprintf("%s uses hostNetwork, so no NetworkPolicy applies to it", w.Name))
			continue
		}
		closed := func(port intstr.IntOrString) bool { return n.seemsClosed(w, port, false) }
		if isolates(policy, networkingv1.PolicyTypeIngress) && slices.ContainsFunc(probedPorts(w), closed) {
			warnings = append(warnings, fmt.Sprintf(
				"the probes of %s still get in: as in Kubernetes, no NetworkPolicy keeps a pod's node out", w.Name))
		}
	}
	if isolates(policy, networkingv1.PolicyTypeIngress) {
		warnings = append(warnings, n.RouteWarnings(n.Routed)...)
	}
	return warnings
}

// RouteWarnings names the backends that the policies seem to close to an ingress controller.
func (n Neighbourhood) RouteWarnings(backends []Backend) (warnings []string) {
	for _, backend := range backends {
		selector, port, ok := n.resolve(backend)
		if !ok {
			continue
		}
		for _, w := range n.Workloads {
			if !selector.Matches(labels.Set(w.Template.Labels)) || !n.seemsClosed(w, port, true) {
				continue
			}
			warning := fmt.Sprintf("%s still lets clients in to %s, although no NetworkPolicy admits a controller to "+
				"port %s: the built-in one is always let in, and on Kubernetes yours would be kept out",
				backend.Route, w.Name, port.String())
			if !slices.Contains(warnings, warning) {
				warnings = append(warnings, warning)
			}
		}
	}
	return warnings
}

func (n Neighbourhood) resolve(backend Backend) (pods labels.Selector, target intstr.IntOrString, ok bool) {
	for _, service := range n.Services {
		if service.Name != backend.Service || len(service.Spec.Selector) == 0 {
			continue
		}
		for _, port := range service.Spec.Ports {
			byName := backend.Port.Name != "" && port.Name == backend.Port.Name
			if byName || port.Port == backend.Port.Number {
				return labels.SelectorFromSet(service.Spec.Selector), port.TargetPort, true
			}
		}
	}
	return nil, target, false
}

func selects(policy *networkingv1.NetworkPolicy, w Workload) bool {
	return selectorOf(&policy.Spec.PodSelector).Matches(labels.Set(w.Template.Labels))
}

// seemsClosed reports whether the policies isolate a workload and open a TCP port to neither the node nor,
// if orOtherNamespace is set, a pod of another namespace, where a controller would run.
func (n Neighbourhood) seemsClosed(w Workload, port intstr.IntOrString, orOtherNamespace bool) bool {
	number, ok := portNumber(&w.Template.Spec, port, corev1.ProtocolTCP)
	if !ok || w.Template.Spec.HostNetwork {
		return false
	}
	pod := []*member{{Pod: &corev1.Pod{Spec: w.Template.Spec}}}
	covers := func(g *grant) bool { return g.covers(corev1.ProtocolTCP, number) }
	admits := func(peer networkingv1.NetworkPolicyPeer) bool {
		if peer.IPBlock != nil {
			return blockContains(peer.IPBlock, addressing.Gateway)
		}
		return orOtherNamespace && peer.NamespaceSelector != nil
	}
	isolated := false
	for _, policy := range n.Policies {
		if !selects(policy, w) || !isolates(policy, networkingv1.PolicyTypeIngress) {
			continue
		}
		isolated = true
		for _, rule := range policy.Spec.Ingress {
			admitted := len(rule.From) == 0 || slices.ContainsFunc(rule.From, admits)
			if admitted && slices.ContainsFunc(ingressGrants(pod, peers{}, rule.Ports), covers) {
				return false
			}
		}
	}
	return isolated
}

func blockContains(block *networkingv1.IPBlock, addr netip.Addr) bool {
	return peers{blocks: rangesOf(block)}.contains(Client{Addr: addr})
}

func probedPorts(w Workload) (ports []intstr.IntOrString) {
	for c := range kube.Containers(&w.Template.Spec) {
		for _, probe := range []*corev1.Probe{c.StartupProbe, c.ReadinessProbe, c.LivenessProbe} {
			switch {
			case probe == nil:
			case probe.HTTPGet != nil:
				ports = append(ports, probe.HTTPGet.Port)
			case probe.TCPSocket != nil:
				ports = append(ports, probe.TCPSocket.Port)
			case probe.GRPC != nil:
				ports = append(ports, intstr.FromInt32(probe.GRPC.Port))
			}
		}
	}
	return ports
}
