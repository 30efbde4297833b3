package load

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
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
	status       int // of HTTP; 0 in other protocols
	reusable     bool
}

func answerFrom(response *http.Response) answer {
	const limit = 253
	pod, version := response.Header.Get("X-Pod"), response.Header.Get("X-Version")
	return answer{
		pod: pod[:min(len(pod), limit)], version: version[:min(len(version), limit)], status: response.StatusCode,
	}
}

// failure is an error whose kind is known. Any other counts as Closed.
type failure struct {
	kind Failure
	err  error
}

func (f *failure) Error() string { return f.err.Error() }
func (f *failure) Unwrap() error { return f.err }

// connect also returns the Socket when it fails, as far as that is known.
func connect(ctx context.Context, plan *Plan, dial Dialer, keep bool) (connection, Socket, error) {
	id := Socket{Opened: time.Now()}
	socket, err := dial(ctx, "tcp", plan.Address)
	if err != nil {
		return nil, id, &failure{NoConnection, err}
	}
	if local, ok := socket.LocalAddr().(*net.TCPAddr); ok {
		id.Client = netip.AddrPortFrom(local.AddrPort().Addr().Unmap(), local.AddrPort().Port())
	}
	conn, err := handshake(ctx, plan, socket, keep)
	if err != nil {
		_ = socket.Close()
		return nil, id, err
	}
	return conn, id, nil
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
