package registry

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/server/store"
)

// The low end of each range is left for manifests that name an address or a port.
const (
	namedAddresses = 256
	namedNodePorts = 86
)

func wantsNodePorts(service *corev1.Service) bool {
	return service.Spec.Type == corev1.ServiceTypeNodePort || service.Spec.Type == corev1.ServiceTypeLoadBalancer
}

func wantsHealthCheckPort(service *corev1.Service) bool {
	return service.Spec.Type == corev1.ServiceTypeLoadBalancer &&
		service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}

func headlessWithoutSelector(spec *corev1.ServiceSpec) bool {
	return spec.ClusterIP == corev1.ClusterIPNone && len(spec.Selector) == 0
}

// prepareService keeps what was allocated when an update leaves it out, and
// drops it when the new type has no use for it.
func prepareService(service, old *corev1.Service) {
	spec := &service.Spec
	if old != nil {
		carryOver(service, old)
	}
	if spec.Type == corev1.ServiceTypeExternalName {
		return
	}
	if spec.ClusterIP != "" && len(spec.ClusterIPs) == 0 {
		spec.ClusterIPs = []string{spec.ClusterIP}
	}
	bare := headlessWithoutSelector(spec)
	if spec.IPFamilyPolicy == nil {
		spec.IPFamilyPolicy = new(corev1.IPFamilyPolicySingleStack)
		if bare {
			spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyRequireDualStack)
		}
	}
	if len(spec.IPFamilies) == 0 {
		spec.IPFamilies = []corev1.IPFamily{corev1.IPv4Protocol}
		if bare && *spec.IPFamilyPolicy != corev1.IPFamilyPolicySingleStack {
			spec.IPFamilies = append(spec.IPFamilies, corev1.IPv6Protocol)
		}
	}
}

func carryOver(service, old *corev1.Service) {
	spec := &service.Spec
	switch {
	case spec.Type == corev1.ServiceTypeExternalName && old.Spec.Type != spec.Type:
		if spec.ClusterIP == old.Spec.ClusterIP {
			spec.ClusterIP, spec.ClusterIPs = "", nil
		}
		spec.IPFamilies, spec.IPFamilyPolicy, spec.InternalTrafficPolicy = nil, nil, nil
	case spec.ClusterIP == "":
		spec.ClusterIP, spec.ClusterIPs = old.Spec.ClusterIP, slices.Clone(old.Spec.ClusterIPs)
	case spec.ClusterIP != old.Spec.ClusterIP && slices.Equal(spec.ClusterIPs, old.Spec.ClusterIPs):
		spec.ClusterIPs = nil
	}
	named := nodePortsOf(service)
	for i := range spec.Ports {
		port := &spec.Ports[i]
		if !wantsNodePorts(service) && slices.Contains(nodePortsOf(old), port.NodePort) {
			port.NodePort = 0
		}
		before := slices.IndexFunc(old.Spec.Ports, func(p corev1.ServicePort) bool { return p.Name == port.Name })
		omitted := wantsNodePorts(service) && port.NodePort == 0
		if omitted && before >= 0 && !slices.Contains(named, old.Spec.Ports[before].NodePort) {
			port.NodePort = old.Spec.Ports[before].NodePort
		}
	}
	if had := old.Spec.HealthCheckNodePort; wantsHealthCheckPort(service) && spec.HealthCheckNodePort == 0 {
		spec.HealthCheckNodePort = had
	} else if !wantsHealthCheckPort(service) && spec.HealthCheckNodePort == had {
		spec.HealthCheckNodePort = 0
	}
	if kube.ReachableFromOutside(&old.Spec) && !kube.ReachableFromOutside(spec) {
		spec.ExternalTrafficPolicy = ""
	}
	// Only a headless Service with no selector defaults to both families, or may have them.
	sameFamilies := slices.Equal(spec.IPFamilies, old.Spec.IPFamilies) &&
		ptr.Equal(spec.IPFamilyPolicy, old.Spec.IPFamilyPolicy)
	if sameFamilies && len(spec.IPFamilies) > 1 && !headlessWithoutSelector(spec) {
		spec.IPFamilies, spec.IPFamilyPolicy = nil, nil
	}
	if old.Spec.Type == corev1.ServiceTypeLoadBalancer && spec.Type != old.Spec.Type {
		spec.AllocateLoadBalancerNodePorts, spec.LoadBalancerClass = nil, nil
		service.Status.LoadBalancer = corev1.LoadBalancerStatus{}
	}
}

// nodePortsOf lists each node port that a Service holds, once.
func nodePortsOf(service *corev1.Service) []int32 {
	ports := []int32{service.Spec.HealthCheckNodePort}
	for _, port := range service.Spec.Ports {
		ports = append(ports, port.NodePort)
	}
	slices.Sort(ports)
	return slices.DeleteFunc(slices.Compact(ports), func(port int32) bool { return port == 0 })
}

// allocate gives a Service its cluster IP and node ports. The index is the
// only record of what is taken, so nothing can leak or need repair.
func allocate(tx *store.Tx, key store.Key, service *corev1.Service) error {
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		return nil
	}
	taken := func(term string) bool {
		return slices.ContainsFunc(tx.Lookup(term), func(e store.Entry) bool { return e.Key != key })
	}
	faults := slices.Concat(checkFamilies(service),
		allocateClusterIP(service, taken), allocateNodePorts(service, taken))
	return invalid(builtInKindOf(service), service, faults)
}

