package balancer

import (
	"context"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

// maxPooled bounds the connections that are kept once they fall idle.
const maxPooled = 512

// pooled is a connection to a pod that carries HTTP requests.
type pooled struct {
	*http.ClientConn
	pod     *pod
	goAway  *load.GoAwayWatcher // nil in HTTP/1
	opened  time.Time
	written atomic.Int64 // bytes

	// The balancer's lock guards these.
	requests  int // in flight
	idleSince time.Time
	expiry    *time.Timer
	last      outcome
}

// outcome is what a request showed of its connection.
type outcome int

const (
	completed outcome = iota
	toldToClose
	cutShort
	// givenUp means that the connection's end is not the pod's doing.
	givenUp
	// upgraded means that the response's body owns the connection.
	upgraded
)

// takeIdle returns the most recently used connection that has room for a request, or nil. A nil pod means any.
func (b *Balancer) takeIdle(p *pod) *pooled {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, conn := range slices.Backward(b.pool) {
		wanted := p == nil || conn.pod == p
		if !wanted || b.path.PoolIdle == 0 || conn.pod.silent || b.sidecarRefuses(conn.pod) {
			continue
		}
		// An HTTP/1 connection is free a moment before its last request has given it back.
		busy := conn.requests > 0 && !b.options.http2()
		if !busy && conn.Reserve() == nil {
			conn.requests++
			return conn
		}
	}
	return nil
}

// open adds a new connection to the pool, taken for one request.
func (b *Balancer) open(ctx context.Context, p *pod) (*pooled, failure) {
	socket, failed := b.connect(ctx, p)
	if failed != none {
		return nil, failed
	}
	conn, err := b.handshake(ctx, p, socket)
	if err != nil {
		_ = socket.Close()
		return nil, refused
	}
	review := func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.review(conn)
	}
	b.mu.Lock()
	conn.opened, conn.requests = time.Now(), 1
	conn.expiry = time.AfterFunc(b.path.PoolIdle, review)
	b.pool = append(b.pool, conn)
	b.mu.Unlock()
	conn.SetStateHook(func(client *http.ClientConn) {
		if client.Err() != nil {
			go review() // the hook may run under the lock
		}
	})
	return conn, none
}

// giveBack ends a request's use of a connection.
func (b *Balancer) giveBack(conn *pooled, how outcome) {
	b.mu.Lock()
	defer b.mu.Unlock()
	conn.requests--
	conn.last, conn.idleSince = how, time.Now()
	if how == upgraded {
		b.remove(conn)
		conn.expiry.Stop()
		return
	}
	if b.remove(conn) {
		b.pool = append(b.pool, conn)
		conn.expiry.Reset(b.path.PoolIdle)
		b.review(conn)
	}
}

// review drops an idle connection that has ended or is of no more use. It must be called with the lock held.
func (b *Balancer) review(conn *pooled) {
	if conn.requests > 0 {
		return
	}
	ended := conn.Err() != nil || conn.last == toldToClose
	movedOff := conn.pod.removed && b.path.PerRequest
	expired := time.Since(conn.idleSince) >= b.path.PoolIdle
	if !ended && !movedOff && !expired && len(b.pool) <= maxPooled {
		return
	}
	if !b.remove(conn) {
		return
	}
	conn.expiry.Stop()
	if ended && conn.last != givenUp && conn.pod.reachable.Err() == nil {
		b.noteEnding(conn)
	}
	go conn.Close() // TLS may wait to say goodbye
}

func (b *Balancer) remove(conn *pooled) (found bool) {
	before := len(b.pool)
	b.pool = slices.DeleteFunc(b.pool, func(other *pooled) bool { return other == conn })
	return len(b.pool) < before
}

func (c *pooled) announcedEnd() bool {
	if c.goAway != nil {
		return c.goAway.Seen()
	}
	return c.last == toldToClose
}
