package egress

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/xt"
	"golang.org/x/sys/unix"
)

const (
	queueNumber = 1
	// refusalMark sends a SYN to refusalPort instead of Trap. Nothing can listen there, so the kernel resets it.
	refusalMark = 0xe6e55
	refusalPort = 0
)

// queueSYNs hands each SYN for the outside to the Gate, if one runs, before the trap takes it.
func queueSYNs() error {
	err := addQueueRules(&expr.Queue{Num: queueNumber, Total: 1, Flag: expr.QueueFlagBypass})
	if err == nil {
		return nil
	}
	// Some kernels have only iptables' form of the statement. Its fields are the queue, their count, and bypass.
	var info xt.Unknown
	for _, field := range []uint16{queueNumber, 1, 1, 0} {
		info = binary.NativeEndian.AppendUint16(info, field)
	}
	if addQueueRules(&expr.Target{Name: "NFQUEUE", Rev: 3, Info: &info}) == nil {
		return nil
	}
	return fmt.Errorf("add nftables rules (is the kernel module nft_queue available?): %w", err)
}

func addQueueRules(enqueue expr.Any) error {
	conn, err := nftables.New()
	if err != nil {
		return err
	}
	table := conn.AddTable(&nftables.Table{Family: nftables.TableFamilyIPv4, Name: "evenkeel-gate"})
	conn.FlushTable(table)
	for name, hook := range hooks {
		chain := conn.AddChain(&nftables.Chain{
			Table: table, Hooknum: hook, Name: name,
			Type: nftables.ChainTypeFilter, Priority: nftables.ChainPriorityMangle,
		})
		conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: append(isSYNForOutside(), enqueue)})
	}
	return conn.Flush()
}

func isSYNForOutside() []expr.Any {
	const flagsOffset, syn, ack = 13, 0x02, 0x10
	match := append(protocolIs(unix.IPPROTO_TCP),
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: flagsOffset, Len: 1},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 1, Mask: []byte{syn | ack}, Xor: []byte{0}},
		&expr.Cmp{Register: 1, Data: []byte{syn}})
	for _, prefix := range internalRanges {
		match = append(match, compareAddress(destinationOffset, expr.CmpOpNeq, prefix)...)
	}
	return match
}

func refusalRule() []expr.Any {
	return slices.Concat([]expr.Any{
		&expr.Meta{Key: expr.MetaKeyMARK, Register: 1},
		&expr.Cmp{Register: 1, Data: binary.NativeEndian.AppendUint32(nil, refusalMark)},
	}, redirectRule(unix.IPPROTO_TCP, refusalPort))
}
