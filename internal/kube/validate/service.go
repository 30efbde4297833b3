package validate

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

const onlyForLoadBalancer = "may only be used when `type` is 'LoadBalancer'"

func (c *checker) service(service, old *corev1.Service) {
	spec := &service.Spec
	addresses := spec.ClusterIPs
	if len(addresses) == 0 && spec.ClusterIP != "" {
		addresses = []string{spec.ClusterIP}
	}
	headless := spec.ClusterIP == corev1.ClusterIPNone
	if len(spec.Ports) == 0 && !headless && spec.Type != corev1.ServiceTypeExternalName {
		c.required(specPath.Child("ports"), "")
	}
	firstAddressAt := specPath.Child("clusterIPs").Index(0)
	switch spec.Type {
	case corev1.ServiceTypeLoadBalancer, corev1.ServiceTypeNodePort:
		if headless {
			c.invalid(firstAddressAt, spec.ClusterIP,
				fmt.Sprintf("may not be set to 'None' for %s services", spec.Type))
		}
	case corev1.ServiceTypeExternalName:
		for _, part := range []choice{
			{"clusterIPs", len(addresses) > 0},
			{"ipFamilies", len(spec.IPFamilies) > 0},
			{"ipFamilyPolicy", spec.IPFamilyPolicy != nil},
		} {
			if part.set {
				c.forbidden(specPath.Child(part.name), "may not be set for ExternalName services")
			}
		}
		c.mustMatch(specPath.Child("externalName"), strings.TrimSuffix(spec.ExternalName, "."), dnsSubdomain)
	}
	c.servicePorts(spec)
	c.labels(selectorPath, spec.Selector)
	mustBeOneOf(c, specPath.Child("sessionAffinity"), spec.SessionAffinity,
		corev1.ServiceAffinityClientIP, corev1.ServiceAffinityNone)
	config := spec.SessionAffinityConfig
	if config != nil && config.ClientIP != nil && config.ClientIP.TimeoutSeconds != nil {
		seconds := *config.ClientIP.TimeoutSeconds
		if spec.SessionAffinity == corev1.ServiceAffinityClientIP && outside(seconds, 1, 86400) {
			c.invalid(specPath.Child("sessionAffinityConfig", "clientIP", "timeoutSeconds"), seconds,
				"must be greater than 0 and less than 86400")
		}
	}
	if spec.Type != corev1.ServiceTypeExternalName {
		c.clusterIPs(spec, addresses)
	}
	for i, address := range spec.ExternalIPs {
		c.endpointIP(specPath.Child("externalIPs").Index(i), address)
	}
	mustBeOneOf(c, specPath.Child("type"), spec.Type, corev1.ServiceTypeClusterIP,
		corev1.ServiceTypeExternalName, corev1.ServiceTypeLoadBalancer, corev1.ServiceTypeNodePort)
	c.loadBalancer(spec)
	c.trafficPolicies(spec)
	if old != nil && old.Spec.ClusterIP != "" && spec.Type != corev1.ServiceTypeExternalName &&
		spec.ClusterIP != old.Spec.ClusterIP {
		c.invalid(firstAddressAt, []string{spec.ClusterIP}, "may not change once set")
	}
	if old != nil && spec.Type == corev1.ServiceTypeLoadBalancer && old.Spec.Type == spec.Type {
		was := old.Spec.HealthCheckNodePort
		if was != 0 && spec.HealthCheckNodePort != was &&
			spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal {
			c.forbidden(specPath.Child("healthCheckNodePort"), "field is immutable")
		}
		if !ptr.Equal(spec.LoadBalancerClass, old.Spec.LoadBalancerClass) {
			c.invalid(specPath.Child("loadBalancerClass"), spec.LoadBalancerClass, "may not change once set")
		}
	}
}

