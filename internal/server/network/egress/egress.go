// Package egress decides which outside addresses pods may reach, and catches
// their connections inside the cluster network, so the host's firewall stays as it is.
package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"

	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
)

// HostName resolves to HostLoopback when that is allowed.
const HostName = "host.evenkeel.internal"

var (
	// HostLoopback stands for the host's 127.0.0.1, since a pod's is its own.
	// It is from the range kept for benchmarks, so it hides no real server.
	HostLoopback = netip.MustParseAddr("198.19.255.254")
	// Trap is where connections to the outside arrive: above the node ports and the ephemeral range.
	Trap = netip.AddrPortFrom(addressing.Gateway, 61001)

	thisNetwork = netip.MustParsePrefix("0.0.0.0/8")
	loopback    = netip.MustParseAddr("127.0.0.1")

	errEgress   = errors.New("this cluster allows no egress")
	errLoopback = errors.New("this cluster does not allow the host's loopback")
)

// Dialer connects to any address that the cluster may reach.
type Dialer struct {
	AllowEgress       bool
	AllowHostLoopback bool
	// DialHost connects from the host's network.
	DialHost func(ctx context.Context, network, address string) (net.Conn, error)
}

// Inside reports whether addr belongs to the cluster network.
func Inside(addr netip.Addr) bool {
	return addressing.Pods.Contains(addr) || addressing.Services.Contains(addr)
}

// Dial connects over "tcp" or "udp": directly inside the cluster network, and otherwise from the host's.
func (d Dialer) Dial(ctx context.Context, network string, address netip.AddrPort) (net.Conn, error) {
	addr := address.Addr().Unmap()
	switch {
	case Inside(addr):
		// Dialer.DialTCP would bind first. Unlike connect, bind cannot reuse a port that is in TIME_WAIT.
		return new(net.Dialer).DialContext(ctx, network, address.String())
	case addr == HostLoopback || addr.IsLoopback() || addr.IsUnspecified() || thisNetwork.Contains(addr):
		if !d.AllowHostLoopback {
			return nil, errLoopback
		}
		addr = loopback
	case !d.AllowEgress:
		return nil, errEgress
	}
	return d.DialHost(ctx, network, netip.AddrPortFrom(addr, address.Port()).String())
}
