package fix

import (
	"iter"
	"maps"
	"slices"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
)

// problem identifies a fault from one drill to the next.
type problem struct {
	id        diagnose.ID
	container string
	// inDrain is set for a shortage of pods in a drain, which needs another change than one in a rollout.
	inDrain bool
}

// sighting is a finding, with the scenario that it was made in.
type sighting struct {
	diagnose.Finding
	scenario *report.Scenario
}

// problems lists the findings that fail a drill.
func problems(r *report.Report) iter.Seq2[problem, sighting] {
	return func(yield func(problem, sighting) bool) {
		for i := range r.Scenarios {
			scenario := &r.Scenarios[i]
			for _, finding := range scenario.Findings {
				if finding.Severity != diagnose.Error {
					continue
				}
				if !yield(problemOf(finding, scenario.Name), sighting{finding, scenario}) {
					return
				}
			}
		}
	}
}

func problemOf(finding diagnose.Finding, scenario string) problem {
	p := problem{id: finding.ID, container: finding.Container}
	switch finding.ID {
	case diagnose.SignalIgnored:
		// Either way the container is killed, so a change that turns one into the other has not helped.
		p.id = diagnose.GraceTooShort
	case diagnose.NoReadyPods, diagnose.CapacityLost, diagnose.RoutedTooLate:
		p.inDrain = scenario == "evict"
	default:
	}
	return p
}

func hasProblem(r *report.Report, p problem) bool {
	_, found := maps.Collect(problems(r))[p]
	return found
}

// stillCosts reports whether a finding fails any scenario or loses requests in one, in whichever container.
func stillCosts(r *report.Report, id diagnose.ID) bool {
	return slices.ContainsFunc(r.Scenarios, func(s report.Scenario) bool {
		return slices.ContainsFunc(s.Findings, func(f diagnose.Finding) bool {
			costs := f.Severity == diagnose.Error || f.Lost > 0
			return f.ID == id && costs
		})
	})
}

// breakages are causes that hide all others, since the workload does not run properly.
var breakages = []diagnose.ID{
	diagnose.NeverReady, diagnose.Crashed, diagnose.NewVersionBroken, diagnose.VolumeBlocksRollout,
	diagnose.ServiceMismatch,
}

// removed reports whether a later drill shows that a problem of an earlier one is gone.
func removed(p problem, before, after *report.Report) bool {
	if hasProblem(after, p) {
		return false
	}
	for other := range problems(after) {
		if slices.Contains(breakages, other.id) && !hasProblem(before, other) {
			return false
		}
	}
	seenIn := maps.Collect(problems(before))[p].scenario
	// Its absence proves nothing in a scenario that reached no verdict.
	return slices.ContainsFunc(after.Scenarios, func(s report.Scenario) bool {
		judged := s.Verdict == report.Passed || s.Verdict == report.Failed
		return judged && s.Repeats(*seenIn)
	})
}
