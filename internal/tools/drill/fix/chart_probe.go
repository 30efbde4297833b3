package fix

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
)

// Each try runs helm once.
const (
	triesPerField  = 30
	triesPerChange = 90
)

// rendering is the user's files with some values added.
type rendering struct {
	values fields
	set    *manifest.Set
	fields fields
	// effects say what the values do besides what they were chosen for.
	effects []string
}

// prober finds, by rendering, the values that reach a field. It knows no chart's conventions.
type prober struct {
	files *manifest.Set
	known fields
	// unstable holds the fields that differ from one rendering to the next, such as generated passwords.
	unstable map[string]bool
	// advice names the values that reach a field and cannot be used.
	advice []string
}

func newProber(ctx context.Context, files *manifest.Set) (*prober, rendering, error) {
	p := &prober{files: files, known: fields{}, unstable: map[string]bool{}}
	for _, chart := range files.Charts {
		maps.Copy(p.known, knownValues(chart))
	}
	start, err := p.render(ctx, fields{})
	if err != nil {
		return nil, start, err
	}
	for _, change := range fieldsOf(files).changesTo(start.fields) {
		p.unstable[change.key()] = true
	}
	return p, start, nil
}

func (p *prober) render(ctx context.Context, values fields) (rendering, error) {
	set, err := p.files.WithValues(ctx, toYAML(values.leaves()))
	if err == nil {
		err = set.Validate()
	}
	if err != nil {
		return rendering{}, err
	}
	return rendering{values: values, set: set, fields: fieldsOf(set)}, nil
}

// goal is what one edit wants of a rendering.
type goal struct {
	object string
	// wanted are the fields that change, and whole are all the object's once they have.
	wanted, whole []field
	// newKind is set if the object is new. Then any new one of that kind for the same pods will do.
	newKind string
	// original is the rendering before any value was added. An object is new if that lacks it.
	original fields
	// template is the text that renders the object, and ownerWords may be part of the names of its values.
	template   string
	ownerWords []string
}

// goalOf returns nil for an edit that no value can make. home is the object to change, or the owner of a new one.
func goalOf(e edit, home *manifest.Document, original fields) (*goal, error) {
	if home == nil || home.Chart == nil || e.toInit != "" {
		return nil, nil
	}
	_, inChart, _ := strings.Cut(home.Template, "/")
	g := &goal{
		object: objectName(home), template: home.Chart.Files[inChart] + home.Chart.Packaged[inChart],
		ownerWords: wordsIn(home.Object.GetName(), strings.ReplaceAll(inChart, "templates/", "")), original: original,
	}
	before, after := fields{}, fields{}
	if e.document < 0 {
		added, err := parse([]byte(e.yaml))
		if err != nil {
			return nil, err
		}
		g.object, g.newKind = "the new object", added.Object.GetObjectKind().GroupVersionKind().Kind
		after.addObject(g.object, added.JSON)
		g.whole = after.leaves()
		g.wanted = slices.DeleteFunc(after.leaves(), func(f field) bool { return f.path[1] != "spec" || isSelector(f) })
		return g, nil
	}
	changed := *home
	if err := e.applyTo(&changed); err != nil {
		return nil, err
	}
	before.addObject(g.object, home.JSON)
	after.addObject(g.object, changed.JSON)
	g.wanted, g.whole = before.changesTo(after), after.leaves()
	return g, nil
}

func isSelector(f field) bool { return len(f.path) > 2 && f.path[2] == "selector" }

// objectIn names the goal's object in a rendering, or returns "".
func (g *goal) objectIn(r rendering) string {
	if g.newKind == "" {
		return g.object
	}
	for i := range r.set.Documents {
		name := objectName(&r.set.Documents[i])
		isNew := g.original.valueAt([]string{name}) == absent
		if isNew && strings.HasPrefix(name, g.newKind+"/") && g.selectsSamePods(name, r.fields) {
			return name
		}
	}
	return ""
}

func (g *goal) selectsSamePods(object string, rendered fields) bool {
	agrees := false
	for _, f := range moved(g.whole, []string{g.object}, []string{object}) {
		value := rendered.valueAt(f.path)
		if isSelector(f) && value != absent && value != f.value {
			return false
		}
		agrees = agrees || value == f.value
	}
	return agrees
}

// unmet lists the wanted fields that a rendering lacks.
func (g *goal) unmet(r rendering) []field {
	object := g.objectIn(r)
	return slices.DeleteFunc(slices.Clone(g.wanted), func(f field) bool {
		return r.fields.valueAt(slices.Concat([]string{object}, f.path[1:])) == f.value
	})
}

// concerns reports whether a changed field is part of a setting that the goal is about.
func (g *goal) concerns(change field, object string) bool {
	if g.newKind != "" {
		return change.path[0] == object
	}
	return slices.ContainsFunc(g.wanted, func(f field) bool { return change.isUnder(partOf(f.path)) })
}

