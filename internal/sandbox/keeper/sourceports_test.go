package keeper

import (
	"context"
	"io"
	"net"
	"syscall"
	"testing"

	"golang.org/x/time/rate"
)

func TestAPortInTimeWaitIsReusedOnceTheKernelsShareIsSpent(t *testing.T) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	ports := &sourcePorts{fromKernel: rate.NewLimiter(0, 1)}
	dialer := net.Dialer{ControlContext: func(context.Context, string, string, syscall.RawConn) error { return nil }}
	// shortConnection closes the dialling side first, which leaves that side in TIME_WAIT.
	shortConnection := func() (port int) {
		ports.turn.Store(0)
		conn, err := ports.dial(t.Context(), dialer, "tcp", listener.Addr().String())
		must(t, err)
		defer conn.Close()
		peer, err := listener.Accept()
		must(t, err)
		_ = conn.(*net.TCPConn).CloseWrite()
		_, _ = io.ReadAll(peer)
		peer.Close()
		_, _ = io.ReadAll(conn)
		return conn.LocalAddr().(*net.TCPAddr).Port
	}
	shortConnection()
	first, second := shortConnection(), shortConnection()
	if first < firstReusedPort || second != first {
		t.Errorf("the ports were %d and %d, want the same one from %d up", first, second, firstReusedPort)
	}
}
