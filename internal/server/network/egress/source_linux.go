package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/server/network/podnet"
)

// answersTable is the routing table, and the priority of its rule, for what pods send to clients' addresses.
const answersTable = 100

// Outsider is what a pod sees in place of a client's address that the cluster network cannot carry: one of IPv6, or
// from the cluster's own ranges. It is from the range kept for benchmarks, which no pod takes for a private one.
var Outsider = netip.MustParseAddr("198.19.255.253")

// SourceFor is the address under which a pod is to see a client of the host. It is not valid for this machine's
// loopback, which is the node.
func SourceFor(client netip.Addr) netip.Addr {
	switch {
	case client.IsLoopback():
		return netip.Addr{}
	case !client.Is4() || Inside(client) || thisNetwork.Contains(client) || reserved.Contains(client):
		return Outsider
	}
	return client
}

// CatchAnswers delivers to this namespace's sockets the TCP packets that pods send to the outside and that the trap
// leaves alone, which are their answers to DialAs. It must be called in the cluster network.
func CatchAnswers() error {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	if err := netlink.RouteReplace(&netlink.Route{
		Dst: &net.IPNet{IP: net.IPv4zero, Mask: net.CIDRMask(0, 32)}, LinkIndex: loopback.Attrs().Index,
		Type: unix.RTN_LOCAL, Scope: netlink.SCOPE_HOST, Table: answersTable,
	}); err != nil {
		return fmt.Errorf("add a local route: %w", err)
	}
	rule := netlink.NewRule()
	rule.Table, rule.Priority, rule.IifName, rule.IPProto = answersTable, answersTable, podnet.Bridge, unix.IPPROTO_TCP
	if err := netlink.RuleAdd(rule); err != nil && !errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("add a routing rule (does the kernel have policy routing?): %w", err)
	}
	return nil
}

// CanDialAs reports whether DialAs can reach an address: a pod's own, not that of the node or of the outside.
func CanDialAs(addr netip.Addr) bool {
	return addressing.Pods.Contains(addr) && addr != addressing.Gateway
}

// DialAs opens a TCP connection that a pod sees as coming from source. It needs CatchAnswers.
func DialAs(ctx context.Context, source netip.Addr, pod netip.AddrPort) (net.Conn, error) {
	dialer := net.Dialer{
		LocalAddr: &net.TCPAddr{IP: source.AsSlice()},
		Control: func(_, _ string, raw syscall.RawConn) (err error) {
			controlErr := raw.Control(func(fd uintptr) {
				err = errors.Join(unix.SetsockoptInt(int(fd), unix.SOL_IP, unix.IP_TRANSPARENT, 1),
					// Leaves the port to connect, which can reuse one that is in TIME_WAIT.
					unix.SetsockoptInt(int(fd), unix.SOL_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1))
			})
			return errors.Join(controlErr, err)
		},
	}
	return dialer.DialContext(ctx, "tcp4", pod.String())
}
