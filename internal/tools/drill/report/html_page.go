package report

import (
	"cmp"
	"fmt"
	"html/template"
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/lanes"
)

// htmlPage is a report in the order in which the page tells it.
type htmlPage struct {
	*Report
	Heading, Date string
	// Drilled has the worst verdicts first.
	Drilled    []htmlWorkload
	NotDrilled []Workload
	WithFix    []htmlScenario
	OwnNotes   []string
}

type htmlWorkload struct {
	*Report
	Anchor, Name string
	OneOfSeveral bool
	Runs         []htmlScenario
	Answers      []htmlAnswer
}

// htmlAnswer is the verdict on a workload behind one path.
type htmlAnswer struct {
	Behind string
	// Lag is the endpoint lag that drill made, if it made one.
	Lag     Seconds
	Verdict Verdict
	Runs    []htmlScenario
	// Cause is the first error of the first scenario that failed, which is CauseIn.
	Cause   *diagnose.Finding
	CauseIn htmlScenario
	// Doubts say why scenarios proved nothing.
	Doubts   []string
	Warnings int
}

type htmlScenario struct {
	Scenario
	Anchor, Title string
	// Short is the title where the path is known.
	Short string
	part  *Report
}

func htmlPageOf(r *Report) htmlPage {
	page := htmlPage{Report: r, Heading: r.Target, Date: dateOf(r.Scenarios)}
	if r.HasSummary() {
		page.Heading = r.Summary()
	}
	unsupplied := *r // the page has a table for those
	unsupplied.Supplied = nil
	page.OwnNotes = unsupplied.CommonNotes()
	for i, part := range r.Parts() {
		w := htmlWorkload{
			Report: part, Anchor: fmt.Sprint("workload-", i+1), Name: r.Label(part.Target, part.Namespace),
			OneOfSeveral: r.HasSummary(),
		}
		for j, s := range part.Scenarios {
			w.Runs = append(w.Runs, htmlScenarioOf(part, s, fmt.Sprint(w.Anchor, "-", j+1)))
		}
		w.Answers = answersOf(w.Runs)
		page.Drilled = append(page.Drilled, w)
	}
	order := []Verdict{Failed, Inconclusive, Unsupported, Passed}
	slices.SortStableFunc(page.Drilled, func(a, b htmlWorkload) int {
		return cmp.Compare(slices.Index(order, a.Verdict), slices.Index(order, b.Verdict))
	})
	page.NotDrilled = pick.If(r.Workloads, func(w Workload) bool { return w.Verdict == Skipped })
	if r.Fix != nil {
		for i, s := range r.Fix.Scenarios {
			run := htmlScenarioOf(r.PartOf(s), s, fmt.Sprint("fixed-", i+1))
			if r.HasSummary() {
				run.Title = r.Label(s.Target, s.Namespace) + ": " + run.Title
			}
			run.Title += ", with the change"
			page.WithFix = append(page.WithFix, run)
		}
	}
	return page
}

func htmlScenarioOf(part *Report, s Scenario, anchor string) htmlScenario {
	return htmlScenario{Scenario: s, Anchor: anchor, Title: part.Title(s), Short: (&Report{}).Title(s), part: part}
}

func dateOf(scenarios []Scenario) string {
	var first time.Time
	for _, s := range scenarios {
		earlier := first.IsZero() || s.Began.Before(first)
		if !s.Began.IsZero() && earlier {
			first = s.Began
		}
	}
	if first.IsZero() { // no scenario ran
		first = time.Now()
	}
	return first.UTC().Format("2 January 2006, 15:04 UTC")
}

func answersOf(runs []htmlScenario) (answers []htmlAnswer) {
	for _, run := range runs {
		i := slices.IndexFunc(answers, func(a htmlAnswer) bool { return a.Behind == run.Behind })
		if i < 0 {
			i, answers = len(answers), append(answers, htmlAnswer{Behind: run.Behind})
		}
		answers[i].add(run)
	}
	return answers
}

func (a *htmlAnswer) add(run htmlScenario) {
	a.Runs = append(a.Runs, run)
	var sofar Report
	for _, one := range a.Runs {
		sofar.Scenarios = append(sofar.Scenarios, one.Scenario)
	}
	sofar.Conclude()
	a.Verdict = sofar.Verdict
	if run.Sent > 0 && !run.Conditions.Estimated {
		a.Lag = *SecondsOf(&run.Conditions.EndpointLag)
	}
	if run.Reason != "" {
		a.Doubts = append(a.Doubts, run.Short+": "+run.Reason)
	}
	for _, f := range run.Findings {
		if f.Severity == diagnose.Warning {
			a.Warnings++
		} else if a.Cause == nil && run.Verdict == Failed {
			a.Cause, a.CauseIn = &f, run
		}
	}
}

// titleOf is a cause's name in plain words.
func titleOf(id diagnose.ID) string {
	if found := cause.Find(string(id)); len(found) > 0 {
		return found[0].Title
	}
	return string(id)
}

// Beside is what follows the scenario's verdict.
func (s htmlScenario) Beside() string { return beside(s.Scenario) }

// MainFigures leaves out the requests of a mix, which have a table.
func (s htmlScenario) MainFigures() []string {
	s.Paths = nil
	return s.Figures()
}

// LossesInOrder sorts the lost requests by when they were sent. They were counted as they ended.
func (s htmlScenario) LossesInOrder() []diagnose.Loss {
	return slices.SortedStableFunc(slices.Values(s.Losses), func(a, b diagnose.Loss) int {
		return a.Sent.Compare(b.Sent)
	})
}

// Chart draws the pods and the requests.
func (s htmlScenario) Chart() (template.HTML, error) { return lanes.Draw(drawing(s.part, s.Scenario)) }
