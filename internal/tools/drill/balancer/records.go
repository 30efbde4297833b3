package balancer

import (
	"net/http"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

const (
	// maxDeliveries take about 100 MB, and maxEndings about 10 MB.
	maxDeliveries = 500_000
	maxEndings    = 100_000
	maxIDBytes    = 64
)

// Counts say what the path's retries did.
type Counts struct {
	// Retried requests had more than one try, and Saved are those of them that a pod then answered below 500.
	Retried, Saved int
	// SavedUnlikePost are the saved requests that needed a retry which a POST with a body does not get.
	SavedUnlikePost int
	// DeliveredTwice were sent to a pod again after one may have acted on them.
	DeliveredTwice int
}

// records is what the balancer has seen.
type records struct {
	lock       sync.Mutex
	deliveries []timeline.Delivery
	overflowed bool
	endings    []load.Ending
	counts     Counts
	checks     map[types.UID]*checkRecord
}

// Deliveries returns one delivery for each try, and a second with a Failure for each that failed, oldest first.
func (r *records) Deliveries() []timeline.Delivery {
	r.lock.Lock()
	defer r.lock.Unlock()
	return slices.Clone(r.deliveries)
}

// Overflowed reports whether there was too much traffic to keep, so that Deliveries lacks the newest.
func (r *records) Overflowed() bool {
	r.lock.Lock()
	defer r.lock.Unlock()
	return r.overflowed
}

// Endings returns the pooled connections that pods ended. They name their pods, so they need no trace.Log.Join.
func (r *records) Endings() []load.Ending {
	r.lock.Lock()
	defer r.lock.Unlock()
	return slices.Clone(r.endings)
}

// Counts returns the counts so far.
func (r *records) Counts() Counts {
	r.lock.Lock()
	defer r.lock.Unlock()
	return r.counts
}

// noteTry records that a pod was chosen. The pod is nil if there was none.
func (r *records) noteTry(delivery timeline.Delivery, p *pod) (noteFailure func(failure)) {
	if p != nil {
		delivery.Pod, delivery.UID = p.name, p.uid
		r.noteDelivery(delivery)
	}
	return func(f failure) {
		delivery.Failure, delivery.Pooled = f.inTrace(), f == brokenReused
		delivery.Overdue = f == stalled || f == timedOut
		r.noteDelivery(delivery)
	}
}

func (r *records) noteDelivery(delivery timeline.Delivery) {
	r.lock.Lock()
	defer r.lock.Unlock()
	if len(r.deliveries) == maxDeliveries {
		r.overflowed = true
		return
	}
	delivery.Time = time.Now()
	r.deliveries = append(r.deliveries, delivery)
}

func (r *records) noteEnding(conn *pooled) {
	ending := load.Ending{
		Socket: load.Socket{Opened: conn.opened}, Found: time.Now(),
		Pod: conn.pod.name, PodUID: string(conn.pod.uid),
		Announced: conn.announcedEnd(), Idle: conn.last == completed,
	}
	r.lock.Lock()
	defer r.lock.Unlock()
	if len(r.endings) < maxEndings {
		r.endings = append(r.endings, ending)
	}
}

// count takes the results of one request's or connection's tries.
func (r *records) count(rules trafficpath.Retry, all tries) {
	earlier, last := all[:len(all)-1], all[len(all)-1]
	if len(earlier) == 0 {
		return
	}
	r.lock.Lock()
	defer r.lock.Unlock()
	r.counts.Retried++
	sent := slices.DeleteFunc(slices.Clone(all), func(try result) bool { return !try.failure.sent() })
	if len(sent) > 1 {
		r.counts.DeliveredTwice++
	}
	if last.failure != none || last.status >= http.StatusInternalServerError {
		return
	}
	r.counts.Saved++
	if slices.ContainsFunc(earlier, func(try result) bool { return !repeats(rules, try, http.MethodPost, true) }) {
		r.counts.SavedUnlikePost++
	}
}
