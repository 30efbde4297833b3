package load

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"time"
)

// IdleConn is an HTTP/1 connection that has served one request, and is left idle to see when the server closes it.
type IdleConn struct {
	// Since is when the answer ended.
	Since time.Time
	// Kept is false if the server said that it would close the connection after that answer.
	Kept bool
	// Advertised is the timeout in the answer's Keep-Alive header, or 0.
	Advertised time.Duration
	// Header is the answer's, which may tell what the server is.
	Header http.Header

	conn *http1Conn
}

var keepAliveTimeout = regexp.MustCompile(`(?i)\btimeout\s*=\s*(\d{1,6})\b`)

// OpenIdle sends one of the plan's requests. Any status will do. The caller must Close the connection.
func OpenIdle(ctx context.Context, plan Plan, dial Dialer) (*IdleConn, error) {
	ctx, cancel := context.WithTimeout(ctx, plan.Timeout)
	defer cancel()
	plan = plan.Mix()[0]
	conn, _, err := connect(ctx, &plan, dial, true)
	if err != nil {
		return nil, err
	}
	kept, isHTTP1 := conn.(*http1Conn)
	if !isHTTP1 {
		conn.close()
		return nil, errors.New("only HTTP/1 connections are watched while idle")
	}
	idle := &IdleConn{conn: kept}
	if err := idle.ask(ctx); err != nil {
		conn.close()
		return nil, err
	}
	return idle, nil
}

func (c *IdleConn) ask(ctx context.Context) error {
	release := interruptWith(ctx, c.conn.socket)
	defer release()
	request, err := c.conn.plan.request(ctx, heldID())
	if err != nil {
		return err
	}
	// Tomcat and Apache give their timeout only to a client that asks.
	request.Header.Set("Connection", "keep-alive")
	if err := request.Write(c.conn.stream); err != nil {
		return err
	}
	response, err := readFinalResponse(bufio.NewReader(c.conn.stream), request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err := io.Copy(io.Discard, response.Body); err != nil {
		return err
	}
	c.Since, c.Kept, c.Header = time.Now(), !response.Close, response.Header
	if match := keepAliveTimeout.FindStringSubmatch(response.Header.Get("Keep-Alive")); match != nil {
		seconds, _ := strconv.Atoi(match[1]) // it is at most six digits
		c.Advertised = time.Duration(seconds) * time.Second
	}
	return ctx.Err()
}

// Ended reports whether the server has closed the connection. It does not wait.
func (c *IdleConn) Ended() bool { return readable(c.conn.socket) }

// Close closes the connection.
func (c *IdleConn) Close() { c.conn.close() }