func (c *checker) servicePorts(spec *corev1.ServiceSpec) {
	names := map[string]bool{}
	numbers, nodePorts := map[corev1.ServicePort]bool{}, map[corev1.ServicePort]bool{}
	for i, port := range spec.Ports {
		at := specPath.Child("ports").Index(i)
		if port.Name != "" {
			c.match(at.Child("name"), port.Name, dnsLabel)
			unique(c, at.Child("name"), names, port.Name)
		} else if len(spec.Ports) > 1 {
			c.required(at.Child("name"), "")
		}
		c.port(at.Child("port"), port.Port)
		c.protocol(at.Child("protocol"), port.Protocol)
		c.portOrName(at.Child("targetPort"), port.TargetPort)
		if port.AppProtocol != nil {
			c.match(at.Child("appProtocol"), *port.AppProtocol, labelKey)
		}
		if port.NodePort != 0 {
			if spec.Type == corev1.ServiceTypeClusterIP {
				c.forbidden(at.Child("nodePort"), "may not be used when `type` is 'ClusterIP'")
			}
			if key := (corev1.ServicePort{Protocol: port.Protocol, NodePort: port.NodePort}); nodePorts[key] {
				c.add(field.Duplicate(at.Child("nodePort"), port.NodePort))
			} else {
				nodePorts[key] = true
			}
		}
		balanced := spec.Type == corev1.ServiceTypeLoadBalancer && ptr.Deref(spec.AllocateLoadBalancerNodePorts, true)
		allocated := spec.Type == corev1.ServiceTypeNodePort || balanced
		if port.NodePort == 0 && allocated && numbers[corev1.ServicePort{Protocol: port.Protocol, Port: port.Port}] {
			// equal ports would be given one node port
			c.add(field.Duplicate(at.Child("nodePort"), field.OmitValueType{}))
		}
		unique(c, at, numbers, corev1.ServicePort{Protocol: port.Protocol, Port: port.Port})
	}
}

func (c *checker) clusterIPs(spec *corev1.ServiceSpec, addresses []string) {
	at := specPath.Child("clusterIPs")
	if spec.ClusterIP == "" && len(addresses) > 0 {
		c.invalid(at, addresses, "must be empty when `clusterIP` is not specified")
	} else if len(addresses) > 0 && addresses[0] != spec.ClusterIP {
		c.invalid(at, addresses, "first value must match `clusterIP`")
	}
	families := map[corev1.IPFamily]bool{}
	for i, family := range spec.IPFamilies {
		oneOf(c, specPath.Child("ipFamilies").Index(i), family, corev1.IPv4Protocol, corev1.IPv6Protocol)
		unique(c, specPath.Child("ipFamilies").Index(i), families, family)
	}
	oneOfIfSet(c, specPath.Child("ipFamilyPolicy"), spec.IPFamilyPolicy, corev1.IPFamilyPolicyPreferDualStack,
		corev1.IPFamilyPolicyRequireDualStack, corev1.IPFamilyPolicySingleStack)
	for i, address := range addresses {
		if i > 0 || address != corev1.ClusterIPNone {
			c.ip(at.Index(i), address)
		}
	}
}

func (c *checker) loadBalancer(spec *corev1.ServiceSpec) {
	if spec.Type != corev1.ServiceTypeLoadBalancer {
		for _, part := range []choice{
			{"LoadBalancerSourceRanges", len(spec.LoadBalancerSourceRanges) > 0},
			{"allocateLoadBalancerNodePorts", spec.AllocateLoadBalancerNodePorts != nil},
			{"loadBalancerClass", spec.LoadBalancerClass != nil},
		} {
			if part.set {
				c.forbidden(specPath.Child(part.name), onlyForLoadBalancer)
			}
		}
	} else if spec.LoadBalancerClass != nil {
		c.match(specPath.Child("loadBalancerClass"), *spec.LoadBalancerClass, labelKey)
	}
	for i, block := range spec.LoadBalancerSourceRanges {
		c.add(validation.IsValidCIDRForLegacyField(specPath.Child("LoadBalancerSourceRanges").Index(i),
			strings.TrimSpace(block), false, nil)...)
	}
}

func (c *checker) trafficPolicies(spec *corev1.ServiceSpec) {
	at, policy := specPath.Child("externalTrafficPolicy"), spec.ExternalTrafficPolicy
	if kube.ReachableFromOutside(spec) {
		mustBeOneOf(c, at, policy, corev1.ServiceExternalTrafficPolicyCluster, corev1.ServiceExternalTrafficPolicyLocal)
	} else if policy != "" {
		c.invalid(at, policy, "may only be set for externally-accessible services")
	}
	healthChecked := spec.Type == corev1.ServiceTypeLoadBalancer && policy == corev1.ServiceExternalTrafficPolicyLocal
	if spec.HealthCheckNodePort != 0 && !healthChecked {
		c.invalid(specPath.Child("healthCheckNodePort"), spec.HealthCheckNodePort,
			"may only be set when `type` is 'LoadBalancer' and `externalTrafficPolicy` is 'Local'")
	}
	oneOfIfSet(c, specPath.Child("internalTrafficPolicy"), spec.InternalTrafficPolicy,
		corev1.ServiceInternalTrafficPolicyCluster, corev1.ServiceInternalTrafficPolicyLocal)
	oneOfIfSet(c, specPath.Child("trafficDistribution"), spec.TrafficDistribution,
		"PreferClose", "PreferSameZone", "PreferSameNode")
}

