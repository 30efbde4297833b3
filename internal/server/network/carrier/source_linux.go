package carrier

import (
	"context"
	"net"
	"net/netip"

	"github.com/evenkeel-project/evenkeel/internal/server/network/egress"
	"github.com/evenkeel-project/evenkeel/internal/server/network/proxy"
)

// dialAsSource honours proxy.WithSource.
func dialAsSource(otherwise proxy.DialFunc) proxy.DialFunc {
	return func(ctx context.Context, network string, address netip.AddrPort) (net.Conn, error) {
		if source := proxy.SourceOf(ctx); source.IsValid() && egress.CanDialAs(address.Addr()) {
			return egress.DialAs(ctx, source, address)
		}
		return otherwise(ctx, network, address)
	}
}
