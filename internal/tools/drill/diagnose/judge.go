package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

// Diagnosis is the judgement of one Observation.
type Diagnosis struct {
	// Findings begin with the root cause.
	Findings []Finding
	// Losses are all the lost requests, in the order in which they were sent.
	Losses []Loss
	// Doubts are reasons why the observation proves nothing.
	Doubts []string
	Notes  []string

	Restarts    int
	LowestReady int
	// Injected counts the requests lost to the drill's own fault: a frozen pod or a missing dependency.
	Injected int
	// SurvivesLag is the shortest time for which a deleted pod went on taking connections.
	SurvivesLag *time.Duration
	// UnreadyAfter and RestartedAfter are how long a hang took to be noticed.
	UnreadyAfter, RestartedAfter *time.Duration
}

// Failed reports whether a finding fails the scenario.
func (d Diagnosis) Failed() bool {
	return slices.ContainsFunc(d.Findings, func(f Finding) bool { return f.Severity == Error })
}

// examination is the work in progress on one Observation.
type examination struct {
	*Observation
	Diagnosis

	losses  []*loss
	census  []census
	outages []outage
	starts  []start
	manners map[string]*manners // by revision
	busy    []timeline.Interval
	behind  bool // the generator could not keep its schedule

	instances []*instance
	rules     [precedences][]rule
	// exposed are faults that were seen to be there, and so should have cost requests.
	exposed []*instance
}

func (e *examination) add(i *instance) *instance {
	e.instances = append(e.instances, i)
	return i
}

func (e *examination) note(format string, args ...any) {
	e.Notes = append(e.Notes, fmt.Sprintf(format, args...))
}

// Judge diagnoses an observation.
func Judge(o Observation) Diagnosis {
	e := &examination{Observation: &o, manners: map[string]*manners{}, busy: o.busyTimes(), behind: o.Tally.Behind()}
	e.losses = e.readLosses()
	e.examine()
	e.attribute()
	e.examineExhaustedRetries()
	e.creditRetries()
	e.examineUnsettled()
	e.listLosses()
	e.Findings = merge(e.instances)
	e.grade()
	if o.Service != "" {
		e.allowForBusyMachine()
	}
	e.examineJobs()
	sortByRoot(e.Findings)
	if o.Service != "" {
		e.doubt()
		e.qualify()
	}
	// What could not be shown does not undo a failure that was.
	if e.Failed() {
		for _, doubt := range e.Doubts {
			e.note("Besides, %s.", doubt)
		}
		e.Doubts = nil
	}
	return e.Diagnosis
}

// examine reads the timelines, and lists the causes that they show with the losses that each can explain.
func (e *examination) examine() {
	var runs []*run
	freezes := e.Scenario.Fault == BriefFreeze || e.Scenario.Fault == LastingFreeze
	for i := range e.Pods {
		pod := &e.Pods[i]
		runs = append(runs, pod.runs()...)
		if frozen, ok := pod.First(timeline.FaultSet, e.Since); ok && freezes {
			e.examineFreeze(pod, frozen)
		}
	}
	e.census = e.takeCensus(runs)
	e.examineAvailability()

	during := func(r timeline.Record) bool { return happened(r) && !r.Time.Before(e.Since) }
	deleted := func(r *run) bool { return r.deleted() && during(r.Stopping) && e.Scenario.Fault != ColdStart }
	for _, r := range runs {
		if deleted(r) && r.serves() && !r.crashedInHook() {
			e.observeManners(r)
		}
	}
	for _, r := range runs {
		if during(r.Started) && r.serves() && e.Service != "" {
			e.examineStart(r)
		}
		switch {
		case deleted(r):
			e.examineDeletion(r)
		case r.killedByProbe() && during(r.Stopping), r.crashed() && during(r.Exit):
			e.examineRestart(r)
		}
	}
	e.examinePath(runs)
	e.examineRelease()
	e.examineUnready()
	e.examineLatency()
	if e.Blocked != "" {
		e.add(&instance{
			id: EvictionBlocked, always: true, remedy: e.budgetRemedy(),
			text: "every replica was ready, and an eviction was still refused" + quote(e.Blocked),
		})
	}
}

