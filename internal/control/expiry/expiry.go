// Package expiry deletes events an hour after they last happened (EVENT-3).
package expiry

import (
	"context"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/control/loop"
	"github.com/evenkeel-project/evenkeel/internal/control/workload"
	"github.com/evenkeel-project/evenkeel/internal/registry"
)

const (
	lifetime = time.Hour
	// Events that expire this close together go in one sweep.
	sweepSpacing = time.Minute
)

// Run deletes old events until ctx ends. One timer serves them all.
func Run(ctx context.Context, reg *registry.Registry, log *slog.Logger) {
	var queue *loop.Queue[struct{}]
	queue = loop.New(log, func(sweep struct{}) error {
		now := time.Now()
		var next time.Time
		expired := workload.Filter(reg.Events.List(""), func(event *corev1.Event) bool {
			end := expiry(event)
			if end.After(now) {
				next = loop.Sooner(next, end)
			}
			return !end.After(now)
		})
		if !next.IsZero() {
			queue.AddAt(sweep, latest(next, now.Add(sweepSpacing)))
		}
		return loop.Each(expired, func(event *corev1.Event) error { return workload.Delete(reg.Events, event) })
	})
	defer reg.Events.OnChange(func(old, now *corev1.Event) {
		if old == nil {
			queue.AddAt(struct{}{}, expiry(now))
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
