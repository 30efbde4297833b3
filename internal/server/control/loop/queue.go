// Package loop holds what every controller runs on: a queue of keys that
// merges repeats, and an index that finds the selectors matching an object.
package loop

import (
	"context"
	"log/slog"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// A pass mostly waits for the disk, and concurrent writers share one sync.
	maxWorkers = 16

	firstRetry = 5 * time.Millisecond
	lastRetry  = time.Minute
)

// Key names an object of the kind that a controller looks after.
type Key = types.NamespacedName

// KeyOf returns an object's key.
func KeyOf(object metav1.Object) Key {
	return Key{Namespace: object.GetNamespace(), Name: object.GetName()}
}

// Queue runs a pass over each key that is added. Passes over one key never
// overlap, and a key added during its pass gets another. An idle queue holds
// no goroutine but Run's.
type Queue[K comparable] struct {
	log  *slog.Logger
	pass func(K) error

	mu      sync.Mutex
	entries map[K]*entry
	ready   []K
	open    bool
	busy    int
	workers sync.WaitGroup
}

type entry struct {
	wanted   bool
	running  bool
	failures int
	timer    *time.Timer
	due      time.Time
}

// New returns a queue that keeps its keys until Run is called.
func New[K comparable](log *slog.Logger, pass func(K) error) *Queue[K] {
	return &Queue[K]{log: log, pass: pass, entries: map[K]*entry{}}
}

// Add asks for a pass over key. It never blocks.
func (q *Queue[K]) Add(key K) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e := q.entry(key)
	if e.wanted {
		return
	}
	e.wanted = true
	if !e.running {
		q.ready = append(q.ready, key)
		q.hire()
	}
}

// AddAt asks for a pass no later than due; the zero time asks for nothing.
// Any pass over the key cancels the request, so each pass names its own next
// deadline and a deleted object leaves no timer behind.
func (q *Queue[K]) AddAt(key K, due time.Time) {
	if due.IsZero() {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.arm(key, due)
}

// Run makes passes until ctx ends, and returns when the last has finished.
func (q *Queue[K]) Run(ctx context.Context) {
	q.mu.Lock()
	q.open = true
	for range q.ready {
		q.hire()
	}
	q.mu.Unlock()

	<-ctx.Done()
	q.mu.Lock()
	q.open = false
	q.mu.Unlock()
	q.workers.Wait()

	q.mu.Lock()
	defer q.mu.Unlock()
	for _, e := range q.entries {
		e.disarm()
	}
}

func (q *Queue[K]) entry(key K) *entry {
	e := q.entries[key]
	if e == nil {
		e = &entry{}
		q.entries[key] = e
	}
	return e
}

func (q *Queue[K]) arm(key K, due time.Time) {
	e := q.entry(key)
	if e.timer != nil && !due.Before(e.due) {
		return
	}
	e.disarm()
	e.due = due
	e.timer = time.AfterFunc(time.Until(due), func() { q.Add(key) })
}

func (e *entry) disarm() {
	if e.timer != nil {
		e.timer.Stop()
		e.timer = nil
	}
}

func (q *Queue[K]) hire() {
	if q.open && q.busy < maxWorkers {
		q.busy++
		q.workers.Go(q.work)
	}
}

func (q *Queue[K]) work() {
	for {
		key, ok := q.take()
		if !ok {
			return
		}
		err := q.pass(key)
		if err != nil && !lostRace(err) {
			q.log.Warn("pass failed and will be retried", "key", key, "error", err)
		}
		q.finish(key, err)
	}
}

func (q *Queue[K]) take() (key K, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.open || len(q.ready) == 0 {
		q.busy--
		return key, false
	}
	key, q.ready = q.ready[0], q.ready[1:]
	e := q.entries[key]
	e.wanted, e.running = false, true
	e.disarm()
	return key, true
}

func (q *Queue[K]) finish(key K, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e := q.entries[key]
	e.running = false
	if err == nil {
		e.failures = 0
	} else {
		q.arm(key, time.Now().Add(min(firstRetry<<min(e.failures, 20), lastRetry)))
		e.failures++
	}
	switch {
	case e.wanted:
		q.ready = append(q.ready, key)
	case e.timer == nil:
		delete(q.entries, key)
	}
}

// lostRace reports an error that only means another writer came first.
func lostRace(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err)
}
