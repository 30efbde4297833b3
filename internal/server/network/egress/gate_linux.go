package egress

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/florianl/go-nfqueue/v2"
	"golang.org/x/sys/unix"
)

const (
	// maxEarly bounds the connections that are made ahead. Beyond it, Trap accepts before it dials.
	maxEarly       = 1024
	connectTimeout = 30 * time.Second
	// claimTimeout is how long a connection waits for its client, which may have given up.
	claimTimeout = 5 * time.Second
	// synPrefix covers the longest IPv4 header and the two ports.
	synPrefix = 64
)

// Gate holds back a client's SYN until the outside server has answered its own. So a client
// is refused, or times out, where it would without the trap. It stands in for its Dialer.
type Gate struct {
	dialer Dialer

	mu      sync.Mutex
	dialing map[attempt]bool
	// early holds the connections that await their clients, the oldest first.
	early map[netip.AddrPort][]net.Conn
	count int // of both
}

type attempt struct{ client, server netip.AddrPort }

// NewGate returns a Gate that holds nothing back until Run.
func NewGate(dialer Dialer) *Gate {
	return &Gate{dialer: dialer, dialing: map[attempt]bool{}, early: map[netip.AddrPort][]net.Conn{}}
}

// Dial is the Dialer's, but first takes a connection that was made ahead.
func (g *Gate) Dial(ctx context.Context, network string, address netip.AddrPort) (net.Conn, error) {
	if network == "tcp" && !Inside(address.Addr()) {
		if conn := g.take(address, func(net.Conn) bool { return true }); conn != nil {
			return conn, nil
		}
	}
	return g.dialer.Dial(ctx, network, address)
}

func (g *Gate) take(server netip.AddrPort, wanted func(net.Conn) bool) net.Conn {
	g.mu.Lock()
	defer g.mu.Unlock()
	conns := g.early[server]
	at := slices.IndexFunc(conns, wanted)
	if at < 0 {
		return nil
	}
	conn := conns[at]
	g.early[server] = slices.Delete(conns, at, at+1)
	if len(conns) == 1 {
		delete(g.early, server)
	}
	g.count--
	return conn
}

// Run serves until ctx ends. It must follow SetTrap. While no Gate runs, SYNs go straight to Trap.
func (g *Gate) Run(ctx context.Context) error {
	if !g.dialer.AllowEgress && !g.dialer.AllowHostLoopback {
		return nil
	}
	if err := queueSYNs(); err != nil {
		return err
	}
	for {
		// The queue is taken for as long as the server that this one replaces is draining.
		err := g.serve(ctx)
		if !errors.Is(err, unix.EPERM) && !errors.Is(err, unix.EBUSY) && !errors.Is(err, errQueueFailed) {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(100 * time.Millisecond):
		}
	}
}

var errQueueFailed = errors.New("the queue of SYNs failed")

func (g *Gate) serve(ctx context.Context) error {
	queue, err := nfqueue.Open(&nfqueue.Config{
		NfQueue: queueNumber, MaxQueueLen: 2 * maxEarly, MaxPacketLen: synPrefix,
		Copymode: nfqueue.NfQnlCopyPacket, Flags: nfqueue.NfQaCfgFlagFailOpen,
	})
	if err != nil {
		return err
	}
	defer queue.Close()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	// The library gives the queue up when its context ends, and so drops the SYNs that still await a verdict.
	reading, stopReading := context.WithCancel(context.WithoutCancel(ctx))
	defer stopReading()
	var judging sync.RWMutex
	onSYN := func(packet nfqueue.Attribute) int {
		if packet.PacketID == nil {
			return 0
		}
		id, syn := *packet.PacketID, attemptOf(packet.Payload)
		if !judging.TryRLock() {
			passOn.give(queue, id)
			return 0
		}
		go func() {
			defer judging.RUnlock()
			g.judge(ctx, syn).give(queue, id)
		}()
		return 0
	}
	onError := func(err error) int {
		if errors.Is(err, unix.ENOBUFS) || errors.Is(err, unix.ENOENT) { // a burst, or a packet that has gone
			return 0
		}
		stop(errQueueFailed)
		return 1
	}
	if err := queue.RegisterWithErrorFunc(reading, onSYN, onError); err != nil {
		return err
	}
	<-ctx.Done()
	judging.Lock()
	if errors.Is(context.Cause(ctx), errQueueFailed) {
		return errQueueFailed
	}
	return nil
}

// attemptOf returns the zero attempt for a packet that is too short.
func attemptOf(payload *[]byte) attempt {
	if payload == nil || len(*payload) < destinationOffset+4 {
		return attempt{}
	}
	packet := *payload
	ports := int(packet[0]&0x0f) * 4
	if len(packet) < ports+4 {
		return attempt{}
	}
	end := func(address, port int) netip.AddrPort {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(packet[address:])), binary.BigEndian.Uint16(packet[port:]))
	}
	return attempt{client: end(sourceOffset, ports), server: end(destinationOffset, ports+2)}
}

// verdict is what becomes of a SYN.
type verdict int

const (
	passOn verdict = iota
	refuse
	ignore
)

// give ignores a failure: the client sends its SYN again.
func (v verdict) give(queue *nfqueue.Nfqueue, id uint32) {
	switch v {
	case passOn:
		_ = queue.SetVerdict(id, nfqueue.NfAccept)
	case refuse:
		_ = queue.SetVerdictWithOption(id, nfqueue.NfAccept, nfqueue.WithMark(refusalMark))
	case ignore:
		_ = queue.SetVerdict(id, nfqueue.NfDrop)
	}
}

func (g *Gate) judge(ctx context.Context, syn attempt) verdict {
	g.mu.Lock()
	repeated, full := g.dialing[syn], g.count >= maxEarly
	if repeated {
		g.mu.Unlock()
		return ignore
	}
	if full || !syn.server.IsValid() {
		g.mu.Unlock()
		return passOn
	}
	g.dialing[syn] = true
	g.count++
	g.mu.Unlock()

	connecting, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := g.dialer.Dial(connecting, "tcp", syn.server)
	g.finish(syn, conn, err)
	netErr, isNetErr := errors.AsType[net.Error](err)
	switch {
	case err == nil:
		return passOn
	case connecting.Err() != nil, isNetErr && netErr.Timeout():
		return ignore
	}
	return refuse
}

func (g *Gate) finish(syn attempt, conn net.Conn, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.dialing, syn)
	if err != nil {
		g.count--
		return
	}
	g.early[syn.server] = append(g.early[syn.server], conn)
	time.AfterFunc(claimTimeout, func() {
		if g.take(syn.server, func(other net.Conn) bool { return other == conn }) != nil {
			conn.Close()
		}
	})
}
