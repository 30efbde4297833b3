package lanes

import (
	"slices"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

// The states that are drawn besides a timeline's own.
const (
	failing timeline.State = "failing"
	unknown timeline.State = "unknown"
)

// IsFailure reports whether a container that waits for this reason is kept from running, and is not just on its way.
func IsFailure(waitingReason string) bool {
	return !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waitingReason)
}

// spansOf gives a pod's states in the order of drawing: a later one covers an earlier one.
func spansOf(pod timeline.Pod, statesUnknown bool) []timeline.Span {
	if statesUnknown && len(pod.Records) > 0 {
		known := timeline.Interval{From: pod.Records[0].Time, To: pod.Records[len(pod.Records)-1].Time}
		return []timeline.Span{{Interval: known, State: unknown}}
	}
	return append(pod.Spans(), failures(pod)...)
}

// failures are the times in which one of a pod's containers could not run.
func failures(pod timeline.Pod) (spans []timeline.Span) {
	open := map[string]int{} // the index of each container's unfinished span
	for _, record := range pod.Records {
		index, isOpen := open[record.Container]
		waits := record.Kind == timeline.ContainerWaiting
		switch {
		case record.Kind == timeline.PodDeleted || record.Kind == timeline.PodFinished:
			for _, i := range open {
				spans[i].To = record.Time
			}
			return spans
		case waits && IsFailure(record.Reason):
			if !isOpen {
				open[record.Container] = len(spans)
				spans = append(spans, timeline.Span{Interval: timeline.Interval{From: record.Time}, State: failing})
			}
		case isOpen && record.Kind == timeline.ContainerStarted:
			spans[index].To = record.Time
			delete(open, record.Container)
		}
	}
	return spans
}
