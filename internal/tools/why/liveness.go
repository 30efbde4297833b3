package why

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
)

// slack allows for times that have whole seconds, and for a kubelet that acts late.
const slack = 3 * time.Second

// probeKill explains a restart by the liveness or the startup probe.
func (c *container) probeKill(e ending) Finding {
	kind, linted := e.stop.Reason, c.lintResult()
	failure, _ := c.last(timeline.Interval{To: e.stop.Time}, kind, timeline.ProbeFailed)
	summary, age := SummarizeProbe(failure.Message), e.stop.Time.Sub(e.life.From)
	if e.guessed {
		age = max(0, e.life.To.Sub(e.life.From)-seconds(linted.PreStop))
	}
	_, passed := c.last(timeline.Interval{From: e.life.From, To: e.stop.Time}, "", timeline.ProbePassed)
	if !c.pod.recorded {
		passed = linted.StartupAllowed == nil || age > seconds(linted.StartupAllowed.Max)+slack
	}

	// An event's time may be that of another instance's failure, so the last attempt is placed by the kill.
	probe := failedProbe{kind: kind, failure: failure, began: e.life.From.Add(age), log: e.log}
	if spec := c.probe(kind); spec != nil {
		probe.began = probe.began.Add(-seconds(spec.TimeoutSeconds))
	}
	f, misses := c.whyProbeMisses(probe)
	if !misses && !passed {
		f, misses = c.whyRefusedThoughUp(probe)
	}
	if misses {
		f.note("The %s probe had it killed after %s.", kind, span(age))
		c.describeProbe(&f, kind, failure)
		return f
	}
	neverUp := !passed && c.StartupProbe == nil
	switch {
	case kind == timeline.StopStartup && strings.HasPrefix(summary, "HTTP 4"):
		f = c.finding(cause.KilledDuringStartup,
			fmt.Sprintf("%s was killed by its startup probe after %s. The server was up, and turned the probe's "+
				"request down (%s).", c.title(), span(age), summary)).
			withRemedy("Check the probe's path, and that it needs no login.")
	case summary == noGRPC && neverUp:
		f = c.finding(cause.KilledDuringStartup,
			fmt.Sprintf("%s was killed after %s, before its liveness probe had ever connected. I cannot tell whether "+
				"nothing listened yet, or the port does not speak plain gRPC.", c.title(), span(age))).
			withRemedy("If it only needs longer, add a startupProbe with the same check. " +
				"If the port speaks TLS, no gRPC probe can pass: serve health on a port without it.")
		c.noteCPU(&f)
	case kind == timeline.StopStartup:
		f = c.finding(cause.KilledDuringStartup,
			fmt.Sprintf("%s was killed before it counted as started: its startup probe gave up after %s.",
				c.title(), span(age))).
			withRemedy("If it only needs longer, raise the startup probe's failureThreshold, " +
				"which costs a fast start nothing. If not, check the probe's port, path and protocol.")
		c.noteCPU(&f)
	case summary == refused && neverUp:
		f = c.finding(cause.KilledDuringStartup,
			fmt.Sprintf("%s was killed while starting: its liveness probe gave up after %s, before anything listened "+
				"where the probe connects.", c.title(), span(age))).
			withRemedy("If it only needs longer, add a startupProbe with the same check and room for the slowest " +
				"start. If not, check that it listens on the probe's port, at 0.0.0.0.")
		c.noteCPU(&f)
	case summary == timedOut:
		f = c.finding(cause.LivenessTooTight,
			c.title()+" was killed by its liveness probe, which got no answer in time.").
			withRemedy("If it was only slow or paused, raise the probe's timeoutSeconds and failureThreshold. " +
				"If it was stuck, the restart was right: look for the deadlock.")
		if linted.StallSurvived != nil {
			f.note("With these settings, a stall of %d s can be enough.", *linted.StallSurvived)
		}
	default:
		f = c.finding(cause.LivenessKill,
			fmt.Sprintf("%s was killed by its liveness probe, which failed%s.", c.title(), inBrackets(summary)))
		if summary == hungUp && !passed && isPlainHTTP(c.probe(kind)) {
			f.Remedy = "Some servers that speak TLS hang up on plain HTTP: if this is one, add scheme: HTTPS to the " +
				"probe. If not, check that the port speaks HTTP, and see its log."
		}
	}
	c.describeProbe(&f, kind, failure)
	if f.ID != cause.KilledDuringStartup.Why {
		c.noteFailureTimes(&f, linted, c.during(ever, timeline.StopLiveness, timeline.ContainerStopping))
	}
	return f
}

func (c *container) noteCPU(f *Finding) {
	if limit, ok := c.Resources.Limits[corev1.ResourceCPU]; ok {
		f.note("Its CPU is limited to %s, which can slow a start.", &limit)
	} else if request, ok := c.Resources.Requests[corev1.ResourceCPU]; ok {
		f.note("On a busy node it is sure of only the %s of CPU that it requests.", &request)
	}
}

// noteFailureTimes keeps the times that markCascades compares, unless the liveness probe has never passed.
func (c *container) noteFailureTimes(f *Finding, linted lintResult, failureTimes []timeline.Record) {
	spec := c.LivenessProbe
	if spec == nil || len(failureTimes) == 0 {
		return
	}
	f.cascadeWindow = seconds(spec.PeriodSeconds+spec.FailureThreshold*max(spec.PeriodSeconds, spec.TimeoutSeconds)) +
		slack
	_, wasHealthy := c.last(ever, liveness, timeline.ProbePassed)
	if starts := c.during(ever, "", timeline.ContainerStarted); !c.pod.recorded {
		wasHealthy = len(starts) == 0 ||
			failureTimes[0].Time.Sub(starts[0].Time) > seconds(spec.InitialDelaySeconds)+f.cascadeWindow
	}
	if wasHealthy || linted.has(cause.LivenessCascade) {
		for _, failedAt := range failureTimes {
			f.failureTimes = append(f.failureTimes, failedAt.Time)
		}
	}
}

// whyLivenessFails warns of a restart that is coming, or that evenkeel's restart guard holds back.
func (c *container) whyLivenessFails() (f Finding, ok bool) {
	failure, ok := c.latestAttempt(liveness)
	if !ok || failure.Kind != timeline.ProbeFailed ||
		c.pod.snapshot.now.Sub(failure.Time) > seconds(c.LivenessProbe.PeriodSeconds+c.LivenessProbe.TimeoutSeconds)+
			time.Second {
		return f, false
	}
	f = c.finding(cause.LivenessFailing, fmt.Sprintf("%s is failing its liveness probe%s, which leads to a restart.",
		c.title(), inBrackets(SummarizeProbe(failure.Message))))
	if missed, misses := c.whyProbeMisses(c.failedNow(liveness, failure)); misses {
		f = missed
	}
	c.describeProbe(&f, liveness, failure)
	guard := c.pod.snapshot.lastEvent(c.pod.UID, "RestartGuard")
	if guard != nil && !guard.LastTimestamp.Time.Before(c.startedAt()) {
		f.note("The node says: %s", guard.Message)
	}
	if isLiveness(f) {
		c.noteFailureTimes(&f, c.lintResult(), c.during(since(c.startedAt()), liveness, timeline.ProbeFailed))
	}
	f.log = currentLog
	return f, true
}
