package diagnose

import (
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

const (
	// slack allows for the time between an event and its record, or a request's start and its routing.
	slack = 200 * time.Millisecond
	// signalStamp allows for a signal being recorded just after it is sent, when the process may have acted on it.
	signalStamp = 20 * time.Millisecond
)

// run is one instance of one container of a pod.
type run struct {
	*timeline.ContainerRun
	pod *Pod
}

func happened(r timeline.Record) bool { return !r.Time.IsZero() }

func (p *Pod) runs() (runs []*run) {
	for _, r := range p.Runs() {
		runs = append(runs, &run{r, p})
	}
	return runs
}

func (r *run) serves() bool { return r.Container == r.pod.Container }

func (r *run) deleted() bool { return r.Stopping.Reason == timeline.StopDeleted }

func (r *run) killedByProbe() bool {
	return r.Stopping.Reason == timeline.StopLiveness || r.Stopping.Reason == timeline.StopStartup
}

// crashed reports an exit that nobody asked for. An init container's success is not one.
func (r *run) crashed() bool {
	meantToRun := r.Exit.ExitCode != 0 || r.serves() || !r.NextStart.IsZero()
	return happened(r.Exit) && !happened(r.Stopping) && meantToRun
}

func (r *run) hookOverran() bool {
	grace := r.Stopping.Duration
	return happened(r.Signal) && grace > slack && r.Signal.Time.Sub(r.Stopping.Time)-r.drainTime() >= grace-slack
}

// drainTime is how long safe traffic held the stop signal back after the hook.
func (r *run) drainTime() time.Duration {
	for _, record := range r.pod.Records {
		ofThisStop := record.Container == r.Container && !record.Time.Before(r.Stopping.Time)
		if ofThisStop && record.Kind == timeline.Drained {
			return record.Duration
		}
	}
	return 0
}

// hookFailed leaves out a hook that failed because its container was killed (HOOK-3), or exited under it.
func (r *run) hookFailed() bool {
	if r.exitedInHook() && r.Exit.Time.Before(r.HookFailed.Time.Add(slack)) {
		return false
	}
	return happened(r.HookFailed) && r.HookFailed.Time.Before(r.Stopping.Time.Add(r.Stopping.Duration-slack))
}

// passed reports whether this instance passed a probe of the given kind.
func (r *run) passed(probe string) bool {
	return slices.ContainsFunc(r.pod.Records, func(record timeline.Record) bool {
		ofThisRun := record.Container == r.Container && record.Attempt == r.Started.Attempt
		return ofThisRun && record.Kind == timeline.ProbePassed && record.Reason == probe
	})
}

// signalledAt is when the process was told to stop or, where that is unknown, the earliest that it can have been.
func (r *run) signalledAt() time.Time {
	if happened(r.Signal) {
		return r.Signal.Time
	}
	return r.Stopping.Time
}

func (r *run) signalName() string {
	if happened(r.Signal) {
		return r.Signal.Reason
	}
	return "its deletion"
}

// stoppedListeningAt returns the earliest that the container can have stopped taking connections,
// or zero if it has not.
func (r *run) stoppedListeningAt() time.Time {
	lastOpen, firstClosed := r.pod.portClosed()
	if !r.deleted() || !r.serves() || firstClosed.IsZero() {
		return r.Exit.Time
	}
	at := latest(lastOpen, r.Stopping.Time)
	if !firstClosed.Before(r.signalledAt()) {
		at = latest(at, r.signalledAt())
	}
	// If the node saw the exit between the two checks, that is the more exact time.
	if happened(r.Exit) && !r.Exit.Inferred && r.Exit.Time.Before(firstClosed) {
		return earliest(at, r.Exit.Time)
	}
	return at
}

// portOpened returns when the port was last seen closed and first seen open, from start on.
func (p *Pod) portOpened(start time.Time) (lastClosed, firstOpen time.Time) {
	for _, check := range p.Checks {
		if check.Ended.Before(start) {
			continue
		}
		if check.Open {
			return lastClosed, check.Ended
		}
		lastClosed = check.Began
	}
	return lastClosed, time.Time{}
}

// portClosed returns when the port was last seen open, and when it was first seen closed for good.
func (p *Pod) portClosed() (lastOpen, firstClosed time.Time) {
	for _, check := range slices.Backward(p.Checks) {
		if check.Open {
			return check.Began, firstClosed
		}
		firstClosed = check.Ended
	}
	return time.Time{}, firstClosed
}

func (p *Pod) finishedBy(t time.Time) bool {
	finished, ok := p.First(timeline.PodFinished, time.Time{})
	return ok && !finished.Time.After(t)
}

// answered counts the good answers to what the pod was given in [from, to).
func (p *Pod) answered(from, to time.Time) int {
	first, _ := slices.BinarySearchFunc(p.Answered, from, time.Time.Compare)
	end, _ := slices.BinarySearchFunc(p.Answered, to, time.Time.Compare)
	return max(end-first, 0)
}

// between reports whether t lies from one time to another, ends included.
func between(t, from, to time.Time) bool { return !t.Before(from) && !t.After(to) }

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func earliest(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
