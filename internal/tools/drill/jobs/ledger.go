package jobs

import (
	"slices"
	"time"
)

// Job is what is known of one job.
type Job struct {
	ID string
	// Enqueued is when its command began, and Accepted when that had ended.
	Enqueued, Accepted time.Time
	// Unfinished is the last time at which it was known not to be done. Done is when it was first seen done.
	Unfinished, Done time.Time
	// Times counts how often it was done.
	Times int
	// Held is set if the queue still listed it at the end.
	Held bool
}

// Ledger accounts for the jobs of one scenario.
type Ledger struct {
	// Jobs are in the order in which they were enqueued.
	Jobs []Job
	// Takes is the longest that a job took when none was ahead of it.
	Takes time.Duration
	// Waited is how long the queue was given to hand out abandoned jobs again. It is 0 if the queue itself was asked.
	Waited time.Duration
	// Doubt says why the jobs that are not done cannot be called lost, or is empty.
	Doubt            string
	ForbidDuplicates bool
}

// Counts are a Ledger's totals. Each job is in one of Done, Lost, Waiting and Unknown.
type Counts struct {
	Enqueued int `json:"enqueued"`
	Done     int `json:"done"`
	Lost     int `json:"lost"`
	// DoneTwice counts those of Done that were done more than once.
	DoneTwice int `json:"doneTwice"`
	Waiting   int `json:"waiting,omitempty"`
	Unknown   int `json:"unknown,omitempty"`
}

func (l *Ledger) where(wanted func(Job) bool) []Job {
	return slices.DeleteFunc(slices.Clone(l.Jobs), func(job Job) bool { return !wanted(job) })
}

// Lost lists the jobs that were never done, and that the queue no longer has.
func (l *Ledger) Lost() []Job {
	return l.where(func(job Job) bool { return job.Times == 0 && !job.Held && l.Doubt == "" })
}

// Repeated lists the jobs that were done more than once.
func (l *Ledger) Repeated() []Job { return l.where(func(job Job) bool { return job.Times > 1 }) }

// Count adds the jobs up.
func (l *Ledger) Count() Counts {
	c := Counts{Enqueued: len(l.Jobs), Lost: len(l.Lost()), DoneTwice: len(l.Repeated())}
	c.Done = len(l.where(func(job Job) bool { return job.Times > 0 }))
	c.Waiting = len(l.where(func(job Job) bool { return job.Times == 0 && job.Held }))
	c.Unknown = c.Enqueued - c.Done - c.Lost - c.Waiting
	return c
}

// BusyAt reports whether the workers had more work than they could take at t. That is so if a job that was in
// the queue by then finished too late to have been begun.
func (l *Ledger) BusyAt(t time.Time) bool {
	return slices.ContainsFunc(l.Jobs, func(job Job) bool {
		return job.Times > 0 && job.Accepted.Before(t) && job.Unfinished.Sub(t) > l.Takes
	})
}

// InHand bounds the time in which a worker can have held a job that was not finished in its turn.
func (l *Ledger) InHand(job Job) (from, to time.Time) {
	// A worker that fetches ahead holds a job for as long as any job waited.
	longest := l.Takes
	for _, other := range l.Jobs {
		if other.Times == 1 {
			longest = max(longest, other.Done.Sub(other.Enqueued))
		}
	}
	return job.Enqueued, job.Accepted.Add(longest + l.Takes)
}

// Turn estimates when a job was taken from the queue, from when the first of those behind it was done.
func (l *Ledger) Turn(job Job) time.Time {
	var first time.Time
	for _, other := range l.Jobs {
		if other.Times == 0 || !other.Enqueued.After(job.Enqueued) {
			continue
		}
		if first.IsZero() || other.Done.Before(first) {
			first = other.Done
		}
	}
	if first.IsZero() {
		return job.Accepted
	}
	return first.Add(-l.Takes)
}
