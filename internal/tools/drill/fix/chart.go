package fix

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/textsafe"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
)

// chartEdit is an edit with the name of its object, which holds from one rendering to the next.
type chartEdit struct {
	edit
	// home is the object that it changes or, for a new object, the workload that this is for.
	home string
}

// TouchesChart reports whether the change is to an object that a chart renders, and so needs InChart.
func (o *Outcome) TouchesChart() bool {
	return slices.ContainsFunc(o.chartEdits(), func(e chartEdit) bool {
		home := findDocument(o.trial.original, e.home)
		return home != nil && home.Chart != nil
	})
}

func (o *Outcome) chartEdits() (edits []chartEdit) {
	if o.trial == nil {
		return nil
	}
	for _, e := range o.trial.edits {
		home := e.document
		if home < 0 {
			home = e.beside
		}
		edits = append(edits, chartEdit{e, objectName(&o.trial.Files.Documents[home])})
	}
	return edits
}

// InChart restates what searches of the same files found, for one workload or several, as one change to their chart:
// as values where the chart has them, and else as lines for its templates. Values count only once the chart has been
// rendered with them and redrill has passed that. Its report must cover every workload that was searched.
func InChart(ctx context.Context, files *manifest.Set, found []*Outcome, redrill Redrill) (*Outcome, error) {
	outcome := combine(found)
	var edits []chartEdit
	for _, o := range found {
		edits = append(edits, o.chartEdits()...)
	}
	p, start, err := newProber(ctx, files)
	if err != nil {
		return nil, fmt.Errorf("render the chart again: %w", err)
	}
	rendered, left, err := p.findValues(ctx, start, edits)
	if err != nil {
		return nil, err
	}
	for _, advice := range p.advice {
		outcome.advise("%s", advice)
	}
	if len(rendered.values) == 0 {
		return outcome, outcome.showTemplates(files, edits)
	}

	trial, err := trialOf(rendered.set, left)
	if err != nil {
		return nil, err
	}
	trial.values = toYAML(rendered.values.leaves())
	trial.Changes = slices.Insert(trial.Changes, 0, "the values "+namesOf(rendered.values))
	for _, o := range found {
		if o.trial != nil {
			trial.searched, trial.Lag = append(trial.searched, o.trial), max(trial.Lag, o.trial.Lag)
		}
	}
	result, err := redrill.patiently(ctx, trial)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if why := outcome.whyUnproved(result, err); why != "" {
		outcome.advise("The values %s were tried in place of these lines, and %s.", namesOf(rendered.values), why)
		return outcome, outcome.showTemplates(files, edits)
	}
	outcome.Values, outcome.Scenarios = trial.values, result.Scenarios
	for _, effect := range rendered.effects {
		outcome.advise("%s", effect)
	}
	if len(left) == 0 && outcome.Verified {
		outcome.prepareValuesFile(files.Charts, rendered.values.leaves())
	}
	return outcome, outcome.showTemplates(rendered.set, left)
}

func combine(found []*Outcome) *Outcome {
	all := &Outcome{Fix: report.Fix{Verified: true}}
	for _, o := range found {
		all.Verified = all.Verified && o.Verified
		for _, id := range o.Removed {
			if !slices.Contains(all.Removed, id) {
				all.Removed = append(all.Removed, id)
			}
		}
		all.Changes = append(all.Changes, o.Changes...)
		all.Scenarios = append(all.Scenarios, o.Scenarios...)
		for _, advice := range o.Advice {
			all.advise("%s", advice)
		}
	}
	return all
}

// findValues makes each edit with values if it can, and returns the edits that are left.
func (p *prober) findValues(ctx context.Context, now rendering, edits []chartEdit) (rendering, []chartEdit, error) {
	original := now.fields
	// New objects come last, since the value for another edit may bring one in.
	isNew := func(e chartEdit) bool { return e.document < 0 || findDocument(p.files, e.home) == nil }
	var left []chartEdit
	for _, e := range slices.Concat(slices.DeleteFunc(slices.Clone(edits), isNew), pick.If(edits, isNew)) {
		g, err := goalOf(e.edit, findDocument(now.set, e.home), original)
		reached := false
		if g != nil {
			now, reached, err = p.reach(ctx, g, now)
		}
		if err != nil {
			return now, nil, err
		}
		if !reached {
			left = append(left, e)
		}
		if !reached && g != nil {
			p.noteOverrides(g, now)
		}
	}
	return now, left, nil
}

