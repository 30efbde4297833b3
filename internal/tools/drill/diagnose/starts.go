package diagnose

import (
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

// examineStart covers a new container that is routed to before it can answer.
func (e *examination) examineStart(r *run) {
	routes := r.pod.Routes(e.Service)
	at := slices.IndexFunc(routes, func(route timeline.Interval) bool { return e.end(route.To).After(r.Started.Time) })
	if at < 0 {
		return
	}
	from := latest(routes[at].From, r.Started.Time)
	if happened(r.Exit) && from.After(r.Exit.Time) {
		return
	}
	lastClosed, firstOpen := r.pod.opened(r.Started.Time)
	warmFrom := latest(from, firstOpen)
	if lastClosed.After(from) {
		until := e.end(firstOpen)
		if happened(r.Exit) {
			until = earliest(until, r.Exit.Time)
		}
		cause := r.instance(NotReadyWhenRouted, "was counted ready and routed to for %s before it listened",
			timeline.Brief(until.Sub(from)))
		cause.victims, cause.evidence.To = "connection", until
		e.hazard(hazard{cause: e.add(cause), weight: certain, from: from, to: until, fits: routed})
	}

	watched := len(r.pod.Checks) > 0
	cause := r.instance(NotReadyWhenRouted,
		"was counted ready and routed to %s after it started, and requests failed from then until it had warmed up",
		timeline.Brief(from.Sub(r.Started.Time)))
	cause.evidence.To = warmFrom.Add(slack)
	// A pod that is not warm would be hit again within a few turns of the load.
	const turns = 12
	gap := max(time.Second, time.Duration(turns*float64(len(e.Pods))/2/e.Rate*float64(time.Second)))
	e.hazard(hazard{cause: e.add(cause), weight: possible, from: from, to: warmFrom.Add(gap + e.blur()), stretch: gap,
		fits: func(l load.Loss) bool {
			// A pod that is seen to listen does not fail to connect.
			return l.Failure == load.BadStatus || l.Failure == load.TimedOut ||
				!l.Reused && (!watched || l.Sent.Before(firstOpen))
		}})
}

// examineRestart names why a container stopped while its pod lived on.
func (e *examination) examineRestart(r *run) {
	e.Restarts++
	lived := timeline.Brief(r.Stopping.Time.Sub(r.Started.Time))
	evidence := quote(r.LastProbeFailure.Message)
	frozen, wasFrozen := r.pod.First(timeline.FaultSet, e.Since)
	var cause *instance
	switch {
	case r.crashed():
		cause = r.instance(Crashed, "exited by itself with code %d (%s)", r.Exit.ExitCode, r.Exit.Reason)
	case e.Scenario.Fault == LastingFreeze && wasFrozen:
		cause = r.instance(injected, "")
	case e.Scenario.Fault == DependencyFault && r.Stopping.Reason == timeline.StopLiveness:
		cause = r.instance(LivenessCascade, "was restarted by its liveness probe %s after the dependency went away%s",
			timeline.Brief(r.Stopping.Time.Sub(e.Away.From)), evidence)
	case e.Scenario.Fault == BriefFreeze && wasFrozen:
		cause = r.instance(LivenessTooTight, "was restarted by its %s probe %s into a pause%s",
			r.Stopping.Reason, timeline.Brief(r.Stopping.Time.Sub(frozen.Time)), evidence)
	case e.stillStarting(r):
		cause = r.instance(KilledDuringStartup, "was killed by its %s probe %s after it started, before it was up%s%s",
			r.Stopping.Reason, lived, throttled(r), evidence)
	default:
		cause = r.instance(LivenessTooTight, "was restarted by its liveness probe %s after it started%s",
			lived, evidence)
	}
	cause.evidence.From = latest(cause.evidence.From, e.Since)
	e.add(cause.regardless())

	// The restart costs requests until the next instance serves, and its stale route is gone.
	from, back := r.Exit.Time, e.Until
	if !r.crashed() {
		from = r.Stopping.Time
	}
	if ready, ok := r.pod.First(timeline.PodReady, e.end(r.NextStart)); ok {
		back = ready.Time
	}
	if _, firstOpen := r.pod.opened(e.end(r.NextStart)); !firstOpen.IsZero() {
		back = latest(back, firstOpen)
	}
	e.hazard(hazard{cause: cause, weight: direct, from: from.Add(-e.blur()), to: back.Add(e.blur())})
}

func throttled(r *run) string {
	if slices.ContainsFunc(r.pod.Records, func(record timeline.Record) bool {
		return record.Kind == timeline.FaultSet
	}) {
		return ", when short of CPU"
	}
	return ""
}

func (e *examination) stillStarting(r *run) bool {
	if r.Stopping.Reason == timeline.StopStartup || e.Scenario.Fault == ColdStart {
		return true
	}
	ready, ok := r.pod.First(timeline.PodReady, r.Started.Time)
	wasReady := ok && ready.Time.Before(r.Stopping.Time)
	return !r.Started.Time.Before(e.Since) && (!wasReady || !e.Inferred && !r.LivenessPassed)
}

// examineFreeze covers the pod that the drill froze.
func (e *examination) examineFreeze(pod *Pod, frozen timeline.Record) {
	until := e.Until
	if thawed, ok := pod.First(timeline.FaultCleared, frozen.Time); ok {
		until = thawed.Time
	}
	exit, exited := pod.First(timeline.ContainerExited, frozen.Time)
	if exited {
		until = earliest(until, exit.Time)
	}
	e.hazard(hazard{cause: e.add(&instance{id: injected}), weight: direct, from: frozen.Time, to: until})
	if e.Scenario.Fault != LastingFreeze {
		return
	}

	during := timeline.Interval{From: frozen.Time, To: until.Add(slack)}
	unready, left := pod.First(timeline.PodUnready, frozen.Time)
	stop, stopped := pod.First(timeline.ContainerStopping, frozen.Time)
	left, stopped = left && during.Contains(unready.Time), stopped && during.Contains(stop.Time)
	if left {
		e.UnreadyAfter = new(unready.Time.Sub(frozen.Time))
	}
	if stopped && exited {
		e.RestartedAfter = new(exit.Time.Sub(frozen.Time))
	}
	missed := ""
	switch {
	case !stopped && !left:
		missed = "and its probes stayed green: it kept its traffic and was not restarted"
	case !stopped:
		missed = "and lost its traffic, but no liveness probe restarted it"
	case left && exited && !unready.Time.Before(exit.Time.Add(-slack)):
		e.note("No readiness probe noticed the hang, so the pod kept its traffic for %s, until it was killed.",
			timeline.Brief(*e.UnreadyAfter))
	}
	if missed != "" {
		e.add(&instance{
			id: HangUnnoticed, pod: pod, container: pod.Container, always: true, evidence: during,
			text: "pod " + pod.Name + " hung for " + timeline.Brief(until.Sub(frozen.Time)) + " " + missed,
		})
	}
}
