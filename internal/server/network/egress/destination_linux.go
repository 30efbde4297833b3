package egress

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

var errNotRedirected = errors.New("not bound for the outside")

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
	return outside(answer.Multiaddr[4:8], answer.Multiaddr[2:4])
}

// UDPDestination is where the datagrams that arrive at Trap from client were going.
// It asks conntrack for the one entry, since listing the table takes longer with every connection in it.
func UDPDestination(client netip.AddrPort) (netip.AddrPort, error) {
	reply := nl.NewRtAttr(unix.NLA_F_NESTED|nl.CTA_TUPLE_REPLY, nil)
	addresses := reply.AddRtAttr(unix.NLA_F_NESTED|nl.CTA_TUPLE_IP, nil)
	addresses.AddRtAttr(nl.CTA_IP_V4_SRC, Trap.Addr().AsSlice())
	addresses.AddRtAttr(nl.CTA_IP_V4_DST, client.Addr().Unmap().AsSlice())
	ports := reply.AddRtAttr(unix.NLA_F_NESTED|nl.CTA_TUPLE_PROTO, nil)
	ports.AddRtAttr(nl.CTA_PROTO_NUM, []byte{unix.IPPROTO_UDP})
	ports.AddRtAttr(nl.CTA_PROTO_SRC_PORT, portBytes(Trap.Port()))
	ports.AddRtAttr(nl.CTA_PROTO_DST_PORT, nl.BEUint16Attr(client.Port()))

	request := nl.NewNetlinkRequest(netlink.ConntrackTable<<8|nl.IPCTNL_MSG_CT_GET, unix.NLM_F_ACK)
	request.AddData(&nl.Nfgenmsg{NfgenFamily: unix.AF_INET, Version: nl.NFNETLINK_V0})
	request.AddData(reply)
	var original []byte
	err := request.ExecuteIter(unix.NETLINK_NETFILTER, 0, func(entry []byte) bool {
		original = attribute(entry[nl.SizeofNfgenmsg:], nl.CTA_TUPLE_ORIG)
		return false
	})
	if err != nil {
		return netip.AddrPort{}, err
	}
	ip := attribute(attribute(original, nl.CTA_TUPLE_IP), nl.CTA_IP_V4_DST)
	port := attribute(attribute(original, nl.CTA_TUPLE_PROTO), nl.CTA_PROTO_DST_PORT)
	return outside(ip, port)
}

// attribute returns the value of one netlink attribute in data, or nil.
func attribute(data []byte, kind uint16) []byte {
	attributes, _ := nl.ParseRouteAttr(data) // none, if data is malformed
	for _, candidate := range attributes {
		if candidate.Attr.Type&nl.NLA_TYPE_MASK == kind {
			return candidate.Value
		}
	}
	return nil
}

// outside refuses what was sent to Trap itself, which would loop.
func outside(ip, port []byte) (netip.AddrPort, error) {
	addr, ok := netip.AddrFromSlice(ip)
	if !ok || len(port) != 2 || Inside(addr) {
		return netip.AddrPort{}, errNotRedirected
	}
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(port)), nil
}
