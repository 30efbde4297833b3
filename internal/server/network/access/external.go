package access

import (
	"context"
	"crypto/tls"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/nginx"
	"github.com/evenkeel-project/evenkeel/internal/server/network/router"
)

const (
	answerLimit     = time.Minute
	maxAnswerHeader = 64 << 10
	// maxDrainedBody is how much of an answer's body is read so that its connection can be used again.
	maxDrainedBody = 16 << 10
	// checkHeader marks a request to the service. If that meets such a check itself, the two would go on for ever.
	checkHeader = "X-Evenkeel-Auth-Check"
)

// notPassedOn are the headers that concern one connection, or the body, which the service does not get.
var notPassedOn = []string{
	"Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authorization", "Te", "Trailer", "Transfer-Encoding",
	"Upgrade", "Expect", "Content-Length", "Forwarded",
}

// Transports keep the connections to all services that External asks.
type Transports struct {
	// inside does not check certificates, since the link never leaves the machine.
	inside, outside *http.Transport
}

// NewTransports takes a dial that resolves names as a pod does.
func NewTransports(dial func(ctx context.Context, network, address string) (net.Conn, error)) *Transports {
	outside := &http.Transport{
		DialContext: dial, DisableCompression: true, MaxResponseHeaderBytes: maxAnswerHeader,
		MaxIdleConns: 256, MaxIdleConnsPerHost: 32, IdleConnTimeout: time.Minute, TLSHandshakeTimeout: answerLimit,
	}
	inside := outside.Clone()
	inside.TLSClientConfig = &tls.Config{InsecureSkipVerify: true} //nolint:gosec // see the field
	return &Transports{inside: inside, outside: outside}
}

// Close drops the idle connections.
func (t *Transports) Close() {
	t.inside.CloseIdleConnections()
	t.outside.CloseIdleConnections()
}

// External lets in the requests for which a service answers 2xx.
type External struct {
	nginx.ExternalAuth
	// Address is the host, with any port, to connect to in place of Origin's. Inside says that it is in the cluster.
	Address string
	Inside  bool
	// Headers are sent besides the usual ones.
	Headers    map[string]nginx.Template
	Transports *Transports
}

// passOn gives the pod the headers that were asked for, and the client any cookies.
func (e *External) passOn(word http.Header, w http.ResponseWriter, r *http.Request) {
	e.dropClaims(r.Header)
	for _, name := range e.ResponseHeaders {
		if values := word[name]; values != nil {
			r.Header[name] = values
		}
	}
	for _, cookie := range word["Set-Cookie"] {
		w.Header().Add("Set-Cookie", cookie)
	}
}

// dropClaims keeps a client from setting, or having removed, a header that the pod takes for the service's word.
func (e *External) dropClaims(header http.Header) {
	if len(e.ResponseHeaders) == 0 {
		return
	}
	isReserved := func(name string) bool {
		// CGI and its heirs read X_User as X-User.
		name = strings.ReplaceAll(strings.TrimSpace(name), "_", "-")
		return slices.ContainsFunc(e.ResponseHeaders, func(reserved string) bool {
			return strings.EqualFold(strings.ReplaceAll(reserved, "_", "-"), name)
		})
	}
	for name := range header {
		if isReserved(name) {
			delete(header, name)
		}
	}
	for i, options := range header["Connection"] {
		header["Connection"][i] = strings.Join(slices.DeleteFunc(strings.Split(options, ","), isReserved), ",")
	}
}

// ask returns the service's answer, with its body closed, or nil if there is none.
func (e *External) ask(about *nginx.Request, client router.Client) *http.Response {
	ctx, cancel := context.WithTimeout(about.Context(), answerLimit)
	defer cancel()
	question, err := e.question(ctx, about, client)
	if err != nil {
		return nil
	}
	transport := e.Transports.outside
	if e.Inside {
		transport = e.Transports.inside
	}
	answer, err := transport.RoundTrip(question)
	if err != nil {
		return nil
	}
	defer answer.Body.Close()
	_, _ = io.CopyN(io.Discard, answer.Body, maxDrainedBody)
	return answer
}

func (e *External) question(ctx context.Context, about *nginx.Request, client router.Client) (*http.Request, error) {
	target, err := url.ParseRequestURI("/" + strings.TrimPrefix(e.Target.Expand(about), "/"))
	if err != nil {
		return nil, err
	}
	target.Scheme, target.Host = e.Origin.Scheme, e.Address
	header := about.Header.Clone()
	for _, name := range notPassedOn {
		delete(header, name)
	}
	client.SetForwarded(header)
	uri := about.URL.RequestURI()
	header.Set("X-Original-Url", client.Scheme+"://"+client.Host+uri)
	header.Set("X-Original-Uri", uri)
	header.Set("X-Original-Method", about.Method)
	// Services that also work behind other proxies read these, so the client must not choose them.
	header.Set("X-Forwarded-Uri", uri)
	header.Set("X-Forwarded-Method", about.Method)
	header.Set("X-Scheme", client.Scheme)
	header.Set("X-Auth-Request-Redirect", e.RequestRedirect.Expand(about))
	header.Set("X-Sent-From", "nginx-ingress-controller")
	for name, value := range e.Headers {
		header.Set(name, value.Expand(about))
	}
	header.Set(checkHeader, "1")
	header["Idempotency-Key"] = nil // is not sent, and lets the transport ask again if a kept connection has closed

	question := &http.Request{Method: e.Method, URL: target, Host: e.Origin.Host, Header: header}
	if question.Host == "" {
		question.Host = client.Host
	}
	return question.WithContext(ctx), nil
}

func (e *External) check(r *http.Request, client router.Client, word http.Header) *refusal {
	if r.Header[checkHeader] != nil {
		return undecided
	}
	about := client.Variables(r)
	answer := e.ask(about, client)
	switch {
	case answer == nil:
		return undecided
	case answer.StatusCode >= http.StatusOK && answer.StatusCode < http.StatusMultipleChoices:
		maps.Copy(word, answer.Header)
		return nil
	case answer.StatusCode == http.StatusUnauthorized && e.SignIn != nil:
		return &refusal{status: http.StatusFound, header: http.Header{
			"Location": {e.SignIn.Expand(about)}, "Set-Cookie": answer.Header["Set-Cookie"],
		}}
	case answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden:
		return &refusal{status: answer.StatusCode, header: http.Header{
			"Www-Authenticate": answer.Header["Www-Authenticate"], "Set-Cookie": answer.Header["Set-Cookie"],
		}}
	}
	return undecided
}
