package load

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

// http1Conn speaks HTTP/1.1 without http.Transport, which would retry on a reused connection.
type http1Conn struct {
	plan           *Plan
	stream, socket net.Conn
	keep           bool
	ending         bool // the server is about to close
}

var readers = sync.Pool{New: func() any { return bufio.NewReader(nil) }}

func newHTTP1(plan *Plan, stream, socket net.Conn, keep bool) *http1Conn {
	return &http1Conn{plan: plan, stream: stream, socket: socket, keep: keep}
}

func newRequest(ctx context.Context, plan *Plan, method, path, id string, body []byte) (*http.Request, error) {
	scheme := "http://"
	if plan.TLS {
		scheme = "https://"
	}
	request, err := http.NewRequestWithContext(ctx, method, scheme+plan.Address+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Host = plan.host()
	request.Header.Set("User-Agent", "evenkeel-drill")
	for name, values := range plan.Header {
		if name != "Host" {
			request.Header[name] = values
		}
	}
	request.Header.Set(IDHeader, id)
	return request, nil
}

func (p *Plan) request(ctx context.Context, id string) (*http.Request, error) {
	return newRequest(ctx, p, p.SentMethod(), cmp.Or(p.Path, "/"), id, p.Body)
}

// finish reads a response to its end and judges it.
func (p *Plan) finish(response *http.Response) (answer, error) {
	got := answerFrom(response)
	if _, err := io.Copy(io.Discard, response.Body); err != nil {
		return got, &failure{CutBody, err}
	}
	got.reusable = !response.Close
	if !p.Expect.Contain(response.StatusCode) {
		return got, &failure{BadStatus, fmt.Errorf("status %d", response.StatusCode)}
	}
	return got, nil
}

func (c *http1Conn) exchange(ctx context.Context, id string) (got answer, err error) {
	release := interruptWith(ctx, c.socket)
	defer func() { got.reusable = release() && got.reusable }()
	request, err := c.plan.request(ctx, id)
	if err != nil {
		return answer{}, err
	}
	request.Close = !c.keep
	// A server may answer and close before it has read a large body, so a failed write is not yet a loss.
	writeErr := request.Write(c.stream)

	reader := readers.Get().(*bufio.Reader)
	reader.Reset(c.stream)
	defer readers.Put(reader)
	response, err := readFinalResponse(reader, request)
	if err != nil {
		return answer{}, cmp.Or(writeErr, err)
	}
	got, err = c.plan.finish(response)
	c.ending = response.Close
	got.reusable = got.reusable && writeErr == nil && reader.Buffered() == 0
	return got, err
}

// readFinalResponse skips interim responses, such as 103 Early Hints.
func readFinalResponse(reader *bufio.Reader, request *http.Request) (*http.Response, error) {
	for {
		response, err := http.ReadResponse(reader, request)
		if err != nil || response.StatusCode >= http.StatusOK || response.StatusCode == http.StatusSwitchingProtocols {
			return response, err
		}
	}
}

func (c *http1Conn) multiplexed() bool { return false }

func (c *http1Conn) check() condition {
	if c.ending {
		return retired
	}
	// On an idle connection any input is the end: EOF, a reset, TLS's close_notify or a parting 408.
	if readable(c.socket) {
		return dropped
	}
	return usable
}

func (c *http1Conn) close() {
	if c.ending {
		// Whoever closes first keeps the port for a minute, and a generator needs many ports.
		_ = c.socket.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
		_, _ = c.stream.Read(make([]byte, 1))
	}
	_ = c.stream.Close()
}
