package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

// weight says how strongly the timeline ties a loss to a hazard. The heaviest that fits wins.
type weight int

const (
	remote   weight = iota // nothing else fits
	possible               // the pod may have been unable to answer
	certain                // the pod was seen to be unable to answer
	direct                 // the request itself was seen to end with the cause
)

// hazard is a stretch of time in which a cause could lose requests.
type hazard struct {
	cause    *instance
	weight   weight
	from, to time.Time
	fits     func(load.Loss) bool // nil fits all
	// stretch moves to past each loss that the hazard takes, for a fault that lasts as long as its losses do.
	stretch time.Duration
}

// A request is stamped before the proxy picks its pod, and on a busy machine well before.
const (
	slack    = 200 * time.Millisecond
	queueing = time.Second
)

func (h *hazard) covers(loss load.Loss) bool {
	if loss.Pod != "" && h.cause.pod != nil && loss.Pod != h.cause.pod.Name {
		return false
	}
	begun := !loss.Ended.Before(h.from.Add(-slack)) && (h.weight == direct || !loss.Sent.Before(h.from.Add(-queueing)))
	return begun && !loss.Sent.After(h.to.Add(slack)) && (h.fits == nil || h.fits(loss))
}

// attribute puts each loss down to one hazard, and returns those that fit none.
// The load does not know which pod a lost request went to, so hazards of equal weight share alike.
func attribute(losses []load.Loss, hazards []*hazard) (unexplained []load.Loss) {
	losses = slices.SortedFunc(slices.Values(losses), func(a, b load.Loss) int { return a.Sent.Compare(b.Sent) })
	stretched := map[*hazard][]load.Loss{}
	for _, loss := range losses {
		var best *hazard
		for _, h := range hazards {
			if h.covers(loss) &&
				(best == nil || h.weight > best.weight || h.weight == best.weight && h.cause.lost < best.cause.lost) {
				best = h
			}
		}
		if best == nil {
			unexplained = append(unexplained, loss)
			continue
		}
		best.cause.lost++
		if best.stretch > 0 {
			stretched[best] = append(stretched[best], loss)
			for _, h := range hazards {
				if h.stretch > 0 && h.covers(loss) {
					h.to = latest(h.to, loss.Sent.Add(h.stretch))
				}
			}
		}
	}
	// A pod that is not warm fails every request that it gets. A stray loss near its start is chance.
	const least = 3
	total := 0
	for _, taken := range stretched {
		total += len(taken)
	}
	for _, h := range hazards {
		if total < least {
			h.cause.lost -= len(stretched[h])
			unexplained = append(unexplained, stretched[h]...)
		}
	}
	return unexplained
}

func unexplainedCause(losses []load.Loss, since time.Time) *instance {
	first := losses[0]
	return &instance{
		id: Unexplained, lost: len(losses), victims: "request",
		text: fmt.Sprintf("nothing on the timeline accounts for request %s (%s), sent %s into the disruption",
			first.ID, first.Detail, timeline.Brief(first.Sent.Sub(since))),
	}
}

// routed reports whether a loss can be that of a request which had just been routed. An
// Ingress routes each request afresh, and turns a failure behind it into a status.
func routed(loss load.Loss) bool { return !loss.Reused || loss.Failure == load.BadStatus }
