package balancer

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

func (b *Balancer) serveConnections() {
	for b.alive.Err() == nil {
		client, err := b.listener.Accept()
		if err != nil {
			time.Sleep(5 * time.Millisecond) // the process may be out of files for a moment
			continue
		}
		b.running.Go(func() { b.carry(client) })
	}
}

// carry joins a client to one pod for as long as both keep the connection.
func (b *Balancer) carry(client net.Conn) {
	defer client.Close()
	defer context.AfterFunc(b.alive, func() { _ = client.Close() })()
	server := b.connectFor(client)
	if server == nil {
		reset(client)
		return
	}
	defer server.Close()
	var directions sync.WaitGroup
	directions.Go(func() { relay(server.Conn, client) })
	relay(client, server.Conn)
	directions.Wait()
}

// connectFor tries pods for as long as the path's rules allow. It returns nil if none accepts.
func (b *Balancer) connectFor(client net.Conn) *socket {
	// This bounds the wait on a path with no ConnectTimeout. It is about how long Linux repeats a SYN.
	const patience = 2 * time.Minute
	ctx, cancel := context.WithTimeout(b.alive, patience)
	defer cancel()
	from, _ := netip.ParseAddrPort(client.RemoteAddr().String())
	rules := b.path.Retry
	var tried []*pod
	var results tries
	for {
		p := b.pick(tried)
		noteFailure := b.noteTry(timeline.Delivery{Client: from}, p)
		var server *socket
		got := result{failure: noPod}
		if p != nil {
			server, got.failure = b.connect(ctx, p)
		}
		if got.failure != none {
			noteFailure(got.failure)
		}
		tried, results = append(tried, p), append(results, got)
		if !results.mayGoOn(rules, "", false) || !pauseAfter(ctx, rules, got) {
			b.count(rules, results)
			return server
		}
	}
}

// relay copies one direction, and passes on how it ended: in order, or with a reset.
func relay(to, from net.Conn) {
	_, err := io.Copy(to, from)
	half, canHalfClose := to.(interface{ CloseWrite() error })
	switch {
	case err == nil && canHalfClose:
		_ = half.CloseWrite()
	case err == nil, errors.Is(err, net.ErrClosed):
		_ = to.Close()
	default:
		reset(to)
	}
}

func reset(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}
