package network

import (
	"context"
	"net"
	"net/netip"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/server/network/egress"
	"github.com/evenkeel-project/evenkeel/internal/server/network/proxy"
)

// keepsClientAddress reports whether a Service's pods are to see the addresses of its clients on the host, and can.
func (n *Network) keepsClientAddress(service *corev1.Service) bool {
	if service.Spec.ExternalTrafficPolicy != corev1.ServiceExternalTrafficPolicyLocal {
		return false
	}
	err := n.catchAnswers()
	if err != nil {
		n.events.Event(service, corev1.EventTypeWarning, "ClientAddressLost",
			"Pods see every client as the node, so their own address rules cannot keep anyone out: "+err.Error())
	}
	return err == nil
}

// dialAsSource honours proxy.WithSource.
func dialAsSource(otherwise proxy.DialFunc) proxy.DialFunc {
	return func(ctx context.Context, network string, address netip.AddrPort) (net.Conn, error) {
		if source := proxy.SourceOf(ctx); source.IsValid() && egress.CanDialAs(address.Addr()) {
			return egress.DialAs(ctx, source, address)
		}
		return otherwise(ctx, network, address)
	}
}
