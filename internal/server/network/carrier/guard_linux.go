package carrier

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/server/network/feed"
	"github.com/evenkeel-project/evenkeel/internal/server/network/policy"
	"github.com/evenkeel-project/evenkeel/internal/server/network/proxy"
)

// ownPort is where the proxy itself listens inside the cluster network.
type ownPort struct {
	protocol corev1.Protocol
	address  netip.AddrPort
}

func ownPortOf(l *listener) ownPort {
	if isUDP(l.spec.Socket) {
		return ownPort{corev1.ProtocolUDP, l.address}
	}
	return ownPort{corev1.ProtocolTCP, l.address}
}

// notePort keeps what requests need to know of the listeners, which a retired carrier follows too.
func (c *Carrier) notePort(l *listener) {
	switch {
	case !l.spec.Socket.OnHost:
		c.ownPorts.Store(ownPortOf(l), true)
	case l.spec.Role == feed.ForIngress && l.spec.Secure:
		c.securePort.Store(uint32(l.address.Port()))
	}
}

func (c *Carrier) forgetPort(l *listener) {
	if !l.spec.Socket.OnHost {
		c.ownPorts.Delete(ownPortOf(l))
	}
}

// guardOf holds a listener's clients to the NetworkPolicies.
// On the host, the Ingress and the Gateways let everyone through. A pod gains nothing by going through them.
func (c *Carrier) guardOf(l *listener) proxy.Guard {
	onHost := l.spec.Socket.OnHost
	isFrontDoor := l.destination.Load().port == nil
	if onHost && isFrontDoor {
		return nil
	}
	return func(addr netip.Addr, protocol corev1.Protocol, backend netip.AddrPort) bool {
		rules := c.policies.Rules()
		if rules == nil {
			return true
		}
		client := policy.Client{Addr: addr, Outside: onHost}
		if client.IsNode() {
			return true
		}
		// On a second pass through the proxy, the client would be taken for the node.
		if backend.Addr() == addressing.Gateway {
			if _, isOwn := c.ownPorts.Load(ownPort{protocol, backend}); isOwn {
				return false
			}
		}
		return rules.Allows(client, protocol, backend)
	}
}
