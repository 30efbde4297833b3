package diagnose

import "github.com/evenkeel-project/evenkeel/internal/kube/timeline"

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
	e.explain(byFreeze, e.add(&instance{id: injected, pod: pod}), func(l *loss) bool {
		return l.during(frozen.Time.Add(-slack), until.Add(slack))
	})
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
	cause := &instance{
		id: HangUnnoticed, pod: pod, container: pod.Container, always: true, evidence: during,
		text: "pod " + pod.Name + " hung for " + timeline.Brief(until.Sub(frozen.Time)),
	}
	switch {
	case !stopped && !left:
		cause.text += " and its probes stayed green: it kept its traffic and was not restarted"
		e.add(cause)
	case !stopped:
		cause.text += " and lost its traffic, but no liveness probe restarted it"
		cause.remedy = "Use a liveness probe that needs an answer from the process, as the readiness probe does. " +
			"The kernel accepts a TCP connection for a process that hangs."
		e.add(cause)
	case left && exited && !unready.Time.Before(exit.Time.Add(-slack)):
		e.note("No readiness probe noticed the hang, so the pod kept its traffic for %s, until it was killed.",
			timeline.Brief(*e.UnreadyAfter))
	}
}
