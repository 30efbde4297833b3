package diagnose

import (
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
)

// start is a new server that the Service began to route to.
type start struct {
	*run
	// routed is when it began to get requests, and listening when it was first able to take one.
	routed, listening time.Time
	// until is when it got no more.
	until time.Time
}

// examineStart covers a new container that is routed to before it listens.
func (e *examination) examineStart(r *run) {
	routes := r.pod.Routes(e.Service)
	at := slices.IndexFunc(routes, func(route timeline.Interval) bool { return e.end(route.To).After(r.Started.Time) })
	if at < 0 {
		return
	}
	routed, exit := latest(routes[at].From, r.Started.Time), e.end(r.Exit.Time)
	if routed.After(exit) {
		return
	}
	lastClosed, firstOpen := r.pod.portOpened(r.Started.Time)
	s := start{
		run: r, routed: routed, listening: latest(routed, firstOpen), until: earliest(e.end(routes[at].To), exit),
	}

	until := earliest(e.end(firstOpen), exit)
	seenClosed := lastClosed.After(routed)
	switch {
	case e.Traced && len(r.pod.Checks) == 0:
		// The pod cannot be reached from here, but its first good answer shows that it listened.
		if i := slices.IndexFunc(r.pod.Answered, routed.Before); i >= 0 {
			until = earliest(until, r.pod.Answered[i])
		}
		if happened(r.Stopping) {
			until = earliest(until, r.Stopping.Time)
		}
	case !e.Traced && !seenClosed:
		e.starts = append(e.starts, s)
		return
	}
	s.listening = latest(routed, until)
	e.starts = append(e.starts, s)
	cause := e.add(r.instance(NotReadyWhenRouted, "was counted ready and routed to for %s before it listened",
		timeline.Brief(until.Sub(routed))))
	cause.victims, cause.evidence.To, cause.remedy = "connection", until, readinessRemedy(r)
	e.explain(byPodState, cause, func(l *loss) bool { return l.is(refused) && l.during(routed.Add(-slack), until) })
}

// blameColdStart covers a new container that fails from its first request on, and then stops failing.
func (e *examination) blameColdStart(s start) {
	losses := pick.If(e.lossesOf(s.pod), func(l *loss) bool {
		// Where the port cannot be checked and the pod is unknown, a refusal may be this pod's.
		unchecked := l.is(refused) && !e.Traced && len(s.pod.Checks) == 0
		possible := l.is(whileRunning) || unchecked
		return possible && l.cause == nil && !l.ambiguous && l.during(s.routed.Add(-slack), e.end(s.Exit.Time))
	})
	if len(losses) == 0 {
		return
	}
	cold := e.episodes(losses)[0]
	first, last := cold[0], cold[len(cold)-1]
	lull := e.longestLull() + e.clockError()
	if first.Sent.After(s.listening.Add(lull)) || !e.warmedUp(s, cold) {
		return
	}
	howLong := "from then on"
	if last.Sent.Add(lull).Before(s.until) || s.pod.answered(last.Sent, s.until) > 0 {
		howLong = "for " + timeline.Brief(last.Sent.Sub(s.routed)) + ", until it had warmed up"
	}
	cause := e.add(s.instance(NotReadyWhenRouted,
		"was counted ready and routed to %s after it started, and requests failed %s",
		timeline.Brief(s.routed.Sub(s.Started.Time)), howLong))
	cause.evidence.To, cause.remedy = s.listening.Add(slack), readinessRemedy(s.run)
	if sibling := s.siblingJustStartedAt(last.Sent); sibling != nil {
		cause.harmless = true
		cause.text += ", just as its container " + sibling.Container + " started"
		cause.remedy = "Kubernetes seldom routes to a pod this soon, so this does not fail the drill. If " +
			s.Container + " needs " + sibling.Container + ", give " + sibling.Container + " a readiness probe too."
	}
	cause.take(cold...)
}

// siblingJustStartedAt returns another container of the pod that was in its first moments at t, or nil.
// Whether a request comes in those moments is luck, and a kubelet takes longer than that to report a pod ready.
func (s start) siblingJustStartedAt(t time.Time) *run {
	const firstMoments = 500 * time.Millisecond
	for _, r := range s.pod.runs() {
		stays := !happened(r.Exit) || r.deleted()
		if !r.serves() && stays && between(t, r.Started.Time, r.Started.Time.Add(firstMoments)) {
			return r
		}
	}
	return nil
}

// warmedUp reports whether an episode of losses looks like a pod's warming up, and not like chance,
// overload or a broken version.
func (e *examination) warmedUp(s start, cold []*loss) bool {
	first, last := cold[0], cold[len(cold)-1]
	// With one path, a pod that is not warm answers nothing. In a mix, it may fail only some paths.
	if e.Traced && len(e.Tally.Paths) <= 1 {
		if s.pod.answered(s.routed, last.Sent) > len(cold)/10 {
			return false
		}
		if s.pod.answered(last.Sent, s.until) > 0 {
			return true
		}
		// A restart brings the version that worked a moment ago, so it can only be slow to get going.
		return !e.Upgrade && len(cold) >= enoughToTell
	}
	if len(cold) < enoughToTell || e.failingBefore(s.pod, s.routed.Add(-e.clockError())) {
		return false
	}
	if s.pod.answered(s.routed, first.Sent) > enoughToTell*load.Rarity(e.Tally.Paths) {
		return false
	}
	return !e.Upgrade || last.Sent.Add(e.longestLull()).Before(s.until)
}
