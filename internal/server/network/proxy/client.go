package proxy

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// stream is a connection whose sending side can be closed alone.
type stream interface {
	net.Conn
	CloseWrite() error
}

// clientConn is a client's connection as net/http sees it. TLS ends below it, so that the meter sees plain text.
type clientConn struct {
	stream
	client  netip.AddrPort
	guard   Guard
	source  netip.Addr // see WithSource
	handler http.Handler
	meter   *meter
	done    func()

	// inHeader is set while net/http awaits or reads a request's header. headerLines counts what it got meanwhile.
	inHeader    atomic.Bool
	headerLines atomic.Int64
	refusal     sync.Once
}

func (c *clientConn) enter(state http.ConnState) {
	c.headerLines.Store(0)
	c.inHeader.Store(state == http.StateNew || state == http.StateIdle)
}

func (c *clientConn) refuseHeader() {
	_, _ = fmt.Fprintf(c.stream, "HTTP/1.1 431 Request Header Fields Too Large\r\nConnection: close\r\n\r\n"+
		"The request has over %d header lines.\n", maxHeaderLines)
	_ = c.CloseWrite()
	// Closing with data unread resets the connection, so the client first gets a moment to read the answer.
	time.Sleep(500 * time.Millisecond)
}

type clientConnKey struct{}

func connOf(ctx context.Context) *clientConn { return ctx.Value(clientConnKey{}).(*clientConn) }

func (c *clientConn) Read(p []byte) (int, error) {
	// The last read may have run on into a body. That net/http asks for more shows that it did not.
	if c.headerLines.Load() > maxHeaderLines {
		c.refusal.Do(c.refuseHeader)
		return 0, io.EOF
	}
	n, err := c.stream.Read(p)
	if n > 0 {
		isHTTP1 := c.meter.see(p[:n])
		if isHTTP1 && c.inHeader.Load() {
			c.headerLines.Add(int64(bytes.Count(p[:n], []byte("\n"))))
		}
	}
	if notTLS, ok := errors.AsType[tls.RecordHeaderError](err); ok && notTLS.Conn != nil {
		_, _ = io.WriteString(notTLS.Conn, "HTTP/1.0 400 Bad Request\r\n\r\nThis port speaks HTTPS.\n")
		notTLS.Conn.Close()
	}
	return n, err
}

func (c *clientConn) Close() error {
	defer c.done()
	return c.stream.Close()
}

// socket gives each write stallLimit.
type socket struct {
	stream
	encrypted *meter // set if TLS runs over it
}

func (s socket) Read(p []byte) (int, error) {
	n, err := s.stream.Read(p)
	if s.encrypted != nil {
		s.encrypted.seeEncrypted(n)
	}
	return n, err
}

func (s socket) Write(p []byte) (int, error) {
	_ = s.SetWriteDeadline(time.Now().Add(stallLimit)) // if this fails, so does the write
	return s.stream.Write(p)
}

// meteredBody tells the meter when an HTTP/2 body leaves the connection's buffer.
type meteredBody struct {
	io.ReadCloser
	meter *meter
}

func (b meteredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.meter.bodyRead(n)
	return n, err
}

// answerBody counts its client as stalled between two reads, which is when the last piece is being written.
type answerBody struct {
	io.ReadCloser
	account *account
	// backlog is what can pile up from the pod meanwhile.
	backlog int64
	writing bool
	// broken says that the body ended early.
	broken bool
}

func (b *answerBody) Read(p []byte) (int, error) {
	b.written()
	n, err := b.ReadCloser.Read(p)
	b.broken = err != nil && !errors.Is(err, io.EOF)
	b.writing = true
	b.account.stall(b.backlog)
	return n, err
}

func (b *answerBody) Close() error {
	b.written()
	return b.ReadCloser.Close()
}

func (b *answerBody) written() {
	if b.writing {
		b.writing = false
		b.account.resume(b.backlog)
	}
}
