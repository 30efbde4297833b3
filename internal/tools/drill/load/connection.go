package load

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// connection carries requests in one protocol.
type connection interface {
	exchange(ctx context.Context, id string) (answer, error)
	// check says whether a request may be sent now.
	check() condition
	// multiplexed reports whether it carries several requests at once.
	multiplexed() bool
	close()
}

type condition int

const (
	usable  condition = iota
	retired           // the server announced the end, as its protocol allows
	dropped           // the server closed it with no notice
)

type answer struct {
	pod, version string
	reusable     bool
}

func answerFrom(header http.Header) answer {
	const limit = 253
	pod, version := header.Get("X-Pod"), header.Get("X-Version")
	return answer{pod: pod[:min(len(pod), limit)], version: version[:min(len(version), limit)]}
}

// failure is an error whose kind is known. Any other counts as Closed.
type failure struct {
	kind Failure
	err  error
}

func (f *failure) Error() string { return f.err.Error() }
func (f *failure) Unwrap() error { return f.err }

func connect(ctx context.Context, plan *Plan, dial Dialer, keep bool) (connection, error) {
	socket, err := dial(ctx, "tcp", plan.Address)
	if err != nil {
		return nil, &failure{NoConnection, err}
	}
	conn, err := handshake(ctx, plan, socket, keep)
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	return conn, nil
}

func handshake(ctx context.Context, plan *Plan, socket net.Conn, keep bool) (connection, error) {
	stream := socket
	if plan.TLS {
		name := plan.host()
		if bare, _, err := net.SplitHostPort(name); err == nil {
			name = bare
		}
		config := &tls.Config{ServerName: name, InsecureSkipVerify: !plan.VerifyTLS}
		if plan.Protocol == HTTP2 || plan.Protocol == GRPC {
			config.NextProtos = []string{"h2"}
		}
		secured := tls.Client(socket, config)
		if err := secured.HandshakeContext(ctx); err != nil {
			return nil, &failure{NoConnection, err}
		}
		stream = secured
	}
	switch plan.Protocol {
	case HTTP2, GRPC:
		return newHTTP2(plan, stream)
	case WebSocket:
		return newWebSocket(ctx, plan, stream)
	case TCP:
		return &tcpConn{plan: plan, stream: stream, socket: socket}, nil
	default:
		return newHTTP1(plan, stream, socket, keep), nil
	}
}

func (p *Plan) host() string { return cmp.Or(p.Header.Get("Host"), p.Host, p.Address) }

// interruptWith makes I/O on conn fail once ctx ends. Call the result when the I/O is done.
func interruptWith(ctx context.Context, conn net.Conn) (release func() bool) {
	return context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })
}

// pool holds kept connections and hands them out in turn, so that each stays in use.
type pool struct {
	size int

	mu      sync.Mutex
	waiting []connection
}

// take returns the connection that has waited longest, or nil if the caller should open one.
// A multiplexed connection stays in the pool.
func (p *pool) take(foundClosed func()) connection {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.waiting) < p.size {
		return nil
	}
	conn := p.waiting[0]
	p.waiting = p.waiting[1:]
	switch conn.check() {
	case usable:
		if conn.multiplexed() {
			p.waiting = append(p.waiting, conn)
		}
		return conn
	case dropped:
		foundClosed()
	case retired:
	}
	go conn.close()
	return nil
}

func (p *pool) put(conn connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiting = append(p.waiting, conn)
}

func (p *pool) discard(conn connection) {
	p.mu.Lock()
	p.waiting = slices.DeleteFunc(p.waiting, func(c connection) bool { return c == conn })
	p.mu.Unlock()
	conn.close()
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	var closing sync.WaitGroup
	for _, conn := range p.waiting {
		closing.Go(conn.close)
	}
	closing.Wait()
	p.waiting = nil
}
