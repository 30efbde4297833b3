// Package lag works out how late a real traffic path dropped and added pods, from where the load's requests went.
//
// Requests are samples, so each figure is a bound. It counts only new connections, since a kept one stays with
// its pod whatever the routes say.
package lag

import (
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

// Bounds are what one scenario showed. A figure that it did not show is zero.
type Bounds struct {
	// DropAtLeast is the longest time from a pod's deletion to a new connection that still went to it.
	DropAtLeast time.Duration
	// AddAtMost is the longest time from a pod's getting ready to the first new connection that it answered.
	AddAtMost time.Duration
}

// Measure reads the pods that were deleted, or got ready, after since.
func Measure(since time.Time, pods []timeline.Pod, tally load.Tally, losses []diagnose.Loss) (bounds Bounds) {
	bounds.DropAtLeast = dropByLosses(since, pods, losses)
	for _, pod := range pods {
		reached, named := tally.Reached[pod.Name]
		// The pods of a StatefulSet share their names, so an answer does not tell them apart.
		ambiguous := slices.ContainsFunc(pods, func(other timeline.Pod) bool {
			return other.Name == pod.Name && other.UID != pod.UID
		})
		if !named || ambiguous {
			continue
		}
		first, last := tally.Start.Add(reached.First), tally.Start.Add(reached.Last)
		deleted, wasDeleted := pod.First(timeline.PodDeleted, since)
		if wasDeleted && alwaysSomeReady(pods, deleted.Time, last) {
			bounds.DropAtLeast = max(bounds.DropAtLeast, last.Sub(deleted.Time))
		}
		_, isNew := pod.First(timeline.PodCreated, since)
		ready, gotReady := pod.First(timeline.PodReady, since)
		if isNew && gotReady {
			bounds.AddAtMost = max(bounds.AddAtMost, first.Sub(ready.Time))
		}
	}
	return bounds
}

// dropByLosses needs no pod's name: whichever stopped pod lost a request, it was deleted no later than the latest.
func dropByLosses(since time.Time, pods []timeline.Pod, losses []diagnose.Loss) (longest time.Duration) {
	for _, loss := range losses {
		if loss.Cause != diagnose.StoppedWhileRouted || loss.Reused {
			continue
		}
		var latest time.Time
		for _, pod := range pods {
			deleted, wasDeleted := pod.First(timeline.PodDeleted, since)
			// A request that hangs may have gone to a pod that was deleted only afterwards.
			if wasDeleted && deleted.Time.Before(loss.Ended) && deleted.Time.After(latest) {
				latest = deleted.Time
			}
		}
		if !latest.IsZero() && alwaysSomeReady(pods, latest, loss.Sent) {
			longest = max(longest, loss.Sent.Sub(latest))
		}
	}
	return longest
}

// alwaysSomeReady rules out a path that fell back to a deleted pod for want of a ready one, which is no lag.
func alwaysSomeReady(pods []timeline.Pod, from, to time.Time) bool {
	moments := []time.Time{from}
	for _, pod := range pods {
		for _, record := range pod.Records {
			if record.Time.After(from) && !record.Time.After(to) {
				moments = append(moments, record.Time)
			}
		}
	}
	return !slices.ContainsFunc(moments, func(moment time.Time) bool {
		return !slices.ContainsFunc(pods, func(pod timeline.Pod) bool { return readyAt(pod, moment) })
	})
}

func readyAt(pod timeline.Pod, moment time.Time) (ready bool) {
	for _, record := range pod.Records {
		switch {
		case record.Time.After(moment):
			return ready
		case record.Kind == timeline.PodDeleted:
			return false
		case record.Kind == timeline.PodReady, record.Kind == timeline.PodUnready:
			ready = record.Kind == timeline.PodReady
		}
	}
	return ready
}
