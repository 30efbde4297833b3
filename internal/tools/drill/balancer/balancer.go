// Package balancer is a proxy that treats requests as a traffic path's real proxy or load balancer would.
//
// It knows nothing of Kubernetes or of lags: its owner says which pods to send to, and when.
package balancer

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

// Backend is a pod that the path sends to.
type Backend struct {
	Pod     string
	UID     types.UID
	Address string
	// Deleted is when the pod was deleted, from which a classic sidecar counts. It is zero until then.
	Deleted time.Time
	// Silent is set once the pod's address has gone, so that a connect hangs.
	Silent bool
	// Established is set, when the pod is first offered, if it stands for one that has long passed the path's checks.
	Established bool
}

// Options say how the pods are spoken to.
type Options struct {
	// Protocol is also what clients speak to the balancer.
	Protocol       load.Protocol
	TLS, VerifyTLS bool
	// Host is the name asked for in TLS and in health checks.
	Host string
}

// OptionsFor returns the options for pods that take the plan's load.
func OptionsFor(plan load.Plan) Options {
	host := cmp.Or(plan.Mix()[0].Header.Get("Host"), plan.Host, plan.Address)
	return Options{Protocol: plan.Protocol, TLS: plan.TLS, VerifyTLS: plan.VerifyTLS, Host: host}
}

func (o Options) http2() bool { return o.Protocol == load.HTTP2 || o.Protocol == load.GRPC }

// Balancer is a running proxy.
type Balancer struct {
	path     trafficpath.Path
	dial     load.Dialer
	options  Options
	listener net.Listener

	alive   context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	records
	mu   sync.Mutex
	pods []*pod
	turn int
	// pool holds the connections to every pod, the most recently used last.
	pool []*pooled
}

// Start listens on loopback, with no pod to send to yet. The caller must Close the balancer.
func Start(path trafficpath.Path, dial load.Dialer, options Options) (*Balancer, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start the model of %s: %w", path.Name, err)
	}
	return startOn(listener, path, dial, options), nil
}

func startOn(listener net.Listener, path trafficpath.Path, dial load.Dialer, options Options) *Balancer {
	b := &Balancer{path: path, dial: dial, options: options, listener: listener}
	b.alive, b.stop = context.WithCancel(context.Background())
	if b.ReadsHTTP() {
		b.running.Go(b.serveRequests)
	} else {
		b.running.Go(b.serveConnections)
	}
	return b
}

// ReadsHTTP reports whether it forwards requests. Otherwise it passes each connection's bytes on, TLS included.
func (b *Balancer) ReadsHTTP() bool {
	return b.path.SpeaksHTTP() && b.options.Protocol != load.TCP
}

// Address is the host and port that clients connect to.
func (b *Balancer) Address() string { return b.listener.Addr().String() }

// Aim returns a plan that sends the same load through the balancer. It must be dialled from the host's network.
func (b *Balancer) Aim(plan load.Plan) load.Plan {
	plan.Host = cmp.Or(plan.Host, plan.Address)
	plan.Address = b.Address()
	if b.ReadsHTTP() {
		plan.TLS = false // the balancer speaks TLS to the pods itself
	}
	return plan
}

// Close cuts every connection. What was recorded can still be read.
func (b *Balancer) Close() {
	b.mu.Lock()
	b.stop()
	b.mu.Unlock()
	_ = b.listener.Close()
	b.running.Wait()
}
