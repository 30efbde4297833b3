package diagnose

import (
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

// examineCapacity finds the lowest ready count, and the times when no pod could take a connection.
func (e *examination) examineCapacity(runs []*run) {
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
		if deaf := r.deaf(); r.serves() && !deaf.IsZero() {
			down[r.pod] = append(down[r.pod], timeline.Interval{From: deaf, To: r.NextStart})
			moments = append(moments, deaf)
		}
	}
	moments = slices.DeleteFunc(moments, func(t time.Time) bool { return t.Before(e.Since) || t.After(e.Until) })
	slices.SortFunc(moments, time.Time.Compare)

	e.LowestReady = len(e.Pods)
	var gaps []timeline.Interval
	for _, moment := range moments {
		t := moment.Add(time.Nanosecond) // the state that the moment leads to
		holds := func(i timeline.Interval) bool { return i.Contains(t) }
		ready, able := 0, 0
		for i := range e.Pods {
			isReady := slices.ContainsFunc(spans[i], func(s timeline.Span) bool {
				return s.State == timeline.Ready && s.Contains(t)
			})
			if isReady {
				ready++
			}
			if (isReady || slices.ContainsFunc(routes[i], holds)) && !slices.ContainsFunc(down[&e.Pods[i]], holds) {
				able++
			}
		}
		e.LowestReady = min(e.LowestReady, ready)
		if open := len(gaps) > 0 && gaps[len(gaps)-1].To.IsZero(); able == 0 && !open {
			gaps = append(gaps, timeline.Interval{From: moment})
		} else if able > 0 && open {
			gaps[len(gaps)-1].To = moment
		}
	}

	for _, gap := range gaps {
		to := e.end(gap.To)
		cause := &instance{
			id: NoReadyPods, victims: "request",
			text: "no pod was ready for " + timeline.Brief(to.Sub(gap.From)) + ", from " +
				timeline.Brief(gap.From.Sub(e.Since)) + " after " + e.Scenario.Began,
			always: e.Scenario.NeedsReadyPod,
		}
		if e.Inferred {
			to = to.Add(e.Lag)
		}
		e.hazard(hazard{cause: e.add(cause), weight: certain, from: gap.From, to: to, fits: routed})
	}
	if e.LowestReady == 0 && len(gaps) == 0 && e.Scenario.NoteIfNoneReady != "" && e.Service != "" {
		e.note("%s", e.Scenario.NoteIfNoneReady)
	}
}
