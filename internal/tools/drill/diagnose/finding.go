package diagnose

import (
	"fmt"
	"slices"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

// ID names a cause. Programs rely on these, so none is ever renamed.
type ID string

// The causes that drill reports. Package cause describes each.
var (
	NotReadyWhenRouted  = ID(cause.NotReadyWhenRouted.Drill)
	StoppedWhileRouted  = ID(cause.StoppedWhileRouted.Drill)
	CutInFlight         = ID(cause.CutInFlight.Drill)
	KeepAliveClosed     = ID(cause.KeepAliveClosed.Drill)
	SignalIgnored       = ID(cause.SignalIgnored.Drill)
	GraceTooShort       = ID(cause.GraceTooShort.Drill)
	PreStopFailed       = ID(cause.PreStopFailed.Drill)
	NoReadyPods         = ID(cause.NoReadyPods.Drill)
	EvictionBlocked     = ID(cause.BudgetBlocksEviction.Drill)
	LivenessCascade     = ID(cause.LivenessCascade.Drill)
	LivenessTooTight    = ID(cause.LivenessTooTight.Drill)
	HangUnnoticed       = ID(cause.HangUnnoticed.Drill)
	KilledDuringStartup = ID(cause.KilledDuringStartup.Drill)
	UncleanExit         = ID(cause.UncleanExit.Drill)
	Crashed             = ID(cause.Crash.Drill)
	NeverReady          = ID(cause.NeverReady.Drill)
	Unexplained         = ID(cause.Unexplained.Drill)
	SignalNotForwarded  = ID(cause.SignalNotForwarded.Drill)
	SiblingExitedFirst  = ID(cause.SiblingExitedFirst.Drill)
	CapacityLost        = ID(cause.CapacityLost.Drill)
	OldVersionBroken    = ID(cause.OldVersionBroken.Drill)
	NewVersionBroken    = ID(cause.NewVersionBroken.Drill)
	RollbackBroken      = ID(cause.RollbackBroken.Drill)
	VolumeBlocksRollout = ID(cause.VolumeBlocksRollout.Drill)
)

// injected marks losses that the drill's own fault causes, which are no finding.
const injected ID = ""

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
	// Command is that of the child that was not signalled, with Secrets masked.
	Command []string `json:"command,omitempty"`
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
	command  []string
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
				Remedy:    cause.Find(string(in.id))[0].Remedy,
				Container: in.container,
				Command:   in.command,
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
