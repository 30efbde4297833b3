package diagnose

import (
	"fmt"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

// examineLatency holds the requests of the disruption to MaxLatency. One that timed out took longer still.
func (e *examination) examineLatency() {
	if e.MaxLatency == 0 || e.Service == "" {
		return
	}
	if e.Scenario.Fault == BriefFreeze || e.Scenario.Fault == LastingFreeze {
		e.note("--max-latency does not apply to this scenario, since the frozen pod's requests must wait.")
		return
	}
	var worst load.Loss
	took := func(request load.Loss) time.Duration { return request.Ended.Sub(request.Sent) }
	for i, slice := range e.Tally.Slices {
		sent := e.Tally.Start.Add(time.Duration(i) * load.SliceWidth)
		if slice.Slowest > took(worst) && sent.Add(slice.Slowest+load.SliceWidth).After(e.Since) {
			worst = load.Loss{Sent: sent, Ended: sent.Add(slice.Slowest)}
		}
	}
	for _, loss := range e.Tally.Losses {
		if loss.Failure != load.NoConnection && took(loss) > took(worst) {
			worst = loss
		}
	}
	if took(worst) <= e.MaxLatency {
		return
	}
	text := fmt.Sprintf("a request sent %s after %s took %s, and --max-latency is %s",
		timeline.Brief(worst.Sent.Sub(e.Since)), e.Scenario.Began,
		timeline.Brief(took(worst)), timeline.Brief(e.MaxLatency))
	// The machine explains a slow request only if it had no CPU to spare for as long as the request was over the limit.
	var starved time.Duration
	for _, busy := range e.busy {
		starved += max(0, earliest(busy.To, worst.Ended).Sub(latest(busy.From, worst.Sent)))
	}
	if e.Scenario.Fault != DependencyFault && starved >= took(worst)-e.MaxLatency {
		e.Doubts = append(e.Doubts,
			text+", but this machine had no CPU to spare then; stop other work, or lower --rate")
		return
	}
	if e.Scenario.Fault != DependencyFault {
		e.examineSlowdown()
	}
	e.add(&instance{id: LatencyTooHigh, always: true, tooSlow: true, text: text})
}
