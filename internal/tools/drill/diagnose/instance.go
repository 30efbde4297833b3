package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

// instance is a cause as it showed in one place.
type instance struct {
	id        ID
	pod       *Pod
	container string
	serving   string // the container that failed because container had gone
	command   []string
	text      string
	remedy    string // in place of the catalogue's
	// evidence is the part of the pod's timeline that shows it.
	evidence timeline.Interval
	// victims names what it loses, if that is not a "request".
	victims string
	losses  []*loss
	began   time.Time
	// stale is when a pod had stopped listening and was still routed to.
	stale     timeline.Interval
	earlyLoss *load.Loss

	always   bool // it is a finding even if it cost no request
	proven   bool // it is sure to cost requests sooner or later
	tooSlow  bool // it made requests slower than the user allows
	harmless bool // it stays a warning, and its losses do not count
	leads    bool // the finding takes its words from this instance
	restart  bool // a container was restarted
	badStop  bool // a container did not stop cleanly by itself
	// followsFrom is a cause of which this one is another side.
	followsFrom *instance

	// These say how a busy machine could have brought it about.
	needsCPU     time.Time // it is a deadline missed at this time, which a starved pod would miss too
	drains       bool      // the server drains, if it is given the time
	closesIdle   bool      // the server closes idle connections, and a delayed request may have crossed that
	routeRanLate bool      // the route outlived the endpoint lag
	checkOverdue bool      // the path's own check timed out
}

func (r *run) instance(id ID, format string, args ...any) *instance {
	from := r.Stopping.Time
	if !r.deleted() {
		from = r.Started.Time
	}
	return &instance{
		id: id, pod: r.pod, container: r.Container,
		text:     "pod " + r.pod.Name + " " + fmt.Sprintf(format, args...),
		evidence: timeline.Interval{From: from, To: r.NextStart},
	}
}

func (i *instance) regardless() *instance {
	i.always = true
	return i
}

// take puts losses down to the cause.
func (i *instance) take(losses ...*loss) {
	for _, l := range losses {
		if i.began.IsZero() {
			i.began = l.Sent
		}
		l.cause, i.losses = i, append(i.losses, l)
	}
}

func (i *instance) reported() bool {
	matters := i.always || len(i.losses) > 0
	return matters && i.id != injected
}

// merge makes one finding of each cause's instances, in the words of the gravest.
func merge(instances []*instance) []Finding {
	instances = pick.If(instances, (*instance).reported)
	first := func(is bool) int {
		if is {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(instances, func(a, b *instance) int {
		return cmp.Or(first(!a.harmless)-first(!b.harmless), first(a.leads)-first(b.leads),
			first(a.badStop)-first(b.badStop), len(b.losses)-len(a.losses))
	})
	findings := []Finding{}
	for _, in := range instances {
		if !slices.ContainsFunc(findings, func(f Finding) bool { return f.ID == in.id }) {
			findings = append(findings,
				findingOf(pick.If(instances, func(other *instance) bool { return other.id == in.id })))
		}
	}
	return findings
}

func findingOf(instances []*instance) Finding {
	lead := instances[0]
	f := Finding{
		ID: lead.id, Message: lead.text, Remedy: cmp.Or(lead.remedy, cause.Find(string(lead.id))[0].Remedy),
		Container: lead.container, ServingContainer: lead.serving, Command: lead.command,
		Evidence: lead.records(), EarlyLoss: lead.earlyLoss, instances: instances,
	}
	var paths []string
	for _, in := range instances {
		f.Lost += len(in.losses)
		if in.pod != nil && !slices.Contains(f.Pods, in.pod.Name) {
			f.Pods = append(f.Pods, in.pod.Name)
		}
		for _, l := range in.losses {
			if l.pod == nil && l.failure != noEndpoint && f.ID != Unexplained {
				f.Inferred = true
			}
			if l.Path != "" && !slices.Contains(paths, l.Path) {
				paths = append(paths, l.Path)
			}
		}
	}
	if others := len(f.Pods) - 1; others > 0 {
		f.Message += "; likewise " + text.Count(others, "other pod")
	}
	if f.Lost > 0 {
		f.Message += ": " + text.Count(f.Lost, cmp.Or(lead.victims, "request")) + " failed"
	}
	if len(paths) > 0 {
		slices.Sort(paths)
		f.Message += ", to " + strings.Join(paths, " and ")
	}
	if f.Inferred {
		f.Message += " (inferred)"
	}
	return f
}

func (i *instance) records() []timeline.Record {
	if i.pod == nil {
		return nil
	}
	records := pick.If(i.pod.Records, func(r timeline.Record) bool { return i.evidence.Contains(r.Time) })
	// A probe that keeps failing says nothing new.
	records = slices.CompactFunc(records, func(a, b timeline.Record) bool {
		return a.Kind == timeline.ProbeFailed && a.Kind == b.Kind && a.Reason == b.Reason
	})
	const limit = 24
	return records[:min(len(records), limit)]
}

// quote puts the start of a pod's message in brackets.
func quote(message string) string {
	const limit = 160
	runes := []rune(message)
	if len(runes) == 0 {
		return ""
	}
	return " (" + string(runes[:min(len(runes), limit)]) + ")"
}
