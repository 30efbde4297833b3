package endpoints

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
)

// group is the endpoints of a Service that have the same ports and kind of address.
type group struct {
	addressType discoveryv1.AddressType
	ports       []discoveryv1.EndpointPort
	endpoints   []discoveryv1.Endpoint
}

// groups are keyed by signature.
type groups map[string]*group

func signature(addressType discoveryv1.AddressType, ports []discoveryv1.EndpointPort) string {
	var text strings.Builder
	text.WriteString(string(addressType))
	for _, port := range ports {
		fmt.Fprintf(&text, " %s/%d/%s/%s",
			value(port.Name), value(port.Port), value(port.Protocol), value(port.AppProtocol))
	}
	return text.String()
}

func value[T any](pointer *T) (zero T) { return ptr.Deref(pointer, zero) }

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func (g groups) add(ports []discoveryv1.EndpointPort, endpoint discoveryv1.Endpoint) {
	addressType := discoveryv1.AddressTypeIPv4
	if address, err := netip.ParseAddr(endpoint.Addresses[0]); err == nil && address.Is6() {
		addressType = discoveryv1.AddressTypeIPv6
	}
	key := signature(addressType, ports)
	if g[key] == nil {
		g[key] = &group{addressType: addressType, ports: ports}
	}
	g[key].endpoints = append(g[key].endpoints, endpoint)
}

func listed(pod *corev1.Pod) bool { return pod.Status.PodIP != "" && !kube.IsFinished(pod) }

// podGroups lists a Service's pods as endpoints (EP-1).
func podGroups(service *corev1.Service, pods []*corev1.Pod, zoneOf func(node string) string) groups {
	found := groups{}
	for _, pod := range workload.Filter(pods, listed) {
		serving, terminating := kube.IsReady(pod), pod.DeletionTimestamp != nil
		ready := serving && !terminating
		endpoint := discoveryv1.Endpoint{
			Addresses: []string{pod.Status.PodIP},
			Conditions: discoveryv1.EndpointConditions{
				Ready:   new(service.Spec.PublishNotReadyAddresses || ready),
				Serving: &serving, Terminating: &terminating,
			},
			TargetRef: &corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
			NodeName:  optional(pod.Spec.NodeName),
			Zone:      optional(zoneOf(pod.Spec.NodeName)),
		}
		if pod.Spec.Subdomain == service.Name {
			endpoint.Hostname = optional(pod.Spec.Hostname)
		}
		found.add(podPorts(service, pod), endpoint)
	}
	return found
}

// podPorts resolves a Service's target ports in one pod, leaving out names that it lacks (EP-2).
func podPorts(service *corev1.Service, pod *corev1.Pod) []discoveryv1.EndpointPort {
	var ports []discoveryv1.EndpointPort
	for _, port := range service.Spec.Ports {
		if number, ok := targetPort(port, pod); ok {
			ports = append(ports, discoveryv1.EndpointPort{
				Name: &port.Name, Port: &number, Protocol: &port.Protocol, AppProtocol: port.AppProtocol,
			})
		}
	}
	return ports
}

func targetPort(port corev1.ServicePort, pod *corev1.Pod) (int32, bool) {
	if port.TargetPort.Type == intstr.Int {
		return cmp.Or(port.TargetPort.IntVal, port.Port), true
	}
	for _, container := range workload.LongRunning(pod) {
		for _, declared := range container.Ports {
			if declared.Name == port.TargetPort.StrVal && declared.Protocol == port.Protocol {
				return declared.ContainerPort, true
			}
		}
	}
	return 0, false
}

// mirroredGroups lists the addresses of Endpoints that a user wrote.
func mirroredGroups(subsets []corev1.EndpointSubset) groups {
	found := groups{}
	for _, subset := range subsets {
		var ports []discoveryv1.EndpointPort
		for _, port := range subset.Ports {
			ports = append(ports, discoveryv1.EndpointPort{
				Name: &port.Name, Port: &port.Port, Protocol: &port.Protocol, AppProtocol: port.AppProtocol,
			})
		}
		for i, address := range slices.Concat(subset.Addresses, subset.NotReadyAddresses) {
			found.add(ports, discoveryv1.Endpoint{
				Addresses:  []string{address.IP},
				Conditions: discoveryv1.EndpointConditions{Ready: new(i < len(subset.Addresses))},
				Hostname:   optional(address.Hostname), NodeName: address.NodeName, TargetRef: address.TargetRef,
			})
		}
	}
	return found
}

// subsets puts a Service's endpoints in the form of the Endpoints kind (EP-3).
func subsets(service *corev1.Service, found groups) []corev1.EndpointSubset {
	var all []corev1.EndpointSubset
	for _, key := range sortedKeys(found) {
		g := found[key]
		if len(g.ports) == 0 && len(service.Spec.Ports) > 0 {
			continue
		}
		var subset corev1.EndpointSubset
		for _, port := range g.ports {
			subset.Ports = append(subset.Ports, corev1.EndpointPort{
				Name: *port.Name, Port: *port.Port, Protocol: *port.Protocol, AppProtocol: port.AppProtocol,
			})
		}
		for _, endpoint := range g.endpoints {
			address := corev1.EndpointAddress{
				IP:        endpoint.Addresses[0],
				Hostname:  value(endpoint.Hostname),
				NodeName:  endpoint.NodeName,
				TargetRef: endpoint.TargetRef,
			}
			switch {
			case *endpoint.Conditions.Ready:
				subset.Addresses = append(subset.Addresses, address)
			case !*endpoint.Conditions.Terminating:
				subset.NotReadyAddresses = append(subset.NotReadyAddresses, address)
			}
		}
		byIP := func(a, b corev1.EndpointAddress) int { return cmp.Compare(a.IP, b.IP) }
		slices.SortStableFunc(subset.Addresses, byIP)
		slices.SortStableFunc(subset.NotReadyAddresses, byIP)
		if len(subset.Addresses)+len(subset.NotReadyAddresses) > 0 {
			all = append(all, subset)
		}
	}
	return all
}
