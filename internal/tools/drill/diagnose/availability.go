package diagnose

import (
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
)

// census counts the pods from one moment until the next census.
type census struct {
	at time.Time
	// able counts those that could take a connection, which a terminating pod may still do.
	ready, able int
	// unready counts those that a probe or a restart had taken out of service.
	unready int
}

func (e *examination) takeCensus(runs []*run) (all []census) {
	moments := []time.Time{e.Since}
	spans, routes := make([][]timeline.Span, len(e.Pods)), make([][]timeline.Interval, len(e.Pods))
	for i, pod := range e.Pods {
		spans[i], routes[i] = pod.Spans(), pod.Routes(e.Service)
		for _, record := range pod.Records {
			moments = append(moments, record.Time)
		}
	}
	down := map[*Pod][]timeline.Interval{}
	for _, r := range runs {
		if closed := r.stoppedListeningAt(); r.serves() && !closed.IsZero() {
			down[r.pod] = append(down[r.pod], timeline.Interval{From: closed, To: r.NextStart})
			moments = append(moments, closed)
		}
	}
	moments = pick.If(moments, func(t time.Time) bool { return between(t, e.Since, e.Until) })
	slices.SortFunc(moments, time.Time.Compare)

	for _, moment := range moments {
		t := moment.Add(time.Nanosecond) // the state that the moment leads to
		holds := func(i timeline.Interval) bool { return i.Contains(t) }
		c := census{at: moment}
		for i := range e.Pods {
			in := func(state timeline.State) bool {
				return slices.ContainsFunc(spans[i], func(s timeline.Span) bool {
					return s.State == state && s.Contains(t)
				})
			}
			if in(timeline.Ready) {
				c.ready++
			}
			if in(timeline.Unready) {
				c.unready++
			}
			offered := in(timeline.Ready) || slices.ContainsFunc(routes[i], holds)
			if offered && !slices.ContainsFunc(down[&e.Pods[i]], holds) {
				c.able++
			}
		}
		all = append(all, c)
	}
	return all
}

// periods returns the stretches of time in which the census met a condition.
func (e *examination) periods(holds func(census) bool) (periods []timeline.Interval) {
	open := false
	for _, c := range e.census {
		switch {
		case holds(c) && !open:
			periods = append(periods, timeline.Interval{From: c.at, To: e.Until})
		case !holds(c) && open:
			periods[len(periods)-1].To = c.at
		}
		open = holds(c)
	}
	return periods
}

// censusDuring returns the counts that began in an interval.
func (e *examination) censusDuring(period timeline.Interval) []census {
	return pick.If(e.census, func(c census) bool { return period.Contains(c.at) })
}

// outage is a time when no pod was ready.
type outage struct {
	timeline.Interval
	cause *instance
}

// examineAvailability finds the lowest ready count, and the times when no pod could take a connection.
func (e *examination) examineAvailability() {
	e.LowestReady = len(e.Pods)
	for _, c := range e.census {
		e.LowestReady = min(e.LowestReady, c.ready)
	}
	gaps := e.periods(func(c census) bool { return c.able == 0 })
	for _, gap := range gaps {
		cause := e.noReadyPods(gap)
		cause.always = e.Scenario.NeedsReadyPod
		e.explain(byNoPod, cause, func(l *loss) bool {
			// The Service opens a moment after its first pod is ready, and on a busy machine a while after.
			margin := slack + e.unseenRouting()
			if l.failure == noEndpoint {
				margin += time.Second
			} else if l.pod != nil && l.Ended.After(gap.To) {
				return false
			}
			return l.is(noEndpoint|refused) && l.during(gap.From.Add(-slack), gap.To.Add(margin))
		})
		e.outages = append(e.outages, outage{gap, cause})
	}
	if e.LowestReady == 0 && len(gaps) == 0 && e.Scenario.NoteIfNoneReady != "" && e.Service != "" {
		e.note("%s", e.Scenario.NoteIfNoneReady)
	}
}

func (e *examination) noReadyPods(period timeline.Interval) *instance {
	cause := e.add(&instance{
		id: NoReadyPods, began: period.From, remedy: e.capacityRemedy("Keep a replica in service"),
		text: "no pod was ready for " + timeline.Brief(period.To.Sub(period.From)) + ", from " +
			timeline.Brief(period.From.Sub(e.Since)) + " after " + e.Scenario.Began,
	})
	byProbes := slices.ContainsFunc(e.censusDuring(period), func(c census) bool { return c.unready > 0 })
	switch {
	case e.Scenario.Fault == DependencyFault:
		cause.remedy = sharedReadinessRemedy
	case byProbes && e.Safeguards.Replicas > 1:
		cause.remedy = "The pods that were left turned unready. Their timelines say which probe failed, or why " +
			"they were restarted."
	}
	if byProbes && e.Scenario.Fault != DependencyFault {
		cause.needsCPU = period.From
	}
	return cause
}

// keptAsLastResort returns the cause to blame if a pod that outlasted the endpoint lag was still routed to
// because no other was ready (EP-4). No preStop sleep is sure to be long enough then.
func (e *examination) keptAsLastResort(r *run, closed time.Time) *instance {
	if closed.Before(r.Stopping.Time.Add(e.Lag)) {
		return nil
	}
	for _, period := range e.periods(func(c census) bool { return c.ready == 0 }) {
		if period.From.After(closed) || period.To.Add(e.Lag+slack).Before(closed) {
			continue
		}
		for _, o := range e.outages {
			if period.Contains(o.From) {
				return o.cause
			}
		}
		return e.noReadyPods(period)
	}
	return nil
}
