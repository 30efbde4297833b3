package loop

import (
	"cmp"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const maxConcurrentWrites = 64

// Object is a pointer to an API object; nil stands for one that is absent.
type Object interface {
	comparable
	metav1.Object
}

// Self returns a change handler that queues the object that changed.
func Self[T Object](q *Queue[Key]) func(old, now T) {
	return func(old, now T) { q.Add(KeyOf(cmp.Or(now, old))) }
}

// BothSides returns a change handler that visits the object as it was and as it is.
func BothSides[T Object](visit func(T)) func(old, now T) {
	return func(old, now T) {
		var absent T
		if old != absent {
			visit(old)
		}
		if now != absent {
			visit(now)
		}
	}
}

// Each calls write for all items at once, so that they share disk syncs, and
// returns the first error.
func Each[T any](items []T, write func(T) error) error {
	if len(items) == 1 {
		return write(items[0])
	}
	var group errgroup.Group
	group.SetLimit(maxConcurrentWrites)
	for _, item := range items {
		group.Go(func() error { return write(item) })
	}
	return group.Wait()
}

// Sooner returns the earlier of two deadlines, where the zero time means never.
func Sooner(a, b time.Time) time.Time {
	bIsSooner := !b.IsZero() && b.Before(a)
	if a.IsZero() || bIsSooner {
		return b
	}
	return a
}