func namesOf(values fields) string {
	var names []string
	for _, leaf := range values.leaves() {
		names = append(names, strings.Join(leaf.path, "."))
	}
	return strings.Join(names, ", ")
}

// trialOf makes edits in another rendering of the files that they were made for.
func trialOf(files *manifest.Set, edits []chartEdit) (*Trial, error) {
	trial := Begin(files)
	for _, e := range edits {
		if e.document >= 0 {
			e.document = indexOfDocument(trial.Files, e.home)
			if e.document < 0 {
				continue // it changed a new object, which a value has brought in under the chart's name for it
			}
		}
		if err := trial.add(e.edit); err != nil {
			return nil, err
		}
	}
	return trial, nil
}

// whyUnproved returns "" if a drill of the values went as well as those of the edits that they stand for.
func (o *Outcome) whyUnproved(result *report.Report, err error) string {
	switch {
	case err != nil:
		return "could not be drilled: " + err.Error()
	case result.Passed:
		return ""
	case result.Verdict == report.Inconclusive:
		return "their drill was inconclusive"
	case o.Verified:
		return "their drill failed"
	}
	var before []diagnose.ID
	for _, finding := range problems(&report.Report{Scenarios: o.Scenarios}) {
		before = append(before, finding.ID)
	}
	for _, finding := range problems(result) {
		if !slices.Contains(before, finding.ID) {
			return "their drill found " + string(finding.ID)
		}
	}
	return ""
}

// showTemplates gives edits as patches, each under the name of the file that it goes in.
func (o *Outcome) showTemplates(files *manifest.Set, edits []chartEdit) error {
	var homes, patches []string
	for _, e := range edits {
		if !slices.Contains(homes, e.home) {
			homes = append(homes, e.home)
		}
	}
	for _, name := range homes {
		home := findDocument(files, name)
		if home == nil {
			continue // a new object, which is shown with the workload that it is for
		}
		own := slices.DeleteFunc(slices.Clone(edits), func(e chartEdit) bool {
			return e.home != name && findDocument(files, e.home) != nil
		})
		trial, err := trialOf(files, own)
		if err != nil {
			return err
		}
		patch, err := trial.patches()
		if err != nil {
			return err
		}
		place := placeOfChange(*home, findDocument(trial.Files, name))
		patches = append(patches, "# In "+textsafe.Line(place)+"\n"+patch)
		if !slices.Contains(o.Templates, home.File) {
			o.Templates = append(o.Templates, home.File)
		}
	}
	o.Patch = strings.Join(patches, "---\n")
	if o.Patch != "" {
		o.advise("No value was found that can stand for these lines, so nothing is written. Add them to %s.",
			strings.Join(o.Templates, " and "))
	}
	return nil
}

// placeOfChange gives the line of the block in which an object first changes.
func placeOfChange(home manifest.Document, changed *manifest.Document) string {
	before, after := fields{}, fields{}
	before.addObject("", home.JSON)
	after.addObject("", changed.JSON)
	changes := before.changesTo(after)
	if len(changes) == 0 {
		return home.Place()
	}
	path := slices.Clone(changes[0].path[1:])
	spec, _ := kube.PodSpec(home.Typed())
	if at := slices.IndexFunc(path, isContainerList); at >= 0 && at+1 < len(path) && spec != nil {
		containers := spec.Containers
		if path[at] == "initContainers" {
			containers = spec.InitContainers
		}
		path[at+1] = strconv.Itoa(slices.IndexFunc(containers, named(path[at+1])))
	}
	home.Line = home.LineOf("[" + strings.Join(path, "][") + "]")
	return home.Place()
}

// ApplyToUpgrade makes the trial's changes to its own files as they were read for an upgrade.
func (t *Trial) ApplyToUpgrade(ctx context.Context, upgrade *manifest.Set) (_ *manifest.Set, err error) {
	if t.values != "" {
		upgrade, err = upgrade.WithValues(ctx, t.values)
		if err != nil {
			return nil, err
		}
	}
	changed, err := t.applyEdits(upgrade)
	if err != nil {
		return nil, err
	}
	changed.Documents = append(changed.Documents, t.Files.Documents[len(t.original.Documents):]...)
	return changed, nil
}
