// Package fix derives a small change to manifests from a drill's findings,
// proves it with another drill, and writes it as a diff that keeps the files' layout.
package fix

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

// Facts say how the drill was run.
type Facts struct {
	Target    workload.Ref
	Container string
	// Port is the container's port that the load reached, or nil if there was no load.
	Port       *intstr.IntOrString
	Plan       load.Plan
	Lag, Pause time.Duration
	// Paths are those that were drilled behind. Lag is that of the cluster's own proxy.
	Paths []trafficpath.Path
	// Release holds the files given with --to or --from, if there were any.
	Release *manifest.Set
	// To holds the files given with --to. A trial changes them too, so they are part of its diff.
	To *manifest.Set
	// Store names the database or cache that the target is, or is empty.
	Store string
	// ThroughCaller is set if Plan is the load of a caller, and says nothing of what the target answers.
	ThroughCaller bool
	// Scripts are those that the target's commands run.
	Scripts Scripts
}

// Redrill drills a trial as the original files were drilled.
type Redrill func(context.Context, Trial) (*report.Report, error)

// patiently repeats an inconclusive drill, since a busy moment on this machine says nothing about the change.
func (redrill Redrill) patiently(ctx context.Context, trial *Trial) (*report.Report, error) {
	result, err := redrill(ctx, *trial)
	if err == nil && result.Verdict == report.Inconclusive {
		return redrill(ctx, *trial)
	}
	return result, err
}

// Outcome is the end of a search.
type Outcome struct {
	report.Fix
	files []changedFile
	// trial has the change, if one was found.
	trial *Trial
	// onHowToApply counts the first pieces of advice, which are about the form of the change.
	onHowToApply int
}

func (o *Outcome) advise(format string, args ...any) {
	if advice := fmt.Sprintf(format, args...); !slices.Contains(o.Advice, advice) {
		o.Advice = append(o.Advice, advice)
	}
}

// maxRounds allows for a fault that shows only once another is fixed, and for a second choice of change.
const maxRounds = 5

// searcher is the state of Search between two drills.
type searcher struct {
	facts Facts
	// kept holds the changes that helped, and findings is the report that the next changes are derived from.
	kept     *Trial
	findings *report.Report
	// proved is the last state of kept that was drilled exactly as it is, and proof is that drill.
	proved *Trial
	proof  *report.Report
	// dropped are the changes that did not help, in words.
	dropped []string
}

// Search changes the files and drills again until they pass, or until no finding suggests anything new.
// A change stays only if the problem that it was made for is gone in the next drill.
func Search(
	ctx context.Context, files *manifest.Set, facts Facts, first *report.Report, redrill Redrill,
) (*Outcome, error) {
	begun := Begin(files)
	s := searcher{facts: facts, kept: begun, findings: first, proved: begun, proof: first}
	for range maxRounds {
		trial := s.kept.fork()
		if err := trial.Answer(s.findings, facts); err != nil {
			return nil, err
		}
		if len(trial.edits) == len(s.proved.edits) {
			break
		}
		result, err := redrill.patiently(ctx, trial)
		if err != nil {
			return nil, fmt.Errorf("drill the changed manifests: %w", err)
		}
		if result.Passed {
			outcome, err := trial.present(facts)
			outcome.Verified, outcome.Scenarios = true, result.Scenarios
			outcome.adviseOfAbruptStop()
			return outcome, err
		}
		if err := s.keepWhatHelped(trial, result); err != nil {
			return nil, err
		}
	}
	return s.giveUp(first)
}

// keepWhatHelped judges the edits that trial has beyond those kept so far.
func (s *searcher) keepWhatHelped(trial *Trial, result *report.Report) error {
	helped := map[problem]bool{}
	allHelped := true
	for _, e := range trial.edits[len(s.kept.edits):] {
		if removed(e.problem, s.findings, result) && !e.madeItAbrupt(result) {
			helped[e.problem] = true
			continue
		}
		allHelped = false
		trial.rejected[e] = true
		s.dropped = append(s.dropped, whyDropped(e, result))
		if e.madeItAbrupt(result) {
			trial.withheld[e.problem] = "Once the stop signal could end the server, it lost requests. On that " +
				"signal, the application must finish its requests, close its connections and exit."
		} else if e.problem.id == diagnose.GraceTooShort && !e.letsSignalKill && hasProblem(result, e.problem) {
			trial.withheld[e.problem] = "The container was killed with a longer grace period too. On the stop " +
				"signal, the application must end whatever it waits for, such as open streams, and exit."
		}
	}
	if allHelped {
		s.kept, s.findings = trial, result
		s.proved, s.proof = trial, result
		return nil
	}
	if len(helped) == 0 {
		return nil
	}
	// The helpful edits are derived afresh, since they may have built on the others.
	next := s.kept.fork()
	err := next.answer(s.findings, s.facts, func(p problem) bool { return helped[p] })
	s.kept, s.findings = next, result
	return err
}

func whyDropped(e edit, result *report.Report) string {
	for _, scenario := range result.Scenarios {
		if result.Verdict == report.Inconclusive && scenario.Reason != "" {
			return fmt.Sprintf("Tried, and could not be judged: %s (%s).", e.description, scenario.Reason)
		}
	}
	return fmt.Sprintf("Tried, and not enough: %s.", e.description)
}

// giveUp offers the changes that removed a problem, if any did, and says what is left.
func (s *searcher) giveUp(first *report.Report) (*Outcome, error) {
	outcome := &Outcome{}
	var gone []diagnose.ID
	for p, finding := range problems(first) {
		if removed(p, first, s.proof) && !stillCosts(s.proof, finding.ID) && !slices.Contains(gone, finding.ID) {
			gone = append(gone, finding.ID)
		}
	}
	left := first
	if len(gone) > 0 {
		var err error
		outcome, err = s.proved.present(s.facts)
		if err != nil {
			return nil, err
		}
		// --write makes only a change that passes.
		outcome.files = nil
		outcome.Removed, outcome.Scenarios = gone, s.proof.Scenarios
		outcome.adviseOfMoreLosses(first, s.proof)
		left = s.proof
	}
	for _, dropped := range s.dropped {
		outcome.advise("%s", dropped)
	}
	for _, scenario := range left.Scenarios {
		if scenario.Reason != "" {
			outcome.advise("%s is %s: %s.", scenario.Name, scenario.Verdict, scenario.Reason)
		}
	}
	advised := map[problem]bool{}
	for p, finding := range problems(left) {
		if !advised[p] {
			outcome.advise("%s: %s", finding.ID, cmp.Or(s.kept.withheld[p], finding.Remedy))
		}
		advised[p] = true
	}
	return outcome, nil
}

// adviseOfMoreLosses keeps a change that removes one finding from looking like a gain where it is not.
func (o *Outcome) adviseOfMoreLosses(before, after *report.Report) {
	for _, was := range before.Scenarios {
		for _, now := range after.Scenarios {
			if now.Repeats(was) && now.Lost > was.Lost {
				o.advise("With this change %s lost more requests: %d of %d, against %d of %d without it.",
					now.Name, now.Lost, now.Sent, was.Lost, was.Sent)
			}
		}
	}
}
