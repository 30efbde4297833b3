package drill

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/fix"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/scenario"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// Upgrade makes a FileDrill's rollout the upgrade from an earlier release to its files.
type Upgrade struct {
	From manifest.Previous
	// To is the drill's own files, read for an upgrade.
	To *manifest.Set
}

// NewUpgrade prepares the upgrade from an earlier release to files.
func NewUpgrade(ctx context.Context, from manifest.Previous, files *manifest.Set) (*Upgrade, error) {
	to, err := files.For(ctx, manifest.Upgrade)
	return &Upgrade{From: from, To: to}, err
}

// with makes a trial's changes in both releases, since the pods that an upgrade stops are the earlier one's.
func (u *Upgrade) with(ctx context.Context, trial fix.Trial) (_ *Upgrade, err error) {
	changed := *u
	changed.From.Installed, err = trial.ApplyTo(u.From.Installed)
	if err != nil {
		return nil, err
	}
	changed.To, err = trial.ApplyToUpgrade(ctx, u.To)
	return &changed, err
}

// runRelease runs all the scenarios, and names the target's template in their findings.
func (r FileDrill) runRelease(ctx context.Context, minLag time.Duration) (Result, error) {
	run := r.run
	if r.Upgrade != nil && slices.Contains(r.Options.Scenarios, scenario.Rollout) {
		run = r.runUpgrade
	}
	result, err := run(ctx, minLag)
	target := documentOf(r.Files, result.Facts.Target)
	if result.Report == nil || target == nil || target.Template == "" {
		return result, err
	}
	template := target.Template
	if target.Chart != nil {
		template = target.Place()
	}
	for _, s := range result.Scenarios {
		for i := range s.Findings {
			s.Findings[i].Template = template
		}
	}
	return result, err
}

func documentOf(files *manifest.Set, target workload.Ref) *manifest.Document {
	for i := range files.Documents {
		if w := workload.Of(files.Documents[i].Defaulted()); w != nil && w.Ref == target {
			return &files.Documents[i]
		}
	}
	return nil
}

// runUpgrade drills the rollout in a cluster that starts with the earlier release, and the rest in one with the new.
func (r FileDrill) runUpgrade(ctx context.Context, minLag time.Duration) (Result, error) {
	from := r.Upgrade.From
	if documentOf(from.Installed, r.Options.Target) == nil {
		result, err := r.run(ctx, minLag)
		if result.Report != nil {
			result.Notes = append(result.Notes, "The previous release has no "+r.Options.Target.String()+
				", so its rollout was a restart of the new one.")
		}
		return result, err
	}
	upgrade, rest := r, r
	upgrade.Options, rest.Options = r.Options.splitOffRollout()
	upgrade.Files, upgrade.Options.Release, upgrade.Options.Rollback = from.Installed, r.Upgrade.To, from.Rollback
	// The previous release may have had another Service or port.
	if _, err := new(upgrade.Options).chooseAmong(from.Installed); err != nil {
		upgrade.Options.Service, upgrade.Options.Port = "", ""
	}
	halves := pick.If([]FileDrill{upgrade, rest}, func(half FileDrill) bool { return len(half.Options.Scenarios) > 0 })
	results, problems := sideBySide(halves, func(half FileDrill) (Result, error) { return half.run(ctx, minLag) })
	all := results[0]
	if all.Report == nil {
		return all, gravest(append([]error{fmt.Errorf("the previous release: %w", problems[0])}, problems[1:]...))
	}
	all.Facts.Release = from.Installed
	all.Notes = append(all.Notes, "The rollout was the upgrade from the previous release, and its rollback. "+
		"The pods that the upgrade stops are the previous release's, and stop as that one says.")
	if len(halves) > 1 {
		next := results[1]
		if next.Report == nil {
			next.Report = &report.Report{Scenarios: notRun(rest.Options.Scenarios, "", problems[1])}
			next.Facts = all.Facts
		}
		all.addRest(next)
	}
	return all, gravest(problems)
}

// splitOffRollout gives each flag to one of the two drills, so that neither reports the other's as unused.
func (o Options) splitOffRollout() (rollout, rest Options) {
	rollout, rest = o, o
	rollout.Scenarios, rollout.All = []*scenario.Scenario{scenario.Rollout}, false
	rest.Scenarios = pick.If(o.Scenarios, func(s *scenario.Scenario) bool { return s != scenario.Rollout })
	onlyForRest := func(flag string) bool {
		uses := func(s *scenario.Scenario) bool { return slices.Contains(s.Flags, flag) }
		return !uses(scenario.Rollout) && slices.ContainsFunc(rest.Scenarios, uses)
	}
	rest.Flags = pick.If(o.Flags, onlyForRest)
	rollout.Flags = slices.DeleteFunc(slices.Clone(o.Flags), onlyForRest)
	return rollout, rest
}

// addRest takes in the scenarios that ran on the new release.
func (r *Result) addRest(next Result) {
	next.Facts.Release = r.Facts.Release
	r.Facts, r.Service = next.Facts, cmp.Or(next.Service, r.Service)
	// The table of paths must not call safe what either drill saw fail.
	if r.Passed && next.Outlook != nil {
		r.Outlook = next.Outlook
	}
	for _, behind := range next.Behind {
		if !slices.ContainsFunc(r.Behind, func(other report.Behind) bool { return other.Name == behind.Name }) {
			r.Behind = append(r.Behind, behind)
		}
	}
	r.Scenarios = append(r.Scenarios, next.Scenarios...)
	r.AddSupplied(next.Supplied)
	r.Notes = withNew(r.Notes, next.Notes)
	r.Conclude()
}
