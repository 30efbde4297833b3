package why

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
)

const (
	startup   = "startup"
	readiness = "readiness"
	liveness  = "liveness"
	// A kubelet reports a repeated event at least this often.
	eventGap = 6 * time.Minute
)

var probeKinds = []string{startup, readiness, liveness}

func (c *container) probe(kind string) *corev1.Probe {
	return map[string]*corev1.Probe{
		startup: c.StartupProbe, readiness: c.ReadinessProbe, liveness: c.LivenessProbe,
	}[kind]
}

// latestAttempt is a probe's last known result on the running instance. Events do not report passes.
func (c *container) latestAttempt(kind string) (timeline.Record, bool) {
	r, ok := c.last(since(c.startedAt()), kind, timeline.ProbePassed, timeline.ProbeFailed, timeline.ProbeErrored)
	spec := c.probe(kind)
	if !ok || spec == nil {
		return r, false
	}
	return r, c.pod.recorded || c.pod.snapshot.now.Sub(r.Time) < eventGap+seconds(spec.PeriodSeconds)
}

func (c *container) describeProbe(f *Finding, kind string, failure timeline.Record) {
	if spec := c.probe(kind); spec != nil {
		f.note("The %s probe is %s, every %d s, with a timeout of %d s and a failureThreshold of %d.",
			kind, checkOf(spec), spec.PeriodSeconds, spec.TimeoutSeconds, spec.FailureThreshold)
	}
	if message := strings.TrimSpace(failure.Message); message != "" {
		f.quote(fromLast(message, `exec: "`), "Its answer, %s", c.pod.ago(failure.Time))
	} else if !failure.Time.IsZero() {
		f.note("It failed %s, with no output.", c.pod.ago(failure.Time))
	}
	got := c.pod.replies[probeName{c.Name, kind}]
	if got.status >= 400 && got.body != "" && !strings.HasPrefix(got.body, "<") {
		f.quote(got.body, "Asked again just now, it gave HTTP %d", got.status)
	}
}

func checkOf(probe *corev1.Probe) string {
	switch {
	case probe.HTTPGet != nil:
		return fmt.Sprintf("GET %s on port %s", probe.HTTPGet.Path, &probe.HTTPGet.Port)
	case probe.TCPSocket != nil:
		return "a connection to port " + probe.TCPSocket.Port.String()
	case probe.GRPC != nil:
		return fmt.Sprintf("a gRPC health check on port %d", probe.GRPC.Port)
	case probe.Exec != nil:
		return "`" + clip(strings.Join(strings.Fields(strings.Join(probe.Exec.Command, " ")), " ")) + "`"
	}
	return "empty"
}

// whyProbeHasNoVerdict explains a probe that gives no verdict, or a false one.
func (c *container) whyProbeHasNoVerdict(kind string) (f Finding, ok bool) {
	spec := c.probe(kind)
	if spec == nil {
		return f, false
	}
	effect := "the pod never becomes ready"
	if kind == liveness {
		effect = "a hung container is never restarted"
	} else if c.status.Ready {
		effect = "the pod stays ready whatever happens"
	}
	attempt, known := c.latestAttempt(kind)
	summary := SummarizeProbe(attempt.Message)
	switch name := c.unknownPort(spec); {
	case name != "":
		f = c.finding(cause.UnknownPortName,
			fmt.Sprintf("%s has no port named %q, so its %s probe cannot run, and %s.", c.title(), name, kind, effect))
	case known && attempt.Kind == timeline.ProbeErrored && summary == noProgram:
		f = c.finding(cause.ProbeCannotRun,
			fmt.Sprintf("%s lacks the program of its %s probe, so %s.", c.title(), kind, effect))
	case known && attempt.Kind == timeline.ProbeErrored && summary == stalledBody:
		f = c.finding(cause.ProbeStalled,
			fmt.Sprintf("%s hangs in the middle of its answer to the %s probe. "+
				"That counts as neither a pass nor a failure, so %s.", c.title(), kind, effect))
	default:
		return c.whyRedirected(kind, known && attempt.Kind == timeline.ProbePassed && summary == offHost,
			known && attempt.Kind != timeline.ProbePassed)
	}
	c.describeProbe(&f, kind, attempt)
	return f, true
}

func (c *container) unknownPort(spec *corev1.Probe) string {
	if get := spec.HTTPGet; get != nil && c.port(get.Port) == 0 {
		return get.Port.String()
	} else if tcp := spec.TCPSocket; tcp != nil && c.port(tcp.Port) == 0 {
		return tcp.Port.String()
	}
	return ""
}

var loginPath = regexp.MustCompile(
	`(?i)(^|[^a-z])(log[-_]?[io]n|sign[-_]?in|o?auth\w*|sso|saml2?|oidc|sessions?/new)([^a-z]|$)`)

// whyRedirected follows HTTP-4: a redirect off the host is a pass, and one within it is followed.
func (c *container) whyRedirected(kind string, reported, hasFailed bool) (f Finding, ok bool) {
	got, asked := c.pod.replies[probeName{c.Name, kind}]
	target, err := url.Parse(got.location)
	asked = asked && err == nil && got.status/100 == 3 && got.location != ""
	login := asked && loginPath.MatchString(target.Host+target.Path)
	passing := map[string]bool{
		liveness: !hasFailed, readiness: c.status.Ready, startup: ptr.Deref(c.status.Started, false),
	}
	passesByLogin := login && passing[kind]
	if !reported && !passesByLogin {
		return f, false
	}
	place := "another host"
	if login {
		place = "a login page"
	}
	f = c.finding(cause.ProbeRedirected,
		fmt.Sprintf("%s passes its %s probe only because the request is redirected to %s, "+
			"so the probe says nothing of its health.", c.title(), kind, place))
	c.describeProbe(&f, kind, timeline.Record{})
	if asked {
		target.User, target.RawQuery, target.Fragment = nil, "", "" // these may hold tokens
		f.quote(target.String(), "Asked again just now, it gave HTTP %d, to", got.status)
	}
	if reported {
		f.note("The node does not follow a redirect off the pod's address, and counts it as a pass.")
	}
	return f, true
}

