// Package proxy carries TCP connections, UDP datagrams and HTTP requests to the
// pods that package route chooses, and tells it what is in flight.
//
// It opens no listener and may not import the store.
package proxy

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

const (
	// acceptTimeout is how long safe mode waits for a pod to accept before it tries the next.
	acceptTimeout = 250 * time.Millisecond
	dialTimeout   = 30 * time.Second
)

var errNoEndpoint = errors.New("no endpoint is ready")

// DialFunc connects to an address over "tcp" or "udp".
type DialFunc func(ctx context.Context, network string, address netip.AddrPort) (net.Conn, error)

// Config is what a Proxy needs.
type Config struct {
	Mode    route.Mode
	Dial    DialFunc
	Metrics prometheus.Registerer // optional
	// Memory is how many bytes all clients' connections may hold together. The default is DefaultMemory.
	Memory int64
}

// Proxy serves the connections of every Service.
type Proxy struct {
	safe        bool
	dial        DialFunc
	metrics     *metrics
	budget      *budget
	idle        *connPool
	multiplexed *multiplexed
	counters    sync.Map // types.NamespacedName to *counters
	tracer      tracer
}

// New returns a Proxy. Close it when its connections have ended.
func New(config Config) *Proxy {
	p := &Proxy{
		safe: config.Mode == route.Safe, dial: config.Dial, metrics: newMetrics(config.Metrics), idle: newConnPool(),
	}
	p.budget = newBudget(cmp.Or(config.Memory, DefaultMemory), config.Metrics)
	p.multiplexed = p.newMultiplexed()
	return p
}

// Close drops the idle connections to pods.
func (p *Proxy) Close() {
	p.idle.close()
	p.multiplexed.close()
}

// attempts walks through a port's backends for one connection or request.
type attempts struct {
	proxy  *Proxy
	port   *route.Port
	client netip.AddrPort
	header http.Header // of the request; nil for a connection
	guard  Guard

	tried []*route.Backend
	// timedOut holds the backends that ran into acceptTimeout. They get a second try with the full dialTimeout,
	// since on a busy machine every pod can be slow at once.
	timedOut    []*route.Backend
	secondRound bool
	forbidden   bool // the guard turned a backend down
	lastErr     error
}

// next starts a flow to the next backend, and says how long it may take to accept.
func (a *attempts) next() (*route.Flow, time.Duration, error) {
	if a.lastErr != nil && !a.proxy.safe {
		return nil, 0, a.lastErr
	}
	flow := a.begin(corev1.ProtocolTCP)
	if flow == nil && len(a.timedOut) > 0 && !a.secondRound {
		a.secondRound = true
		a.tried = slices.DeleteFunc(a.tried, func(b *route.Backend) bool { return slices.Contains(a.timedOut, b) })
		flow = a.begin(corev1.ProtocolTCP)
	}
	switch {
	case flow == nil && a.lastErr != nil:
		return nil, 0, a.lastErr
	case flow == nil && a.forbidden:
		return nil, 0, errForbidden
	case flow == nil:
		a.trace(nil, timeline.NoPod)
		return nil, 0, errNoEndpoint
	case a.lastErr != nil:
		a.proxy.countersOf(a.port).retries.Inc()
	}
	a.trace(flow, "")
	if a.proxy.safe && !a.secondRound && a.port.Len() > 1 {
		return flow, acceptTimeout, nil
	}
	return flow, dialTimeout, nil
}

func (a *attempts) failed(flow *route.Flow, err error) {
	flow.End()
	a.lastErr = err
	a.tried = append(a.tried, flow.Backend)
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		a.timedOut = append(a.timedOut, flow.Backend)
	}
}

func (p *Proxy) dialWithin(ctx context.Context, limit time.Duration, address netip.AddrPort) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return p.dial(ctx, "tcp", address)
}

// ClientOf is the address that a TCP connection comes from.
func ClientOf(conn *net.TCPConn) netip.Addr { return peerOf(conn).Addr() }

func peerOf(conn *net.TCPConn) netip.AddrPort {
	remote, _ := conn.RemoteAddr().(*net.TCPAddr)
	peer := remote.AddrPort()
	return netip.AddrPortFrom(peer.Addr().Unmap(), peer.Port())
}

// listenerOf is the address at which a connection arrived.
func listenerOf(conn net.Conn) netip.AddrPort {
	local, _ := conn.LocalAddr().(*net.TCPAddr)
	return local.AddrPort()
}

// Reset closes a connection so that its peer sees an error, not a clean end.
func Reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0) // fails only if the connection is closed already
	conn.Close()
}
