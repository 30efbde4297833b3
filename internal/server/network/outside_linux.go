package network

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/server/network/carrier"
	"github.com/evenkeel-project/evenkeel/internal/server/network/egress"
	"github.com/evenkeel-project/evenkeel/internal/server/network/feed"
)

// reconcileEgress listens at the trap if anything may pass. Otherwise the kernel refuses what arrives there.
func (n *Network) reconcileEgress(ctx context.Context) error {
	var wants []wanted
	if n.config.AllowEgress || n.config.AllowHostLoopback {
		for _, protocol := range []corev1.Protocol{corev1.ProtocolTCP, corev1.ProtocolUDP} {
			wants = append(wants, wanted{
				purpose: purpose{protocol: protocol, address: egress.Trap}, spec: feed.Listener{Role: feed.ForEgress},
			})
		}
	}
	_, err := n.ensure(ctx, theEgress, wants)
	return err
}

// bindDNS binds the name server's sockets, which every carrier serves.
func (n *Network) bindDNS(ctx context.Context) error {
	udp, tcp := carrier.DNSSockets()
	return errors.Join(n.open(ctx, udp), n.open(ctx, tcp))
}
