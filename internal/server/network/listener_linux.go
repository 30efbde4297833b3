package network

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
	"github.com/evenkeel-project/evenkeel/internal/server/network/egress"
	"github.com/evenkeel-project/evenkeel/internal/server/network/proxy"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

const (
	// backlog is cut to the kernel's somaxconn.
	backlog = 1 << 16
	// acceptPause keeps a listener from spinning while the process is out of descriptors.
	acceptPause = 50 * time.Millisecond
)

// destination is what a listener does with its clients.
type destination struct {
	port    *route.Port  // nil for the Ingress and for egress
	handler http.Handler // set if connections are read as HTTP
	tls     *tls.Config
	outside bool           // clients go where they were going before the trap caught them
	sources []netip.Prefix // if any, the clients that are let in
	// keepsClient lets the pods see the addresses of TCP clients.
	keepsClient bool
}

func (d *destination) admits(client netip.Addr) bool {
	return len(d.sources) == 0 ||
		slices.ContainsFunc(d.sources, func(p netip.Prefix) bool { return p.Contains(client) })
}

// listener is this server's copy of one of the keeper's sockets.
type listener struct {
	socket  keeper.Socket
	address netip.AddrPort
	tcp     *net.TCPListener
	udp     *net.UDPConn

	destination atomic.Pointer[destination]
	conns       atomic.Int64
	open        *bool // nil until it is first set, since an earlier server may have left it either way
	reopened    chan struct{}
	closed      chan struct{}
}

// newListener takes over file.
func newListener(socket keeper.Socket, file *os.File, isUDP bool) (*listener, error) {
	defer file.Close()
	l := &listener{
		socket:   socket,
		address:  netip.MustParseAddrPort(socket.Address),
		reopened: make(chan struct{}, 1),
		closed:   make(chan struct{}),
	}
	if isUDP {
		conn, err := net.FilePacketConn(file)
		l.udp, _ = conn.(*net.UDPConn)
		return l, err
	}
	tcp, err := net.FileListener(file)
	l.tcp, _ = tcp.(*net.TCPListener)
	return l, err
}

func (l *listener) sources() []netip.Prefix {
	if to := l.destination.Load(); to != nil {
		return to.sources
	}
	return nil
}

func (l *listener) close() {
	close(l.closed)
	if l.udp != nil {
		l.udp.Close()
		return
	}
	l.tcp.Close()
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
func (n *Network) accept(l *listener) {
	ctx := proxy.WithGuard(n.conns.lifetime, n.guardOf(l))
	if l.udp != nil {
		n.proxy.ServeUDP(ctx, l.udp, l.portForDatagrams)
		return
	}
	for {
		conn, err := l.tcp.AcceptTCP()
		if err == nil {
			n.serve(ctx, l, conn)
			continue
		}
		var retry <-chan time.Time
		if !errors.Is(err, unix.EINVAL) { // EINVAL means that setOpen shut the socket, and will say when it reopens
			retry = time.After(acceptPause)
		}
		select {
		case <-l.closed:
			return
		case <-l.reopened:
		case <-retry:
		}
	}
}

func (n *Network) serve(ctx context.Context, l *listener, conn *net.TCPConn) {
	to := l.destination.Load()
	if !to.admits(proxy.ClientOf(conn)) || !n.conns.admit(&l.conns) {
		proxy.Reset(conn)
		return
	}
	if to.keepsClient {
		ctx = proxy.WithSource(ctx, egress.SourceFor(proxy.ClientOf(conn)))
	}
	if to.handler != nil {
		if to.port != nil {
			n.proxy.Accepted(to.port)
		}
		n.http.Serve(ctx, conn, to.tls, to.handler, func() { n.conns.leave(&l.conns) })
		return
	}
	go func() {
		defer n.conns.leave(&l.conns)
		port := to.port
		if to.outside {
			address, err := egress.TCPDestination(conn)
			if err != nil {
				proxy.Reset(conn)
				return
			}
			port = route.Fixed(address)
		}
		n.proxy.ServeTCP(ctx, conn, port)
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
