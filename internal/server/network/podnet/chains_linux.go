package podnet

import (
	"net/netip"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
)

// These chains use no connection tracking: many kernels lack it for bridges, and its table can fill.
// A packet passes if it could belong to a connection that is allowed, whichever side opened it.

const (
	// Only a datagram cannot show that it is a reply, so the kernel remembers who has asked.
	replyTimeout = 2 * time.Minute
	maxReplies   = 1 << 16

	// rangesPerRule keeps a set within the size of a netlink attribute.
	rangesPerRule = 1000
)

// roles says where in a packet the client, the server and the server's port are.
type roles struct {
	name                 string
	client, server, port field
}

var (
	asRequest = roles{"request", sourceAddr, destinationAddr, destinationPort}
	asReply   = roles{"reply", destinationAddr, sourceAddr, sourcePort}
)

// fromPods judges every frame that a pod sends. The rules are out of the pod's reach, whatever its capabilities.
func (in *installation) fromPods(filter *Filter) *nftables.Chain {
	request := in.request(filter)
	chain := in.chain("from-pods")
	in.rule(chain, etherType.is(uint16Bytes(unix.ETH_P_ARP)),
		in.isPod(filter.Pods, expr.MetaKeyIIFNAME, sourceMAC, arpSender), accept())

	genuine := in.chain("genuine")
	in.rule(chain, etherType.is(uint16Bytes(unix.ETH_P_IP)),
		in.isPod(filter.Pods, expr.MetaKeyIIFNAME, sourceMAC, sourceAddr), goTo(genuine))
	in.rule(chain, drop())

	// A later fragment has no ports, and is of no use without the first.
	in.rule(genuine, fragment.masked(uint16Bytes(0x1fff), expr.CmpOpNeq, uint16Bytes(0)), accept())
	for _, block := range filter.Blocks {
		in.rule(genuine, destinationAddr.is(block.Address.Addr().AsSlice()), protocolIs(block.Protocol),
			destinationPort.is(uint16Bytes(block.Address.Port())), in.among(sourceAddr, block.Clients), drop())
	}
	in.rule(genuine, destinationAddr.is(addressing.Gateway.AsSlice()), accept())
	in.rule(genuine, destinationAddr.within(addressing.Services), accept()) // the proxy judges these
	in.rule(genuine, goTo(request))
	return chain
}

func (in *installation) request(filter *Filter) *nftables.Chain {
	otherwise := goTo(in.reply(filter))
	chain := in.chain("request")
	in.check(chain, filter, asRequest, otherwise)
	for _, protocol := range []uint8{unix.IPPROTO_UDP, unix.IPPROTO_SCTP} {
		in.rule(chain, protocolIs(protocol), destinationAddr.within(addressing.Pods),
			exchangeKey(sourceAddr, sourcePort, destinationAddr, destinationPort), expectReply())
	}
	in.rule(chain, accept())
	return chain
}

// reply takes what may not pass as a request.
func (in *installation) reply(filter *Filter) *nftables.Chain {
	const syn, ack, echoRequest = 0x02, 0x10, 8
	allowed := in.chain("allowed-reply")
	in.check(allowed, filter, asReply, drop())
	in.rule(allowed, accept())

	chain := in.chain("reply")
	in.rule(chain, protocolIs(unix.IPPROTO_TCP),
		tcpFlags.masked([]byte{syn | ack}, expr.CmpOpNeq, []byte{syn}), goTo(allowed))
	in.rule(chain, protocolIs(unix.IPPROTO_ICMP), icmpType.compare(expr.CmpOpNeq, []byte{echoRequest}), goTo(allowed))
	key := exchangeKey(destinationAddr, destinationPort, sourceAddr, sourcePort)
	isExpected := []expr.Any{&expr.Lookup{SourceRegister: keyRegister, SetName: expectedReplies().Name}}
	in.rule(chain, key, isExpected, expectReply(), goTo(allowed))
	in.rule(chain, drop())
	return chain
}

// check lets a packet go on in chain if the client's egress and the server's ingress both allow it.
func (in *installation) check(chain *nftables.Chain, filter *Filter, as roles, otherwise []expr.Any) {
	for _, side := range []struct {
		name string
		Direction
		subject, peer field
	}{
		{"egress", filter.Egress, as.client, as.server},
		{"ingress", filter.Ingress, as.server, as.client},
	} {
		grants := in.chain(as.name + "-" + side.name)
		for _, grant := range side.Grants {
			for peers := range slices.Chunk(grant.Peers, rangesPerRule) {
				in.rule(grants, grant.matchPorts(as.port),
					in.among(side.subject, grant.Subjects), in.inRanges(side.peer, peers), goBack())
			}
		}
		in.rule(grants, otherwise)
		in.rule(chain, in.among(side.subject, side.Isolated), jump(grants))
	}
}

func (g Grant) matchPorts(port field) []expr.Any {
	if g.Protocol == 0 {
		return nil
	}
	return slices.Concat(protocolIs(g.Protocol),
		port.compare(expr.CmpOpGte, uint16Bytes(g.FirstPort)), port.compare(expr.CmpOpLte, uint16Bytes(g.LastPort)))
}

// betweenPods sees that a frame leaves by the port of the address for which fromPods allowed it.
func (in *installation) betweenPods(filter *Filter) *nftables.Chain {
	chain := in.chain("between-pods")
	in.rule(chain, etherType.is(uint16Bytes(unix.ETH_P_ARP)), accept())
	in.rule(chain, in.isPod(filter.Pods, expr.MetaKeyOIFNAME, destinationMAC, destinationAddr), accept())

	// Broadcasts and multicasts go only from open pods to open pods.
	open := slices.DeleteFunc(slices.Clone(filter.Pods), func(addr netip.Addr) bool {
		return slices.Contains(filter.Ingress.Isolated, addr)
	})
	in.rule(chain, in.among(sourceAddr, filter.Egress.Isolated), drop())
	in.rule(chain, macGroupByte.masked([]byte{1}, expr.CmpOpEq, []byte{1}), in.leavesBy(open), accept())
	in.rule(chain, drop())
	return chain
}

// fromNode drops what a pod had routed through the gateway, which forwards if the host does.
func (in *installation) fromNode() *nftables.Chain {
	chain := in.chain("from-node")
	in.rule(chain, etherType.is(uint16Bytes(unix.ETH_P_IP)),
		sourceAddr.compare(expr.CmpOpNeq, addressing.Gateway.AsSlice()), sourceAddr.within(addressing.Pods), drop())
	return chain
}

// expectedReplies outlasts each filter, so that a change of policy loses no reply.
func expectedReplies() *nftables.Set {
	return &nftables.Set{
		Table: filterTable, Name: "expected-replies", Dynamic: true, HasTimeout: true, Size: maxReplies,
		KeyType: nftables.MustConcatSetType(nftables.TypeIPAddr, nftables.TypeInetService,
			nftables.TypeIPAddr, nftables.TypeInetService, nftables.TypeInetProto),
	}
}

// exchangeKey loads a key of expectedReplies: the client's address and port, and then the server's.
func exchangeKey(fields ...field) (loads []expr.Any) {
	register := uint32(keyRegister)
	for _, f := range fields {
		loads = append(loads, f.loadInto(register))
		register++
	}
	return append(loads, &expr.Meta{Key: expr.MetaKeyL4PROTO, Register: register})
}

func expectReply() []expr.Any {
	return []expr.Any{&expr.Dynset{
		SrcRegKey: keyRegister, SetName: expectedReplies().Name,
		Operation: unix.NFT_DYNSET_OP_UPDATE, Timeout: replyTimeout,
	}}
}
