package keeper

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"
)

const (
	// The kernel picks the port of at most 10,000 connections a minute, about a third of its default range.
	kernelPortsPerSecond = 100
	kernelPortsBurst     = 4000

	// The reused ports lie above that range, so the host's other programs keep all of it.
	firstReusedPort = 61000
	reusedPorts     = 1<<16 - firstReusedPort
	reuseAttempts   = 8
)

// sourcePorts keeps short connections from using up the host's ports.
//
// A closed connection holds its port in TIME_WAIT for a minute, so the kernel's range lasts for only 470 a second
// to one address, and the host's tcp_tw_reuse is not ours to set. A socket that names its own port may take over
// a TIME_WAIT entry whatever that setting says, provided that the peer uses TCP timestamps.
type sourcePorts struct {
	fromKernel *rate.Limiter
	turn       atomic.Uint32
}

func newSourcePorts() *sourcePorts {
	return &sourcePorts{fromKernel: rate.NewLimiter(kernelPortsPerSecond, kernelPortsBurst)}
}

// dial connects with dialer, which must have a ControlContext.
func (s *sourcePorts) dial(ctx context.Context, dialer net.Dialer, network, address string) (net.Conn, error) {
	if s.fromKernel.Allow() {
		return dialer.DialContext(ctx, network, address)
	}
	reusing := dialer
	reusing.ControlContext = func(ctx context.Context, network, address string, conn syscall.RawConn) error {
		if err := dialer.ControlContext(ctx, network, address, conn); err != nil {
			return err
		}
		return conn.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEADDR, 1) // without it, the port is busy
		})
	}
	for range reuseAttempts {
		reusing.LocalAddr = &net.TCPAddr{Port: firstReusedPort + int(s.turn.Add(1)%reusedPorts)}
		conn, err := reusing.DialContext(ctx, network, address)
		if !errors.Is(err, unix.EADDRINUSE) && !errors.Is(err, unix.EADDRNOTAVAIL) {
			return conn, err
		}
	}
	return dialer.DialContext(ctx, network, address)
}
