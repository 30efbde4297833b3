package diagnose

import (
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

const tooBusy = "this machine is too busy"

// busyTimes returns when the machine had no CPU to spare or sent requests late, in order and without overlaps.
func (o *Observation) busyTimes() (busy []timeline.Interval) {
	all := slices.Clone(o.CPUSaturated)
	for i, slice := range o.Tally.Slices {
		if slice.Late > 0 {
			due := o.Tally.Start.Add(time.Duration(i) * load.SliceWidth)
			all = append(all, timeline.Interval{From: due, To: due.Add(load.SliceWidth)})
		}
	}
	slices.SortFunc(all, func(a, b timeline.Interval) int { return a.From.Compare(b.From) })
	// The queues that built up take a moment to empty.
	const aftermath = 500 * time.Millisecond
	for _, next := range all {
		next.To = next.To.Add(aftermath)
		if last := len(busy) - 1; last >= 0 && !next.From.After(busy[last].To) {
			busy[last].To = latest(busy[last].To, next.To)
		} else {
			busy = append(busy, next)
		}
	}
	return busy
}

func (e *examination) busyDuring(from, to time.Time) bool {
	i := sort.Search(len(e.busy), func(i int) bool { return !e.busy[i].To.Before(from) })
	overlaps := i < len(e.busy) && !e.busy[i].From.After(to)
	return overlaps || e.behind
}

// starvedBefore reports whether programs on this machine could not keep time in the seconds before t.
// That is worse than having no CPU to spare.
func (e *examination) starvedBefore(t time.Time) bool {
	recent := e.Tally.Between(t.Add(-5*time.Second), t)
	return e.behind || recent.Late*5 > recent.Sent
}

// machineMayExplain reports whether a sound workload could have lost this request on a machine so busy.
// A refusal by a stopped pod, or an error from a broken one, is a fact on any machine.
func (e *examination) machineMayExplain(l *loss) bool {
	if !l.counts() || !e.busyDuring(l.Sent, l.Ended) {
		return false
	}
	// A pod that drains may wait only so long, and on a starved machine its requests take longer.
	if l.cause.drains && l.took() > 2*e.slowestPath() && e.starvedBefore(l.Ended) {
		return true
	}
	crossedSlowly := l.cause.closesIdle && l.kept && e.mayNotHaveArrived(l)
	return crossedSlowly || l.failure == timedOut || l.cause.routeRanLate || l.cause.checkOverdue ||
		l.cause.id == Unexplained || l.cause.id == CapacityLost
}

// mayNotHaveArrived reports whether a busy machine may have kept a request from its pod for as long as it took.
func (e *examination) mayNotHaveArrived(l *loss) bool {
	if !l.is(broken) || !e.busyDuring(l.Sent, l.Ended) {
		return false
	}
	delay := e.Tally.Between(l.Sent.Add(-time.Second), l.Ended.Add(time.Second)).Slowest - e.slowestPath()
	if !l.slowPath {
		delay = max(delay, time.Second)
	}
	return l.took() < crossing+delay
}

// certain reports whether a finding would stand on an idle machine too.
func (e *examination) certain(instances []*instance) bool {
	lost, suspect := 0, 0
	for _, in := range instances {
		switch {
		case in.harmless:
		case !in.needsCPU.IsZero() && e.starvedBefore(in.needsCPU):
		case in.always:
			return true
		default:
			lost += len(in.losses)
			suspect += len(pick.If(in.losses, e.machineMayExplain))
		}
	}
	// The machine's load is sampled, so a few of its victims fall between the samples.
	return (lost-suspect)*5 > lost
}

// allowForBusyMachine keeps a machine with no CPU to spare from being taken for a fault of the workload.
func (e *examination) allowForBusyMachine() {
	var doubtful []string
	for i := range e.Findings {
		if f := &e.Findings[i]; f.Severity == Error && !e.certain(f.instances) {
			f.Severity = Warning
			doubtful = append(doubtful, string(f.ID))
		}
	}
	suspects := len(pick.If(e.losses, e.machineMayExplain))
	switch {
	case len(doubtful) > 0 && !e.Failed():
		e.Doubts = append(e.Doubts, tooBusy+": it had no CPU to spare, which can cause "+
			strings.Join(doubtful, " and ")+" by itself; stop other work, or lower --rate")
	case len(doubtful) > 0:
		e.note("It may be that %s: it had no CPU to spare, which can cause %s by itself.",
			tooBusy, strings.Join(doubtful, " and "))
	case suspects > 0:
		e.note("It may be that %s: it had no CPU to spare when %s timed out or failed for no sure reason.",
			tooBusy, text.Count(suspects, "request"))
	}
}
