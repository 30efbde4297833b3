package diagnose

import (
	"slices"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

const tooBusy = "this machine is too busy"

func (o *Observation) crowdedDuring(loss load.Loss) bool {
	return slices.ContainsFunc(o.CPUSaturated, func(i timeline.Interval) bool {
		return !i.From.After(loss.Ended) && !i.To.Before(loss.Sent)
	})
}

// allowForCrowding keeps a machine with no processor to spare from being taken for a fault of the workload.
// Pods there answer late, and the timeline's moments drift apart.
func (e *examination) allowForCrowding(unexplained []load.Loss) {
	suspects := 0
	for _, loss := range e.Tally.Losses {
		if e.crowdedDuring(loss) &&
			(loss.Failure == load.TimedOut && e.Injected == 0 || slices.Contains(unexplained, loss)) {
			suspects++
		}
	}
	if suspects == 0 {
		return
	}
	failsAnyway := slices.ContainsFunc(e.Findings, func(f Finding) bool {
		return f.Severity == Error && f.ID != Unexplained
	}) ||
		slices.ContainsFunc(unexplained, func(loss load.Loss) bool { return !e.crowdedDuring(loss) })
	if e.Failed() && !failsAnyway {
		e.Doubts = append(e.Doubts,
			tooBusy+": "+text.Count(suspects, "request")+
				" failed for no other reason while it had no CPU to spare; stop other work, or lower --rate")
		return
	}
	e.note("It may be that %s: it had no CPU to spare when %s timed out or failed for no known reason.",
		tooBusy, text.Count(suspects, "request"))
}
