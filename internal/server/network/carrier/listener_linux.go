package carrier

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
	"github.com/evenkeel-project/evenkeel/internal/server/network/egress"
	"github.com/evenkeel-project/evenkeel/internal/server/network/feed"
	"github.com/evenkeel-project/evenkeel/internal/server/network/proxy"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

const (
	// backlog is cut to the kernel's somaxconn.
	backlog = 1 << 16
	// acceptPause keeps a listener from spinning while the process is out of descriptors.
	acceptPause = 50 * time.Millisecond
)

// listener is the carrier's copy of one of the keeper's sockets.
type listener struct {
	address     netip.AddrPort
	destination atomic.Pointer[destination]
	conns       atomic.Int64
	reopened    chan struct{}
	// closed ends when the listener takes no more clients.
	closed     context.Context
	markClosed context.CancelFunc

	// The carrier's lock guards the rest. tcp or udp is set once, before the first client is accepted.
	spec  feed.Listener
	stale bool
	tcp   *net.TCPListener
	udp   *net.UDPConn
	open  *bool // nil until it is first set, since an earlier carrier may have left it either way
}

func newListener(spec feed.Listener) *listener {
	l := &listener{spec: spec, stale: true, reopened: make(chan struct{}, 1)}
	l.address, _ = netip.ParseAddrPort(spec.Socket.Address) // the server has bound it
	l.closed, l.markClosed = context.WithCancel(context.Background())
	return l
}

func isUDP(socket keeper.Socket) bool { return strings.HasPrefix(socket.Network, "udp") }

// copyOf gets a socket from the keeper, as one of the two kinds.
func (c *Carrier) copyOf(socket keeper.Socket) (udp *net.UDPConn, tcp *net.TCPListener, err error) {
	file, err := c.config.Sockets.Listen(c.accepting, socket.Network, socket.Address, socket.OnHost)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	if isUDP(socket) {
		conn, err := net.FilePacketConn(file)
		udp, _ = conn.(*net.UDPConn)
		return udp, nil, err
	}
	stream, err := net.FileListener(file)
	tcp, _ = stream.(*net.TCPListener)
	return nil, tcp, err
}

// serveListener makes l do what its spec says, and refuse clients while it has no route. It needs the carrier's lock.
func (c *Carrier) serveListener(l *listener) {
	to := c.destinationOf(l.spec)
	l.destination.Store(to)
	l.stale = false
	var err error
	if l.tcp == nil && l.udp == nil {
		err = c.startAccepting(l)
	}
	if err == nil {
		err = l.setOpen(to.port == nil || to.port.Open())
	}
	if err != nil {
		// The server binds the port anew.
		failure := feed.Failure{Socket: l.spec.Socket, Error: err.Error()}
		c.news.add(func(news *feed.News) { news.Failures = append(news.Failures, failure) })
	}
}

func (c *Carrier) startAccepting(l *listener) (err error) {
	if l.udp, l.tcp, err = c.copyOf(l.spec.Socket); err != nil {
		return err
	}
	ctx := proxy.WithGuard(c.conns.lifetime, c.guardOf(l))
	c.acceptors.Go(func() { c.accept(ctx, l) })
	return nil
}

func (c *Carrier) reopen() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, l := range c.listeners {
		l.open, l.stale = nil, true
	}
	c.settle()
}

func (l *listener) close() {
	l.letGo()
	if l.udp != nil {
		l.udp.Close()
	}
}

// letGo leaves new clients to another carrier. The answers to datagrams that were sent on still get through.
func (l *listener) letGo() {
	l.markClosed()
	if l.udp != nil {
		_ = l.udp.SetReadDeadline(time.Now()) // fails only if it is closed already
	}
	if l.tcp != nil {
		l.tcp.Close()
	}
}

// setOpen makes the kernel refuse clients, or stop refusing them, while the port stays bound.
func (l *listener) setOpen(open bool) error {
	if l.open != nil && *l.open == open {
		return nil
	}
	conn, set := syscall.Conn(l.tcp), setTCPOpen
	if l.udp != nil {
		conn, set = l.udp, setUDPOpen
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var setErr error
	if err := errors.Join(raw.Control(func(fd uintptr) { setErr = set(int(fd), open) }), setErr); err != nil {
		return err
	}
	l.open = &open
	select {
	case l.reopened <- struct{}{}:
	default:
	}
	return nil
}

func setTCPOpen(fd int, open bool) error {
	if open {
		return errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), unix.Listen(fd, backlog))
	}
	if err := unix.Shutdown(fd, unix.SHUT_RD); err != nil && !errors.Is(err, unix.ENOTCONN) {
		return err
	}
	// With SO_REUSEADDR another program could take a port that is bound and not listening.
	return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 0)
}

// setUDPOpen connects the socket to itself, so that everyone else's datagrams are refused.
func setUDPOpen(fd int, open bool) error {
	if open {
		nowhere := unix.RawSockaddr{Family: unix.AF_UNSPEC}
		_, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(fd),
			uintptr(unsafe.Pointer(&nowhere)), unsafe.Sizeof(nowhere))
		if errno != 0 {
			return errno
		}
		return nil
	}
	self, err := unix.Getsockname(fd)
	if err != nil {
		return err
	}
	return unix.Connect(fd, self)
}

// accept runs until l is closed.
func (c *Carrier) accept(ctx context.Context, l *listener) {
	if l.udp != nil {
		defer l.udp.Close()
		c.proxy.ServeUDP(ctx, l.udp, l.portForDatagrams)
		return
	}
	for {
		conn, err := l.tcp.AcceptTCP()
		if err == nil {
			c.serve(ctx, l, conn)
			continue
		}
		var retry <-chan time.Time
		if !errors.Is(err, unix.EINVAL) { // EINVAL means that setOpen shut the socket, and will say when it reopens
			retry = time.After(acceptPause)
		}
		select {
		case <-l.closed.Done():
			return
		case <-l.reopened:
		case <-retry:
		}
	}
}

func (c *Carrier) serve(ctx context.Context, l *listener, conn *net.TCPConn) {
	to := l.destination.Load()
	if !to.admits(proxy.ClientOf(conn)) || !c.conns.admit(&l.conns) {
		proxy.Reset(conn)
		return
	}
	if to.keepsClient {
		ctx = proxy.WithSource(ctx, egress.SourceFor(proxy.ClientOf(conn)))
	}
	if to.handler != nil {
		if to.port != nil {
			c.proxy.Accepted(to.port)
		}
		c.http.Serve(ctx, conn, to.tls, to.handler, func() { c.conns.leave(&l.conns) })
		return
	}
	go func() {
		defer c.conns.leave(&l.conns)
		port := to.port
		if to.outside {
			address, err := egress.TCPDestination(conn)
			if err != nil {
				proxy.Reset(conn)
				return
			}
			port = route.Fixed(address)
		}
		c.proxy.ServeTCP(ctx, conn, port)
	}()
}

func (l *listener) portForDatagrams(client netip.AddrPort) *route.Port {
	to := l.destination.Load()
	if to.outside {
		if address, err := egress.UDPDestination(client); err == nil {
			return route.Fixed(address)
		}
	}
	if !to.admits(client.Addr().Unmap()) {
		return nil
	}
	return to.port
}