func checkFamilies(service *corev1.Service) field.ErrorList {
	spec, path := &service.Spec, field.NewPath("spec")
	if headlessWithoutSelector(spec) {
		return nil
	}
	if policy := spec.IPFamilyPolicy; policy != nil && *policy == corev1.IPFamilyPolicyRequireDualStack {
		const problem = "this cluster is not configured for dual-stack services"
		return field.ErrorList{field.Invalid(path.Child("ipFamilyPolicy"), *policy, problem)}
	}
	if i := slices.Index(spec.IPFamilies, corev1.IPv6Protocol); i >= 0 {
		return field.ErrorList{
			field.Invalid(path.Child("ipFamilies").Index(i), corev1.IPv6Protocol, "not configured on this cluster"),
		}
	}
	return nil
}

func allocateClusterIP(service *corev1.Service, taken func(term string) bool) field.ErrorList {
	spec, path := &service.Spec, field.NewPath("spec", "clusterIPs")
	if spec.ClusterIP == corev1.ClusterIPNone {
		return nil
	}
	if spec.ClusterIP != "" {
		problem := ""
		if address, err := netip.ParseAddr(spec.ClusterIP); err != nil || !addressing.Services.Contains(address) {
			problem = "the provided IP is not in the valid range. The range of valid IPs is " +
				addressing.Services.String()
		} else if address == addressing.DNS || taken(clusterIPTerm(spec.ClusterIP)) {
			problem = "provided IP is already allocated"
		} else {
			return nil
		}
		return field.ErrorList{
			field.Invalid(path, spec.ClusterIPs, fmt.Sprintf("failed to allocate IP %s: %s", spec.ClusterIP, problem)),
		}
	}
	address, err := freeClusterIP(taken)
	if err != nil {
		return field.ErrorList{field.InternalError(path, err)}
	}
	spec.ClusterIP = address
	spec.ClusterIPs = []string{spec.ClusterIP}
	return nil
}

func freeClusterIP(taken func(term string) bool) (string, error) {
	base := binary.BigEndian.Uint32(addressing.Services.Addr().AsSlice())
	addressAt := func(offset int) string {
		return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, base+uint32(offset)))).String()
	}
	size := 1 << (32 - addressing.Services.Bits())
	offset, ok := pickFree(namedAddresses, size-2, func(offset int) bool {
		return !taken(clusterIPTerm(addressAt(offset)))
	})
	if !ok {
		return "", errors.New("every cluster IP is in use")
	}
	return addressAt(offset), nil
}

func allocateNodePorts(service *corev1.Service, taken func(term string) bool) (faults field.ErrorList) {
	if !wantsNodePorts(service) {
		return nil
	}
	spec := &service.Spec
	for i := range spec.Ports {
		port := &spec.Ports[i]
		if port.NodePort == 0 && !ptr.Deref(spec.AllocateLoadBalancerNodePorts, true) {
			continue
		}
		if port.NodePort == 0 {
			port.NodePort = twinNodePort(spec.Ports, *port)
		}
		faults = append(faults,
			claimNodePort(service, &port.NodePort, field.NewPath("spec", "ports").Index(i).Child("nodePort"), taken)...)
	}
	if wantsHealthCheckPort(service) {
		takenOrOwn := func(term string) bool {
			own := func(p corev1.ServicePort) bool { return nodePortTerm(p.NodePort) == term }
			return taken(term) || slices.ContainsFunc(spec.Ports, own)
		}
		at := field.NewPath("spec", "healthCheckNodePort")
		faults = append(faults, claimNodePort(service, &spec.HealthCheckNodePort, at, takenOrOwn)...)
	}
	return faults
}

// twinNodePort is the node port that port's number has under another protocol, or 0.
func twinNodePort(ports []corev1.ServicePort, port corev1.ServicePort) int32 {
	for _, twin := range ports {
		inUse := slices.ContainsFunc(ports, func(p corev1.ServicePort) bool {
			return p.NodePort == twin.NodePort && p.Protocol == port.Protocol
		})
		if twin.Port == port.Port && twin.NodePort != 0 && !inUse {
			return twin.NodePort
		}
	}
	return 0
}

// claimNodePort checks a port that the Service names, and picks one in place of 0.
func claimNodePort(
	service *corev1.Service, port *int32, path *field.Path, taken func(term string) bool,
) field.ErrorList {
	switch {
	case *port == 0:
		free, ok := pickFree(addressing.FirstNodePort+namedNodePorts, addressing.LastNodePort, func(n int) bool {
			return !taken(nodePortTerm(int32(n))) && !slices.Contains(nodePortsOf(service), int32(n))
		})
		if !ok {
			return field.ErrorList{field.InternalError(path, errors.New("every node port is in use"))}
		}
		*port = int32(free)
	case *port < addressing.FirstNodePort || *port > addressing.LastNodePort:
		return field.ErrorList{field.Invalid(path, *port, fmt.Sprintf(
			"provided port is not in the valid range. The range of valid ports is %d-%d",
			addressing.FirstNodePort, addressing.LastNodePort))}
	case taken(nodePortTerm(*port)):
		return field.ErrorList{field.Invalid(path, *port, "provided port is already allocated")}
	}
	return nil
}

// pickFree starts at random, so that a value just released is rarely reused.
func pickFree(first, last int, free func(int) bool) (int, bool) {
	count := last - first + 1
	start := rand.IntN(count)
	for i := range count {
		if n := first + (start+i)%count; free(n) {
			return n, true
		}
	}
	return 0, false
}
