package diagnose

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
)

// byPod groups losses by their pod, in the order of the pods' first losses. Unknown pods make one group.
func byPod(losses []*loss) (groups [][]*loss) {
	index := map[*Pod]int{}
	for _, l := range losses {
		at, known := index[l.pod]
		if !known {
			at, index[l.pod] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[at] = append(groups[at], l)
	}
	return groups
}

// fullStrength is how many pods are ready when none has been taken.
func (e *examination) fullStrength() int { return max(e.census[0].ready, e.Safeguards.Replicas) }

func (e *examination) shortages() []timeline.Interval {
	return e.periods(func(c census) bool { return c.ready < e.fullStrength() })
}

// examineSlowdown covers pods that went over MaxLatency, for a second or more, only once others had been taken.
func (e *examination) examineSlowdown() {
	for _, shortage := range e.shortages() {
		if e.Tally.Between(e.Tally.Start, shortage.From).Slowest > e.MaxLatency {
			return
		}
		var slowFor time.Duration
		for i, slice := range e.Tally.Slices {
			due := e.Tally.Start.Add(time.Duration(i) * load.SliceWidth)
			if shortage.Contains(due) && slice.Slowest > e.MaxLatency {
				slowFor += load.SliceWidth
			}
		}
		if slowFor >= time.Second {
			e.add(&instance{
				id: CapacityLost, always: true, tooSlow: true, began: shortage.From,
				remedy: e.capacityRemedy("Keep more pods in service"),
				text: fmt.Sprintf("while fewer than %d pods were ready, requests went over --max-latency for %s",
					e.fullStrength(), timeline.Brief(slowFor)),
			})
			return
		}
	}
}

// blameCapacity covers pods that began to fail while they carried the load of pods that had been taken.
func (e *examination) blameCapacity() {
	shortages := e.shortages()
	for _, losses := range byPod(unblamed(e.losses)) {
		if e.Traced && losses[0].pod == nil {
			continue
		}
		if len(shortages) > 0 && e.versionFailedBefore(losses[0].pod, shortages[0].From) {
			continue
		}
		var cause *instance
		for _, episode := range e.episodes(losses) {
			// Kept connections stay with the pod that took them, so its overload can outlast the shortage.
			at := slices.IndexFunc(shortages, func(shortage timeline.Interval) bool {
				return between(episode[0].Sent, shortage.From, shortage.To.Add(e.Lag+time.Second))
			})
			if cause == nil && at >= 0 && len(losses) >= enoughToTell && e.looksOverloaded(episode) {
				cause = e.add(e.capacityLost(episode[0], shortages[at]))
			}
			if cause != nil && e.looksOverloaded(episode) {
				cause.take(episode...)
			}
		}
	}
}

// versionFailedBefore reports whether, in an upgrade, running pods of this pod's version had failed requests by t.
func (e *examination) versionFailedBefore(pod *Pod, t time.Time) bool {
	if !e.Upgrade || pod == nil {
		return false
	}
	failed := pick.If(unblamed(e.losses), func(l *loss) bool {
		return l.pod != nil && l.pod.Revision == pod.Revision && l.Ended.Before(t)
	})
	return len(failed) >= enoughToTell
}

// looksOverloaded tells overload from a version that is broken, which fails in any way and whatever the load.
func (e *examination) looksOverloaded(episode []*loss) bool {
	first, last := episode[0], episode[len(episode)-1]
	otherErrors := pick.If(episode, func(l *loss) bool { return l.failure == errorAnswer && !saysBusy(l.Status) })
	if 2*len(otherErrors) > len(episode) {
		// A server that runs out of something may also answer 500. In a restart, nothing else has changed.
		serverErrors := !slices.ContainsFunc(otherErrors, func(l *loss) bool { return l.Status < 500 })
		if e.Upgrade || !serverErrors {
			return false
		}
	}
	if first.pod == nil || !e.Traced {
		return true
	}
	// An overloaded pod had worked, and goes on answering some requests unless its queue outgrows the timeout.
	worked := first.pod.answered(time.Time{}, first.Sent) > 0
	answersSome := first.pod.answered(first.Sent, last.Sent) > 0 || last.Sent.Sub(first.Sent) < time.Second
	stillWorks := answersSome || first.is(timedOut)
	return worked && stillWorks
}

// saysBusy reports whether a status is one that overload causes. A gRPC error comes with 200.
func saysBusy(status int) bool {
	return slices.Contains([]int{
		http.StatusOK, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
	}, status)
}

func (e *examination) capacityLost(first *loss, shortage timeline.Interval) *instance {
	full := e.fullStrength()
	fewest := full
	for _, c := range e.censusDuring(shortage) {
		if !c.at.After(first.Ended) {
			fewest = min(fewest, c.ready)
		}
	}
	who := "the others"
	cause := &instance{id: CapacityLost, remedy: e.capacityRemedy("Keep more pods in service")}
	if first.pod != nil {
		who = "pod " + first.pod.Name
		cause.pod, cause.container = first.pod, first.pod.Container
		cause.evidence = timeline.Interval{From: shortage.From, To: first.Ended}
	}
	cause.text = fmt.Sprintf("%s after the ready pods had fallen to %d of %d, %s began to fail under the load (%s)",
		timeline.Brief(first.Sent.Sub(shortage.From)), fewest, full, who, first.Detail)
	return cause
}
