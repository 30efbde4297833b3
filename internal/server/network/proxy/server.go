package proxy

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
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
	// maxHeaderLines bounds the work of parsing, which a short line takes as much of as a long one.
	maxHeaderLines = 1000
)

// HTTPServer reads HTTP/1.1 and HTTP/2 from connections that are handed to it, each with its own handler.
type HTTPServer struct {
	server   *http.Server
	budget   *budget
	incoming *channelListener
	leaving  atomic.Bool
	stopped  chan struct{}
}

// NewHTTPServer starts a server, which runs until Close.
func (p *Proxy) NewHTTPServer() *HTTPServer {
	s := &HTTPServer{
		budget: p.budget, stopped: make(chan struct{}),
		incoming: &channelListener{conns: make(chan net.Conn), closed: make(chan struct{})},
	}
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true) // clientConn has decrypted it already
	s.server = &http.Server{
		Handler:                      http.HandlerFunc(s.dispatch),
		Protocols:                    &protocols,
		DisableGeneralOptionsHandler: true,
		ReadHeaderTimeout:            headerLimit,
		MaxHeaderBytes:               maxRequestHeader,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: maxStreams, MaxReadFrameSize: maxFrame, MaxReceiveBufferPerConnection: receiveWindow,
		},
		ErrorLog: silentLog,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, clientConnKey{}, conn)
		},
		ConnState: func(conn net.Conn, state http.ConnState) { conn.(*clientConn).enter(state) },
	}
	go func() {
		defer close(s.stopped)
		_ = s.server.Serve(s.incoming) // channelListener fails only once it is closed
	}()
	return s
}

// Serve answers conn's requests with handler, over TLS if secure is set, and calls done once conn is closed.
// The end of ctx closes it.
func (s *HTTPServer) Serve(
	ctx context.Context, conn *net.TCPConn, secure *tls.Config, handler http.Handler, done func(),
) {
	s.serve(ctx, newDirectConn(conn), secure, &clientConn{
		client: peerOf(conn), guard: guardOf(ctx), source: SourceOf(ctx), handler: handler, done: done,
	})
}

func (s *HTTPServer) serve(ctx context.Context, conn stream, secure *tls.Config, client *clientConn) {
	hangUp := func() { conn.Close() }
	account, stop, done := s.budget.open(listenerOf(conn), hangUp), context.AfterFunc(ctx, hangUp), client.done
	// This stands in for Server.IdleTimeout, whose timer keeps a broken HTTP/2 connection in memory until it fires.
	idle := time.AfterFunc(keepAliveLimit, hangUp)
	client.done = sync.OnceFunc(func() {
		stop()
		account.close()
		idle.Stop()
		done()
	})
	client.meter = &meter{account: account, idle: idle}
	client.stream = socket{stream: conn}
	account.stall(httpConnCost)
	if secure != nil {
		client.stream = tls.Server(socket{stream: conn, encrypted: client.meter}, secure)
		account.add(tlsCost)
	}
	select {
	case s.incoming.conns <- client:
	case <-s.incoming.closed:
		client.Close()
	}
}

// AskToReconnect asks each client, with its next answer, to go on with a new connection.
func (s *HTTPServer) AskToReconnect() { s.leaving.Store(true) }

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
	conn := connOf(r.Context())
	cost := conn.meter.beginRequest(r)
	defer conn.meter.endRequest(cost)
	if conn.meter.account.isClosed() {
		panic(http.ErrAbortHandler) // net/http's way to end a request with no answer
	}
	if secure, ok := conn.stream.(*tls.Conn); ok {
		r.TLS = new(secure.ConnectionState())
	}
	if r.ProtoMajor == 2 {
		r.Body = meteredBody{r.Body, conn.meter}
	}
	conn.handler.ServeHTTP(w, r)
}

// channelListener is a listener that accepts what it is given.
type channelListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (h *channelListener) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *channelListener) Close() error {
	h.once.Do(func() { close(h.closed) })
	return nil
}

func (h *channelListener) Addr() net.Addr { return &net.TCPAddr{} }
