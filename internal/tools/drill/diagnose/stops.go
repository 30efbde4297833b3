package diagnose

import (
	"slices"
	"strings"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

// examineDeletion looks at how one container of a deleted pod stopped.
func (e *examination) examineDeletion(r *run) {
	if r.crashedInHook() {
		e.examineCrashInHook(r)
		return
	}
	var killed *instance
	switch {
	case happened(r.Kill):
		killed = e.add(e.whyKilled(r).regardless())
		killed.badStop = true
	case happened(r.Exit) && r.Exit.ExitCode != 0 && e.Service == "":
		e.add(r.instance(UncleanExit, "exited with code %d, %s after it was told to stop",
			r.Exit.ExitCode, timeline.Brief(r.Exit.Time.Sub(r.signalledAt()))).regardless()).badStop = true
	case r.hookOverran():
		e.add(r.instance(GraceTooShort,
			"spent its whole grace period of %s in its preStop hook, and escaped SIGKILL only by stopping at once",
			timeline.Brief(r.Stopping.Duration)).regardless()).harmless = true
	}
	// A kill stays a finding of its own, since programs rely on the id signal-ignored.
	if child := notForwarded(r); child != nil {
		killed = e.add(child)
	}
	if child := e.examineKilledChild(r); child != nil {
		killed = child
	}
	if r.hookFailed() {
		e.add(r.instance(PreStopFailed, "had its preStop hook fail after %s%s",
			timeline.Brief(r.HookFailed.Time.Sub(r.Stopping.Time)),
			quote(hookError(r.HookFailed.Message))).regardless())
	}
	if r.serves() && e.Service != "" {
		e.examineSiblings(r)
		e.examineOpenConnections(r, killed)
		e.examineStaleRoute(r)
	}
}

// hookError drops the kubelet's long preamble, which would crowd out the reason.
func hookError(message string) string {
	if _, reason, found := strings.Cut(message, " failed - error: "); found {
		return reason
	}
	return message
}

// whyKilled tells a process that was too slow to stop from one that never began to.
func (e *examination) whyKilled(r *run) *instance {
	grace, left := timeline.Brief(r.Stopping.Duration), timeline.Brief(r.Kill.Time.Sub(r.signalledAt()))
	neverSignalled := !happened(r.Signal) && happened(r.HookFailed)
	switch {
	case r.hookOverran() || neverSignalled:
		return r.instance(GraceTooShort,
			"spent its whole grace period of %s in its preStop hook, and was killed", grace)
	case e.Jobs != nil && r.Kill.Time.Sub(r.signalledAt()) < e.Jobs.Takes:
		return r.instance(GraceTooShort, "was killed %s after %s, and a job takes up to %s",
			left, r.signalName(), timeline.Brief(e.Jobs.Takes))
	case !e.beganToStop(r):
		cause := r.instance(SignalIgnored, "showed no sign of stopping in the %s after %s, and was killed",
			left, r.signalName())
		cause.remedy = handlerRemedy(r)
		return cause
	case e.keptConnectionsUntilKilled(r):
		cause := r.instance(KeepAliveClosed,
			"stopped listening on %s, but left its %s open until it was killed %s later",
			r.signalName(), e.keptConnections(), left)
		cause.remedy = "On the stop signal, the application must " + e.goodbye() +
			". Clients do not leave by themselves, so no grace period is long enough."
		return cause
	default:
		cause := r.instance(GraceTooShort,
			"began to shut down on %s, but was killed %s later, at the end of its grace period of %s",
			r.signalName(), left, grace)
		cause.needsCPU = r.Kill.Time
		return cause
	}
}

// beganToStop reports a sign of life after the signal: a closed port, or a new kind of log line.
func (e *examination) beganToStop(r *run) bool {
	const noticeably = 500 * time.Millisecond
	_, closed := r.pod.portClosed()
	graceEnd := earliest(r.Kill.Time, r.Stopping.Time.Add(r.Stopping.Duration))
	closedPort := r.serves() && !closed.IsZero() && closed.Before(graceEnd.Add(-noticeably))
	justAfter := timeline.Interval{
		From: r.signalledAt().Add(-signalStamp), To: r.signalledAt().Add(time.Second + e.clockError()),
	}
	return closedPort || slices.ContainsFunc(r.pod.NewLogLinesAt, justAfter.Contains)
}

// examineStaleRoute covers what is newly routed to a pod that has begun to stop.
func (e *examination) examineStaleRoute(r *run) {
	closed, signal := r.stoppedListeningAt(), r.signalledAt()
	if !closed.IsZero() {
		e.survivedFor(closed.Sub(r.Stopping.Time))
		e.examineRefusals(r, closed)
	}
	until := e.routedUntil(r.pod, signal)
	if until.IsZero() {
		return
	}
	// A pod can turn requests away before it is seen to stop listening.
	cause := e.staleRouteCause(r, until, "was routed to for %s after %s, while it was shutting down",
		timeline.Brief(until.Sub(signal)), r.signalName())
	var ways failure
	if !e.failingAnyway(r.pod, signal) {
		ways = broken | timedOut | errorAnswer
	}
	mayRefuse := e.Traced || len(r.pod.Checks) == 0
	if mayRefuse && !e.serviceMissesPort() {
		ways |= refused
	}
	e.explain(byPodState, cause, func(l *loss) bool {
		// On a busy machine a connection can reach its pod long after it was sent.
		sentSince := l.failure == refused || !l.Sent.Before(signal.Add(-slack))
		return l.is(ways) && !l.kept && sentSince && l.during(signal.Add(-signalStamp), until.Add(slack))
	})
}

// survivedFor takes in how long one deleted pod went on taking connections.
func (e *examination) survivedFor(margin time.Duration) {
	if e.SurvivesLag == nil || margin < *e.SurvivesLag {
		e.SurvivesLag = &margin
	}
}

// examineRefusals covers new connections from when the pod stopped listening.
func (e *examination) examineRefusals(r *run, closed time.Time) {
	did, after := "stopped listening", closed.Sub(r.signalledAt())
	if !e.Inferred && happened(r.Exit) && r.Exit.Time.Sub(closed) < slack {
		did, after = "exited", r.Exit.Time.Sub(r.signalledAt())
	}
	event := r.signalName()
	if closed.Before(r.signalledAt()) {
		event, after = "its deletion", closed.Sub(r.Stopping.Time)
	}
	what := did + " " + timeline.Brief(after) + " after " + event
	// A connection that waits to be accepted when the port closes is reset.
	failing := e.Traced && e.failingAnyway(r.pod, closed.Add(-slack))
	refusedBefore := func(until time.Time) func(*loss) bool {
		return func(l *loss) bool {
			arrivedLate := !l.Sent.Before(closed.Add(-slack)) || e.mayNotHaveArrived(l)
			waiting := l.is(broken) && !l.kept && arrivedLate && !failing
			turnedAway := l.is(refused) || waiting
			early := !e.Traced && l.Sent.Before(closed.Add(-time.Second))
			return turnedAway && !early && l.during(closed.Add(-slack), until.Add(slack))
		}
	}
	until := e.routedUntil(r.pod, closed.Add(-signalStamp))
	if until.IsZero() {
		if e.Inferred {
			const longestUnseenLag = 10 * time.Second
			cause := e.staleRouteCause(r, closed, "%s, and connections failed as if it were still routed to", what)
			e.explain(byGuess, cause, refusedBefore(closed.Add(longestUnseenLag)))
		}
		return
	}
	if outage := e.keptAsLastResort(r, closed); outage != nil {
		fits := refusedBefore(until)
		wasRefused := func(l *loss) bool { return l.is(refused) && fits(l) }
		e.rules[byNoPod] = append(e.rules[byNoPod], rule{cause: outage, pod: r.pod, fits: wasRefused})
		// A connection that the pod accepted may have been cut in flight, and that rule comes first.
		e.rules[byPodState] = append(e.rules[byPodState], rule{cause: outage, pod: r.pod, fits: fits})
		return
	}
	var cause *instance
	if e.Inferred {
		cause = e.staleRouteCause(r, until, "%s, before the proxies had dropped its endpoint", what)
	} else {
		cause = e.staleRouteCause(r, until, "%s and was routed to for %s more", what, timeline.Brief(until.Sub(closed)))
	}
	if !e.Inferred && until.Sub(closed) > slack {
		cause.stale = timeline.Interval{From: closed, To: until}
		e.exposed = append(e.exposed, cause)
	}
	cause.victims = "connection"
	e.explain(byPodState, cause, refusedBefore(until))
}

func (e *examination) staleRouteCause(r *run, routedUntil time.Time, format string, args ...any) *instance {
	cause := e.add(r.instance(StoppedWhileRouted, format, args...))
	cause.remedy = e.withSleepBehindPath(staleRouteRemedy(r))
	// The pod outlasted the endpoint lag, and only a cluster that ran late still routed to it.
	due := r.Stopping.Time.Add(e.Lag)
	cause.routeRanLate = !e.Inferred && routedUntil.After(due.Add(slack)) &&
		r.stoppedListeningAt().After(due.Add(slack))
	return cause
}
