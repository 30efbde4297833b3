package network

import (
	"context"
	"net/netip"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/server/network/clusterdns"
	"github.com/evenkeel-project/evenkeel/internal/server/network/egress"
)

const dnsPort = 53

// reconcileEgress listens at the trap if anything may pass. Otherwise the kernel refuses what arrives there.
func (n *Network) reconcileEgress(ctx context.Context) error {
	var wants []wanted
	if n.config.AllowEgress || n.config.AllowHostLoopback {
		for _, protocol := range []corev1.Protocol{corev1.ProtocolTCP, corev1.ProtocolUDP} {
			wants = append(wants, wanted{
				purpose: purpose{protocol: protocol, address: egress.Trap}, destination: &destination{outside: true},
			})
		}
	}
	_, err := n.ensure(ctx, theEgress, wants)
	return err
}

// openDNS takes the name server's sockets and returns the function that serves them.
func (n *Network) openDNS(ctx context.Context) (func(context.Context) error, error) {
	server := &clusterdns.Server{Zone: n.zone, Hosts: map[string]netip.Addr{egress.HostName + ".": {}}}
	server.Aliases = n.config.HostAliases
	if n.config.AllowHostLoopback {
		server.Hosts[egress.HostName+"."] = egress.HostLoopback
	}
	if n.config.AllowEgress {
		server.Outside = clusterdns.NewOutside("/etc/resolv.conf", n.config.Sockets.DialHost)
	}
	address := netip.AddrPortFrom(addressing.DNS, dnsPort)
	udp, err := n.open(ctx, purpose{protocol: corev1.ProtocolUDP, address: address}, dnsPort)
	if err != nil {
		return nil, err
	}
	tcp, err := n.open(ctx, purpose{protocol: corev1.ProtocolTCP, address: address}, dnsPort)
	if err != nil {
		udp.close()
		return nil, err
	}
	return func(ctx context.Context) error { return server.Run(ctx, udp.udp, tcp.tcp) }, nil
}
