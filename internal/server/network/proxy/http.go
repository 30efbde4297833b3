package proxy

import (
	"context"
	"errors"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

// maxDeliveries stops a request that crashes its pod from going on to crash them all.
const maxDeliveries = 3

const eventStream = "text/event-stream"

// forwardingFields are what proxies say about a client. httputil.ReverseProxy removes the same ones.
var forwardingFields = [...]string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"}

// Protocol is what a pod speaks on a port.
type Protocol int

// The protocols. A gRPC call goes over HTTP/2 on any of them.
const (
	Opaque Protocol = iota // not known to be HTTP; the Ingress tries HTTP/1.1
	HTTP1
	H2C
	HTTPS
)

// ProtocolOf reads a Service port's appProtocol.
func ProtocolOf(port corev1.ServicePort) Protocol {
	switch kube.DeclaredProtocol(port) {
	case kube.HTTP, kube.WS:
		return HTTP1
	case kube.H2C, kube.GRPC:
		return H2C
	case kube.HTTPS, kube.WSS:
		return HTTPS
	}
	return Opaque
}

// Target is where a request goes.
type Target struct {
	Port     *route.Port
	Protocol Protocol
	// Rewrite sets the forwarding headers. Without it they pass as the client sent them.
	Rewrite func(*httputil.ProxyRequest)
	// ConnectTimeout, if set, shortens the time that each pod has to accept. Running out of it gives 504.
	ConnectTimeout time.Duration
	// Reached, if set, receives the last pod that was tried.
	Reached **route.Backend
}

// Cutoff, as the cause that ends a request's context, is the answer that the client gets in place of the pod's.
type Cutoff struct {
	Status  int
	Message string
}

func (c *Cutoff) Error() string { return c.Message }

// cutoffOf returns nil unless a Cutoff has ended the request.
func cutoffOf(r *http.Request) *Cutoff { return cutoffIn(r.Context()) }

func cutoffIn(ctx context.Context) *Cutoff {
	if ctx.Err() == nil {
		return nil
	}
	cutoff, _ := errors.AsType[*Cutoff](context.Cause(ctx))
	return cutoff
}

// silentLog is for failures that are the client's or the pod's, and are counted instead.
var silentLog = log.New(io.Discard, "", 0)

// Forward sends one request, which must come from an HTTPServer, to one of target's pods.
func (p *Proxy) Forward(w http.ResponseWriter, r *http.Request, target Target) {
	conn := connOf(r.Context())
	tries := attempts{proxy: p, port: target.Port, client: conn.client, header: r.Header, guard: conn.guard}
	f := &forwarding{target: target, tries: tries, account: conn.meter.account, source: conn.source}
	p.countersOf(target.Port).requests.Inc()
	defer f.end()
	defer f.countEnding(r)
	if err := f.body.take(w, r, f.account); err != nil {
		http.Error(w, "the request's body could not be read", http.StatusBadRequest)
		return
	}
	w.Header()["Content-Type"] = nil // a pod that names no type gets none guessed
	if f.isPlain(r) {
		f.forwardPlain(w, r)
		return
	}
	// ReverseProxy clears the header after a 1xx answer, so the fields set so far are put back for the final one.
	own := maps.Clone(w.Header())
	reverse := httputil.ReverseProxy{
		Rewrite: f.rewrite, Transport: f, BufferPool: bufferPool{}, ErrorLog: silentLog,
		ModifyResponse: func(*http.Response) error {
			maps.Copy(w.Header(), own)
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			maps.Copy(w.Header(), own)
			f.fail(w, r, err)
		},
	}
	reverse.ServeHTTP(w, r)
}

// forwarding is one request on its way.
type forwarding struct {
	target  Target
	tries   attempts
	body    requestBody
	flow    *route.Flow
	account *account
	source  netip.Addr
	// plainClient is set by forwardPlain, and gets the 1xx answers.
	plainClient http.ResponseWriter
	// podBody is nil unless the pod has answered over HTTP/1.1.
	podBody *podBody
	// answer is the body of the pod's answer, and soundSoFar its header if that showed no fault.
	answer     *answerBody
	soundSoFar *http.Response
	// answerCost is what copying the answer has been charged.
	answerCost int64
	// upgrade is closed here, because ReverseProxy leaves it open when it refuses a 101.
	upgrade io.Closer
}

func (f *forwarding) rewrite(r *httputil.ProxyRequest) {
	r.Out.URL.Scheme, r.Out.URL.RawQuery = "http", r.In.URL.RawQuery
	if r.Out.Host == "" { // HTTP/1.0
		r.Out.Host = r.In.Context().Value(http.LocalAddrContextKey).(net.Addr).String()
	}
	r.Out.Trailer = r.In.Trailer   // a copy would miss the values, which come after the body
	delete(r.Out.Header, "Expect") // answered on the first read of the body
	if f.target.Rewrite != nil {
		f.target.Rewrite(r)
		return
	}
	for _, name := range forwardingFields {
		if values, ok := r.In.Header[name]; ok {
			r.Out.Header[name] = values
		}
	}
}

// RoundTrip tries pods in turn. A request that may have reached one is repeated only if its method is idempotent.
func (f *forwarding) RoundTrip(req *http.Request) (*http.Response, error) {
	for deliveries := 0; ; {
		flow, limit, err := f.tries.next()
		if err != nil {
			return nil, err
		}
		f.flow = flow
		if f.target.ConnectTimeout > 0 {
			limit = min(limit, f.target.ConnectTimeout)
		}
		resp, stale, err := f.send(req, limit)
		if err == nil {
			flow.AwaitDelay(req.Context())
			f.countAnswer(resp)
			f.answered(resp)
			return resp, nil
		}
		if errors.As(err, &unreachedError{}) {
			flow.Refused()
			f.tries.trace(flow, timeline.Refused)
		} else {
			f.countLoss(req)
			f.tries.trace(flow, timeline.NoAnswer)
			deliveries++
			if !idempotent(req.Method) || f.body.streamed() || deliveries == maxDeliveries {
				return nil, err
			}
		}
		switch {
		case req.Context().Err() != nil && deliveries > 0:
			return nil, err
		case stale && f.tries.proxy.safe:
			flow.End() // it was the old connection that failed, so the same pod may be tried again
		default:
			f.tries.failed(flow, err)
		}
	}
}

// send makes one attempt. stale says that it used a connection from an earlier request.
func (f *forwarding) send(req *http.Request, limit time.Duration) (resp *http.Response, stale bool, err error) {
	p, protocol := f.tries.proxy, f.target.Protocol
	way := link{source: f.source, pod: f.flow.Address}
	if req.Body != nil {
		req.Body = f.body.open()
	}
	grpc := isGRPC(req.Header)
	if grpc {
		// A gRPC call delays a drain only between the end of its request and the start of its answer.
		f.flow.HoldFor(quietPeriod)
		f.body.whenSent(f.flow.AwaitReply)
	}
	wantsHTTP2 := grpc || protocol == H2C
	useHTTP2 := wantsHTTP2 && req.Header.Get("Upgrade") == ""
	if protocol == HTTPS || useHTTP2 {
		resp, err = p.multiplexed.roundTrip(req, protocol, way, limit)
		return resp, false, err
	}
	conn := p.idle.take(way)
	if conn == nil {
		dialled, err := p.dialWithin(WithSource(context.WithoutCancel(req.Context()), way.source), limit, way.pod)
		if err != nil {
			return nil, false, unreachedError{err}
		}
		conn = newPodConn(dialled.(*net.TCPConn), way)
	}
	stale = conn.reused
	resp, err = f.exchange(conn, req)
	return resp, stale, err
}

func (f *forwarding) answered(resp *http.Response) {
	f.chargeForAnswer(resp)
	switch {
	case resp.StatusCode == http.StatusSwitchingProtocols:
		f.upgrade = resp.Body
		f.flow.End()
	case isGRPC(resp.Header) || strings.HasPrefix(contentType(resp.Header), eventStream):
		f.body.whenSent(nil)
		f.flow.HoldFor(quietPeriod)
	}
}

func (f *forwarding) chargeForAnswer(resp *http.Response) {
	f.answerCost = tunnelCost
	if resp.StatusCode != http.StatusSwitchingProtocols {
		f.answerCost = copyBufferSize
		body := &answerBody{ReadCloser: resp.Body, account: f.account}
		if resp.ProtoMajor == 2 {
			body.backlog = podStreamWindow
		}
		resp.Body, f.answer = body, body
	}
	f.account.add(f.answerCost)
}

func (f *forwarding) fail(w http.ResponseWriter, r *http.Request, err error) {
	f.tries.proxy.countersOf(f.target.Port).failures.Inc()
	cutoff := cutoffOf(r)
	netErr, isNetErr := errors.AsType[net.Error](err)
	switch {
	case cutoff != nil:
		http.Error(w, cutoff.Message, cutoff.Status)
	case errors.Is(err, errForbidden):
		panic(http.ErrAbortHandler) // no answer, so that the client does not think that it got through
	case errors.Is(err, errNoEndpoint):
		Unavailable(w)
	case f.target.ConnectTimeout > 0 && isNetErr && netErr.Timeout():
		http.Error(w, "the pod did not accept a connection in time", http.StatusGatewayTimeout)
	default:
		http.Error(w, "the pod did not answer", http.StatusBadGateway)
	}
}

// Unavailable answers a request for a Service that has no route.
func Unavailable(w http.ResponseWriter) {
	http.Error(w, errNoEndpoint.Error(), http.StatusServiceUnavailable)
}

func (f *forwarding) end() {
	f.body.finish()
	f.account.add(-f.answerCost)
	if f.upgrade != nil {
		f.upgrade.Close()
	}
	if f.flow != nil {
		f.flow.End()
	}
	if f.flow != nil && f.target.Reached != nil {
		*f.target.Reached = f.flow.Backend
	}
}

func idempotent(method string) bool {
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	return false
}

// contentType spares the work that Header.Get does on the name.
func contentType(header http.Header) string {
	if values := header["Content-Type"]; len(values) > 0 {
		return values[0]
	}
	return ""
}

func isGRPC(header http.Header) bool {
	kind := contentType(header)
	return strings.HasPrefix(kind, "application/grpc") && !strings.HasPrefix(kind, "application/grpc-web")
}
