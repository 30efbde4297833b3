package network

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/server/network/policy"
	"github.com/evenkeel-project/evenkeel/internal/server/network/proxy"
)

// ownPort is where the proxy itself listens inside the cluster network.
type ownPort struct {
	protocol corev1.Protocol
	address  netip.AddrPort
}

func (n *Network) noteOwnPort(l *listener) (forget func()) {
	if l.socket.OnHost {
		return func() {}
	}
	port := ownPort{corev1.ProtocolTCP, l.address}
	if l.udp != nil {
		port.protocol = corev1.ProtocolUDP
	}
	n.ownPorts.Store(port, l)
	return func() { n.ownPorts.CompareAndDelete(port, l) }
}

// guardOf holds a listener's clients to the NetworkPolicies.
// On the host, the Ingress and the Gateways let everyone through. A pod gains nothing by going through them.
func (n *Network) guardOf(l *listener) proxy.Guard {
	onHost := l.socket.OnHost
	isFrontDoor := l.destination.Load().port == nil
	if onHost && isFrontDoor {
		return nil
	}
	return func(addr netip.Addr, protocol corev1.Protocol, backend netip.AddrPort) bool {
		rules := n.policies.Rules()
		if rules == nil {
			return true
		}
		client := policy.Client{Addr: addr, Outside: onHost}
		if client.IsNode() {
			return true
		}
		// On a second pass through the proxy, the client would be taken for the node.
		if backend.Addr() == addressing.Gateway {
			<-n.started // until then, a port that the keeper holds open may not be noted yet
			if _, isOwn := n.ownPorts.Load(ownPort{protocol, backend}); isOwn {
				return false
			}
		}
		return rules.Allows(client, protocol, backend)
	}
}
