package carrier

import (
	"context"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/server/network/proxy"
)

// clusterResolver asks the cluster's name server, where the default one would ask the host's.
var clusterResolver = &net.Resolver{
	PreferGo: true,
	Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, netip.AddrPortFrom(addressing.DNS, dnsPort).String())
	},
}

// dialByName reaches what a pod would reach under a full name.
func dialByName(dial proxy.DialFunc) func(ctx context.Context, network, address string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (conn net.Conn, err error) {
		if numeric, err := netip.ParseAddrPort(address); err == nil {
			return dial(ctx, network, numeric)
		}
		host, portText, _ := strings.Cut(address, ":")
		port, err := strconv.ParseUint(portText, 10, 16)
		if err != nil {
			return nil, err
		}
		addrs, err := clusterResolver.LookupNetIP(ctx, "ip4", host+".")
		for _, addr := range addrs {
			conn, err = dial(ctx, network, netip.AddrPortFrom(addr.Unmap(), uint16(port)))
			if err == nil {
				break
			}
		}
		return conn, err
	}
}
