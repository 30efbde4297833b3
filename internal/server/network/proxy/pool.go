package proxy

import (
	"bufio"
	"io"
	"math"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	// reuseLimit is below any common server's keep-alive timeout, so a pod does not close a
	// connection just as a POST, which cannot be repeated, is written to it.
	reuseLimit = time.Second
	// maxIdleConns is for each link.
	maxIdleConns = 256
)

// podConn is an HTTP/1.1 connection to a pod.
type podConn struct {
	*directConn
	link      link
	limit     io.LimitedReader // bounds a response's header
	in        *bufio.Reader
	out       *bufio.Writer
	reused    bool
	idleSince time.Time
	// peek, bound once, leaves the result of a read in peeked.
	peek   func(fd uintptr)
	peeked syscall.Errno
}

func newPodConn(conn *net.TCPConn, key link) *podConn {
	direct := newDirectConn(conn)
	c := &podConn{directConn: direct, link: key, limit: io.LimitedReader{R: direct, N: math.MaxInt64}}
	c.in, c.out = bufio.NewReader(&c.limit), bufio.NewWriter(direct)
	one := make([]byte, 1)
	c.peek = func(fd uintptr) { _, c.peeked = recvNow(fd, one) }
	return c
}

// stillIdle reports that the pod has neither closed the idle connection nor written to it.
func (c *podConn) stillIdle() bool {
	return c.in.Buffered() == 0 && c.raw.Control(c.peek) == nil && c.peeked == syscall.EAGAIN
}

// connPool keeps idle connections to pods, the most recently used last.
type connPool struct {
	mu     sync.Mutex
	idle   map[link][]*podConn
	sweep  *time.Timer // set while any connection is idle
	closed bool
}

func newConnPool() *connPool { return &connPool{idle: map[link][]*podConn{}} }

func (p *connPool) take(key link) *podConn {
	for conn := p.pop(key); conn != nil; conn = p.pop(key) {
		if time.Since(conn.idleSince) < reuseLimit && conn.stillIdle() {
			return conn
		}
		conn.Close()
	}
	return nil
}

func (p *connPool) pop(key link) *podConn {
	p.mu.Lock()
	defer p.mu.Unlock()
	conns := p.idle[key]
	last := len(conns) - 1
	if last < 0 {
		return nil
	}
	conn := conns[last]
	p.idle[key] = slices.Delete(conns, last, last+1)
	return conn
}

func (p *connPool) put(conn *podConn) {
	conn.reused, conn.idleSince = true, time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || len(p.idle[conn.link]) >= maxIdleConns {
		conn.Close()
		return
	}
	p.idle[conn.link] = append(p.idle[conn.link], conn)
	if p.sweep == nil {
		p.sweep = time.AfterFunc(reuseLimit, p.closeExpired)
	}
}

func (p *connPool) closeExpired() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for key, conns := range p.idle {
		p.idle[key] = slices.DeleteFunc(conns, func(conn *podConn) bool {
			expired := p.closed || time.Since(conn.idleSince) >= reuseLimit
			if expired {
				conn.Close()
			}
			return expired
		})
		if len(p.idle[key]) == 0 {
			delete(p.idle, key)
		}
	}
	if p.sweep != nil {
		p.sweep.Stop()
		p.sweep = nil
	}
	if len(p.idle) > 0 {
		p.sweep = time.AfterFunc(reuseLimit/4, p.closeExpired)
	}
}

func (p *connPool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.closeExpired()
}
