package probe

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Servers tell probes and hooks from users by these (HTTP-3, HOOK-4).
const (
	probeAgent = "kube-probe/1.34"
	hookAgent  = "kube-lifecycle/1.34"
)

const (
	redirectLimit = 10
	headerLimit   = 1 << 20
)

func (t *Target) checkHTTP(ctx context.Context, action *corev1.HTTPGetAction) Result {
	address, err := t.address(action.Host, action.Port)
	if err != nil {
		return t.unknownPort(action.Port, err)
	}
	response, err := t.get(ctx, action, address, probeAgent)
	if err != nil {
		if failed, ok := errors.AsType[*url.Error](err); ok && ctx.Err() != nil {
			failed.Err = errors.New("context deadline exceeded (Client.Timeout exceeded while awaiting headers)")
		}
		return failure(err)
	}
	defer response.Body.Close()

	body, err := io.ReadAll(io.LimitReader(response.Body, outputLimit))
	switch {
	case err != nil && ctx.Err() != nil:
		return Result{
			Outcome: Broken,
			Output:  "context deadline exceeded (Client.Timeout or context cancellation while reading body)",
		}
	case err != nil:
		return Result{Outcome: Broken, Output: err.Error()}
	case response.StatusCode < http.StatusOK || response.StatusCode >= http.StatusBadRequest:
		return Result{
			Outcome: Failed, Output: fmt.Sprintf("HTTP probe failed with statuscode: %d", response.StatusCode),
		}
	case response.StatusCode >= http.StatusMultipleChoices:
		return Result{Outcome: Passed, Output: "Probe terminated redirects, Response body: " + string(body)}
	}
	return Result{Outcome: Passed}
}

// get sends a GET on a new connection, and follows redirects within one host (HTTP-1, HTTP-3, HTTP-4).
func (t *Target) get(ctx context.Context, action *corev1.HTTPGetAction, address, agent string) (*http.Response, error) {
	location, err := url.Parse(action.Path)
	if err != nil {
		location = &url.URL{Path: action.Path}
	}
	location.Scheme, location.Host = cmp.Or(strings.ToLower(string(action.Scheme)), "http"), address
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, location.String(), nil)
	if err != nil {
		return nil, err
	}
	header := request.Header
	for _, h := range action.HTTPHeaders {
		header.Add(h.Name, h.Value)
	}
	if _, given := header["User-Agent"]; !given {
		header.Set("User-Agent", agent)
	}
	if _, given := header["Accept"]; !given {
		header.Set("Accept", "*/*")
	} else if header.Get("Accept") == "" {
		header.Del("Accept")
	}
	request.Host = header.Get("Host")

	client := http.Client{Transport: oneShot(t.Dial),
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			if next.URL.Hostname() != via[0].URL.Hostname() {
				return http.ErrUseLastResponse
			}
			if len(via) >= redirectLimit {
				return fmt.Errorf("stopped after %d redirects", redirectLimit)
			}
			return nil
		}}
	return client.Do(request)
}

// oneShot sends each request on a connection of its own, from the calling
// goroutine. http.Transport would start three more and allocate its buffers anew.
type oneShot DialFunc

var buffers = sync.Pool{New: func() any { return bufio.NewReadWriter(bufio.NewReader(nil), bufio.NewWriter(nil)) }}

func (dial oneShot) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "http" {
		secure := &http.Transport{
			DialContext: dial, DisableKeepAlives: true, DisableCompression: true, ForceAttemptHTTP2: true,
			MaxResponseHeaderBytes: headerLimit,
			TLSClientConfig:        &tls.Config{InsecureSkipVerify: true}, // HTTP-3
		}
		return secure.RoundTrip(request)
	}
	ctx := request.Context()
	conn, err := dial(ctx, "tcp", net.JoinHostPort(request.URL.Hostname(), cmp.Or(request.URL.Port(), "80")))
	if err != nil {
		return nil, err
	}
	e := &exchange{conn: conn, buffer: buffers.Get().(*bufio.ReadWriter)}
	e.unwatch = context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })
	response, err := e.send(*request)
	if err != nil {
		e.Close()
		return nil, err
	}
	e.Reader, response.Body, response.Request = response.Body, e, request
	return response, nil
}

// exchange is one request's connection, and then its response's body.
type exchange struct {
	io.Reader
	conn    net.Conn
	buffer  *bufio.ReadWriter
	unwatch func() bool
}

func (e *exchange) send(request http.Request) (*http.Response, error) {
	request.Close = true
	e.buffer.Writer.Reset(e.conn)
	e.buffer.Reader.Reset(io.LimitReader(e.conn, headerLimit))
	if err := errors.Join(request.Write(e.buffer.Writer), e.buffer.Flush()); err != nil {
		return nil, err
	}
	if _, err := e.buffer.Peek(1); err != nil {
		return nil, err
	}
	for {
		response, err := http.ReadResponse(e.buffer.Reader, &request)
		if err != nil || response.StatusCode >= http.StatusOK || response.StatusCode == http.StatusSwitchingProtocols {
			return response, err
		}
	}
}

func (e *exchange) Close() error {
	if e.buffer == nil {
		return nil
	}
	e.unwatch()
	buffers.Put(e.buffer)
	e.buffer = nil
	return e.conn.Close()
}
