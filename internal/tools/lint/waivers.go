package lint

import (
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
)

// Waiver accepts the findings of one rule, and says why.
type Waiver struct {
	ID string `json:"id"`
	// Object is KIND/NAME, in any case. Empty means every object.
	Object string `json:"object"`
	Reason string `json:"reason"`
}

func (w Waiver) covers(id string, involved []*graph.Node) bool {
	isNamed := func(n *graph.Node) bool { return w.Object == "" || strings.EqualFold(w.Object, n.Name()) }
	return w.ID == id && slices.ContainsFunc(involved, isNamed)
}

// waive reports whether a waiver covers a finding about the first of the involved objects, and records it if so.
func (l *linter) waive(id string, involved []*graph.Node) (covered bool) {
	for _, waiver := range l.options.Waivers {
		if !waiver.covers(id, involved) {
			continue
		}
		covered, l.usedWaivers = true, append(l.usedWaivers, waiver)
		waiver.Object = involved[0].Name()
		if !slices.Contains(l.report.Waivers, waiver) {
			l.report.Waivers = append(l.report.Waivers, waiver)
		}
	}
	return covered
}

// noteUnusedWaivers names those that would only hide a fault that comes back.
func (l *linter) noteUnusedWaivers() {
	for _, waiver := range l.options.Waivers {
		if slices.Contains(l.usedWaivers, waiver) {
			continue
		}
		subject := waiver.ID
		if waiver.Object != "" {
			subject += " for " + waiver.Object
		}
		l.report.Notes = append(l.report.Notes, fmt.Sprintf("The waiver of %s covers no finding here.", subject))
	}
}

// waiverAnnotations yields the ids in each IgnoreAnnotation of an object, by its field.
func waiverAnnotations(n *graph.Node) iter.Seq2[*field.Path, []string] {
	return func(yield func(*field.Path, []string) bool) {
		offer := func(at *field.Path, annotations map[string]string) bool {
			ids := strings.Fields(strings.ReplaceAll(annotations[IgnoreAnnotation], ",", " "))
			return yield(at.Child("metadata", "annotations").Key(IgnoreAnnotation), ids)
		}
		template, at := kube.PodTemplate(n.Object)
		if offer(nil, n.Object.GetAnnotations()) && template != nil {
			offer(at, template.Annotations)
		}
	}
}

func waives(n *graph.Node, id string) bool {
	for _, ids := range waiverAnnotations(n) {
		if slices.Contains(ids, id) {
			return true
		}
	}
	return false
}

func (l *linter) checkWaivers(n *graph.Node) {
	if metav1.GetControllerOfNoCopy(n.Object) != nil { // it has them from its owner
		return
	}
	l.checkWaiverKeys(n, nil, n.Object.GetAnnotations())
	if template, at := kube.PodTemplate(n.Object); template != nil {
		l.checkWaiverKeys(n, at, template.Annotations)
	}
	for at, ids := range waiverAnnotations(n) {
		for _, id := range ids {
			meant := ruleMeantBy(id)
			if meant == id {
				continue
			}
			remedy := generalRemedy
			if meant != "" {
				remedy = "write " + meant + ", if that is the rule you mean"
			}
			l.add(cause.UnknownWaiver, n, at, fmt.Sprintf("there is no rule %q, so it waives nothing", id), remedy)
		}
	}
}

var likeIgnoreAnnotation = regexp.MustCompile(`(?i)^evenkeel.*(ignore|waive)`)

func (l *linter) checkWaiverKeys(n *graph.Node, at *field.Path, annotations map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if key != IgnoreAnnotation && likeIgnoreAnnotation.MatchString(key) {
			l.add(cause.UnknownWaiver, n, at.Child("metadata", "annotations").Key(key),
				fmt.Sprintf("lint does not read the annotation %q, so it waives nothing", key),
				"name it "+IgnoreAnnotation)
		}
	}
}

// ruleMeantBy returns lint's id for the same cause as drill's or why's, or the closest in spelling, or "".
func ruleMeantBy(id string) string {
	var ids []string
	for _, rule := range Rules() {
		if slices.Contains(rule.IDs(), id) {
			return rule.Lint
		}
		ids = append(ids, rule.Lint)
	}
	return manifest.Closest(id, ids)
}
