package proxy

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// The limits on HTTP clients.
const (
	headerLimit      = 30 * time.Second // to send a request's header, or finish a TLS handshake
	stallLimit       = time.Minute      // without progress in sending a body or taking an answer
	keepAliveLimit   = 10 * time.Minute // between requests; above clients' own, so that they close first
	maxRequestHeader = 256 << 10
)

// HTTPServer reads HTTP/1.1 and HTTP/2 from connections that are handed to it, each with its own handler.
type HTTPServer struct {
	server   *http.Server
	incoming *handOver
	leaving  atomic.Bool
	stopped  chan struct{}
}

// NewHTTPServer starts a server, which runs until Close.
func NewHTTPServer() *HTTPServer {
	s := &HTTPServer{
		incoming: &handOver{conns: make(chan net.Conn), closed: make(chan struct{})}, stopped: make(chan struct{}),
	}
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	s.server = &http.Server{
		Handler:                      http.HandlerFunc(s.dispatch),
		Protocols:                    &protocols,
		DisableGeneralOptionsHandler: true,
		ReadHeaderTimeout:            headerLimit,
		IdleTimeout:                  keepAliveLimit,
		MaxHeaderBytes:               maxRequestHeader,
		ErrorLog:                     silentLog,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			if secure, ok := conn.(*tls.Conn); ok {
				conn = secure.NetConn()
			}
			return context.WithValue(ctx, clientConnKey{}, conn)
		},
	}
	go func() {
		defer close(s.stopped)
		_ = s.server.Serve(s.incoming) // handOver fails only once it is closed
	}()
	return s
}

// Serve answers conn's requests with handler, over TLS if secure is set, and calls done once conn is closed.
// The end of ctx closes it.
func (s *HTTPServer) Serve(
	ctx context.Context, conn *net.TCPConn, secure *tls.Config, handler http.Handler, done func(),
) {
	client := &clientConn{Conn: conn, client: peerOf(conn), handler: handler}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	client.done = sync.OnceFunc(func() { stop(); done() })
	var served net.Conn = client
	if secure != nil {
		served = tls.Server(client, secure)
	}
	select {
	case s.incoming.conns <- served:
	case <-s.incoming.closed:
		client.Close()
	}
}

// Leave asks each client, with its next answer, to go on with a new connection.
func (s *HTTPServer) Leave() { s.leaving.Store(true) }

// Close closes idle connections, and waits for requests in flight until ctx ends.
func (s *HTTPServer) Close(ctx context.Context) {
	if s.server.Shutdown(ctx) != nil {
		s.server.Close()
	}
	<-s.stopped
}

func (s *HTTPServer) dispatch(w http.ResponseWriter, r *http.Request) {
	if s.leaving.Load() && r.Header.Get("Upgrade") == "" {
		w.Header().Set("Connection", "close")
	}
	connOf(r.Context()).handler.ServeHTTP(w, r)
}

type clientConnKey struct{}

func connOf(ctx context.Context) *clientConn { return ctx.Value(clientConnKey{}).(*clientConn) }

type clientConn struct {
	net.Conn
	client  netip.AddrPort
	handler http.Handler
	done    func()
}

func (c *clientConn) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(stallLimit)) // if this fails, so does the write
	return c.Conn.Write(p)
}

func (c *clientConn) CloseWrite() error { return c.Conn.(interface{ CloseWrite() error }).CloseWrite() }

func (c *clientConn) Close() error {
	defer c.done()
	return c.Conn.Close()
}

// handOver is a listener that accepts what it is given.
type handOver struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (h *handOver) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *handOver) Close() error {
	h.once.Do(func() { close(h.closed) })
	return nil
}

func (h *handOver) Addr() net.Addr { return &net.TCPAddr{} }
