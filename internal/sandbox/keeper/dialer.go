package keeper

import (
	"context"
	"net"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
)

// Dialer connects from a network namespace that this process is not in. The
// keeper supplies unconnected sockets, and connecting happens here.
type Dialer struct {
	endpoint endpoint
	onHost   bool
	ports    *sourcePorts

	mu    sync.Mutex
	spare map[socketKind][]int
}

// DialCluster returns a dialer for IP addresses in a running cluster's network.
func DialCluster(dataDir string) *Dialer { return newDialer(endpoint(dataDir), false) }

func newDialer(e endpoint, onHost bool) *Dialer {
	return &Dialer{endpoint: e, onHost: onHost, ports: newSourcePorts(), spare: map[socketKind][]int{}}
}

// DialContext is like net.Dialer's, for TCP and UDP.
func (d *Dialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	return d.dialAmong(ctx, network, address, 1)
}

// dialAmong leaves time for the other candidates, if there are any.
func (d *Dialer) dialAmong(ctx context.Context, network, address string, candidates int) (net.Conn, error) {
	dialer := net.Dialer{ControlContext: d.replaceSocket}
	if candidates > 1 {
		dialer.Timeout = 3 * time.Second
	}
	if d.onHost && strings.HasPrefix(network, "tcp") {
		return d.ports.dial(ctx, dialer, network, address)
	}
	return dialer.DialContext(ctx, network, address)
}

// replaceSocket puts one of the keeper's in place of the socket about to connect.
func (d *Dialer) replaceSocket(ctx context.Context, network, _ string, conn syscall.RawConn) error {
	kind := socketKind{Family: unix.AF_INET, Type: unix.SOCK_STREAM, OnHost: d.onHost}
	if strings.HasSuffix(network, "6") {
		kind.Family = unix.AF_INET6
	}
	if strings.HasPrefix(network, "udp") {
		kind.Type = unix.SOCK_DGRAM
	}
	socket, err := d.take(ctx, kind)
	if err != nil {
		return err
	}
	defer wire.Close(socket)
	controlErr := conn.Control(func(fd uintptr) { err = unix.Dup3(socket, int(fd), unix.O_CLOEXEC) })
	if controlErr != nil {
		return controlErr
	}
	return err
}

func (d *Dialer) take(ctx context.Context, kind socketKind) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	spare := d.spare[kind]
	if len(spare) == 0 {
		var err error
		if _, spare, err = d.endpoint.call(ctx, request{Op: opSockets, Batch: kind}); err != nil {
			return -1, err
		}
		if len(spare) == 0 {
			return -1, unix.EMFILE
		}
	}
	d.spare[kind] = spare[1:]
	return spare[0], nil
}

// Close gives up the spare sockets, which belong to one run of the cluster.
// The dialer can still be used.
func (d *Dialer) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, spare := range d.spare {
		wire.Close(spare...)
	}
	clear(d.spare)
	return nil
}
