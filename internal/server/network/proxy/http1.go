package proxy

import (
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"time"
)

const (
	maxResponseHeader = 1 << 20
	maxInterimAnswers = 16
	// halfCloseGrace lets a client that only closed its sending side, as netcat does, still get its answer.
	halfCloseGrace = time.Second
)

// exchange sends a request and reads its answer's header. Unlike http.Transport it never
// repeats a request by itself, and needs no goroutine unless the body is a stream.
func (f *forwarding) exchange(conn *podConn, req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	body := &podBody{conn: conn, pool: f.tries.proxy.idle}
	body.stopWatching = context.AfterFunc(ctx, func() {
		deadline := time.Now()
		if cutoffIn(ctx) == nil {
			deadline = deadline.Add(halfCloseGrace)
		}
		_ = conn.SetDeadline(deadline)
	})
	if f.body.streamed() {
		// The pod may answer before it has read everything.
		body.written = make(chan error, 1)
		go func() {
			err := conn.write(req)
			if err != nil {
				_ = conn.CloseWrite()
			}
			body.written <- err
		}()
	} else {
		_ = conn.write(req) // the pod may have answered and hung up; if not, the read fails
	}
	resp, err := f.readFinalHeader(conn, req)
	if err == nil && resp.StatusCode == http.StatusSwitchingProtocols && req.Header.Get("Upgrade") == "" {
		err = errors.New("the pod switched protocols unasked")
	}
	if cutoff := cutoffOf(req); cutoff != nil {
		err = cutoff // whatever the pod made of a body that broke off
	}
	if err != nil {
		body.Close()
		return nil, err
	}
	if resp.StatusCode == http.StatusSwitchingProtocols {
		body.stopWatching()
		resp.Body = upgraded{conn}
		return resp, nil
	}
	body.ReadCloser, body.keepAlive, body.complete = resp.Body, !resp.Close, resp.Body == http.NoBody
	resp.Body, f.podBody = body, body
	return resp, nil
}

func (c *podConn) write(req *http.Request) error {
	if err := req.Write(c.out); err != nil {
		return err
	}
	return c.out.Flush()
}

func (f *forwarding) readFinalHeader(c *podConn, req *http.Request) (*http.Response, error) {
	for range maxInterimAnswers {
		c.limit.N = maxResponseHeader
		resp, err := http.ReadResponse(c.in, req)
		c.limit.N = math.MaxInt64
		if err != nil || resp.StatusCode >= http.StatusOK || resp.StatusCode == http.StatusSwitchingProtocols {
			return resp, err
		}
		trace := httptrace.ContextClientTrace(req.Context())
		switch {
		case resp.StatusCode < http.StatusSwitchingProtocols:
		case f.plainClient != nil:
			passInterim(f.plainClient, resp)
		case trace != nil && trace.Got1xxResponse != nil:
			if err := trace.Got1xxResponse(resp.StatusCode, textproto.MIMEHeader(resp.Header)); err != nil {
				return nil, err
			}
		}
	}
	return nil, errors.New("too many 1xx answers")
}

// podBody gives its connection back to the pool if the exchange ran to its end.
type podBody struct {
	io.ReadCloser
	conn         *podConn
	pool         *connPool
	stopWatching func() bool
	written      chan error // of a streamed request
	keepAlive    bool
	complete     bool
}

// hasBegun reports that some of the body came with the header.
func (b *podBody) hasBegun() bool { return b.conn.in.Buffered() > 0 }

func (b *podBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.complete = errors.Is(err, io.EOF)
	return n, err
}

func (b *podBody) Close() error {
	conn := b.conn
	if conn == nil {
		return nil
	}
	b.conn = nil
	reusable := b.stopWatching() && b.keepAlive && b.complete
	if b.written != nil {
		select {
		case err := <-b.written:
			reusable = reusable && err == nil
		default:
			reusable = false
		}
	}
	if !reusable {
		return conn.Close()
	}
	b.pool.put(conn)
	return nil
}

// upgraded is the connection after a 101, with whatever was read ahead.
type upgraded struct{ conn *podConn }

func (u upgraded) Read(p []byte) (int, error)  { return u.conn.in.Read(p) }
func (u upgraded) Write(p []byte) (int, error) { return u.conn.Write(p) }
func (u upgraded) CloseWrite() error           { return u.conn.CloseWrite() }
func (u upgraded) Close() error                { return u.conn.Close() }

// WriteTo and ReadFrom copy through the connection's small buffers. io.Copy would hold 32 KiB each way.
func (u upgraded) WriteTo(w io.Writer) (int64, error) { return u.conn.in.WriteTo(w) }

func (u upgraded) ReadFrom(r io.Reader) (int64, error) {
	return io.CopyBuffer(struct{ io.Writer }{u.conn}, r, make([]byte, 4<<10))
}
