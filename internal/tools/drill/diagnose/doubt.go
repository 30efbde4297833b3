package diagnose

import (
	"fmt"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

// doubt lists what would make a pass false.
func (e *examination) doubt() {
	if t := e.Tally; t.Behind() {
		behind := fmt.Sprintf("the generator fell behind: of %d requests due, %d left late and %d never left",
			t.Sent()+t.Unsent, t.Late, t.Unsent)
		if e.Failed() {
			e.note("The counts are rough, because %s.", behind)
		} else {
			e.Doubts = append(e.Doubts, behind+"; lower --rate")
		}
	}
	if e.Failed() {
		return
	}
	if e.Scenario.ThroughCaller {
		e.doubtCalls()
		return
	}
	var original []*Pod
	for i := range e.Pods {
		if records := e.Pods[i].Records; len(records) > 0 && records[0].Time.Before(e.Since) {
			original = append(original, &e.Pods[i])
		}
	}
	for _, pod := range original {
		if e.disrupted(pod) && !e.sawTraffic(pod, len(original)) {
			e.Doubts = append(e.Doubts, "pod "+pod.Name+
				" was disrupted but saw no traffic; check that the load reaches every replica, or raise --rate")
			return
		}
	}
	e.doubtManners()
	if len(e.exposed) > 0 && e.countedLosses() == 0 {
		e.Doubts = append(e.Doubts, e.exposed[0].text+", but no connection arrived in that time; raise --rate")
	}
}

// doubtCalls tells a caller that makes up for a failed call from one that had luck.
func (e *examination) doubtCalls() {
	switch {
	case e.countedLosses() > 0:
	case e.FailedCalls > 0:
		e.note("The caller lost no request, though %s to its dependency failed.",
			text.Count(e.FailedCalls, "connection"))
	case len(e.exposed) > 0:
		e.Doubts = append(e.Doubts, e.exposed[0].text+", but the caller made no connection to it in that time, "+
			"which may be luck; raise --rate")
	}
}

func (e *examination) disrupted(pod *Pod) bool {
	_, deleted := pod.First(timeline.PodDeleted, e.Since)
	_, frozen := pod.First(timeline.FaultSet, e.Since)
	return deleted || frozen || e.Scenario.Fault == DependencyFault
}

func (e *examination) sawTraffic(pod *Pod, replicas int) bool {
	if pod.Served >= 0 {
		return pod.Served > 0
	}
	// With this many new connections to each pod, random balancing is all but sure to have given it one.
	const enough = 5
	until := e.routedUntil(pod, e.Since.Add(-slack))
	return !until.IsZero() && e.Tally.Between(e.Tally.Start, until).Sent/2/replicas >= enough
}
