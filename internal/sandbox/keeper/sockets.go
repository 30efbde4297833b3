package keeper

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
)

// clusterNetwork is the cluster's network namespace. One thread stays in it for
// good, since without root no thread could return to the host's.
type clusterNetwork struct {
	namespace int
	work      chan func()
}

func newClusterNetwork() (*clusterNetwork, error) {
	n := &clusterNetwork{work: make(chan func())}
	go func() {
		runtime.LockOSThread()
		for work := range n.work {
			work()
		}
	}()
	var err error
	n.do(func() {
		if err = unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return
		}
		if n.namespace, err = unix.Open("/proc/thread-self/ns/net", unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
			err = raiseLoopback()
		}
	})
	if err != nil {
		return nil, fmt.Errorf("create the cluster's network: %w", err)
	}
	return n, nil
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer wire.Close(socket)
	link, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	link.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, link)
}

// do runs work in the cluster's network.
func (n *clusterNetwork) do(work func()) {
	done := make(chan struct{})
	n.work <- func() {
		defer close(done)
		work()
	}
	<-done
}

func (n *clusterNetwork) doUnlessOnHost(onHost bool, work func()) {
	if onHost {
		work()
	} else {
		n.do(work)
	}
}

// socketBatch is how many unconnected sockets a client gets at a time.
const socketBatch = 16

func (n *clusterNetwork) newSockets(kind socketKind) (fds []int, err error) {
	n.doUnlessOnHost(kind.OnHost, func() {
		for len(fds) < socketBatch {
			var fd int
			if fd, err = unix.Socket(kind.Family, kind.Type|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0); err != nil {
				return
			}
			fds = append(fds, fd)
		}
	})
	if len(fds) == 0 {
		return nil, os.NewSyscallError("socket", err)
	}
	return fds, nil
}

// socketTable holds listening sockets, so that clients wait while there is no server.
type socketTable struct {
	network *clusterNetwork

	mu      sync.Mutex
	sockets map[Socket]int
}

func newSocketTable(network *clusterNetwork) *socketTable {
	return &socketTable{network: network, sockets: map[Socket]int{}}
}

// listen returns a copy of the socket, which it opens if need be.
func (t *socketTable) listen(s Socket) (fd int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	fd, ok := t.sockets[s]
	if !ok {
		t.network.doUnlessOnHost(s.OnHost, func() { fd, err = openSocket(s) })
		if err != nil {
			return -1, err
		}
		t.sockets[s] = fd
	}
	return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
}

func openSocket(s Socket) (int, error) {
	// Go would turn 0.0.0.0 into a socket for both families.
	if address, err := netip.ParseAddrPort(s.Address); err == nil &&
		address.Addr().Is4() && len(s.Network) == len("tcp") {
		s.Network += "4"
	}
	if strings.HasPrefix(s.Network, "udp") {
		conn, err := net.ListenPacket(s.Network, s.Address)
		if err != nil {
			return -1, err
		}
		defer conn.Close()
		return wire.Dup(conn.(syscall.Conn))
	}
	var config net.ListenConfig
	config.SetMultipathTCP(false) // such sockets lack some of TCP's options
	listener, err := config.Listen(context.Background(), s.Network, s.Address)
	if err != nil {
		return -1, err
	}
	defer listener.Close()
	return wire.Dup(listener.(syscall.Conn))
}

func (t *socketTable) release(s Socket) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if fd, ok := t.sockets[s]; ok {
		wire.Close(fd)
		delete(t.sockets, s)
	}
}

func (t *socketTable) list() []Socket {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.sockets))
}
