package drill

import (
	"fmt"
	"slices"
	"sync"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/idle"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/scenario"
)

// agenda hands out one workload's scenarios to the clusters that run them, and keeps their outcomes in order.
type agenda struct {
	all []*scenario.Scenario
	// emptied is called when the last scenario has been handed out.
	emptied func()

	mu      sync.Mutex
	pending []*scenario.Scenario
	done    map[*scenario.Scenario]report.Scenario
}

func newAgenda(scenarios []*scenario.Scenario) *agenda {
	return &agenda{
		all: scenarios, emptied: func() {},
		pending: slices.Clone(scenarios), done: map[*scenario.Scenario]report.Scenario{},
	}
}

// take returns nil if no scenario is left.
func (a *agenda) take() *scenario.Scenario {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.pending) == 0 {
		return nil
	}
	next := a.pending[0]
	a.pending = a.pending[1:]
	if len(a.pending) == 0 {
		a.emptied()
	}
	return next
}

func (a *agenda) isEmpty() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.pending) == 0
}

// record takes in an outcome, and returns the scenarios that this ends. An error ends all that have not begun.
func (a *agenda) record(s *scenario.Scenario, outcome report.Scenario, err error) []*scenario.Scenario {
	a.mu.Lock()
	defer a.mu.Unlock()
	ended, outcomes := []*scenario.Scenario{s}, []report.Scenario{outcome}
	if err != nil {
		ended, outcomes = append(ended, a.pending...), cutShort(outcome, a.pending, err)
		a.pending = nil
		a.emptied()
	}
	for i, s := range ended {
		a.done[s] = outcomes[i]
	}
	return ended
}

// reopen puts back the scenarios whose outcomes are not to stand, and reports whether there were any.
func (a *agenda) reopen(void func(*scenario.Scenario) bool) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.pending = pick.If(a.all, void)
	for _, s := range a.pending {
		delete(a.done, s)
	}
	return len(a.pending) > 0
}

// outcomes lists those that are known, and reports whether that is all of them.
func (a *agenda) outcomes() (known []report.Scenario, complete bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, s := range a.all {
		if outcome, isDone := a.done[s]; isDone {
			known = append(known, outcome)
		}
	}
	return known, len(known) == len(a.all)
}

// cutShort reports the scenario that an error ended, and those that it kept from running.
func cutShort(outcome report.Scenario, rest []*scenario.Scenario, err error) []report.Scenario {
	if outcome.Verdict == report.Failed {
		outcome.Notes = append(outcome.Notes, err.Error())
	} else {
		outcome.Verdict, outcome.Passed, outcome.Reason = report.Inconclusive, false, err.Error()
	}
	outcomes := []report.Scenario{outcome}
	for _, s := range rest {
		outcomes = append(outcomes, report.Scenario{
			Name: s.Name, Behind: outcome.Behind, Verdict: report.Inconclusive, Findings: []diagnose.Finding{},
			Reason: "it was not run, after the error in " + outcome.Name,
		})
	}
	return outcomes
}

func notRun(scenarios []*scenario.Scenario, behind string, err error) []report.Scenario {
	first := report.Scenario{Name: scenarios[0].Name, Behind: behind, Findings: []diagnose.Finding{}}
	return cutShort(first, scenarios[1:], err)
}

// withoutLeftOut turns the scenarios that did not apply into notes, unless the user asked for them by name.
func (o Options) withoutLeftOut(outcomes []report.Scenario) (kept []report.Scenario, notes []string) {
	kept = []report.Scenario{}
	for _, outcome := range outcomes {
		if o.All && outcome.Verdict == report.Unsupported {
			notes = append(notes, leftOut(outcome.Name, outcome.Reason))
		} else {
			kept = append(kept, outcome)
		}
	}
	return kept, notes
}

func leftOut(name, why string) string { return fmt.Sprintf("Left out %s: %s.", name, why) }

// idleKnowledge is what the clusters that drill one workload have learned of its server's idle timeout.
type idleKnowledge struct {
	mu     sync.Mutex
	result idle.Result
}

// add returns all that is known with one more measurement.
func (k *idleKnowledge) add(next idle.Result) idle.Result {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.result = k.result.With(next)
	return k.result
}
