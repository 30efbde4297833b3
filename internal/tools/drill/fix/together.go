package fix

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// Found is what the search for one workload came to. Outcome is nil for a workload that had passed.
type Found struct {
	*Outcome
	Facts Facts
}

// Failure is the outcome of a search that ended in an error.
func Failure(err error) *Outcome { return &Outcome{Fix: report.Fix{Advice: []string{err.Error()}}} }

// RedrillOf returns the Redrill of some workloads, each with the endpoint lag that its own change claims to cover.
type RedrillOf func(map[workload.Ref]time.Duration) Redrill

// Together makes one change of those found for single workloads, and drills it as a whole.
// If only some workloads can be fixed, the change is theirs alone, and the advice says what the others need.
func Together(ctx context.Context, files *manifest.Set, all []Found, redrillOf RedrillOf) (*Outcome, error) {
	var fixed, left []Found
	lags := map[workload.Ref]time.Duration{}
	for _, found := range all {
		switch {
		case found.Outcome == nil:
			lags[found.Facts.Target] = 0
		case found.Verified:
			fixed = append(fixed, found)
		default:
			left = append(left, found)
		}
	}
	offered := fixed
	if len(fixed) == 0 {
		offered = left
		clear(lags)
	}
	var outcomes []*Outcome
	for _, found := range offered {
		outcome := found.Outcome
		if len(all) > 1 {
			outcome = found.named()
		}
		outcomes = append(outcomes, outcome)
		if found.trial != nil {
			lags[found.Facts.Target] = found.trial.Lag
		}
	}
	j := joiner{files: files, facts: Facts{To: all[0].Facts.To}, redrill: redrillOf(lags), drilled: len(lags)}
	outcome, err := j.join(ctx, outcomes)
	if err != nil {
		return nil, err
	}
	outcome.Verified = outcome.Verified && len(fixed) > 0
	if !outcome.Verified {
		outcome.files = nil
	}
	if len(all) == 1 {
		return outcome, nil
	}
	if len(fixed) > 0 {
		for _, found := range left {
			outcome.adviseOn(found)
		}
	}
	if outcome.Verified {
		outcome.Fixed = targetsOf(fixed)
	} else {
		left = slices.Concat(fixed, left)
	}
	outcome.Left, outcome.Verified = targetsOf(left), outcome.Verified && len(left) == 0
	return outcome, nil
}

func targetsOf(all []Found) (names []string) {
	for _, found := range all {
		names = append(names, found.Facts.Target.String())
	}
	return names
}

// named returns the outcome with its workload's name in front of each change and each piece of advice.
func (f Found) named() *Outcome {
	withName := func(lines []string) (named []string) {
		for _, line := range lines {
			named = append(named, f.Facts.Target.String()+": "+line)
		}
		return named
	}
	outcome := *f.Outcome
	outcome.Changes, outcome.Advice = withName(f.Changes), withName(f.ownAdvice())
	if f.trial != nil {
		outcome.trial = f.trial.fork()
		for i := range outcome.trial.edits {
			e := &outcome.trial.edits[i]
			e.description = f.Facts.Target.String() + ": " + e.description
		}
	}
	return &outcome
}

// ownAdvice leaves out the advice on how to make the change, which is given once for the whole.
func (f Found) ownAdvice() []string { return f.Advice[f.onHowToApply:] }

// adviseOn says what is left to do for a workload that the change leaves out.
func (o *Outcome) adviseOn(left Found) {
	for _, change := range left.Changes {
		o.advise("%s: This helps, but is not enough and is left out: %s.", left.Facts.Target, change)
	}
	for _, advice := range left.named().Advice {
		o.advise("%s", advice)
	}
}

// joiner makes one outcome of several.
type joiner struct {
	files   *manifest.Set
	facts   Facts
	redrill Redrill
	// drilled counts the workloads that redrill covers.
	drilled int
}

func (j joiner) join(ctx context.Context, found []*Outcome) (*Outcome, error) {
	var edits []chartEdit
	for _, o := range found {
		edits = append(edits, o.chartEdits()...)
	}
	outcome := combine(found)
	if len(edits) == 0 {
		return outcome, nil
	}
	trial, err := trialOf(j.files, edits)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(found, (*Outcome).TouchesChart) {
		outcome, err = InChart(ctx, j.files, found, j.redrill)
		if err == nil && j.facts.To != nil {
			outcome.LeaveToUser()
		}
	} else {
		err = outcome.show(trial, j.facts)
	}
	// Values have been drilled as a whole, and so has a change with no other workload to disturb.
	if err != nil || !outcome.Verified || outcome.Values != "" || j.drilled == 1 {
		return outcome, err
	}
	result, err := j.redrill.patiently(ctx, trial)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, fmt.Errorf("drill the changed manifests: %w", err)
	}
	outcome.Verified, outcome.Scenarios = result.Passed, result.Scenarios
	for _, s := range result.Scenarios {
		if !s.Passed {
			outcome.advise("Each change passed by itself. With all of them made, %s of %s was %s.",
				s.Name, s.Target, s.Verdict)
		}
	}
	return outcome, nil
}
