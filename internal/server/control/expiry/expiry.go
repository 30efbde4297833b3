// Package expiry deletes events an hour after they last happened (EVENT-3), or sooner when there are too many.
package expiry

import (
	"context"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/server/control/loop"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

const (
	lifetime = time.Hour
	// Events that expire this close together go in one sweep.
	sweepSpacing = time.Minute
	// Past mostEvents the oldest go, down to keptEvents, so that constant churn cannot grow memory and the store.
	mostEvents = 5000
	keptEvents = 4500
	// The same holds for their memory, since a client's event can be as large as any object.
	mostBytes = 32 << 20
	keptBytes = 24 << 20
)

// Run deletes old events until ctx ends. One timer serves them all.
func Run(ctx context.Context, reg *registry.Registry, log *slog.Logger) {
	var queue *loop.Queue[struct{}]
	queue = loop.New(log, func(sweep struct{}) error {
		now := time.Now()
		events := reg.Events.List("")
		slices.SortFunc(events, func(a, b *corev1.Event) int { return expiry(a).Compare(expiry(b)) })
		expired := 0
		if len(events) > mostEvents {
			expired = len(events) - keptEvents
		}
		expired = max(expired, overBudget(events))
		for expired < len(events) && !expiry(events[expired]).After(now) {
			expired++
		}
		if expired < len(events) {
			queue.AddAt(sweep, latest(expiry(events[expired]), now.Add(sweepSpacing)))
		}
		return loop.Each(events[:expired], func(event *corev1.Event) error {
			return workload.Delete(reg.Events, event)
		})
	})
	count, bytes := 0, 0 // changes are delivered one at a time
	defer reg.Events.OnChange(func(old, now *corev1.Event) {
		bytes += registry.MemorySize(now) - registry.MemorySize(old)
		switch {
		case now == nil:
			count--
			return
		case old == nil:
			count++
			queue.AddAt(struct{}{}, expiry(now))
		}
		if count > mostEvents || bytes > mostBytes {
			queue.Add(struct{}{})
		}
	})()
	queue.Run(ctx)
}

// overBudget is how many of the first events must go for their memory.
func overBudget(events []*corev1.Event) (count int) {
	bytes := 0
	for _, event := range events {
		bytes += registry.MemorySize(event)
	}
	if bytes <= mostBytes {
		return 0
	}
	for ; bytes > keptBytes; count++ {
		bytes -= registry.MemorySize(events[count])
	}
	return count
}

func expiry(event *corev1.Event) time.Time {
	last := latest(event.CreationTimestamp.Time, event.LastTimestamp.Time, event.EventTime.Time)
	if event.Series != nil {
		last = latest(last, event.Series.LastObservedTime.Time)
	}
	return last.Add(lifetime)
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
