package api

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/pki"
	"github.com/evenkeel-project/evenkeel/internal/registry"
)

// pipeListener has no socket, so it works in virtual time.
type pipeListener struct {
	waiting chan net.Conn
	closed  chan struct{}
}

func (l pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.waiting:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l pipeListener) Close() error   { close(l.closed); return nil }
func (l pipeListener) Addr() net.Addr { return new(net.TCPAddr) }

func (l pipeListener) dial() net.Conn {
	near, far := net.Pipe()
	l.waiting <- far
	return near
}

func TestSilentConnectionsAreLimitedAndDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		keys, err := pki.Load(t.TempDir(), nil)
		must(t, err)
		reg := registry.InMemory()
		defer reg.Close()
		listener := pipeListener{make(chan net.Conn), make(chan struct{})}
		ctx, stop := context.WithCancel(t.Context())
		var serving sync.WaitGroup
		defer serving.Wait()
		defer stop()
		serving.Go(func() {
			if err := New(Config{Registry: reg, PKI: keys}).Serve(ctx, listener); err != nil {
				t.Error(err)
			}
		})
		closedAfter := func(conn net.Conn) time.Duration {
			start := time.Now()
			_, _ = io.Copy(io.Discard, conn)
			return time.Since(start)
		}

		first := listener.dial()
		for range maxConnections - 1 {
			listener.dial()
		}
		if got := closedAfter(listener.dial()); got != 0 {
			t.Errorf("a connection over the limit was kept for %v", got)
		}
		if got := closedAfter(first); got != headerTimeout {
			t.Errorf("a silent connection was kept for %v, want %v", got, headerTimeout)
		}
		synctest.Wait()
		if got := closedAfter(listener.dial()); got != headerTimeout {
			t.Errorf("with room again, a connection was kept for %v", got)
		}
	})
}
