package load

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
	"unicode/utf8"

	"github.com/gorilla/websocket"
)

// webSocket sends a message for each request, and takes the next message as its answer.
type webSocket struct {
	plan     *Plan
	conn     *websocket.Conn
	greeting answer
	messages chan struct{}
	ended    chan struct{}
	err      error // set before ended is closed
}

func newWebSocket(ctx context.Context, plan *Plan, stream net.Conn) (connection, error) {
	header := plan.Header.Clone()
	header.Del("Host")
	dialer := websocket.Dialer{
		NetDialContext: func(context.Context, string, string) (net.Conn, error) { return stream, nil },
	}
	conn, response, err := dialer.DialContext(ctx, "ws://"+plan.host()+cmp.Or(plan.Path, "/"), header)
	if errors.Is(err, websocket.ErrBadHandshake) && response != nil {
		return nil, &failure{BadStatus, &handshakeError{response.StatusCode}}
	}
	if err != nil {
		return nil, &failure{NoConnection, err}
	}
	w := &webSocket{
		plan:     plan,
		conn:     conn,
		greeting: answerFrom(response),
		messages: make(chan struct{}, 1),
		ended:    make(chan struct{}),
	}
	go w.read()
	return w, nil
}

// handshakeError is an ordinary HTTP answer to a request for a WebSocket.
type handshakeError struct{ status int }

func (e *handshakeError) Error() string {
	return fmt.Sprintf("status %d in place of a WebSocket", e.status)
}

func (w *webSocket) read() {
	defer close(w.ended)
	for {
		var message io.Reader
		if _, message, w.err = w.conn.NextReader(); w.err == nil {
			_, w.err = io.Copy(io.Discard, message)
		}
		if w.err != nil {
			return
		}
		select {
		case w.messages <- struct{}{}:
		default:
		}
	}
}

func (w *webSocket) exchange(ctx context.Context, id string) (got answer, _ error) {
	release := interruptWith(ctx, w.conn.NetConn())
	defer func() { got.reusable = release() && got.reusable }()
	select {
	case <-w.messages: // sent unasked, so it is not the answer
	default:
	}
	kind, message := websocket.TextMessage, w.plan.Body
	if len(message) == 0 {
		message = []byte(id)
	} else if !utf8.Valid(message) {
		kind = websocket.BinaryMessage
	}
	if err := w.conn.WriteMessage(kind, message); err != nil {
		return answer{}, err
	}
	got = w.greeting
	select {
	case <-w.messages:
		got.reusable = true
	case <-w.ended:
		if len(w.messages) == 0 {
			return answer{}, w.err
		}
	}
	return got, nil
}

func (w *webSocket) multiplexed() bool { return false }

// check lets a WebSocket that was cut, with no closing handshake, be used, so that it costs a request.
func (w *webSocket) check() condition {
	select {
	case <-w.ended:
		if websocket.IsCloseError(w.err, websocket.CloseNormalClosure, websocket.CloseGoingAway,
			websocket.CloseServiceRestart, websocket.CloseNoStatusReceived) {
			return retired
		}
	default:
	}
	return usable
}

func (w *webSocket) close() {
	goodbye := websocket.FormatCloseMessage(websocket.CloseNormalClosure, "")
	_ = w.conn.WriteControl(websocket.CloseMessage, goodbye, time.Now().Add(time.Second))
	_ = w.conn.Close()
	<-w.ended
}

// tcpConn sends some bytes for each request, and takes any bytes as the answer.
type tcpConn struct {
	plan           *Plan
	stream, socket net.Conn
	broken         bool // a request failed on it
}

func (c *tcpConn) exchange(ctx context.Context, id string) (got answer, err error) {
	release := interruptWith(ctx, c.socket)
	defer func() { got.reusable, c.broken = release() && got.reusable, err != nil }()
	message := c.plan.Body
	if len(message) == 0 {
		message = []byte(id + "\n")
	}
	if _, err := c.stream.Write(message); err != nil {
		return answer{}, err
	}
	reply := make([]byte, 512)
	n, err := c.stream.Read(reply)
	if n == 0 {
		return answer{}, err
	}
	// With no framing, only a reply that ends a line or echoes the request is known to be whole.
	return answer{reusable: reply[n-1] == '\n' || bytes.Equal(reply[:n], message)}, nil
}

func (c *tcpConn) multiplexed() bool { return false }

// check takes a close between two requests as notice, since plain TCP has no other.
func (c *tcpConn) check() condition {
	switch {
	case !readable(c.socket):
		return usable
	case c.broken:
		return dropped
	default:
		return retired
	}
}

func (c *tcpConn) close() { _ = c.stream.Close() }
