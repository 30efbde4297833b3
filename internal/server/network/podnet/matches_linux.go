package podnet

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// keyRegister is the first of the registers, which hold four bytes each.
const keyRegister = unix.NFT_REG32_00

// field is a place in a frame.
type field struct {
	header         expr.PayloadBase
	offset, length uint32
}

var (
	destinationMAC = field{expr.PayloadBaseLLHeader, 0, 6}
	macGroupByte   = field{expr.PayloadBaseLLHeader, 0, 1}
	sourceMAC      = field{expr.PayloadBaseLLHeader, 6, 6}
	etherType      = field{expr.PayloadBaseLLHeader, 12, 2}

	arpSender       = field{expr.PayloadBaseNetworkHeader, 14, 4}
	fragment        = field{expr.PayloadBaseNetworkHeader, 6, 2}
	sourceAddr      = field{expr.PayloadBaseNetworkHeader, 12, 4}
	destinationAddr = field{expr.PayloadBaseNetworkHeader, 16, 4}

	sourcePort      = field{expr.PayloadBaseTransportHeader, 0, 2}
	destinationPort = field{expr.PayloadBaseTransportHeader, 2, 2}
	tcpFlags        = field{expr.PayloadBaseTransportHeader, 13, 1}
	icmpType        = field{expr.PayloadBaseTransportHeader, 0, 1}
)

func (f field) loadInto(register uint32) expr.Any {
	return &expr.Payload{DestRegister: register, Base: f.header, Offset: f.offset, Len: f.length}
}

func (f field) compare(op expr.CmpOp, value []byte) []expr.Any {
	return []expr.Any{f.loadInto(keyRegister), &expr.Cmp{Register: keyRegister, Op: op, Data: value}}
}

func (f field) is(value []byte) []expr.Any { return f.compare(expr.CmpOpEq, value) }

func (f field) masked(mask []byte, op expr.CmpOp, value []byte) []expr.Any {
	return []expr.Any{
		f.loadInto(keyRegister),
		&expr.Bitwise{
			SourceRegister: keyRegister, DestRegister: keyRegister, Len: f.length,
			Mask: mask, Xor: make([]byte, f.length),
		},
		&expr.Cmp{Register: keyRegister, Op: op, Data: value},
	}
}

func (f field) within(prefix netip.Prefix) []expr.Any {
	return f.masked(net.CIDRMask(prefix.Bits(), 32), expr.CmpOpEq, prefix.Addr().AsSlice())
}

func protocolIs(protocol uint8) []expr.Any {
	return []expr.Any{
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: keyRegister},
		&expr.Cmp{Register: keyRegister, Data: []byte{protocol}},
	}
}

// never stands in for a lookup in an empty set.
func never() []expr.Any { return etherType.masked(uint16Bytes(0), expr.CmpOpNeq, uint16Bytes(0)) }

func (in *installation) among(f field, addrs []netip.Addr) []expr.Any {
	set := &nftables.Set{KeyType: nftables.TypeIPAddr}
	return append([]expr.Any{f.loadInto(keyRegister)}, in.lookup(set, keysOf(addrs, netip.Addr.AsSlice))...)
}

func (in *installation) inRanges(f field, ranges []Range) []expr.Any {
	var bounds []nftables.SetElement
	for _, r := range ranges {
		bounds = append(bounds, nftables.SetElement{Key: r.First.AsSlice()})
		if end := r.Last.Next(); end.IsValid() {
			bounds = append(bounds, nftables.SetElement{Key: end.AsSlice(), IntervalEnd: true})
		}
	}
	set := &nftables.Set{KeyType: nftables.TypeIPAddr, Interval: true}
	return append([]expr.Any{f.loadInto(keyRegister)}, in.lookup(set, bounds)...)
}

// isPod matches if a port of the bridge, a hardware address and an IP address all belong to the same one of pods.
func (in *installation) isPod(pods []netip.Addr, port expr.MetaKey, mac, addr field) []expr.Any {
	const macRegister, addrRegister = keyRegister + 4, keyRegister + 6
	loads := []expr.Any{
		&expr.Meta{Key: port, Register: keyRegister}, mac.loadInto(macRegister), addr.loadInto(addrRegister),
	}
	set := &nftables.Set{
		KeyType: nftables.MustConcatSetType(nftables.TypeIFName, nftables.TypeEtherAddr, nftables.TypeIPAddr),
	}
	return append(loads, in.lookup(set, keysOf(pods, func(pod netip.Addr) []byte {
		return slices.Concat(portKey(pod), hardwareAddr(pod), []byte{0, 0}, pod.AsSlice())
	}))...)
}

func (in *installation) leavesBy(pods []netip.Addr) []expr.Any {
	load := &expr.Meta{Key: expr.MetaKeyOIFNAME, Register: keyRegister}
	return append([]expr.Any{load}, in.lookup(&nftables.Set{KeyType: nftables.TypeIFName}, keysOf(pods, portKey))...)
}

func portKey(pod netip.Addr) []byte {
	key := make([]byte, unix.IFNAMSIZ)
	copy(key, portName(pod))
	return key
}

func keysOf(addrs []netip.Addr, keyOf func(netip.Addr) []byte) (elements []nftables.SetElement) {
	for _, addr := range addrs {
		elements = append(elements, nftables.SetElement{Key: keyOf(addr)})
	}
	return elements
}

func uint16Bytes(value uint16) []byte { return binary.BigEndian.AppendUint16(nil, value) }

func accept() []expr.Any { return []expr.Any{&expr.Verdict{Kind: expr.VerdictAccept}} }
func drop() []expr.Any   { return []expr.Any{&expr.Verdict{Kind: expr.VerdictDrop}} }
func goBack() []expr.Any { return []expr.Any{&expr.Verdict{Kind: expr.VerdictReturn}} }

func goTo(chain *nftables.Chain) []expr.Any {
	return []expr.Any{&expr.Verdict{Kind: expr.VerdictGoto, Chain: chain.Name}}
}

func jump(chain *nftables.Chain) []expr.Any {
	return []expr.Any{&expr.Verdict{Kind: expr.VerdictJump, Chain: chain.Name}}
}
