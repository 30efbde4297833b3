package proxy

import (
	"context"
	"errors"
	"net/netip"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

var errForbidden = errors.New("a NetworkPolicy forbids the connection")

// Guard says whether a client may reach a backend. It is asked for each connection, request and datagram.
type Guard func(client netip.Addr, protocol corev1.Protocol, backend netip.AddrPort) bool

type guardKey struct{}

// WithGuard returns a context for ServeTCP, ServeUDP or HTTPServer.Serve, whose clients must pass guard.
func WithGuard(ctx context.Context, guard Guard) context.Context {
	return context.WithValue(ctx, guardKey{}, guard)
}

func guardOf(ctx context.Context) Guard {
	guard, _ := ctx.Value(guardKey{}).(Guard)
	return guard
}

func (g Guard) allows(client netip.Addr, protocol corev1.Protocol, backend netip.AddrPort) bool {
	return g == nil || g(client, protocol, backend)
}

// begin starts a flow to an untried backend that the client may reach. Without one it returns nil.
// Only safe mode looks past a forbidden backend: kube-proxy chooses without knowing of policies.
func (a *attempts) begin(protocol corev1.Protocol) *route.Flow {
	for {
		flow := a.port.Begin(a.client.Addr(), a.tried)
		if flow == nil || a.guard.allows(a.client.Addr(), protocol, flow.Address) {
			return flow
		}
		flow.End()
		a.tried = append(a.tried, flow.Backend)
		a.forbidden = true
		if !a.proxy.safe {
			return nil
		}
	}
}
