package proxy

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

const (
	// MaxTraces is how many traces may be open at once.
	MaxTraces = 16
	// A delivery takes under 200 bytes with an id of this length, so a trace holds under 4 MB.
	maxRequestIDBytes   = 64
	maxUnreadDeliveries = 20_000
)

// tracer hands each delivery to the open traces. With none open, that costs one atomic load.
type tracer struct {
	mu   sync.Mutex // held to replace open
	open atomic.Pointer[[]*trace]
}

// trace collects one Service's deliveries for one reader.
type trace struct {
	service types.NamespacedName

	mu     sync.Mutex
	unread timeline.TraceBatch
}

// Trace records which pod gets each of a Service's TCP connections and HTTP requests, until stop is called.
// take returns what was recorded since its last call. ok is false if MaxTraces are open already.
func (p *Proxy) Trace(service types.NamespacedName) (take func() timeline.TraceBatch, stop func(), ok bool) {
	p.tracer.mu.Lock()
	defer p.tracer.mu.Unlock()
	open := p.tracer.traces()
	if len(open) >= MaxTraces {
		return nil, nil, false
	}
	t := &trace{service: service}
	p.tracer.open.Store(new(append(slices.Clone(open), t)))
	return t.take, func() { p.tracer.remove(t) }, true
}

func (r *tracer) traces() []*trace {
	if open := r.open.Load(); open != nil {
		return *open
	}
	return nil
}

func (r *tracer) remove(t *trace) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open.Store(new(slices.DeleteFunc(slices.Clone(r.traces()), func(other *trace) bool { return other == t })))
}

func (t *trace) add(delivery timeline.Delivery) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.unread.Deliveries) == maxUnreadDeliveries {
		t.unread.Dropped++
		return
	}
	delivery.Time = time.Now()
	t.unread.Deliveries = append(t.unread.Deliveries, delivery)
}

func (t *trace) take() timeline.TraceBatch {
	t.mu.Lock()
	defer t.mu.Unlock()
	batch := t.unread
	batch.Until = time.Now()
	t.unread = timeline.TraceBatch{}
	return batch
}

// trace tells the Service's open traces of an attempt. flow is nil if there was no pod to try.
func (a *attempts) trace(flow *route.Flow, failure timeline.DeliveryFailure) {
	for _, t := range a.proxy.tracer.traces() {
		if t.service != a.port.Service {
			continue
		}
		delivery := timeline.Delivery{Client: a.client, Failure: failure}
		if a.header != nil {
			id := a.header.Get(timeline.RequestIDHeader)
			// The copy lets go of the rest of a long header.
			delivery.PerRequest, delivery.RequestID = true, strings.Clone(id[:min(len(id), maxRequestIDBytes)])
		}
		if flow != nil {
			delivery.Pod, delivery.UID = flow.Pod().Name, flow.Pod().UID
		}
		t.add(delivery)
	}
}
