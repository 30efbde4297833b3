// Package cause is the catalogue of what can go wrong. Lint, drill and why each detect causes in their own
// way, and take the ids, titles and general remedies from here.
//
// To add a cause, add an entry to the file of its topic, and report it from a detector.
// Then run `go test ./internal/tools/cause -update`, which writes docs/reference/causes.md.
package cause

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// CoveredLag is the endpoint lag that a preStop sleep should cover, however quick the cluster at hand is.
	CoveredLag = 5 * time.Second
	// AdvisedPreStop is the hook that PreStopFor gives for kube-proxy.
	AdvisedPreStop = "preStop: {sleep: {seconds: 6}}"
)

// PreStopFor is the preStop sleep that every tool advises for an endpoint lag: a second more than the lag,
// or than CoveredLag, in whole seconds.
func PreStopFor(lag time.Duration) time.Duration {
	return (max(lag, CoveredLag) + 2*time.Second - 1).Truncate(time.Second)
}

// Severity says how sure and how grave a finding of lint is.
type Severity string

// The severities.
const (
	Error   Severity = "error" // this will fail; a guess is never an error
	Warning Severity = "warning"
	Info    Severity = "info"
)

// Cause is one thing that can go wrong.
type Cause struct {
	// Lint, Drill and Why are the ids that those tools print, or empty where a tool cannot see this cause.
	// Programs rely on them, so none is ever renamed.
	Lint, Drill, Why string
	// Severity is the gravest that lint reports.
	Severity Severity

	Title, Explanation string
	// Remedy is the general advice. A detector may give a more exact one for the case at hand.
	Remedy string
	// Page is where the manual, in docs/, describes the behaviour behind the cause.
	Page string
}

// Topic is a group of related causes.
type Topic struct {
	Name, Page string
	Causes     []Cause
}

// Topics is the whole catalogue.
var Topics = []*Topic{starting, probes, exits, stopping, rollouts, services, paths, ingresses, gateways, budgets}

func (t *Topic) add(c Cause) Cause {
	c.Page = t.Page
	c.Explanation = strings.Join(strings.Fields(c.Explanation), " ")
	c.Remedy = strings.Join(strings.Fields(c.Remedy), " ")
	t.Causes = append(t.Causes, c)
	return c
}

// All lists every cause.
func All() (all []Cause) {
	for _, topic := range Topics {
		all = append(all, topic.Causes...)
	}
	return all
}

// IDs lists the cause's distinct ids.
func (c Cause) IDs() []string {
	return slices.Compact(slices.DeleteFunc([]string{c.Lint, c.Drill, c.Why}, func(id string) bool { return id == "" }))
}

// ReportedBy says which tools print which id.
func (c Cause) ReportedBy() string {
	var tools []string
	if c.Lint != "" {
		tools = append(tools, fmt.Sprintf("lint as `%s` (%s)", c.Lint, c.Severity))
	}
	if c.Drill != "" {
		tools = append(tools, "drill as `"+c.Drill+"`")
	}
	if c.Why != "" {
		tools = append(tools, "why as `"+c.Why+"`")
	}
	return strings.Join(tools, ", ")
}

// Find returns the causes that have an id. There is one, except that why prints selects-nothing for two.
func Find(id string) []Cause {
	return slices.DeleteFunc(All(), func(c Cause) bool { return !slices.Contains(c.IDs(), id) })
}
