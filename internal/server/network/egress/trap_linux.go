package egress

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
)

// Offsets in an IPv4 header.
const (
	sourceOffset      = 12
	destinationOffset = 16
)

// staying are the destinations that are not egress: the cluster, loopback, and multicast with broadcast.
var staying = []netip.Prefix{
	addressing.Pods, addressing.Services, netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("224.0.0.0/3"),
}

// SetTrap sends every TCP connection and UDP datagram for the outside to Trap, where it is
// refused unless something listens. It fails anywhere but in the cluster network.
func SetTrap() error {
	if err := addDefaultRoute(); err != nil {
		return fmt.Errorf("add the default route: %w", err)
	}
	conn, err := nftables.New()
	if err != nil {
		return err
	}
	// One transaction, so a restarted server replaces the rules with no gap.
	table := conn.AddTable(&nftables.Table{Family: nftables.TableFamilyIPv4, Name: "evenkeel"})
	conn.FlushTable(table)
	for name, hook := range map[string]*nftables.ChainHook{
		"pods": nftables.ChainHookPrerouting, "node": nftables.ChainHookOutput,
	} {
		addChain := func(chain *nftables.Chain, rules [][]expr.Any) {
			chain.Table, chain.Hooknum = table, hook
			conn.AddChain(chain)
			for _, rule := range rules {
				conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: rule})
			}
		}
		addChain(&nftables.Chain{Name: name +
			"-untracked", Type: nftables.ChainTypeFilter, Priority: nftables.ChainPriorityRaw}, untrackedRules())
		addChain(&nftables.Chain{
			Name: name + "-egress", Type: nftables.ChainTypeNAT, Priority: nftables.ChainPriorityNATDest,
		},
			[][]expr.Any{trapRule(unix.IPPROTO_TCP), trapRule(unix.IPPROTO_UDP)})
	}
	if err := conn.Flush(); err != nil {
		return fmt.Errorf("add nftables rules (are the kernel modules nf_tables, nft_ct, "+
			"nft_nat and nft_chain_nat available?): %w", err)
	}
	return nil
}

// addDefaultRoute serves programs in the cluster network itself. The kernel refuses it where Gateway is not local.
func addDefaultRoute() error {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	return netlink.RouteReplace(&netlink.Route{
		Dst:       &net.IPNet{IP: net.IPv4zero, Mask: net.CIDRMask(0, 32)},
		Src:       addressing.Gateway.AsSlice(),
		LinkIndex: loopback.Attrs().Index,
	})
}

// untrackedRules keep all but egress out of the connection table, which the proxy's traffic
// would fill within a minute. What is not tracked is not redirected either.
func untrackedRules() [][]expr.Any {
	answersFromTrap := append(addressIn(sourceOffset, netip.PrefixFrom(Trap.Addr(), 32)),
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Len: 2},
		&expr.Cmp{Register: 1, Data: trapPort()},
		&expr.Verdict{Kind: expr.VerdictAccept})
	// A refusal of UDP is an ICMP message, which must be translated like an answer.
	rules := [][]expr.Any{
		answersFromTrap, append(protocolIs(unix.IPPROTO_ICMP), &expr.Verdict{Kind: expr.VerdictAccept}),
	}
	for _, prefix := range staying {
		rules = append(rules, append(addressIn(destinationOffset, prefix), &expr.Notrack{}))
	}
	return rules
}

func trapRule(protocol byte) []expr.Any {
	return append(protocolIs(protocol),
		&expr.Immediate{Register: 1, Data: Trap.Addr().AsSlice()},
		&expr.Immediate{Register: 2, Data: trapPort()},
		&expr.NAT{Type: expr.NATTypeDestNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: 1, RegProtoMin: 2})
}

func protocolIs(protocol byte) []expr.Any {
	return []expr.Any{&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, &expr.Cmp{Register: 1, Data: []byte{protocol}}}
}

func addressIn(offset uint32, prefix netip.Prefix) []expr.Any {
	return []expr.Any{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: 4},
		&expr.Bitwise{
			SourceRegister: 1, DestRegister: 1, Len: 4, Mask: net.CIDRMask(prefix.Bits(), 32), Xor: make([]byte, 4),
		},
		&expr.Cmp{Register: 1, Data: prefix.Addr().AsSlice()},
	}
}

func trapPort() []byte { return binary.BigEndian.AppendUint16(nil, Trap.Port()) }

// TCPDestination is where a connection that arrived at Trap was going.
func TCPDestination(conn *net.TCPConn) (netip.AddrPort, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return netip.AddrPort{}, err
	}
	// The answer is a sockaddr_in. This is the getter whose buffer fits it.
	var answer *unix.IPv6Mreq
	var getErr error
	err = raw.Control(func(fd uintptr) {
		answer, getErr = unix.GetsockoptIPv6Mreq(int(fd), unix.SOL_IP, unix.SO_ORIGINAL_DST)
	})
	if err = errors.Join(err, getErr); err != nil {
		return netip.AddrPort{}, err
	}
	return outside(answer.Multiaddr[4:8], binary.BigEndian.Uint16(answer.Multiaddr[2:4]))
}

// UDPDestination is where the datagrams that arrive at Trap from client were going.
func UDPDestination(client netip.AddrPort) (netip.AddrPort, error) {
	flows, err := netlink.ConntrackTableList(netlink.ConntrackTable, unix.AF_INET)
	for _, flow := range flows {
		if reply := flow.Reverse; reply.Protocol == unix.IPPROTO_UDP && reply.SrcPort == Trap.Port() &&
			reply.DstPort == client.Port() && reply.DstIP.Equal(client.Addr().AsSlice()) {
			return outside(flow.Forward.DstIP.To4(), flow.Forward.DstPort)
		}
	}
	return netip.AddrPort{}, errors.Join(errNotRedirected, err)
}

var errNotRedirected = errors.New("not bound for the outside")

// outside refuses what was sent to Trap itself, which would loop.
func outside(ip []byte, port uint16) (netip.AddrPort, error) {
	addr, ok := netip.AddrFromSlice(ip)
	if !ok || Inside(addr) {
		return netip.AddrPort{}, errNotRedirected
	}
	return netip.AddrPortFrom(addr, port), nil
}