// reach adds values to start until it meets the goal. Failing that it settles for values that change the same setting
// in the chart's own way, as with a sleep that the template writes as a command. A drill must judge the result.
func (p *prober) reach(ctx context.Context, g *goal, start rendering) (_ rendering, reached bool, _ error) {
	now, tried := start, map[string]bool{}
	var near *rendering
	for progressed := true; progressed; {
		progressed = false
		unmet := g.unmet(now)
		if len(unmet) == 0 {
			return now, true, nil
		}
		for _, c := range p.candidatesFor(g, unmet, now) {
			values := now.values.with(c.settings)
			text := toYAML(values.leaves())
			if tried[text] || len(tried) == triesPerChange {
				continue
			}
			tried[text] = true
			next, err := p.render(ctx, values)
			if ctx.Err() != nil {
				return start, false, ctx.Err()
			}
			if err != nil {
				continue // the chart does not take this value in this shape
			}
			closer := len(g.unmet(next)) < len(unmet)
			alike := p.changesAlike(g, c, now, next)
			if !closer && !alike {
				continue
			}
			if !p.acceptEffects(g, c, now, &next) {
				continue
			}
			if alike && near == nil {
				near = &next
			}
			// A switch may bring in the lines that another value then fills.
			if closer || isSwitch(c) {
				now, progressed = next, true
				break
			}
		}
	}
	if near == nil {
		return start, false, nil
	}
	if len(near.values) < len(now.values) {
		return now, true, nil
	}
	return *near, true, nil
}

func (p *prober) candidatesFor(g *goal, unmet []field, now rendering) (all []candidate) {
	known := p.known.with(now.values.leaves())
	delete(known, "")
	for _, wanted := range unmet {
		ranked := g.candidates(wanted, known, now.fields)
		all = append(all, ranked[:min(len(ranked), triesPerField)]...)
	}
	slices.SortStableFunc(all, func(a, b candidate) int { return b.rank - a.rank })
	return all
}

func isSwitch(c candidate) bool { return len(c.settings) == 1 && c.settings[0].value == "true" }

// changesAlike reports whether a switch changes the goal's setting, or a number lands in it in another form.
func (p *prober) changesAlike(g *goal, c candidate, before, after rendering) bool {
	number := c.settings[0].value
	isNumber := len(c.settings) == 1 && strings.Trim(number, "0123456789") == ""
	object := g.objectIn(after)
	return slices.ContainsFunc(before.fields.changesTo(after.fields), func(change field) bool {
		if p.unstable[change.key()] || !g.concerns(change, object) {
			return false
		}
		// A number in a field that was a number before is another setting, such as a probe's period.
		inText := isNumber && change.value != number && strings.Contains(change.value, number)
		return isSwitch(c) || inText
	})
}

// acceptEffects records what else a value does. It refuses one that does what a drill of one workload cannot vouch
// for, such as giving a database more replicas or a worker another command.
func (p *prober) acceptEffects(g *goal, c candidate, before rendering, after *rendering) bool {
	after.effects = slices.Clone(before.effects)
	object := g.objectIn(*after)
	for _, change := range before.fields.changesTo(after.fields) {
		if p.unstable[change.key()] || g.concerns(change, object) {
			continue
		}
		effect, harmless := describeEffect(change, before, *after)
		if !harmless {
			p.advice = append(p.advice, fmt.Sprintf("The value %s was not used, since it also %s.", c, effect))
			return false
		}
		if effect = fmt.Sprintf("The value %s also %s.", c, effect); !slices.Contains(after.effects, effect) {
			after.effects = append(after.effects, effect)
		}
	}
	return true
}

func describeEffect(change field, before, after rendering) (effect string, harmless bool) {
	document := findDocument(after.set, change.path[0])
	switch {
	case document == nil:
		return "removes " + findDocument(before.set, change.path[0]).Name(), false
	case findDocument(before.set, change.path[0]) == nil:
		runsPods, _ := kube.PodSpec(document.Typed())
		return "adds " + document.Name(), runsPods == nil
	}
	setting := lastOf(partOf(change.path), 1)[0]
	harmless = slices.Contains([]string{"lifecycle", "terminationGracePeriodSeconds", "annotations"}, setting)
	return "changes " + setting + " of " + document.Name(), harmless
}

func findDocument(set *manifest.Set, name string) *manifest.Document {
	if at := indexOfDocument(set, name); at >= 0 {
		return &set.Documents[at]
	}
	return nil
}

func indexOfDocument(set *manifest.Set, name string) int {
	return slices.IndexFunc(set.Documents, func(d manifest.Document) bool { return objectName(&d) == name })
}

// noteOverrides names the likely values of a goal that --set gives, since no values file can change those.
func (p *prober) noteOverrides(g *goal, now rendering) {
	const likely = 3
	candidates := p.candidatesFor(g, g.wanted, now)
	for _, c := range candidates[:min(likely, len(candidates))] {
		for setting := range strings.SplitSeq(strings.Join(p.files.Charts[0].Sets, ","), ",") {
			if name, _, _ := strings.Cut(setting, "="); strings.HasPrefix(name+".", c.String()+".") {
				p.advice = append(p.advice, fmt.Sprintf("--set gives %s, which no values file can change. "+
					"Move it into a file, so that --fix can try it.", name))
			}
		}
	}
}
