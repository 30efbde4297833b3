package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

// Diagnosis is the judgement of one Observation.
type Diagnosis struct {
	Findings []Finding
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
	quick     time.Duration // the latency of the quicker requests, which a busy machine inflates least
	instances []*instance
	hazards   []*hazard
	// implied maps a cause to another whose losses prove it too.
	implied map[*instance]*instance
	// exposed are faults that were seen to be there, and so should have cost requests.
	exposed []*instance
}

func (e *examination) add(i *instance) *instance {
	e.instances = append(e.instances, i)
	return i
}

func (e *examination) hazard(h hazard) { e.hazards = append(e.hazards, &h) }

func (e *examination) note(format string, args ...any) {
	e.Notes = append(e.Notes, fmt.Sprintf(format, args...))
}

// Judge diagnoses an observation.
func Judge(o Observation) Diagnosis {
	e := &examination{Observation: &o, quick: o.Tally.Latency.Quantile(0.1), implied: map[*instance]*instance{}}
	e.examine()
	unexplained := attribute(o.Tally.Losses, e.hazards)
	if len(unexplained) > 0 {
		e.add(unexplainedCause(unexplained, o.Since))
	}
	for _, in := range e.instances {
		if proof := e.implied[in]; proof != nil && proof.lost > 0 {
			in.always = true
		}
		if in.id == injected {
			e.Injected += in.lost
		}
	}
	e.Findings = merge(e.instances)
	for i := range e.Findings {
		e.grade(&e.Findings[i])
	}
	slices.SortStableFunc(e.Findings, func(a, b Finding) int { return rank(a) - rank(b) })
	if o.Service != "" {
		e.doubt()
		e.allowForCrowding(unexplained)
		e.qualify()
	}
	return e.Diagnosis
}

// rank puts errors first, and among them a failed hook ahead of the losses that follow from it.
func rank(f Finding) int {
	switch {
	case f.Severity == Warning:
		return 2
	case f.ID == PreStopFailed:
		return 0
	default:
		return 1
	}
}

func (e *examination) examine() {
	var runs []*run
	for i := range e.Pods {
		pod := &e.Pods[i]
		runs = append(runs, pod.runs()...)
		freezes := e.Scenario.Fault == BriefFreeze || e.Scenario.Fault == LastingFreeze
		if frozen, ok := pod.First(timeline.FaultSet, e.Since); ok && freezes {
			e.examineFreeze(pod, frozen)
		}
	}
	during := func(r timeline.Record) bool { return happened(r) && !r.Time.Before(e.Since) }
	for _, r := range runs {
		if during(r.Started) && r.serves() && e.Service != "" {
			e.examineStart(r)
		}
		switch {
		case r.deleted() && during(r.Stopping) && e.Scenario.Fault != ColdStart:
			e.examineDeletion(r)
		case r.killedByProbe() && during(r.Stopping), r.crashed() && during(r.Exit):
			e.examineRestart(r)
		}
	}
	e.examineCapacity(runs)
	e.examineRelease()
	if !e.Away.From.IsZero() {
		e.hazard(hazard{cause: e.add(&instance{id: injected}), weight: possible, from: e.Away.From, to: e.Until})
	}
	if e.Blocked != "" {
		e.add(&instance{
			id:     EvictionBlocked,
			always: true,
			text:   "every replica was ready, and an eviction was still refused" + quote(e.Blocked),
		})
	}
	if e.Unsettled != "" {
		e.add(&instance{id: NeverReady, always: true, text: "the workload did not come back in time: " + e.Unsettled})
	}
}

// grade decides whether a finding breaks its scenario's condition for passing.
func (e *examination) grade(f *Finding) {
	tooMany := !e.MaxLost.allows(len(e.Tally.Losses), e.Tally.Sent())
	among := func(ids ...ID) bool { return slices.Contains(ids, f.ID) }
	loses := f.Lost > 0 || among(PreStopFailed, KeepAliveClosed)
	fails := f.ID == NeverReady || e.Scenario.Fails(Impact{
		ID: f.ID, Costly: tooMany && loses, Loaded: e.Service != "", Unsettled: e.Unsettled != "",
		Restart: among(LivenessCascade, LivenessTooTight, KilledDuringStartup, Crashed),
		BadStop: among(SignalIgnored, GraceTooShort, UncleanExit),
	})
	f.Severity = Warning
	if fails && !f.harmless {
		f.Severity = Error
	}
	if f.ID == NoReadyPods && e.Scenario.Fault == DependencyFault {
		f.Remedy = sharedReadinessRemedy
	}
}

// enoughConnections makes it all but sure that random balancing has given a pod one.
const enoughConnections = 5

// doubt lists what would make a pass false.
func (e *examination) doubt() {
	if t := e.Tally; t.Behind() {
		e.Doubts = append(e.Doubts,
			fmt.Sprintf("the generator fell behind: of %d requests due, %d left late and %d never left; lower --rate",
				t.Sent()+t.Unsent, t.Late, t.Unsent))
		return
	}
	if e.Failed() {
		return
	}
	var original []*Pod
	for i := range e.Pods {
		if created := e.Pods[i].Records; len(created) > 0 && created[0].Time.Before(e.Since) {
			original = append(original, &e.Pods[i])
		}
	}
	for _, pod := range original {
		_, deleted := pod.First(timeline.PodDeleted, e.Since)
		_, frozen := pod.First(timeline.FaultSet, e.Since)
		if disrupted := deleted || frozen || e.Scenario.Fault == DependencyFault; !disrupted || pod.Served > 0 {
			continue
		}
		if until := e.unrouted(pod, e.Since.Add(-slack)); pod.Served < 0 && !until.IsZero() {
			if share := e.Tally.Between(e.Tally.Start, until).Sent / 2 / len(original); share >= enoughConnections {
				continue
			}
		}
		e.Doubts = append(e.Doubts,
			"pod "+pod.Name+
				" was disrupted but saw no traffic; check that the load reaches every replica, or raise --rate")
		return
	}
	if len(e.exposed) > 0 && len(e.Tally.Losses) == 0 {
		e.Doubts = append(e.Doubts, e.exposed[0].text+", but no connection arrived in that time; raise --rate")
	}
}

// qualify says what the result does not show.
func (e *examination) qualify() {
	if e.Injected > 0 {
		what := "to the frozen pod"
		if e.Scenario.Fault == DependencyFault {
			what = "while the dependency was away or coming back"
		}
		e.note("Lost %s, which this scenario allows: %s.", what, text.Count(e.Injected, "request"))
	}
	if !e.Scenario.TestsDraining {
		return
	}
	if e.quick < slowRequest && e.SurvivesLag != nil {
		e.note("Requests took as little as %s, too quick to test draining. "+
			"Drill a slower --path to see whether requests in flight are finished.", timeline.Brief(e.quick))
	}
	closed := 0
	for _, at := range e.Tally.IdleClosed {
		if at.After(e.Since) {
			closed++
		}
	}
	if closed > 0 && !slices.ContainsFunc(e.Findings, func(f Finding) bool { return f.ID == KeepAliveClosed }) {
		e.note(`Pods closed %s between two requests with no "Connection: close". None was caught, but a request sent at that instant is lost.`, text.Count(closed, "keep-alive connection"))
	}
}
