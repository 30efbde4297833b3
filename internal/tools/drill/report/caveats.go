package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/supply"
)

// The caveats of a verdict. Programs rely on these words.
const (
	JobsNotCounted      = "jobs were not counted"
	OtherPortsNotLoaded = "other ports had no load"
	WithPlaceholders    = "with placeholders"
)

// caveatsOf gives the caveats of a verdict on several scenarios.
func caveatsOf(scenarios []Scenario) (all []string) {
	for _, s := range scenarios {
		// Only some scenarios count jobs, and one that did speaks for its workload.
		counted := slices.ContainsFunc(scenarios, func(other Scenario) bool {
			return other.Jobs != nil && other.Target == s.Target
		})
		for _, caveat := range s.Caveats {
			if caveat != JobsNotCounted || !counted {
				all = append(all, caveat)
			}
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// beside writes the caveats of some scenarios in brackets after a space, or returns "".
func beside(scenarios ...Scenario) string {
	if caveats := caveatsOf(scenarios); len(caveats) > 0 {
		return " (" + strings.Join(caveats, "; ") + ")"
	}
	return ""
}

// Beside is what follows the report's verdict wherever that is shown.
func (r *Report) Beside() string { return beside(r.Scenarios...) }

// AddSupplied lists the items that the report does not have yet.
func (r *Report) AddSupplied(items []supply.Item) {
	for _, item := range items {
		if !slices.Contains(r.Supplied, item) {
			r.Supplied = append(slices.Clip(r.Supplied), item)
		}
	}
}

func (r *Report) suppliedLines() (lines []string) {
	for _, item := range r.Supplied {
		lines = append(lines, "Supplied "+item.String()+".")
	}
	return lines
}

func (s Scenario) jobFigures() []string {
	c := s.Jobs
	if c == nil {
		return nil
	}
	figure := fmt.Sprintf("jobs enqueued %d, done %d, lost %d, done twice %d", c.Enqueued, c.Done, c.Lost, c.DoneTwice)
	if c.Waiting > 0 {
		figure += fmt.Sprintf(", still queued %d", c.Waiting)
	}
	if c.Unknown > 0 {
		figure += fmt.Sprintf(", unknown %d", c.Unknown)
	}
	return []string{figure}
}
