// Package timeskip keeps account of the time that a drill skipped, and puts it back into what the drill saw.
//
// A skip moves every wait that only evenkeel keeps forward by the same amount, while nothing else is pending.
// The clock itself does not move, so records and requests carry real times until they are stretched.
package timeskip

import (
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

// Skip is one jump forward.
type Skip struct {
	At time.Time
	By time.Duration
}

// Log lists skips, oldest first.
type Log []Skip

// After is how much was skipped after a real time.
func (l Log) After(t time.Time) (skipped time.Duration) {
	for _, skip := range l {
		if skip.At.After(t) {
			skipped += skip.By
		}
	}
	return skipped
}

// Total is how much was skipped in all.
func (l Log) Total() time.Duration { return l.After(time.Time{}) }

// Since is time.Since, with what was skipped.
func (l Log) Since(t time.Time) time.Duration { return time.Since(t) + l.After(t) }

// Time returns what the clock would have shown at a real time, had nothing been skipped. The zero time stays zero.
func (l Log) Time(t time.Time) time.Time {
	if t.IsZero() {
		return t
	}
	return t.Add(l.Total() - l.After(t))
}

// Times stretches each time.
func (l Log) Times(times []time.Time) []time.Time {
	stretched := make([]time.Time, len(times))
	for i, t := range times {
		stretched[i] = l.Time(t)
	}
	return stretched
}

// Span moves the two ends of something that kept its real length, such as a request. Both go with the anchor.
func (l Log) Span(other, anchor time.Time) (time.Time, time.Time) {
	moved := l.Time(anchor)
	return moved.Add(other.Sub(anchor)), moved
}

// Interval stretches an interval over the skips in it.
func (l Log) Interval(i timeline.Interval) timeline.Interval {
	return timeline.Interval{From: l.Time(i.From), To: l.Time(i.To)}
}

// Pod stretches a pod's records.
func (l Log) Pod(pod timeline.Pod) timeline.Pod {
	pod.Records = slices.Clone(pod.Records)
	for i := range pod.Records {
		pod.Records[i].Time = l.Time(pod.Records[i].Time)
	}
	return pod
}

// Tally stretches a load's account. No request was sent in the time that was skipped.
func (l Log) Tally(tally load.Tally) load.Tally {
	if len(l) == 0 {
		return tally
	}
	start := l.Time(tally.Start)
	var stretched []load.Slice
	for i, slice := range tally.Slices {
		due := l.Time(tally.Start.Add(time.Duration(i) * load.SliceWidth))
		gap := int(due.Sub(start)/load.SliceWidth) - len(stretched)
		stretched = append(stretched, make([]load.Slice, gap)...)
		stretched = append(stretched, slice)
	}
	tally.Start, tally.Slices = start, stretched
	tally.Losses, tally.Endings = slices.Clone(tally.Losses), slices.Clone(tally.Endings)
	for i := range tally.Losses {
		tally.Losses[i] = l.loss(tally.Losses[i])
	}
	for i := range tally.Endings {
		tally.Endings[i].Found = l.Time(tally.Endings[i].Found)
	}
	return tally
}

// loss keeps a request's length, and moves it with the moment that decided its fate. One that reached no server,
// or that nobody answered, was lost when it was routed. Any other was lost when it broke.
func (l Log) loss(loss load.Loss) load.Loss {
	unreached := loss.Delivery == timeline.Refused || loss.Delivery == timeline.NoPod
	if unreached || loss.Failure == load.TimedOut {
		loss.Ended, loss.Sent = l.Span(loss.Ended, loss.Sent)
	} else {
		loss.Sent, loss.Ended = l.Span(loss.Sent, loss.Ended)
	}
	return loss
}
