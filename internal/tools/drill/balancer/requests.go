package balancer

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

// maxBodyBytes bounds a request's body, which is kept whole so that it can be sent again.
const maxBodyBytes = 64 << 20

// gaveUp is the status that the path answers with when it has no pod's answer to pass on.
type gaveUp int

func (g gaveUp) Error() string { return http.StatusText(int(g)) }

// forwarder is the balancer as an http.RoundTripper.
type forwarder struct{ *Balancer }

func (b *Balancer) serveRequests() {
	quiet := log.New(io.Discard, "", 0)
	proxy := &httputil.ReverseProxy{
		Transport: forwarder{b}, ErrorLog: quiet, ErrorHandler: answerFailure,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.RawQuery = r.In.URL.RawQuery
			// The load's own forwarding headers stand for those that the real proxy would set.
			for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				if values, set := r.In.Header[name]; set {
					r.Out.Header[name] = values
				}
			}
		},
	}
	if b.options.Protocol != load.GRPC {
		// A client gets as much of an answer as the pod sent. gRPC's errors must stay in one frame, though.
		proxy.FlushInterval = -1
	}
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true)
	server := &http.Server{
		Handler: http.MaxBytesHandler(proxy, maxBodyBytes), Protocols: &protocols, ErrorLog: quiet,
		MaxHeaderBytes: maxHeaderBytes, BaseContext: func(net.Listener) context.Context { return b.alive },
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context {
			return context.WithValue(ctx, usedKey{}, new(atomic.Bool))
		},
	}
	_ = server.Serve(b.listener)
	_ = server.Close()
}

func answerFailure(w http.ResponseWriter, _ *http.Request, err error) {
	status, known := errors.AsType[gaveUp](err)
	if !known || status == 0 {
		panic(http.ErrAbortHandler)
	}
	w.WriteHeader(int(status))
}

// RoundTrip tries pods for as long as the path's rules allow.
func (f forwarder) RoundTrip(request *http.Request) (*http.Response, error) {
	body, err := readBody(request)
	if err != nil {
		return nil, err
	}
	rules, delivery := f.path.Retry, deliveryOf(request)
	first := isFirstOfConnection(request)
	mayReuse := !first || !f.path.SafeReuse
	var tried []*pod
	var results tries
	defer func() { f.count(rules, results) }()
	for {
		p, conn := f.route(tried, mayReuse)
		noteFailure := f.noteTry(delivery, p)
		response, got := f.try(withBody(request, body), p, conn)
		tried, results = append(tried, p), append(results, got)
		again := results.mayGoOn(rules, request.Method, len(body) > 0)
		if got.failure == none && !again {
			return response, nil
		}
		noteFailure(got.failure)
		if response != nil {
			_ = response.Body.Close()
		}
		if again && pauseAfter(request.Context(), rules, got) {
			continue
		}
		if f.path.SafeReuse && !first && request.ProtoMajor == 1 && got.failure.broke() {
			return nil, http.ErrAbortHandler
		}
		return nil, gaveUp(got.failure.status(f.path.Statuses))
	}
}

// usedKey finds, in a request's context, an *atomic.Bool that says whether the client's connection has had a request.
type usedKey struct{}

func isFirstOfConnection(request *http.Request) bool {
	used, known := request.Context().Value(usedKey{}).(*atomic.Bool)
	return known && !used.Swap(true)
}

func readBody(request *http.Request) ([]byte, error) {
	if request.Body == nil {
		return nil, nil
	}
	defer request.Body.Close()
	body, err := io.ReadAll(request.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, gaveUp(http.StatusRequestEntityTooLarge)
	}
	return body, err
}

func withBody(request *http.Request, body []byte) *http.Request {
	request = request.Clone(request.Context())
	request.Body, request.ContentLength, request.TransferEncoding = nil, int64(len(body)), nil
	if len(body) > 0 {
		request.Body = io.NopCloser(bytes.NewReader(body))
	}
	return request
}

func deliveryOf(request *http.Request) timeline.Delivery {
	client, _ := netip.ParseAddrPort(request.RemoteAddr)
	delivery := timeline.Delivery{Client: client, PerRequest: true}
	id := request.Header.Get(timeline.RequestIDHeader)
	// What follows an upgrade is known only by its connection.
	if len(id) <= maxIDBytes && request.Header.Get("Upgrade") == "" {
		delivery.RequestID = id
	}
	return delivery
}

// route returns the pod for a try, and a pooled connection to it if there is one.
func (b *Balancer) route(tried []*pod, mayReuse bool) (*pod, *pooled) {
	if mayReuse && !b.path.PerRequest && len(tried) == 0 {
		// The pool is ahead of the hop that picks the pod, so it knows nothing of which pods are left.
		if conn := b.takeIdle(nil); conn != nil {
			return conn.pod, conn
		}
	}
	p := b.pick(tried)
	if p == nil || !mayReuse {
		return p, nil
	}
	return p, b.takeIdle(p)
}

// try sends a request once, on a new connection if conn is nil.
func (b *Balancer) try(request *http.Request, p *pod, conn *pooled) (*http.Response, result) {
	if p == nil {
		return nil, result{failure: noPod}
	}
	breakage := brokenReused
	if conn == nil {
		var failed failure
		conn, failed = b.open(request.Context(), p)
		if failed != none {
			return nil, result{failure: failed}
		}
		breakage = broken
	}
	request.URL.Scheme, request.URL.Host = "http", p.address
	ctx, cancel := context.WithCancel(request.Context())
	inTime := func() bool { return true }
	if b.path.AnswerTimeout > 0 {
		inTime = time.AfterFunc(b.path.AnswerTimeout, cancel).Stop
	}
	writtenBefore := conn.written.Load()
	response, err := conn.RoundTrip(request.WithContext(ctx))
	finish := func(how outcome) {
		if how == cutShort && ctx.Err() != nil {
			how = givenUp
		}
		b.giveBack(conn, how)
		cancel()
	}
	switch {
	case !inTime():
		finish(givenUp)
		return nil, result{failure: timedOut}
	case err != nil:
		finish(cutShort)
		if breakage == brokenReused && conn.written.Load() == writtenBefore {
			breakage = unsent
		}
		return nil, result{failure: breakage}
	case response.StatusCode == http.StatusSwitchingProtocols:
		finish(upgraded)
	default:
		response.Body = &answerBody{ReadCloser: response.Body, closing: response.Close, finish: finish}
	}
	return response, result{status: response.StatusCode}
}

// answerBody gives its connection back as soon as it has been read.
type answerBody struct {
	io.ReadCloser
	closing bool // the pod said "Connection: close"
	finish  func(outcome)
	once    sync.Once
}

func (a *answerBody) Read(p []byte) (int, error) {
	n, err := a.ReadCloser.Read(p)
	switch {
	case err == nil:
	case !errors.Is(err, io.EOF):
		a.end(cutShort)
	case a.closing:
		a.end(toldToClose)
	default:
		a.end(completed)
	}
	return n, err
}

func (a *answerBody) Close() error {
	err := a.ReadCloser.Close()
	a.end(givenUp)
	return err
}

func (a *answerBody) end(how outcome) { a.once.Do(func() { a.finish(how) }) }
