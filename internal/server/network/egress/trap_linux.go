package egress

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"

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

// internalRanges are the destinations that are not egress: the cluster, loopback, and multicast with broadcast.
var internalRanges = []netip.Prefix{
	addressing.Pods, addressing.Services, netip.MustParsePrefix("127.0.0.0/8"), reserved,
}

var reserved = netip.MustParsePrefix("224.0.0.0/3")

var hooks = map[string]*nftables.ChainHook{"pods": nftables.ChainHookPrerouting, "node": nftables.ChainHookOutput}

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
	for name, hook := range hooks {
		addChain := func(suffix string, kind nftables.ChainType, order *nftables.ChainPriority, rules ...[]expr.Any) {
			chain := &nftables.Chain{Table: table, Hooknum: hook, Name: name + suffix, Type: kind, Priority: order}
			conn.AddChain(chain)
			for _, rule := range rules {
				conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: rule})
			}
		}
		addChain("-untracked", nftables.ChainTypeFilter, nftables.ChainPriorityRaw, untrackedRules()...)
		addChain("-egress", nftables.ChainTypeNAT, nftables.ChainPriorityNATDest,
			append(addressIn(destinationOffset, addressing.Pods), &expr.Verdict{Kind: expr.VerdictAccept}),
			refusalRule(), redirectRule(unix.IPPROTO_TCP, Trap.Port()), redirectRule(unix.IPPROTO_UDP, Trap.Port()))
	}
	if err := conn.Flush(); err != nil {
		return fmt.Errorf("add nftables rules (are the kernel modules nf_tables, nft_ct, "+
			"nft_nat and nft_chain_nat available?): %w", err)
	}
	// At the default of 120 s, 2,000 short connections a second would fill the connection table. The setting
	// belongs to the cluster's namespace, and cannot be changed in a container whose /proc/sys is read-only.
	_ = os.WriteFile("/proc/sys/net/netfilter/nf_conntrack_tcp_timeout_time_wait", []byte("10"), 0)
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
	answersFrom := func(port uint16) []expr.Any {
		return append(addressIn(sourceOffset, netip.PrefixFrom(Trap.Addr(), 32)),
			&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Len: 2},
			&expr.Cmp{Register: 1, Data: portBytes(port)},
			&expr.Verdict{Kind: expr.VerdictAccept})
	}
	// A refusal of UDP is an ICMP message, which must be translated like an answer.
	rules := [][]expr.Any{
		answersFrom(Trap.Port()), answersFrom(refusalPort),
		append(protocolIs(unix.IPPROTO_ICMP), &expr.Verdict{Kind: expr.VerdictAccept}),
	}
	// A connection of DialAs is tracked, or the trap would take the pod's answers for new connections.
	asClient := slices.Concat(protocolIs(unix.IPPROTO_TCP), addressIn(destinationOffset, addressing.Pods))
	for _, prefix := range internalRanges {
		asClient = append(asClient, compareAddress(sourceOffset, expr.CmpOpNeq, prefix)...)
	}
	rules = append(rules, append(asClient, &expr.Verdict{Kind: expr.VerdictAccept}))
	for _, prefix := range internalRanges {
		rules = append(rules, append(addressIn(destinationOffset, prefix), &expr.Notrack{}))
	}
	return rules
}

func redirectRule(protocol byte, port uint16) []expr.Any {
	return append(protocolIs(protocol),
		&expr.Immediate{Register: 1, Data: Trap.Addr().AsSlice()},
		&expr.Immediate{Register: 2, Data: portBytes(port)},
		&expr.NAT{Type: expr.NATTypeDestNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: 1, RegProtoMin: 2})
}

func protocolIs(protocol byte) []expr.Any {
	return []expr.Any{&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, &expr.Cmp{Register: 1, Data: []byte{protocol}}}
}

func addressIn(offset uint32, prefix netip.Prefix) []expr.Any {
	return compareAddress(offset, expr.CmpOpEq, prefix)
}

func compareAddress(offset uint32, op expr.CmpOp, prefix netip.Prefix) []expr.Any {
	return []expr.Any{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: 4},
		&expr.Bitwise{
			SourceRegister: 1, DestRegister: 1, Len: 4, Mask: net.CIDRMask(prefix.Bits(), 32), Xor: make([]byte, 4),
		},
		&expr.Cmp{Op: op, Register: 1, Data: prefix.Addr().AsSlice()},
	}
}

func portBytes(port uint16) []byte { return binary.BigEndian.AppendUint16(nil, port) }
