package columns

import (
	"cmp"
	"fmt"
	"net"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

const unset = "<unset>"

func init() {
	type service = *corev1.Service
	define(
		text("Type", func(s service) corev1.ServiceType { return s.Spec.Type }),
		text("Cluster-IP", func(s service) string { return cmp.Or(s.Spec.ClusterIP, none) }),
		text("External-IP", externalAddresses),
		text("Port(s)", func(s service) string { return cmp.Or(joined(s.Spec.Ports, servicePort), none) }),
		age[service](),
		text("Selector", func(s service) string { return labels.FormatLabels(s.Spec.Selector) }).wide(),
	)

	define(text("Endpoints", readyAddresses), age[*corev1.Endpoints]())

	type slice = *discoveryv1.EndpointSlice
	define(
		text("AddressType", func(s slice) discoveryv1.AddressType { return s.AddressType }),
		text("Ports", func(s slice) string {
			return cmp.Or(joined(s.Ports, func(p discoveryv1.EndpointPort) string {
				if p.Port == nil {
					return "*"
				}
				return strconv.Itoa(int(*p.Port))
			}), unset)
		}),
		text("Endpoints", func(s slice) string {
			var addresses []string
			for _, endpoint := range s.Endpoints {
				addresses = append(addresses, endpoint.Addresses...)
			}
			return abridged(addresses, unset)
		}),
		age[slice](),
	)

	type ingress = *networkingv1.Ingress
	define(
		text("Class", func(i ingress) string { return ptr.Deref(i.Spec.IngressClassName, none) }),
		text("Hosts", func(i ingress) string {
			return cmp.Or(joined(i.Spec.Rules, func(r networkingv1.IngressRule) string { return r.Host }), "*")
		}),
		text("Address", func(i ingress) string {
			return joined(i.Status.LoadBalancer.Ingress, func(a networkingv1.IngressLoadBalancerIngress) string {
				return cmp.Or(a.IP, a.Hostname)
			})
		}),
		text("Ports", func(i ingress) string {
			if len(i.Spec.TLS) > 0 {
				return "80, 443"
			}
			return "80"
		}),
		age[ingress](),
	)

	type class = *networkingv1.IngressClass
	define(
		text("Controller", func(c class) string { return c.Spec.Controller }),
		text("Parameters", func(c class) string {
			if c.Spec.Parameters == nil {
				return none
			}
			return c.Spec.Parameters.Kind + "/" + c.Spec.Parameters.Name
		}),
		age[class](),
	)

	type policy = *networkingv1.NetworkPolicy
	define(text("Pod-Selector", func(p policy) string { return metav1.FormatLabelSelector(&p.Spec.PodSelector) }),
		age[policy]())
}

func externalAddresses(service *corev1.Service) string {
	named := strings.Join(service.Spec.ExternalIPs, ",")
	switch service.Spec.Type {
	case corev1.ServiceTypeExternalName:
		return service.Spec.ExternalName
	case corev1.ServiceTypeLoadBalancer:
		assigned := joined(service.Status.LoadBalancer.Ingress, func(a corev1.LoadBalancerIngress) string {
			return cmp.Or(a.IP, a.Hostname)
		})
		return cmp.Or(strings.Trim(assigned+","+named, ","), "<pending>")
	}
	return cmp.Or(named, none)
}

func servicePort(port corev1.ServicePort) string {
	if port.NodePort != 0 {
		return fmt.Sprintf("%d:%d/%s", port.Port, port.NodePort, port.Protocol)
	}
	return fmt.Sprintf("%d/%s", port.Port, port.Protocol)
}

func readyAddresses(endpoints *corev1.Endpoints) string {
	if len(endpoints.Subsets) == 0 {
		return none
	}
	var addresses []string
	for _, subset := range endpoints.Subsets {
		for _, address := range subset.Addresses {
			if len(subset.Ports) == 0 {
				addresses = append(addresses, address.IP)
			}
			for _, port := range subset.Ports {
				addresses = append(addresses, net.JoinHostPort(address.IP, strconv.Itoa(int(port.Port))))
			}
		}
	}
	return abridged(addresses, "")
}
