package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
)

// precedence orders the rules. Among those of one precedence, a pod's first rule that fits wins.
type precedence int

const (
	byFreeze   precedence = iota // the drill froze the pod
	byRestart                    // the pod's container was being restarted
	byNoPod                      // no pod could serve, so the request was lost wherever it went
	byPodState                   // the pod was starting or stopping
	byGuess                      // the pod's state fits only if the proxies lag more than was estimated
	precedences
)

// rule says which losses a cause can explain.
type rule struct {
	cause *instance
	pod   *Pod // nil if it holds for every pod
	fits  func(*loss) bool
}

// explain adds a rule for the losses of the cause's pod.
func (e *examination) explain(p precedence, cause *instance, fits func(*loss) bool) {
	e.rules[p] = append(e.rules[p], rule{cause: cause, pod: cause.pod, fits: fits})
}

// attribute gives every loss a cause.
func (e *examination) attribute() {
	for _, l := range e.losses {
		if cause := e.causeOf(l); cause != nil {
			cause.take(l)
		}
	}
	// No event explains the rest, so it is judged by when and where it was lost.
	e.blameService()
	e.blameNoRecovery()
	e.blameDependency()
	for _, start := range e.starts {
		e.blameColdStart(start)
	}
	e.blameCapacity()
	e.blameVersions()
	e.blameNothing()
}

// causeOf returns nil if no rule fits. If the pod is unknown and the states of two pods
// fit in different ways, it does not choose.
func (e *examination) causeOf(l *loss) *instance {
	for _, rules := range e.rules {
		var fitting []rule
		for _, r := range rules {
			applies := r.pod == nil || e.mayBeOf(l, r.pod)
			settled := slices.ContainsFunc(fitting, func(earlier rule) bool { return earlier.pod == r.pod })
			if applies && !settled && r.fits(l) {
				fitting = append(fitting, r)
			}
		}
		if len(fitting) == 0 {
			continue
		}
		if slices.ContainsFunc(fitting, func(r rule) bool { return r.cause.id != fitting[0].cause.id }) {
			l.ambiguous = true
			return nil
		}
		// Of several pods with the same fault, each is likely to have had its share.
		return slices.MinFunc(fitting, func(a, b rule) int { return len(a.cause.losses) - len(b.cause.losses) }).cause
	}
	return nil
}

// unblamed returns the losses that have no cause yet, and that a running process may have caused.
func unblamed(losses []*loss) []*loss {
	return pick.If(losses, func(l *loss) bool { return l.cause == nil && !l.ambiguous && l.is(whileRunning) })
}

// longestLull is how long a pod that fails its requests can go without losing one, at this rate.
func (e *examination) longestLull() time.Duration {
	const turns = 12
	perPod := e.Rate / 2 / float64(len(e.Pods)*load.Rarity(e.Tally.Paths))
	return max(time.Second, time.Duration(turns/2/perPod*float64(time.Second)))
}

// episodes splits losses wherever none was lost for a while.
func (e *examination) episodes(losses []*loss) (episodes [][]*loss) {
	lull, first := e.longestLull(), 0
	for i, l := range losses {
		if i+1 == len(losses) || losses[i+1].Sent.Sub(l.Sent) > lull {
			episodes, first = append(episodes, losses[first:i+1]), i+1
		}
	}
	return episodes
}

// enoughToTell is the fewest losses that make a pattern.
const enoughToTell = 3

func (e *examination) blameDependency() {
	if e.Away.From.IsZero() {
		return
	}
	fault := e.add(&instance{id: injected})
	for _, l := range e.losses {
		if l.cause == nil && l.Ended.After(e.Away.From) {
			fault.take(l)
		}
	}
}

func (e *examination) blameNothing() {
	rest := pick.If(e.losses, func(l *loss) bool { return l.cause == nil })
	if len(rest) == 0 {
		return
	}
	first := rest[0]
	request := fmt.Sprintf("request %s (%s), sent %s into the disruption",
		first.ID, first.Detail, timeline.Brief(first.Sent.Sub(e.Since)))
	cause := &instance{id: Unexplained, text: "nothing on the timeline accounts for " + request}
	switch {
	case first.ambiguous:
		cause.text = "two causes fit " + request + ", and this cluster does not say which pod got it"
	case first.pod != nil:
		cause.text = "nothing on the timeline of pod " + first.pod.Name + " accounts for " + request
	}
	if first.pod != nil && first.is(timedOut) {
		cause.remedy = "The pod was running and did not answer in time. If it is overloaded even with every " +
			"replica in service, add replicas or lower --rate. Each request's id was sent as X-Request-Id."
	}
	e.add(cause).take(rest...)
}