// whyUnready explains a running container that is not ready.
func (c *container) whyUnready() Finding {
	kind, age := readiness, c.pod.snapshot.now.Sub(c.startedAt())
	if c.StartupProbe != nil && !ptr.Deref(c.status.Started, false) {
		kind = startup
	}
	failure, known := c.latestAttempt(kind)
	summary, spec := SummarizeProbe(failure.Message), c.probe(kind)
	failedAt, wasReady := c.lostReadiness()
	f, misses := c.whyProbeMisses(c.failedNow(kind, failure))
	switch {
	case spec == nil && age > statusLag:
		return c.pod.cannotTell(c.title() + " is running and has no probe to pass, yet it is not ready.")
	case spec == nil:
		return c.finding(cause.Creating, c.title()+" has just started.").withRemedy("Ask again shortly.")
	case misses && known && failure.Kind == timeline.ProbeFailed:
	case !known && age > c.firstVerdictDue(kind):
		failure = timeline.Record{}
		f = c.finding(cause.CannotTell, fmt.Sprintf("%s is not ready, although its %s probe must have run by now. "+
			"I cannot tell how it fails, since no recent event says.", c.title(), kind))
		f.note("It started %s ago.", span(age))
	case !known || failure.Kind == timeline.ProbePassed:
		failure = timeline.Record{}
		f = c.finding(cause.AwaitingProbe,
			fmt.Sprintf("%s is waiting for its %s probe, of which no failure is known.", c.title(), kind))
		f.note("It started %s ago, and the probe has an initialDelaySeconds of %d.",
			span(age), spec.InitialDelaySeconds)
	case kind == startup:
		f = c.finding(cause.Starting, fmt.Sprintf("%s does not count as started: its startup probe has not passed%s.",
			c.title(), inBrackets(summary)))
		f.note("It has run for %s, and the probe allows %d s.", span(age), c.lintResult().StartupAllowed.Min)
	default:
		f = c.finding(cause.ReadinessFailing, fmt.Sprintf("%s fails its readiness probe%s, so the pod gets no traffic.",
			c.title(), inBrackets(summary))).withRemedy(readinessRemedy(summary))
		if wasReady {
			f.note("It was ready until %s.", c.pod.ago(failedAt))
			f.failureTimes = []time.Time{failedAt}
			f.cascadeWindow = seconds(2*spec.PeriodSeconds+spec.TimeoutSeconds) + slack
		} else {
			f.note("It has not been ready since it started, %s ago.", span(age))
		}
	}
	c.describeProbe(&f, kind, failure)
	_, replied := c.pod.replies[probeName{c.Name, kind}]
	answersInside := replied || c.pod.ports[c.probedPort(spec)] != portUnknown
	if answersInside && summary == refused && age > seconds(spec.PeriodSeconds) {
		f.note("From inside the pod the port answers. Unless it has only just come up, it listens on 127.0.0.1, " +
			"and must listen on 0.0.0.0.")
	}
	f.log = currentLog
	return f
}

// statusLag is how far a pod's status may be behind what its node knows.
const statusLag = 30 * time.Second

// firstVerdictDue is the age by which a probe has run, at the latest.
func (c *container) firstVerdictDue(kind string) time.Duration {
	spec := c.probe(kind)
	due := seconds(spec.InitialDelaySeconds+spec.PeriodSeconds+spec.TimeoutSeconds) + statusLag
	if kind != startup && c.StartupProbe != nil {
		due += seconds(c.lintResult().StartupAllowed.Max)
	}
	return due
}

// failedNow is a failure on the running instance.
func (c *container) failedNow(kind string, failure timeline.Record) failedProbe {
	probe := failedProbe{kind: kind, failure: failure, began: failure.Time, log: currentLog}
	if spec := c.probe(kind); spec != nil {
		probe.began = failure.Time.Add(-seconds(spec.TimeoutSeconds))
	}
	return probe
}

// lostReadiness is when the running instance last stopped being ready.
func (c *container) lostReadiness() (time.Time, bool) {
	if c.pod.recorded {
		for _, r := range slices.Backward(c.pod.records) {
			if r.Kind == timeline.PodUnready {
				_, passed := c.last(timeline.Interval{From: c.startedAt(), To: r.Time}, readiness, timeline.ProbePassed)
				return r.Time, passed
			}
		}
		return time.Time{}, false
	}
	changed := kube.PodCondition(c.pod.Pod, corev1.ContainersReady).LastTransitionTime.Time
	return changed, changed.Sub(c.startedAt()) > time.Second
}

func readinessRemedy(summary string) string {
	switch summary {
	case refused:
		return "If it is not merely slow to start, make the probe's port the one that it listens on, at every address."
	case noGRPC:
		return "If it is not merely slow to start, check that the port speaks gRPC without TLS, at every address."
	case timedOut:
		return "Make the check faster, or raise the probe's timeoutSeconds."
	case redirectLoop:
		return "Probe a path that answers 200 by itself."
	case "HTTP 404":
		return "Check that this version serves the probe's path."
	case "HTTP 401", "HTTP 403":
		return "Exempt the probe's path from authentication."
	}
	return cause.ReadinessFailing.Remedy
}
