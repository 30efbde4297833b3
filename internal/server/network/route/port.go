package route

import (
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

// maxStickyClients bounds the memory that session affinity takes for one port.
const maxStickyClients = 1 << 16

// Backend is one place that a Port's traffic goes to.
type Backend struct {
	Address netip.AddrPort

	pod     *pod
	expires time.Time // guarded by the table's lock; set while the route outlives its endpoint
}

// Pod names the pod at the address. It is empty for an endpoint that is not a pod.
func (b *Backend) Pod() timeline.PodRef { return b.pod.ref }

// Revision is the hash of the template that the pod was made from, or empty if it has none.
func (b *Backend) Revision() string { return ptr.Deref(b.pod.revision.Load(), "") }

// Port is the routes of one port of a Service. Choosing among them does not take the table's lock.
type Port struct {
	// Service is empty for a Port made by Fixed.
	Service types.NamespacedName

	timeline timeline.Recorder
	current  atomic.Pointer[routes]
	turn     atomic.Uint32

	stickyMu sync.Mutex
	sticky   map[netip.Addr]stickiness
}

type routes struct {
	backends []*Backend
	affinity time.Duration
}

type stickiness struct {
	backend *Backend
	until   time.Time
}

func newPort(service types.NamespacedName, recorder timeline.Recorder) *Port {
	port := &Port{Service: service, timeline: recorder}
	port.set(nil, 0)
	return port
}

// Fixed returns a Port that always leads to one address, as a hostPort does.
func Fixed(address netip.AddrPort) *Port {
	port := &Port{}
	port.set([]*Backend{{Address: address, pod: newPod(timeline.PodRef{})}}, 0)
	return port
}

// Nowhere returns a Port that never has a route.
func Nowhere() *Port { return newPort(types.NamespacedName{}, nil) }

func (p *Port) set(backends []*Backend, affinity time.Duration) {
	p.current.Store(&routes{backends: backends, affinity: affinity})
}

// Open reports whether the port has any route.
func (p *Port) Open() bool { return p.Len() > 0 }

// Len is the number of routes.
func (p *Port) Len() int { return len(p.current.Load().backends) }

// Has reports whether backend is still a route.
func (p *Port) Has(backend *Backend) bool { return slices.Contains(p.current.Load().backends, backend) }

// Begin chooses a backend for client, other than those already tried, and starts a flow
// that holds its pod's stop signal back. It returns nil if there is none.
func (p *Port) Begin(client netip.Addr, tried []*Backend) *Flow {
	for {
		backend := p.choose(client, tried)
		if backend == nil {
			return nil
		}
		if flow := backend.pod.begin(p, backend); flow != nil {
			record(p.timeline, backend.pod, timeline.Record{Kind: timeline.Connected})
			return flow
		}
		tried = append(slices.Clip(tried), backend)
	}
}

func (p *Port) choose(client netip.Addr, tried []*Backend) *Backend {
	current := p.current.Load()
	if current.affinity == 0 {
		return p.next(current.backends, tried)
	}
	p.stickyMu.Lock()
	defer p.stickyMu.Unlock()
	now := time.Now()
	last := p.sticky[client]
	backend := last.backend
	if !now.Before(last.until) || !slices.Contains(current.backends, backend) || slices.Contains(tried, backend) {
		backend = p.next(current.backends, tried)
	}
	if backend == nil {
		return nil
	}
	if len(p.sticky) >= maxStickyClients {
		maps.DeleteFunc(p.sticky, func(_ netip.Addr, s stickiness) bool {
			return now.After(s.until) || len(p.sticky) > maxStickyClients*7/8
		})
	}
	if p.sticky == nil {
		p.sticky = map[netip.Addr]stickiness{}
	}
	p.sticky[client] = stickiness{backend: backend, until: now.Add(current.affinity)}
	return backend
}

func (p *Port) next(backends, tried []*Backend) *Backend {
	turn := p.turn.Add(1)
	for i := range uint32(len(backends)) {
		if backend := backends[(turn+i)%uint32(len(backends))]; !slices.Contains(tried, backend) {
			return backend
		}
	}
	return nil
}
