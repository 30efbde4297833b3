// Package clusterdns is the cluster's name server. It answers for Services and
// pods itself, and passes other names to the host's resolvers.
//
// It is fed objects and may not import the store.
package clusterdns

import (
	"net/netip"
	"strings"
	"sync"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

const (
	origin = addressing.Domain + "."
	// ttl is short because a headless Service's answer changes with every rollout.
	ttl = 5
)

// Zone holds the cluster's names. It is safe for concurrent use.
type Zone struct {
	mu       sync.RWMutex
	services map[types.NamespacedName]*corev1.Service
	slices   map[types.NamespacedName]map[string]*discoveryv1.EndpointSlice
}

// NewZone returns an empty zone.
func NewZone() *Zone {
	return &Zone{
		services: map[types.NamespacedName]*corev1.Service{},
		slices:   map[types.NamespacedName]map[string]*discoveryv1.EndpointSlice{},
	}
}

// SetService takes in a change to a Service; nil is absent.
func (z *Zone) SetService(old, current *corev1.Service) {
	z.mu.Lock()
	defer z.mu.Unlock()
	if current == nil {
		delete(z.services, types.NamespacedName{Namespace: old.Namespace, Name: old.Name})
		return
	}
	z.services[types.NamespacedName{Namespace: current.Namespace, Name: current.Name}] = current
}

// SetSlice takes in a change to an EndpointSlice; nil is absent.
func (z *Zone) SetSlice(old, current *discoveryv1.EndpointSlice) {
	z.mu.Lock()
	defer z.mu.Unlock()
	if key, ok := route.ServiceOf(old); ok {
		delete(z.slices[key], old.Name)
		if len(z.slices[key]) == 0 {
			delete(z.slices, key)
		}
	}
	if key, ok := route.ServiceOf(current); ok {
		if z.slices[key] == nil {
			z.slices[key] = map[string]*discoveryv1.EndpointSlice{}
		}
		z.slices[key][current.Name] = current
	}
}

// owns reports whether a lower-case name is the cluster's to answer for.
func owns(name string) bool {
	addr, reverse := reverseAddr(name)
	ownAddr := addressing.Pods.Contains(addr) || addressing.Services.Contains(addr)
	ownReverse := reverse && ownAddr
	return ownReverse || dns.IsSubDomain(origin, name)
}

// lookup returns every record of a lower-case name. A name can exist and have none.
func (z *Zone) lookup(name string) (records []dns.RR, exists bool) {
	z.mu.RLock()
	defer z.mu.RUnlock()
	if addr, ok := reverseAddr(name); ok {
		records = z.pointers(name, addr)
		return records, len(records) > 0
	}
	labels := dns.SplitDomainName(strings.TrimSuffix(name, origin))
	n := len(labels)
	switch {
	case n == 0:
		return []dns.RR{authority()}, true
	case labels[n-1] != "svc" && labels[n-1] != "pod":
		return nil, false
	case n == 1:
		return nil, true
	case n == 2:
		return nil, z.hasNamespace(labels[0])
	case labels[n-1] == "pod":
		addr, err := netip.ParseAddr(strings.ReplaceAll(labels[0], "-", "."))
		if n != 3 || err != nil || !addr.Is4() {
			return nil, false
		}
		return []dns.RR{addressRecord(name, addr)}, true
	}
	service := z.services[types.NamespacedName{Namespace: labels[n-2], Name: labels[n-3]}]
	if service == nil {
		return nil, false
	}
	records = z.serviceRecords(name, labels[:n-3], service)
	return records, len(records) > 0
}

func (z *Zone) hasNamespace(namespace string) bool {
	for key := range z.services {
		if key.Namespace == namespace {
			return true
		}
	}
	return false
}

// serviceRecords answers for a Service's name with prefix before it: nothing, a hostname, or _port._protocol.
func (z *Zone) serviceRecords(name string, prefix []string, service *corev1.Service) (records []dns.RR) {
	clusterIP, err := netip.ParseAddr(service.Spec.ClusterIP)
	headless := err != nil
	switch {
	case service.Spec.Type == corev1.ServiceTypeExternalName:
		if len(prefix) == 0 {
			records = append(records, &dns.CNAME{
				Hdr: header(name, dns.TypeCNAME), Target: dns.Fqdn(service.Spec.ExternalName),
			})
		}
		return records
	case len(prefix) == 0 && !headless:
		records = append(records, addressRecord(name, clusterIP))
	case len(prefix) <= 1:
		for _, member := range z.members(service) {
			if len(prefix) == 0 || prefix[0] == member.hostname {
				records = append(records, addressRecord(name, member.addr))
			}
		}
	}
	for _, port := range service.Spec.Ports {
		named := len(prefix) == 2 && port.Name != "" && prefix[0] == "_"+port.Name &&
			prefix[1] == "_"+strings.ToLower(string(port.Protocol))
		if named || len(prefix) == 0 {
			records = append(records, z.locations(name, service, port, headless)...)
		}
	}
	if headless && len(prefix) == 0 && len(service.Spec.Ports) == 0 {
		for _, member := range z.members(service) {
			records = append(records, location(name, member.name(service), 0))
		}
	}
	return dns.Dedup(records, nil)
}

func (z *Zone) locations(
	name string, service *corev1.Service, port corev1.ServicePort, headless bool,
) (records []dns.RR) {
	if !headless {
		return []dns.RR{location(name, serviceName(service), uint16(port.Port))}
	}
	for _, member := range z.members(service) {
		if number, ok := route.TargetPort(member.slice, port); ok {
			records = append(records, location(name, member.name(service), number))
		}
	}
	return records
}

func (z *Zone) pointers(name string, addr netip.Addr) (records []dns.RR) {
	text := addr.String()
	for _, service := range z.services {
		if service.Spec.ClusterIP == text {
			return []dns.RR{&dns.PTR{Hdr: header(name, dns.TypePTR), Ptr: serviceName(service)}}
		}
		for _, member := range z.members(service) {
			hasName := member.named || service.Spec.ClusterIP == corev1.ClusterIPNone
			if member.addr == addr && hasName {
				records = append(records, &dns.PTR{Hdr: header(name, dns.TypePTR), Ptr: member.name(service)})
			}
		}
	}
	return dns.Dedup(records, nil)
}

// member is a ready endpoint.
type member struct {
	addr     netip.Addr
	hostname string // the pod's own if named, and otherwise its address with dashes
	named    bool
	slice    *discoveryv1.EndpointSlice
}

func (m member) name(service *corev1.Service) string { return m.hostname + "." + serviceName(service) }

func (z *Zone) members(service *corev1.Service) (members []member) {
	for _, slice := range z.slices[types.NamespacedName{Namespace: service.Namespace, Name: service.Name}] {
		for _, endpoint := range slice.Endpoints {
			if len(endpoint.Addresses) == 0 || !ptr.Deref(endpoint.Conditions.Ready, true) {
				continue
			}
			if addr, err := netip.ParseAddr(endpoint.Addresses[0]); err == nil {
				hostname := ptr.Deref(endpoint.Hostname, strings.ReplaceAll(endpoint.Addresses[0], ".", "-"))
				members = append(members, member{
					addr: addr, hostname: hostname, named: endpoint.Hostname != nil, slice: slice,
				})
			}
		}
	}
	return members
}

func serviceName(service *corev1.Service) string {
	return service.Name + "." + service.Namespace + ".svc." + origin
}

func reverseAddr(name string) (netip.Addr, bool) {
	reversed, ok := strings.CutSuffix(name, ".in-addr.arpa.")
	addr, err := netip.ParseAddr(reversed)
	if !ok || err != nil || !addr.Is4() {
		return netip.Addr{}, false
	}
	b := addr.As4()
	return netip.AddrFrom4([4]byte{b[3], b[2], b[1], b[0]}), true
}

func header(name string, kind uint16) dns.RR_Header {
	return dns.RR_Header{Name: name, Rrtype: kind, Class: dns.ClassINET, Ttl: ttl}
}

func addressRecord(name string, addr netip.Addr) dns.RR {
	return &dns.A{Hdr: header(name, dns.TypeA), A: addr.AsSlice()}
}

func location(name, target string, port uint16) dns.RR {
	return &dns.SRV{Hdr: header(name, dns.TypeSRV), Weight: 100, Port: port, Target: target}
}

func authority() dns.RR {
	return &dns.SOA{Hdr: header(origin, dns.TypeSOA), Ns: "ns.dns." + origin, Mbox: "hostmaster." + origin,
		Serial: 1, Refresh: 7200, Retry: 1800, Expire: 86400, Minttl: ttl}
}
