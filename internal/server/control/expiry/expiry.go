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
	count := 0 // changes are delivered one at a time
	defer reg.Events.OnChange(func(old, now *corev1.Event) {
		switch {
		case now == nil:
			count--
		case old == nil:
			if count++; count > mostEvents {
				queue.Add(struct{}{})
			} else {
				queue.AddAt(struct{}{}, expiry(now))
			}
		}
	})()
	queue.Run(ctx)
}

func expiry(event *corev1.Event) time.Time {
	last := latest(event.CreationTimestamp.Time, event.LastTimestamp.Time, event.EventTime.Time)
	if event.Series != nil {
		last = latest(last, event.Series.LastObservedTime.Time)
	}
	return last.Add(lifetime)
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
