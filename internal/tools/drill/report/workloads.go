package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
)

// Workload is the verdict on one workload. Its fields mean what those of a Report mean.
type Workload struct {
	Target    string  `json:"target"`
	Namespace string  `json:"namespace"`
	Passed    bool    `json:"passed"`
	Verdict   Verdict `json:"verdict"`
	// Reason says why it was skipped.
	Reason  string    `json:"reason,omitempty"`
	Caveats []string  `json:"caveats,omitempty"`
	Load    string    `json:"load,omitempty"`
	Service string    `json:"service,omitempty"`
	Notes   []string  `json:"notes,omitempty"`
	Behind  []Behind  `json:"behind,omitempty"`
	Outlook []Outlook `json:"outlook,omitempty"`
}

// Combine makes one report of those on single workloads, and lists the skipped ones after them.
// With nothing drilled, it describes the first that was skipped.
func Combine(drilled []*Report, skipped []Workload) *Report {
	var all Report
	if len(drilled) > 0 {
		all = *drilled[0]
	} else if len(skipped) > 0 {
		all.Target, all.Namespace = skipped[0].Target, skipped[0].Namespace
	}
	all.Scenarios, all.Workloads, all.Notes = []Scenario{}, nil, slices.Clone(all.Notes)
	for _, part := range drilled {
		for _, s := range part.Scenarios {
			s.Target, s.Namespace = part.Target, part.Namespace
			all.Scenarios = append(all.Scenarios, s)
		}
		all.Workloads = append(all.Workloads, Workload{
			Target: part.Target, Namespace: part.Namespace, Passed: part.Passed, Verdict: part.Verdict,
			Load: part.Load, Service: part.Service, Notes: part.Notes, Behind: part.Behind, Outlook: part.Outlook,
			Caveats: caveatsOf(part.Scenarios),
		})
		all.AddSupplied(part.Supplied)
	}
	all.Workloads = append(all.Workloads, skipped...)
	all.Conclude()
	return &all
}

// HasSummary reports whether the report needs a line for each workload: it has several, or drilled none.
func (r *Report) HasSummary() bool {
	skipped := slices.ContainsFunc(r.Workloads, func(w Workload) bool { return w.Verdict == Skipped })
	return len(r.Workloads) > 1 || skipped
}

// Parts gives a report on each workload that was drilled. A writer adds CommonNotes and Fix to them.
func (r *Report) Parts() []*Report {
	if !r.HasSummary() {
		return []*Report{r}
	}
	var parts []*Report
	for _, w := range r.Workloads {
		if w.Verdict != Skipped {
			parts = append(parts, r.partOn(w))
		}
	}
	return parts
}

func (r *Report) partOn(w Workload) *Report {
	part := &Report{
		Passed: w.Passed, Verdict: w.Verdict, Target: w.Target, Namespace: w.Namespace, Cluster: r.Cluster,
		Load: w.Load, Service: w.Service, Inferred: r.Inferred, Notes: w.Notes, Behind: w.Behind, Outlook: w.Outlook,
	}
	for _, s := range r.Scenarios {
		if s.Target == w.Target && s.Namespace == w.Namespace {
			part.Scenarios = append(part.Scenarios, s)
		}
	}
	return part
}

// PartOf gives the part on a scenario's workload.
func (r *Report) PartOf(s Scenario) *Report {
	for _, part := range r.Parts() {
		if s.Target == part.Target && s.Namespace == part.Namespace {
			return part
		}
	}
	return r
}

// CommonNotes are the notes that none of Parts has, and the list of what was supplied.
func (r *Report) CommonNotes() []string {
	notes := slices.Clone(r.Notes)
	for _, part := range r.Parts() {
		notes = slices.DeleteFunc(notes, func(note string) bool { return slices.Contains(part.Notes, note) })
	}
	return append(notes, r.suppliedLines()...)
}

// Label names a workload, with its namespace if another has the same name.
func (r *Report) Label(target, namespace string) string {
	isNamesake := func(w Workload) bool { return w.Target == target && w.Namespace != namespace }
	if slices.ContainsFunc(r.Workloads, isNamesake) {
		return target + " in " + namespace
	}
	return target
}

const nothingDrilled = "no workload was drilled"

// Summary counts the workloads by their verdict.
func (r *Report) Summary() string {
	if len(r.Parts()) == 0 {
		return nothingDrilled
	}
	counts := map[Verdict]int{}
	for _, w := range r.Workloads {
		counts[w.Verdict]++
	}
	var parts []string
	for _, verdict := range []Verdict{Passed, Failed, Inconclusive, Skipped} {
		if counts[verdict] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[verdict], verdict))
		}
	}
	return fmt.Sprintf("%d workloads: %s", len(r.Workloads), strings.Join(parts, ", "))
}

// Outcome says in one line what a workload's verdict rests on.
func (r *Report) Outcome(w Workload) string {
	if w.Verdict == Skipped {
		return w.Reason
	}
	scenarios := r.partOn(w).Scenarios
	outcome := countPassed(scenarios) + beside(scenarios...)
	countedJobs := slices.ContainsFunc(scenarios, func(s Scenario) bool { return s.Jobs != nil })
	if w.Load == "" && w.Passed && !countedJobs {
		outcome += ", without load"
	}
	var causes []string
	for _, s := range scenarios {
		if w.Verdict == Inconclusive && s.Reason != "" {
			return outcome + "; " + s.Reason
		}
		for _, finding := range s.Findings {
			if finding.Severity == diagnose.Error && !slices.Contains(causes, string(finding.ID)) {
				causes = append(causes, string(finding.ID))
			}
		}
	}
	if len(causes) > 0 {
		outcome += "; " + strings.Join(causes, ", ")
	}
	return outcome
}

func countPassed(scenarios []Scenario) string {
	passed := 0
	for _, s := range scenarios {
		if s.Passed {
			passed++
		}
	}
	return fmt.Sprintf("passed %d of %d scenarios", passed, len(scenarios))
}
