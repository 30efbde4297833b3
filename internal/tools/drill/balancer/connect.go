package balancer

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"syscall"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

const maxHeaderBytes = 1 << 20

// socket is a connection to a pod, which closes when the pod is cut off.
type socket struct {
	net.Conn
	forget func() bool
}

func (s *socket) Close() error {
	s.forget()
	return s.Conn.Close()
}

type countingConn struct {
	net.Conn
	written *atomic.Int64
}

func (c *countingConn) Write(p []byte) (int, error) {
	// Counted in advance, since the pod may have read it and hung up before Write returns.
	c.written.Add(int64(len(p)))
	n, err := c.Conn.Write(p)
	c.written.Add(int64(n - len(p)))
	return n, err
}

// connect opens a connection to a pod, or says in which way that failed.
func (b *Balancer) connect(ctx context.Context, p *pod) (*socket, failure) {
	if b.path.ConnectTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, b.path.ConnectTimeout)
		defer cancel()
	}
	b.mu.Lock()
	gone, sidecarRefuses := p.silent, b.sidecarRefuses(p)
	b.mu.Unlock()
	if gone {
		<-ctx.Done()
		return nil, silent
	}
	if sidecarRefuses {
		return nil, refused
	}
	conn, err := b.dial(ctx, "tcp", p.address)
	if errors.Is(err, syscall.EHOSTUNREACH) {
		// The dialer is next to the pods, and finds an address gone sooner than a proxy does that has just used it.
		<-ctx.Done()
		return nil, silent
	}
	switch {
	case err == nil:
		return &socket{Conn: conn, forget: context.AfterFunc(p.reachable, func() { _ = conn.Close() })}, none
	case ctx.Err() != nil, os.IsTimeout(err):
		return nil, stalled
	default:
		return nil, refused
	}
}

// handshake makes a connection ready for requests.
// It uses http.ClientConn because http.Transport would repeat requests by rules of its own.
func (b *Balancer) handshake(ctx context.Context, p *pod, stream net.Conn) (*pooled, error) {
	if b.options.TLS {
		secured := tls.Client(stream, b.options.tlsConfig())
		if err := secured.HandshakeContext(ctx); err != nil {
			return nil, err
		}
		stream = secured
	}
	conn := &pooled{pod: p}
	stream = &countingConn{Conn: stream, written: &conn.written}
	var protocols http.Protocols
	if b.options.http2() {
		protocols.SetUnencryptedHTTP2(true)
		conn.goAway = &load.GoAwayWatcher{Conn: stream}
		stream = conn.goAway
	} else {
		protocols.SetHTTP1(true)
	}
	transport := &http.Transport{
		Protocols: &protocols, DisableCompression: true, MaxResponseHeaderBytes: maxHeaderBytes,
		DialContext: func(context.Context, string, string) (net.Conn, error) { return stream, nil },
	}
	var err error
	conn.ClientConn, err = transport.NewClientConn(ctx, "http", p.address)
	return conn, err
}

func (o Options) tlsConfig() *tls.Config {
	config := &tls.Config{ServerName: o.Host, InsecureSkipVerify: !o.VerifyTLS}
	if name, _, err := net.SplitHostPort(o.Host); err == nil {
		config.ServerName = name
	}
	if o.http2() {
		config.NextProtos = []string{"h2"}
	}
	return config
}