func (e *examination) listLosses() {
	for _, l := range e.losses {
		listed := Loss{Loss: l.Loss, Cause: l.cause.id}
		if l.pod != nil {
			listed.Revision = l.pod.Revision
		}
		if l.cause.id == injected {
			e.Injected++
		}
		e.Losses = append(e.Losses, listed)
	}
}

// counts reports whether a loss is held against the workload.
func (l *loss) counts() bool { return l.cause.id != injected && !l.cause.harmless }

func (e *examination) countedLosses() int { return len(pick.If(e.losses, (*loss).counts)) }

// lostTooMany holds each path of a mix to the tolerance too, so that good paths cannot dilute a bad one.
func (e *examination) lostTooMany() bool {
	byPath := map[int]int{}
	for _, l := range pick.If(e.losses, (*loss).counts) {
		byPath[l.PathIndex]++
	}
	for i, path := range e.Tally.Paths {
		if !e.MaxLost.Allows(byPath[i], path.Sent) {
			return true
		}
	}
	return !e.MaxLost.Allows(e.countedLosses(), e.Tally.Sent())
}

// grade decides which findings break the scenario's condition for passing.
func (e *examination) grade() {
	tooMany := e.lostTooMany()
	tookCapacity := slices.ContainsFunc(e.Findings, func(f Finding) bool {
		return f.Lost > 0 && slices.Contains([]ID{NoReadyPods, CapacityLost}, f.ID)
	})
	for i := range e.Findings {
		f := &e.Findings[i]
		restart := f.has(func(in *instance) bool { return in.restart })
		proven := f.has(func(in *instance) bool { return in.proven })
		lost := f.has(func(in *instance) bool { return len(in.losses) > 0 })
		ledToLosses := f.ID == PreStopFailed
		if restart {
			ledToLosses = tookCapacity
		}
		// A fault that is sure to lose requests fails, unless the user has said that some may be lost.
		costly := proven && e.MaxLost == Tolerance{}
		if lost || proven || ledToLosses {
			costly = costly || tooMany
		}
		tooSlow := f.has(func(in *instance) bool { return in.tooSlow })
		keptOut := f.ID == PathCheckFails && proven
		fails := f.ID == NeverReady || keptOut || tooSlow || e.Scenario.Fails(Impact{
			ID: f.ID, Costly: costly, Loaded: e.Service != "", Unsettled: e.Unsettled != "",
			Restart: restart, BadStop: f.has(func(in *instance) bool { return in.badStop }),
			NeedlesslyUnready: f.ID == NoReadyPods && e.Unready == UnreadyAnswers,
		})
		f.Severity = Warning
		if fails && !f.instances[0].harmless {
			f.Severity = Error
		}
	}
	e.demoteUnsettled()
}

// qualify says what the result does not show.
func (e *examination) qualify() {
	if e.Injected > 0 {
		what := "to the frozen pod"
		if e.Scenario.Fault == DependencyFault {
			what = "while the dependency was away, slow or coming back"
		}
		e.note("Lost %s, which this scenario allows: %s.", what, text.Count(e.Injected, "request"))
	}
	if slices.ContainsFunc(e.Findings, func(f Finding) bool { return f.Inferred }) {
		e.note("This cluster does not say which pod got each request, so causes marked inferred rest on timing alone.")
	}
	if e.Scenario.ThroughCaller && len(e.losses) > 0 {
		e.note("No id links a request to the calls that it made, so each loss was given to a pod by its time.")
	}
	e.noteRetries()
	if e.Scenario.TestsDraining {
		e.noteUntestedDraining()
	}
}
