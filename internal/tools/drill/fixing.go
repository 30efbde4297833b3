package drill

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/fix"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/scenario"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// subject is a workload with the tasks that disrupted its pods: its own, and the rollouts under its callers' load.
type subject struct {
	ref    workload.Ref
	tasks  []task
	report *report.Report
	facts  fix.Facts
}

func subjectsOf(done []taskResult) (subjects []*subject) {
	for _, next := range done {
		at := slices.IndexFunc(subjects, func(s *subject) bool { return s.ref == next.subject() })
		if at < 0 {
			at, subjects = len(subjects), append(subjects, &subject{ref: next.subject(), report: &report.Report{}})
		}
		s := subjects[at]
		s.tasks = append(s.tasks, next.task)
		s.report.Scenarios = append(s.report.Scenarios, next.Scenarios...)
		s.report.Conclude()
		if s.facts.Target.Name == "" || !next.options.rollsDependency() {
			s.facts = next.Facts
		}
	}
	return subjects
}

// Fix looks for one change to the files with which the workloads that failed pass.
func (r FileDrill) Fix(ctx context.Context, failed Result) (*fix.Outcome, error) {
	r.pool = r.newPool()
	subjects := subjectsOf(failed.done)
	found, problems := sideBySide(subjects, func(s *subject) (fix.Found, error) { return r.search(ctx, s) })
	if err := gravest(problems); mustStop(ctx, err, len(subjects)) {
		return nil, err
	}
	for i, err := range problems {
		if err != nil {
			found[i].Outcome = fix.Failure(err)
		}
	}
	if len(r.Files.Charts) > 0 {
		r.Options.Progress.Step("looking for the chart's values that make the change")
	}
	outcome, err := fix.Together(ctx, r.Files, found, func(lags map[workload.Ref]time.Duration) fix.Redrill {
		covered := pick.If(subjects, func(s *subject) bool {
			_, isCovered := lags[s.ref]
			return isCovered
		})
		return r.redrill(covered, lags)
	})
	if err != nil || len(outcome.Changes) == 0 {
		return outcome, err
	}
	if r.Options.Release != nil {
		outcome.Advice = append(outcome.Advice, "This was drilled with the change already in the running version. "+
			"If that is deployed without it, the next deploy stops pods that lack it, and may still lose requests.")
	}
	if r.Upgrade != nil {
		outcome.Advice = append(outcome.Advice, "This was drilled with the change made in the previous release too. "+
			"The deploy that first ships it stops pods that lack it, and may still lose requests.")
	}
	return outcome, nil
}

// mustStop is false for an error that leaves the other workloads' changes worth having.
func mustStop(ctx context.Context, err error, workloads int) bool {
	if err == nil {
		return false
	}
	return workloads == 1 || ctx.Err() != nil || errors.Is(err, scenario.ErrLeftBehind)
}

func (r FileDrill) search(ctx context.Context, s *subject) (found fix.Found, err error) {
	found.Facts = s.facts
	found.Facts.Target, found.Facts.To = s.ref, r.Options.Release
	// Where nothing applied, as under `all`, there is nothing to mend.
	if !s.report.Passed && len(s.report.Scenarios) > 0 {
		found.Outcome, err = fix.Search(ctx, r.Files, found.Facts, s.report, r.redrill([]*subject{s}, nil))
	}
	return found, err
}

// redrill repeats the subjects' tasks with a trial's changes. Without lags, each is drilled with the trial's.
func (r FileDrill) redrill(subjects []*subject, lags map[workload.Ref]time.Duration) fix.Redrill {
	var tasks []task
	var names []string
	for _, s := range subjects {
		tasks, names = append(tasks, s.tasks...), append(names, s.ref.String())
	}
	return func(ctx context.Context, trial fix.Trial) (_ *report.Report, err error) {
		changes := strings.Join(trial.Changes, "; ")
		r.Options.Progress.Step(strings.Join(names, ", ") + ": drilling again with: " + changes)
		again := r
		again.Files, again.Keep, again.occasion = trial.Files, false, " with the change"
		if r.Options.Release != nil {
			again.Options.Release, err = trial.ApplyTo(r.Options.Release)
		} else if r.Upgrade != nil {
			again.Upgrade, err = r.Upgrade.with(ctx, trial)
		}
		if err == nil {
			again, err = again.asRun()
		}
		if err != nil {
			return nil, err
		}
		done, err := again.runTasks(ctx, tasks, func(subject workload.Ref) time.Duration {
			if lags == nil {
				return trial.Lag
			}
			return lags[subject]
		})
		result := &report.Report{}
		for _, next := range done {
			result.Scenarios = append(result.Scenarios, next.Scenarios...)
		}
		result.Conclude()
		return result, err
	}
}
