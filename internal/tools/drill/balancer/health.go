package balancer

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

// Rejection is a time in which the path's own check kept a running pod out. To is zero while it lasts.
type Rejection struct {
	timeline.Interval
	// Status is what the pod answered. It is 0 if the check timed out.
	Status int
}

// checkRecord is how one pod has fared in the path's check.
type checkRecord struct {
	admitted   bool
	rejections []Rejection
}

// maxRejections bounds what is kept of a pod that flaps.
const maxRejections = 1000

// checkOf must be called with the lock held.
func (r *records) checkOf(uid types.UID) *checkRecord {
	if r.checks == nil {
		r.checks = map[types.UID]*checkRecord{}
	}
	if r.checks[uid] == nil {
		r.checks[uid] = &checkRecord{}
	}
	return r.checks[uid]
}

// Rejections returns a pod's, oldest first.
func (r *records) Rejections(uid types.UID) []Rejection {
	r.lock.Lock()
	defer r.lock.Unlock()
	return slices.Clone(r.checkOf(uid).rejections)
}

// Admits reports whether a pod has got past the path's first check, which a readiness gate waits for.
func (b *Balancer) Admits(uid types.UID) bool {
	b.lock.Lock()
	defer b.lock.Unlock()
	return !b.checksPage() || b.checkOf(uid).admitted
}

// noteHealth begins or ends a rejection. A pod that does not listen has another fault, and is not rejected.
func (r *records) noteHealth(p *pod, unhealthy bool, got result) {
	r.lock.Lock()
	defer r.lock.Unlock()
	record := r.checkOf(p.uid)
	record.admitted = record.admitted || !unhealthy
	last := len(record.rejections) - 1
	rejected := last >= 0 && record.rejections[last].To.IsZero()
	running := slices.Contains([]failure{none, stalled, timedOut}, got.failure)
	switch {
	case rejected && !unhealthy:
		record.rejections[last].To = time.Now()
	case !rejected && unhealthy && running && last < maxRejections:
		record.rejections = append(record.rejections, Rejection{timeline.Interval{From: time.Now()}, got.status})
	}
}

func (b *Balancer) checksPage() bool {
	check := b.path.HealthCheck
	servesPages := b.options.Protocol != load.TCP && b.options.Protocol != load.GRPC
	return check.Interval > 0 && check.Path != "" && servesPages
}

func (b *Balancer) passes(got result) bool {
	if got.failure != none {
		return false
	}
	return !b.checksPage() || b.path.HealthCheck.IsPassedBy(got.status)
}

// admit keeps a new pod out for as long as it answers the check with a bad status.
// It asks often, since the path's AddLag covers the time that the first checks take.
func (b *Balancer) admit(ctx context.Context, p *pod) {
	const again = 250 * time.Millisecond
	for rejected := false; ; {
		got := b.check(ctx, p)
		if got.failure == none {
			rejected = !b.passes(got)
		}
		b.mu.Lock()
		p.unhealthy = rejected
		b.mu.Unlock()
		b.noteHealth(p, rejected, got)
		if !rejected {
			return
		}
		select {
		case <-time.After(again):
		case <-ctx.Done():
			return
		}
	}
}

// watchHealth runs the path's own check of a pod.
func (b *Balancer) watchHealth(ctx context.Context, p *pod, established bool) {
	if b.checksPage() {
		b.admit(ctx, p)
	}
	check := b.path.HealthCheck
	// The checks keep a beat of their own, so on average a pod's first one comes after half an interval.
	next := time.NewTimer(check.Interval / 2)
	defer next.Stop()
	tolerated := check.Failures - 1
	if check.Probation && !established {
		tolerated = 0
	}
	var passes, failures int
	for {
		select {
		case <-next.C:
			next.Reset(check.Interval)
		case <-ctx.Done():
			return
		}
		got := b.check(ctx, p)
		if ctx.Err() != nil {
			return
		}
		if b.passes(got) {
			passes, failures = passes+1, 0
			tolerated = min(tolerated+1, check.Failures-1)
		} else {
			passes, failures = 0, failures+1
		}
		b.mu.Lock()
		if p.unhealthy {
			p.unhealthy = passes < max(check.Passes, 1)
		} else {
			p.unhealthy = failures > max(tolerated, 0)
		}
		unhealthy := p.unhealthy
		b.mu.Unlock()
		b.noteHealth(p, unhealthy, got)
	}
}

func (b *Balancer) check(ctx context.Context, p *pod) result {
	check := b.path.HealthCheck
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(check.Timeout, check.Interval))
	defer cancel()
	socket, failed := b.connect(ctx, p)
	if failed != none {
		return result{failure: failed}
	}
	defer socket.Close()
	if !b.checksPage() {
		return result{}
	}
	conn, err := b.handshake(ctx, p, socket)
	if err != nil {
		return result{failure: broken}
	}
	defer conn.Close()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.address+check.Path, nil)
	if err != nil {
		return result{failure: broken}
	}
	request.Host = b.options.Host
	response, err := conn.RoundTrip(request)
	if err != nil && ctx.Err() != nil {
		return result{failure: timedOut}
	}
	if err != nil {
		return result{failure: broken}
	}
	defer response.Body.Close()
	return result{status: response.StatusCode}
}
