package diagnose

import (
	"fmt"
	"slices"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

// ID names a cause. Programs rely on these, so none is ever renamed.
type ID string

// The causes.
const (
	NotReadyWhenRouted  ID = "not-ready-when-routed"
	StoppedWhileRouted  ID = "stopped-while-routed"
	CutInFlight         ID = "cut-in-flight"
	KeepAliveClosed     ID = "keepalive-closed"
	SignalIgnored       ID = "signal-ignored"
	GraceTooShort       ID = "grace-too-short"
	PreStopFailed       ID = "prestop-failed"
	NoReadyPods         ID = "no-ready-pods"
	EvictionBlocked     ID = "eviction-blocked"
	LivenessCascade     ID = "liveness-cascade"
	LivenessTooTight    ID = "liveness-too-tight"
	HangUnnoticed       ID = "hang-unnoticed"
	KilledDuringStartup ID = "killed-during-startup"
	UncleanExit         ID = "unclean-exit"
	Crashed             ID = "crashed"
	NeverReady          ID = "never-ready"
	Unexplained         ID = "unexplained"

	// injected marks losses that the drill's own fault causes, which are no finding.
	injected ID = ""
)

var remedies = map[ID]string{
	NotReadyWhenRouted: "Give the container a readiness probe that passes only when it can answer real requests.",
	StoppedWhileRouted: "Keep serving until the endpoint is gone: " +
		"add a preStop sleep that is longer than the endpoint lag, and allow for it in the grace period.",
	CutInFlight:     "On the stop signal, the application must finish the requests that it has begun before it exits.",
	KeepAliveClosed: `After the stop signal, the application must answer on its open connections with "Connection: close" (GOAWAY in HTTP/2, a close frame on a WebSocket) and wait for clients to move. A preStop sleep does not move them.`,
	SignalIgnored: "The application must handle the stop signal and exit; as PID 1 it has no default action. " +
		"If a shell starts it, use exec, since a shell does not pass signals on. If it is only slow to stop, " +
		"raise terminationGracePeriodSeconds.",
	GraceTooShort: "Raise terminationGracePeriodSeconds to cover the preStop hook and the shutdown together, " +
		"or make the shutdown quicker.",
	PreStopFailed: "Mend the preStop hook. To wait, use the built-in `sleep: {seconds: N}`, " +
		"which needs nothing in the image.",
	NoReadyPods: "Keep a replica in service: run at least two, with maxUnavailable 0 in the rollout strategy " +
		"and a PodDisruptionBudget that lets one go at a time.",
	EvictionBlocked: "Let the PodDisruptionBudget spare a pod: maxUnavailable 1, at least two replicas, " +
		"and only one budget for each pod.",
	LivenessCascade:  "Make the liveness probe check only the process itself. A restart cannot mend a dependency.",
	LivenessTooTight: "Raise the liveness probe's failureThreshold or timeoutSeconds, so that it outlasts a pause.",
	HangUnnoticed: "Use liveness and readiness probes that need an answer from the process, such as httpGet. " +
		"The kernel accepts a TCP connection for a process that hangs.",
	KilledDuringStartup: "Add a startup probe whose periodSeconds times failureThreshold is well above the slowest " +
		"start. It costs a quick start nothing.",
	UncleanExit: "On the stop signal, the application must finish its work and exit 0.",
	Crashed:     "The application must keep running, and retry what it depends on. Its log says why it exited.",
	NeverReady:  "See why the pods are not ready in their events and logs. If they only need longer, raise --wait.",
	Unexplained: "Look for these requests' ids in the application's log; each was sent as X-Request-Id.",
}

const sharedReadinessRemedy = "Keep a dependency that all replicas share out of the readiness probe, " +
	"so that they go on answering what they can."

// Severity says whether a finding fails its scenario.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Finding is one cause, with its evidence.
type Finding struct {
	ID       ID       `json:"id"`
	Severity Severity `json:"severity"`
	Message  string   `json:"message"`
	Remedy   string   `json:"remedy"`
	// Lost counts the requests put down to this cause. No request is counted twice.
	Lost      int      `json:"lost"`
	Pods      []string `json:"pods,omitempty"`
	Container string   `json:"container,omitempty"`
	// Evidence is the timeline of the pod that Message names, which is the first of Pods.
	Evidence []timeline.Record `json:"evidence,omitempty"`

	harmless bool
}

// instance is a cause as it showed in one place.
type instance struct {
	id        ID
	pod       *Pod
	container string
	text      string
	// evidence is the part of the pod's timeline that shows it.
	evidence timeline.Interval
	// always makes it a finding even if it cost no request.
	always bool
	// harmless keeps it a warning, whatever its id.
	harmless bool
	// victims names what it loses, such as "connection".
	victims string
	lost    int
}

func (r *run) instance(id ID, format string, args ...any) *instance {
	from := r.Stopping.Time
	if !r.deleted() {
		from = r.Started.Time
	}
	return &instance{
		id: id, pod: r.pod, container: r.Container, victims: "request",
		text:     "pod " + r.pod.Name + " " + fmt.Sprintf(format, args...),
		evidence: timeline.Interval{From: from, To: r.NextStart},
	}
}

func (i *instance) regardless() *instance {
	i.always = true
	return i
}

func (i *instance) gravity() int {
	if i.harmless {
		return -1
	}
	return i.lost
}

// merge makes one finding of each cause's instances, in the words of the costliest.
func merge(instances []*instance) []Finding {
	instances = slices.DeleteFunc(slices.Clone(instances), func(i *instance) bool {
		return i.id == injected || i.lost == 0 && !i.always
	})
	slices.SortStableFunc(instances, func(a, b *instance) int { return b.gravity() - a.gravity() })
	findings := []Finding{}
	var worst []*instance
	for _, in := range instances {
		at := slices.IndexFunc(findings, func(f Finding) bool { return f.ID == in.id })
		if at < 0 {
			at = len(findings)
			findings = append(findings, Finding{
				ID:        in.id,
				Remedy:    remedies[in.id],
				Container: in.container,
				Evidence:  in.records(),
				harmless:  in.harmless,
			})
			worst = append(worst, in)
		}
		findings[at].Lost += in.lost
		if in.pod != nil && !slices.Contains(findings[at].Pods, in.pod.Name) {
			findings[at].Pods = append(findings[at].Pods, in.pod.Name)
		}
	}
	for at, in := range worst {
		f := &findings[at]
		f.Message = in.text
		if others := len(f.Pods) - 1; others > 0 {
			f.Message += "; likewise " + text.Count(others, "other pod")
		}
		if f.Lost > 0 {
			f.Message += ": " + text.Count(f.Lost, in.victims) + " failed"
		}
	}
	return findings
}

func (i *instance) records() []timeline.Record {
	if i.pod == nil {
		return nil
	}
	records := slices.DeleteFunc(slices.Clone(i.pod.Records), func(r timeline.Record) bool {
		return !i.evidence.Contains(r.Time)
	})
	// A probe that keeps failing says nothing new.
	records = slices.CompactFunc(records, func(a, b timeline.Record) bool {
		return a.Kind == timeline.ProbeFailed && a.Kind == b.Kind && a.Reason == b.Reason
	})
	const limit = 24
	return records[:min(len(records), limit)]
}
