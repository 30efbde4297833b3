package policy

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/server/network/podnet"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

var protocolNumbers = map[corev1.Protocol]uint8{corev1.ProtocolTCP: 6, corev1.ProtocolUDP: 17, corev1.ProtocolSCTP: 132}

// frontend is an address that the server listens on, and what a client reaches through it.
type frontend struct {
	protocol corev1.Protocol
	address  netip.AddrPort
	backends []netip.AddrPort
}

// builtInFrontends are the name server and the API. No proxy stands before them, so only the filter guards them.
func builtInFrontends() []frontend {
	dns, api := netip.AddrPortFrom(addressing.DNS, 53), apiAddresses[0]
	return []frontend{
		{corev1.ProtocolUDP, dns, []netip.AddrPort{dns}},
		{corev1.ProtocolTCP, dns, []netip.AddrPort{dns}},
		{corev1.ProtocolTCP, api, []netip.AddrPort{api}},
	}
}

// frontendsOf lists a Service's ports. The proxy guards them, but only after the kernel has accepted a
// connection, which a client that merely connects would take for success.
func frontendsOf(service *corev1.Service, endpoints []*discoveryv1.EndpointSlice) (frontends []frontend) {
	clusterIP, err := netip.ParseAddr(service.Spec.ClusterIP)
	if err != nil || !clusterIP.Is4() || clusterIP == addressing.API {
		return nil
	}
	for _, port := range service.Spec.Ports {
		backends := backendsOf(port, endpoints)
		if len(backends) == 0 {
			continue
		}
		address := netip.AddrPortFrom(clusterIP, uint16(port.Port))
		frontends = append(frontends, frontend{port.Protocol, address, backends})
		if port.NodePort != 0 {
			nodePort := netip.AddrPortFrom(addressing.Gateway, uint16(port.NodePort))
			frontends = append(frontends, frontend{port.Protocol, nodePort, backends})
		}
	}
	return frontends
}

func backendsOf(port corev1.ServicePort, endpoints []*discoveryv1.EndpointSlice) (backends []netip.AddrPort) {
	for _, slice := range endpoints {
		number, ok := route.TargetPort(slice, port)
		if !ok {
			continue
		}
		for _, endpoint := range slice.Endpoints {
			for _, text := range endpoint.Addresses {
				if addr, err := netip.ParseAddr(text); err == nil {
					backends = append(backends, netip.AddrPortFrom(addr, number))
				}
			}
		}
	}
	return backends
}

// filter gives the rules in the bridge's terms.
func (r *Rules) filter(frontends []frontend) *podnet.Filter {
	filter := &podnet.Filter{
		Ingress: podnet.Direction{Grants: bridgeGrants(r.ingress)},
		Egress:  podnet.Direction{Grants: bridgeGrants(r.egress)},
	}
	for _, m := range r.members() {
		if m.Pod == nameServer {
			continue
		}
		filter.Pods = append(filter.Pods, m.addr)
		if m.ingress.isolated {
			filter.Ingress.Isolated = append(filter.Ingress.Isolated, m.addr)
		}
		if m.egress.isolated {
			filter.Egress.Isolated = append(filter.Egress.Isolated, m.addr)
		}
	}
	for _, front := range frontends {
		block := podnet.Block{Protocol: protocolNumbers[front.protocol], Address: front.address}
		for _, client := range filter.Pods {
			allowed := func(backend netip.AddrPort) bool {
				return r.Allows(Client{Addr: client}, front.protocol, backend)
			}
			if !slices.ContainsFunc(front.backends, allowed) {
				block.Clients = append(block.Clients, client)
			}
		}
		if len(block.Clients) > 0 {
			filter.Blocks = append(filter.Blocks, block)
		}
	}
	return filter
}

func bridgeGrants(grants []*grant) (converted []podnet.Grant) {
	for _, g := range grants {
		ranges := slices.DeleteFunc(slices.Clone(g.blocks), func(block podnet.Range) bool { return !block.First.Is4() })
		for _, addr := range g.pods {
			ranges = append(ranges, podnet.Range{First: addr, Last: addr})
		}
		converted = append(converted, podnet.Grant{
			Subjects: addressesOf(g.subjects), Peers: podnet.Merge(ranges),
			Protocol: protocolNumbers[g.protocol], FirstPort: g.first, LastPort: g.last,
		})
	}
	return converted
}
