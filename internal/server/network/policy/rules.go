// Package policy enforces NetworkPolicies. It compiles them into Rules, which the proxy asks,
// and into a filter for the bridge, which carries the traffic between pod addresses.
//
// It is fed objects, and may not import the store.
package policy

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/server/network/podnet"
)

// apiAddresses are the ways in which an ipBlock can name the API: by its Service,
// or, as on Kubernetes, by the machine and the port behind that.
var apiAddresses = []netip.AddrPort{
	netip.AddrPortFrom(addressing.API, 443),
	netip.AddrPortFrom(addressing.Gateway, 443),
	netip.AddrPortFrom(addressing.Gateway, 6443),
}

// Client is where a connection comes from.
type Client struct {
	Addr netip.Addr
	// Outside says that it came through a port of the host. It is then no pod, whatever its address.
	Outside bool
}

// IsNode reports whether the client is in the cluster's own network namespace, as probes, drills and
// hostNetwork pods are. No policy holds for those.
func (c Client) IsNode() bool { return !c.Outside && !isPodAddress(c.Addr) }

func isPodAddress(addr netip.Addr) bool {
	return addressing.Pods.Contains(addr) && addr != addressing.Gateway
}

// Rules are the policies as they apply to the pods of one moment. They never change.
type Rules struct {
	pods            map[netip.Addr]*member
	ingress, egress []*grant
}

// member is a pod that has an address.
type member struct {
	*corev1.Pod
	addr            netip.Addr
	ingress, egress side
}

// side is one direction of one pod.
type side struct {
	isolated bool
	grants   []*grant
}

// grant allows connections to a range of ports, between each of its subjects and any of its peers.
type grant struct {
	subjects []*member
	peers
	protocol    corev1.Protocol // empty for every protocol and port
	first, last uint16
}

// peers are sorted. Pods stand apart from blocks because a client outside can have the same address as a pod.
type peers struct {
	pods   []netip.Addr
	blocks []podnet.Range
}

// Allows reports whether client may open a connection to server.
// An address in the pods' range that no known pod has is closed both ways.
func (r *Rules) Allows(client Client, protocol corev1.Protocol, server netip.AddrPort) bool {
	if client.IsNode() {
		return true
	}
	if !client.Outside {
		from := r.pods[client.Addr]
		switch {
		case from == nil:
			return false
		case server.Addr() == client.Addr:
			return true
		case !from.mayReach(protocol, server):
			return false
		}
	}
	if to := r.pods[server.Addr()]; to != nil {
		return to.ingress.allows(client, protocol, server.Port())
	}
	// An endpoint that is a cluster IP would bring the client back to the proxy, as the node.
	isService := addressing.Services.Contains(server.Addr()) && server.Addr() != addressing.API
	return !isService && !isPodAddress(server.Addr())
}

func (m *member) mayReach(protocol corev1.Protocol, server netip.AddrPort) bool {
	allows := func(address netip.AddrPort) bool {
		return m.egress.allows(Client{Addr: address.Addr()}, protocol, address.Port())
	}
	switch server.Addr() {
	case addressing.Gateway:
		return true // as in Kubernetes, a pod can always reach its node
	case addressing.API:
		return slices.ContainsFunc(apiAddresses, allows)
	}
	return allows(server)
}

func (s *side) allows(peer Client, protocol corev1.Protocol, port uint16) bool {
	if !s.isolated {
		return true
	}
	for _, g := range s.grants {
		if g.covers(protocol, port) && g.contains(peer) {
			return true
		}
	}
	return false
}

func (g *grant) covers(protocol corev1.Protocol, port uint16) bool {
	if g.protocol == "" {
		return true
	}
	return g.protocol == protocol && g.first <= port && port <= g.last
}

func (p peers) contains(peer Client) bool {
	_, isPod := slices.BinarySearchFunc(p.pods, peer.Addr, netip.Addr.Compare)
	if isPod && !peer.Outside {
		return true
	}
	addr := peer.Addr.WithZone("")
	at, _ := slices.BinarySearchFunc(p.blocks, addr, func(block podnet.Range, addr netip.Addr) int {
		return block.Last.Compare(addr)
	})
	return at < len(p.blocks) && !addr.Less(p.blocks[at].First)
}
