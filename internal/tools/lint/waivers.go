package lint

import (
	"fmt"
	"slices"
	"strings"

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
