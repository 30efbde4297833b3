package network

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/netip"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
	"github.com/evenkeel-project/evenkeel/internal/server/network/feed"
)

const (
	firstUnprivilegedPort = 1024
	firstEphemeralPort    = 32768
	// maxRemaps is how many other ports are tried for one that cannot be bound.
	maxRemaps = 200
	// rebindPause keeps a port on which carriers keep failing from being bound without end.
	rebindPause = 100 * time.Millisecond
)

// purpose identifies one of an owner's listeners.
type purpose struct {
	via      Via // empty inside the cluster network
	protocol corev1.Protocol
	port     int32          // as the object names it
	address  netip.AddrPort // as asked for
}

func newPurpose(via Via, protocol corev1.Protocol, port int32, addr netip.Addr, listenPort int32) purpose {
	return purpose{via: via, protocol: protocol, port: port, address: netip.AddrPortFrom(addr, uint16(listenPort))}
}

func (p purpose) socket(port uint16) keeper.Socket {
	network := strings.ToLower(string(p.protocol))
	if p.address.Addr().Is4() {
		network += "4"
	}
	return keeper.Socket{
		Network: network, Address: netip.AddrPortFrom(p.address.Addr(), port).String(), OnHost: p.via != "",
	}
}

// listener is one of the keeper's sockets that the carriers serve.
type listener struct {
	socket  keeper.Socket
	address netip.AddrPort
	sources []netip.Prefix
	// failure is why a carrier could not listen on it.
	failure error
}

// bind opens a listener. On the host, a port that is too low or busy gives way to another.
func (n *Network) bind(ctx context.Context, key owner, p purpose) (l *listener, err error) {
	for _, port := range n.candidates(key, p) {
		err = syscall.EADDRINUSE
		if !n.recordedForAnother(key, p, port) && !n.pinnedForAnother(key, p, port) {
			l = &listener{socket: p.socket(port), address: netip.AddrPortFrom(p.address.Addr(), port)}
			err = n.open(ctx, l.socket)
		}
		if !errors.Is(err, syscall.EADDRINUSE) && !errors.Is(err, syscall.EACCES) {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.listeners[key] == nil {
		n.listeners[key] = map[purpose]*listener{}
	}
	n.listeners[key][p] = l
	return l, nil
}

// open checks for itself that the port is free, since the keeper hands out the same socket again.
func (n *Network) open(ctx context.Context, socket keeper.Socket) error {
	if n.inUse[socket] {
		return syscall.EADDRINUSE
	}
	file, err := n.config.Sockets.Listen(ctx, socket.Network, socket.Address, socket.OnHost)
	if err != nil {
		return err
	}
	n.inUse[socket] = true
	return file.Close()
}

// markFailed has a socket's owner bind it anew.
func (n *Network) markFailed(failure feed.Failure) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for key, listeners := range n.listeners {
		for _, l := range listeners {
			if l.socket == failure.Socket {
				l.failure = errors.New(failure.Error)
				n.queue.AddAfter(key, rebindPause)
			}
		}
	}
}

// candidates turns 80 into 8080 and 8080 into 18080. An address that was published before is kept if it can be.
func (n *Network) candidates(key owner, p purpose) []uint16 {
	asked := p.address.Port()
	ports := []uint16{asked}
	if p.via == "" {
		return ports
	}
	if pinned := n.pinnedPort(key, p); pinned != 0 {
		return []uint16{pinned}
	}
	first := int(asked) + 10000
	switch {
	case n.config.AnyHostPorts:
		ports, first = nil, firstEphemeralPort+rand.IntN(20000)
	case asked < firstUnprivilegedPort:
		first = int(asked) + 8000
	}
	if before, ok := n.recorded[recordKey{key, p.via, p.protocol, p.port}]; ok && n.inherited[p.socket(before)] {
		ports = append([]uint16{before}, ports...)
	} else if ok {
		ports = append(ports, before)
	}
	for i := range maxRemaps {
		ports = append(ports,
			uint16(firstUnprivilegedPort+(first+i-firstUnprivilegedPort)%(1<<16-firstUnprivilegedPort)))
	}
	return ports
}

func (n *Network) recordedForAnother(key owner, p purpose, port uint16) bool {
	if n.pinnedPort(key, p) == port {
		return false
	}
	for record, recorded := range n.recorded {
		if p.via != "" && recorded == port && record.protocol == p.protocol && record.owner != key {
			return true
		}
	}
	return false
}

func (n *Network) drop(ctx context.Context, key owner, p purpose) error {
	l := n.listeners[key][p]
	n.mu.Lock()
	delete(n.listeners[key], p)
	if len(n.listeners[key]) == 0 {
		delete(n.listeners, key)
	}
	n.mu.Unlock()
	// The port is free only when the carriers have closed their copies.
	n.DeleteListener(l.socket)
	n.syncIfStarted(ctx)
	delete(n.inUse, l.socket)
	return n.config.Sockets.Release(ctx, l.socket.Network, l.socket.Address, l.socket.OnHost)
}

// inherit learns what an earlier server left: the keeper's sockets, and the host addresses that it published.
func (n *Network) inherit(ctx context.Context) error {
	sockets, err := n.config.Sockets.Listening(ctx)
	n.inherited = map[keeper.Socket]bool{}
	for _, socket := range sockets {
		n.inherited[socket] = true
	}
	n.recorded = n.readPublished()
	return err
}

// releaseUnused runs once every object has been reconciled. It releases the earlier server's sockets
// that nothing has claimed, whose objects were deleted as that server died.
func (n *Network) releaseUnused(ctx context.Context) {
	n.Sync(ctx)
	for socket := range n.inherited {
		if !n.inUse[socket] && strings.HasSuffix(socket.Network, "4") && ctx.Err() == nil {
			if err := n.config.Sockets.Release(ctx, socket.Network, socket.Address, socket.OnHost); err != nil {
				n.config.Logger.Warn("cannot release an unused port", "address", socket.Address, "error", err)
			}
		}
	}
	n.inherited, n.recorded = nil, nil
}
