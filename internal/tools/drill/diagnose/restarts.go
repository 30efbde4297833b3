package diagnose

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/role"
)

// examineRestart names why a container stopped while its pod lived on.
func (e *examination) examineRestart(r *run) {
	e.Restarts++
	cause := e.add(e.whyRestarted(r).regardless())
	cause.evidence.From, cause.restart = latest(cause.evidence.From, e.Since), true

	// The restart costs requests until the next instance serves, and its stale route is gone.
	from, back := r.Exit.Time.Add(-slack), e.Until
	if !r.crashed() {
		from = r.Stopping.Time
		cause.needsCPU = from
	}
	cause.began = from
	if ready, ok := r.pod.First(timeline.PodReady, e.end(r.NextStart)); ok {
		back = ready.Time
	}
	if _, firstOpen := r.pod.portOpened(e.end(r.NextStart)); !firstOpen.IsZero() {
		back = latest(back, firstOpen)
	}
	from, back = from.Add(-e.clockError()), back.Add(slack+e.clockError())
	exit := e.end(r.Exit.Time)
	failedAlready := e.failingBefore(r.pod, from)
	e.explain(byRestart, cause, func(l *loss) bool {
		if l.kept && l.is(broken) && r.serves() {
			return l.during(from, exit.Add(e.longestTurn()))
		}
		if l.failure == errorAnswer && r.serves() {
			// Only the instance that was stopping can have given it.
			return !failedAlready && l.during(from, exit)
		}
		// A sibling's restart leaves the server listening.
		listening := e.Traced && !r.serves() && l.is(refused)
		return !listening && l.during(from, back)
	})
}

func (e *examination) whyRestarted(r *run) *instance {
	lived := timeline.Brief(r.Stopping.Time.Sub(r.Started.Time))
	output := quote(r.LastProbeFailure.Message)
	frozen, wasFrozen := r.pod.First(timeline.FaultSet, e.Since)
	switch fault := e.Scenario.Fault; {
	case r.crashed():
		return r.instance(Crashed, "exited by itself with code %d (%s)", r.Exit.ExitCode, r.Exit.Reason)
	case fault == LastingFreeze && wasFrozen:
		return r.instance(injected, "")
	case fault == DependencyFault && r.Stopping.Reason == timeline.StopLiveness:
		return r.instance(LivenessCascade, "was restarted by its liveness probe %s after %s%s",
			timeline.Brief(r.Stopping.Time.Sub(e.Away.From)), e.Scenario.Began, output)
	case fault == BriefFreeze && wasFrozen:
		return r.instance(LivenessTooTight, "was restarted by its %s probe %s into a pause%s",
			r.Stopping.Reason, timeline.Brief(r.Stopping.Time.Sub(frozen.Time)), output)
	case wrongProtocol.MatchString(r.LastProbeFailure.Message):
		return r.instance(ProbeWrongProtocol, "was killed by its %s probe, which got an answer in another protocol%s",
			r.Stopping.Reason, output)
	case e.stillStarting(r) && e.mayNeedTLS(r):
		return r.instance(GRPCNeverConnected, "was killed by its %s probe %s after it started, with no gRPC "+
			"connection made; drill cannot tell whether the port speaks TLS or was not open yet%s",
			r.Stopping.Reason, lived, output)
	case e.stillStarting(r):
		cause := r.instance(KilledDuringStartup, "was killed by its %s probe %s after it started, %s%s%s",
			r.Stopping.Reason, lived, beforeWhat(r), throttled(r), output)
		cause.remedy = startupRemedy(r)
		return cause
	case e.overloadedAt(r.pod, r.Stopping.Time):
		cause := r.instance(LivenessTooTight,
			"was restarted by its liveness probe %s after it started, while requests were queueing too%s",
			lived, output)
		cause.remedy = "The liveness probe waits behind the requests, so load gets a healthy pod killed. Answer it " +
			"apart from the requests or raise its timeoutSeconds and failureThreshold, and add capacity."
		return cause
	default:
		return r.instance(LivenessTooTight, "was restarted by its liveness probe %s after it started%s", lived, output)
	}
}

// overloadedAt reports whether requests were timing out at t, or taking far longer than they can.
func (e *examination) overloadedAt(pod *Pod, t time.Time) bool {
	from := t.Add(-3 * time.Second)
	slowed := e.Tally.Between(from, t).Slowest > time.Second+e.slowestPath()
	return slowed || slices.ContainsFunc(e.lossesOf(pod), func(l *loss) bool {
		return l.failure == timedOut && l.during(from, t)
	})
}

func throttled(r *run) string {
	if _, ok := r.pod.First(timeline.FaultSet, time.Time{}); ok {
		return ", when short of CPU"
	}
	return ""
}

func (r *run) wasReady() bool {
	ready, ok := r.pod.First(timeline.PodReady, r.Started.Time)
	return ok && ready.Time.Before(r.Stopping.Time)
}

func madeNoGRPCConnection(r *run) bool {
	return strings.Contains(r.LastProbeFailure.Message, "failed to connect service")
}

// wrongProtocol matches an HTTP probe's failure on a port that answered, with TLS for plain text or the reverse.
var wrongProtocol = regexp.MustCompile(`server gave HTTP response to HTTPS client|malformed HTTP response "\\x1[56]`)

// mayNeedTLS reports whether TLS explains a gRPC probe's failure as well as a slow start does.
func (e *examination) mayNeedTLS(r *run) bool {
	starved := throttled(r) != "" // drill takes CPU away only after an ordinary start has passed
	passedBefore := starved || slices.ContainsFunc(e.Pods, func(other Pod) bool {
		_, wasReady := other.First(timeline.PodReady, time.Time{})
		return other.Revision == r.pod.Revision && wasReady && !slices.ContainsFunc(other.runs(), (*run).killedByProbe)
	})
	return madeNoGRPCConnection(r) && role.SignOfTLS(new(r.spec())) != "" && !passedBefore
}

func beforeWhat(r *run) string {
	if r.wasReady() || madeNoGRPCConnection(r) {
		return "before that probe had ever passed"
	}
	return "before it was up"
}

// stillStarting reports whether nothing shows that a container which a probe killed had come up.
func (e *examination) stillStarting(r *run) bool {
	coldStart := e.Scenario.Fault == ColdStart
	switch {
	case r.Stopping.Reason == timeline.StopStartup:
		return true
	case r.passed("startup"):
		return false
	case r.Started.Time.Before(e.Since) && !coldStart:
		return false
	case !r.wasReady():
		return true
	case e.Inferred:
		return coldStart // passes of a probe are not recorded there
	default:
		return !r.LivenessPassed && r.pod.answered(r.Started.Time, r.Stopping.Time) == 0
	}
}
