package route

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

// unusedConnectionHold is how long a connection on which nothing was said yet holds
// a pod's stop signal back when no other pod can take it over.
const unusedConnectionHold = 2 * time.Second

// A flow's hold is when it stops delaying the stop signal, as time since the pod's epoch. These two never end.
const (
	holdAwaitingReply = math.MaxInt64
	holdDelivering    = math.MaxInt64 - 1
)

// A connection that has carried no bytes yet is movable to another pod. All other flows are bound to theirs.
const (
	bound int32 = iota
	movable
	moved
)

// pod is what the table knows of one pod.
type pod struct {
	ref   timeline.PodRef
	epoch time.Time

	// Guarded by the table's lock.
	object    *corev1.Pod
	services  map[*service]struct{}
	withdrawn bool
	// unwrittenReady is the node's word on readiness while it cannot write the pod's status.
	unwrittenReady *bool

	revision atomic.Pointer[string] // nil until the pod is seen

	delay atomic.Pointer[answerDelay] // nil unless a drill has made the pod slow
	tally tally

	draining atomic.Bool
	waiters  atomic.Int32 // for the flows to fall quiet

	mu        sync.Mutex
	flows     map[*Flow]struct{}
	changed   chan struct{} // closed, and forgotten, when a flow's hold changes during a drain
	whenEmpty func()
}

func newPod(ref timeline.PodRef) *pod {
	return &pod{ref: ref, epoch: time.Now(), services: map[*service]struct{}{}, flows: map[*Flow]struct{}{}}
}

// Flow is a connection or a request on its way to a pod. It holds the pod's stop signal
// back from its start until it says otherwise or ends.
type Flow struct {
	*Backend
	port     *Port
	hold     atomic.Int64
	mobility atomic.Int32
}

// begin returns nil if the pod's drain has started, so no flow can slip past one.
func (p *pod) begin(port *Port, backend *Backend) *Flow {
	flow := &Flow{Backend: backend, port: port}
	flow.hold.Store(holdAwaitingReply)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.draining.Load() {
		return nil
	}
	p.flows[flow] = struct{}{}
	return flow
}

// End says that the pod has no further part in the flow. A second call does nothing.
func (f *Flow) End() {
	p := f.pod
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.flows, f)
	p.wakeLocked()
	if p.whenEmpty != nil && len(p.flows) == 0 {
		go p.whenEmpty()
		p.whenEmpty = nil
	}
}

// AwaitReply holds the stop signal until the pod answers.
func (f *Flow) AwaitReply() { f.hold.Store(holdAwaitingReply) }

// Delivering holds the stop signal while part of an answer waits for the client to take it.
func (f *Flow) Delivering() { f.hold.Store(holdDelivering) }

// Delivered ends Delivering, and holds for quiet in case more follows.
// If the client has asked again meanwhile, that reply stays owed.
func (f *Flow) Delivered(quiet time.Duration) {
	f.hold.CompareAndSwap(holdDelivering, int64(time.Since(f.pod.epoch)+quiet))
	f.pod.wake()
}

// HoldFor holds the stop signal for d from now, and no longer.
func (f *Flow) HoldFor(d time.Duration) {
	f.hold.Store(int64(time.Since(f.pod.epoch) + d))
	f.pod.wake()
}

// Silent says that neither side has sent anything yet, so a drain may give the connection to another pod.
func (f *Flow) Silent() {
	f.mobility.Store(movable)
	f.HoldFor(unusedConnectionHold)
}

// Bind ends Silent. It returns false if a drain came first: the connection must then start over.
func (f *Flow) Bind() bool {
	f.mobility.CompareAndSwap(movable, bound)
	return f.mobility.Load() == bound
}

func (p *pod) wake() {
	if p.waiters.Load() > 0 {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.wakeLocked()
	}
}

func (p *pod) wakeLocked() {
	if p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
}

// held says for how much longer the flows hold the stop signal,
// and gives a channel that closes when that may have changed.
func (p *pod) held() (time.Duration, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var until int64
	for flow := range p.flows {
		if p.draining.Load() && flow.port.Open() {
			flow.mobility.CompareAndSwap(movable, moved)
		}
		if flow.mobility.Load() != moved {
			until = max(until, flow.hold.Load())
		}
	}
	if p.changed == nil {
		p.changed = make(chan struct{})
	}
	return time.Duration(until) - time.Since(p.epoch), p.changed
}

// afterLastFlow arranges for fn to run when the pod's flows have ended. It returns false if there are none.
func (p *pod) afterLastFlow(fn func()) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.flows) == 0 {
		return false
	}
	p.whenEmpty = fn
	return true
}
