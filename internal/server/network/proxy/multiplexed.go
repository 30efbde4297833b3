package proxy

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"
)

// unreachedError marks a failure that came before any of the request was sent.
type unreachedError struct{ error }

func (e unreachedError) Unwrap() error { return e.error }

// podStreamWindow bounds what a pod can send ahead of a slow client on one HTTP/2 stream.
const podStreamWindow = 128 << 10

type dialLimitKey struct{}

// newMultiplexed speaks HTTP/2 without TLS to http URLs, and whatever the pod offers to https ones.
func (p *Proxy) newMultiplexed() *multiplexed {
	transport := func(protocols *http.Protocols) *http.Transport {
		return &http.Transport{
			Protocols:              protocols,
			DialContext:            p.dialForTransport,
			DisableCompression:     true,
			IdleConnTimeout:        reuseLimit,
			MaxIdleConnsPerHost:    maxIdleConns,
			MaxResponseHeaderBytes: maxResponseHeader,
			HTTP2:                  &http.HTTP2Config{MaxReceiveBufferPerStream: podStreamWindow},
			TLSHandshakeTimeout:    dialTimeout,
			// A pod's certificate does not name its address, and the link never leaves the machine.
			TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
		}
	}
	var plain, secure http.Protocols
	plain.SetUnencryptedHTTP2(true)
	secure.SetHTTP1(true)
	secure.SetHTTP2(true)
	return &multiplexed{plain: transport(&plain), secure: transport(&secure)}
}

// multiplexed carries what connPool cannot: HTTP/2 and TLS.
type multiplexed struct{ plain, secure *http.Transport }

func (m *multiplexed) roundTrip(
	req *http.Request, protocol Protocol, way link, limit time.Duration,
) (*http.Response, error) {
	req = req.WithContext(context.WithValue(WithSource(req.Context(), way.source), dialLimitKey{}, limit))
	url := *req.URL
	req.URL, url.Host = &url, way.String()
	if protocol == HTTPS {
		url.Scheme = "https"
		return m.secure.RoundTrip(req)
	}
	return m.plain.RoundTrip(req)
}

func (m *multiplexed) close() {
	m.plain.CloseIdleConnections()
	m.secure.CloseIdleConnections()
}

func (p *Proxy) dialForTransport(ctx context.Context, _, address string) (net.Conn, error) {
	parsed, err := netip.ParseAddrPort(address[strings.IndexByte(address, '-')+1:]) // see link.String
	if err != nil {
		return nil, err
	}
	conn, err := p.dialWithin(ctx, ctx.Value(dialLimitKey{}).(time.Duration), parsed)
	if err != nil {
		return nil, unreachedError{err}
	}
	return conn, nil
}