// endpointIP refuses addresses that would lead a Service to the node itself.
func (c *checker) endpointIP(at *field.Path, address string) {
	switch ip := netutils.ParseIPSloppy(address); {
	case ip == nil:
		c.ip(at, address)
	case ip.IsUnspecified():
		c.invalid(at, address, fmt.Sprintf("may not be unspecified (%v)", address))
	case ip.IsLoopback():
		c.invalid(at, address, "may not be in the loopback range (127.0.0.0/8, ::1/128)")
	case ip.IsLinkLocalUnicast():
		c.invalid(at, address, "may not be in the link-local range (169.254.0.0/16, fe80::/10)")
	case ip.IsLinkLocalMulticast():
		c.invalid(at, address, "may not be in the link-local multicast range (224.0.0.0/24, ff02::/10)")
	}
}

func (c *checker) endpoints(endpoints *corev1.Endpoints) {
	for i, subset := range endpoints.Subsets {
		subsetAt := field.NewPath("subsets").Index(i)
		if len(subset.Addresses)+len(subset.NotReadyAddresses) == 0 {
			c.required(subsetAt, "must specify `addresses` or `notReadyAddresses`")
		}
		for j, address := range slices.Concat(subset.Addresses, subset.NotReadyAddresses) {
			at := subsetAt.Child("addresses").Index(j)
			if j >= len(subset.Addresses) {
				at = subsetAt.Child("notReadyAddresses").Index(j - len(subset.Addresses))
			}
			c.endpointIP(at.Child("ip"), address.IP)
			c.matchIfSet(at.Child("hostname"), address.Hostname, dnsLabel)
		}
		for j, port := range subset.Ports {
			at := subsetAt.Child("ports").Index(j)
			if port.Name != "" || len(subset.Ports) > 1 {
				c.mustMatch(at.Child("name"), port.Name, dnsLabel)
			}
			c.port(at.Child("port"), port.Port)
			c.protocol(at.Child("protocol"), port.Protocol)
		}
	}
}

func (c *checker) endpointSlice(slice, old *discoveryv1.EndpointSlice) {
	mustBeOneOf(c, field.NewPath("addressType"), slice.AddressType,
		discoveryv1.AddressTypeFQDN, discoveryv1.AddressTypeIPv4, discoveryv1.AddressTypeIPv6)
	if len(slice.Endpoints) > 1000 {
		c.add(field.TooMany(field.NewPath("endpoints"), len(slice.Endpoints), 1000))
	}
	for i, endpoint := range slice.Endpoints {
		endpointAt := field.NewPath("endpoints").Index(i)
		if len(endpoint.Addresses) == 0 {
			c.required(endpointAt.Child("addresses"), "must contain at least 1 address")
		}
		for j, address := range endpoint.Addresses {
			switch at := endpointAt.Child("addresses").Index(j); {
			case slice.AddressType == discoveryv1.AddressTypeFQDN:
				c.add(validation.IsFullyQualifiedDomainName(at, address)...)
			case slice.AddressType == discoveryv1.AddressTypeIPv4 && netutils.IsIPv6String(address),
				slice.AddressType == discoveryv1.AddressTypeIPv6 && netutils.IsIPv4String(address):
				c.invalid(at, address, fmt.Sprintf("must be an %s address", slice.AddressType))
			default:
				c.endpointIP(at, address)
			}
		}
		if endpoint.Hostname != nil {
			c.match(endpointAt.Child("hostname"), *endpoint.Hostname, dnsLabel)
		}
	}
	names := map[string]bool{}
	for i, port := range slice.Ports {
		at := field.NewPath("ports").Index(i)
		if port.Name != nil {
			c.matchIfSet(at.Child("name"), *port.Name, dnsLabel)
			unique(c, at.Child("name"), names, *port.Name)
		}
		if port.Protocol != nil {
			c.protocol(at.Child("protocol"), *port.Protocol)
		}
	}
	if old != nil {
		c.immutable(field.NewPath("addressType"), slice.AddressType, old.AddressType)
	}
}
