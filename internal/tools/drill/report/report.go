// Package report holds the result of a drill, and writes it as text, JSON, JUnit, HTML or Markdown.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/textsafe"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/jobs"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/lag"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/supply"
)

// Verdict is the outcome of a scenario or of a whole drill.
type Verdict string

// The verdicts.
const (
	Passed Verdict = "passed"
	Failed Verdict = "failed"
	// Inconclusive means that the scenario proves nothing.
	Inconclusive Verdict = "inconclusive"
	// Unsupported means that the scenario cannot be done on this cluster.
	Unsupported Verdict = "unsupported"
	// Skipped is the verdict of a workload that was not drilled.
	Skipped Verdict = "skipped"
)

// Report is the result of a drill. Its JSON form is a promise: fields are added, never changed.
//
// Passed, Verdict, Scenarios and Fix cover every workload. The other fields describe the first; Parts has the rest.
type Report struct {
	Passed  bool    `json:"passed"`
	Verdict Verdict `json:"verdict"`
	// Caveats are what the verdict must be read with.
	Caveats   []string `json:"caveats,omitempty"`
	Target    string   `json:"target"`
	Namespace string   `json:"namespace"`
	Cluster   string   `json:"cluster"`
	// Load says where the load went, and is empty if there was none.
	Load    string `json:"load,omitempty"`
	Service string `json:"service,omitempty"`
	// Inferred is set when timelines were worked out from objects and events.
	Inferred  bool       `json:"inferred"`
	Scenarios []Scenario `json:"scenarios"`
	Notes     []string   `json:"notes,omitempty"`
	Fix       *Fix       `json:"fix,omitempty"`
	// Behind lists the paths that were drilled, and Outlook has a row for every path.
	Behind  []Behind  `json:"behind,omitempty"`
	Outlook []Outlook `json:"outlook,omitempty"`
	// Measured is set where a real cluster showed how late its path is.
	Measured *MeasuredPath `json:"measured,omitempty"`
	// Supplied lists what the files expect a cluster to have, and drill put there.
	Supplied []supply.Item `json:"supplied,omitempty"`
	// Workloads has the verdict on each workload, the drilled ones in the order of their scenarios.
	Workloads []Workload `json:"workloads,omitempty"`
}

// Scenario is the result of one scenario.
type Scenario struct {
	Name    string  `json:"name"`
	Passed  bool    `json:"passed"`
	Verdict Verdict `json:"verdict"`
	// Target and Namespace name the workload that the scenario is about.
	Target    string `json:"target"`
	Namespace string `json:"namespace"`
	// Dependency is the workload that was rolled while Target was under load, if that was the scenario.
	Dependency string `json:"dependency,omitempty"`
	// Behind names the traffic path.
	Behind string `json:"behind,omitempty"`
	// Reason says why the verdict is inconclusive or unsupported.
	Reason string `json:"reason,omitempty"`
	// Caveats are what the verdict must be read with.
	Caveats []string `json:"caveats,omitempty"`
	// Jobs is nil unless a worker's jobs were counted.
	Jobs *jobs.Counts `json:"jobs,omitempty"`
	// Starved is set if it did not pass, and a machine with more time to spare might have judged otherwise.
	Starved bool `json:"-"`

	Sent int `json:"sent"`
	Lost int `json:"lost"`
	// LostToFault counts those of Lost that the drill's own freeze or outage cost. Findings account for the rest.
	LostToFault int      `json:"lostToFault,omitempty"`
	Latency     *Latency `json:"latency,omitempty"`
	// Statuses counts the HTTP answers, good and bad, by their status.
	Statuses map[int]int `json:"statuses,omitempty"`
	// Paths accounts for each path of a mix. It is empty with one path.
	Paths       []Path `json:"paths,omitempty"`
	Restarts    int    `json:"restarts"`
	LowestReady int    `json:"lowestReady"`

	// SavedByRetries and DeliveredTwice count requests that a modelled path sent more than once.
	SavedByRetries int `json:"savedByRetries,omitempty"`
	DeliveredTwice int `json:"deliveredTwice,omitempty"`
	// Skipped is how much waiting was left out. The scenario's times count it as if it had passed.
	Skipped Seconds `json:"skippedSeconds,omitempty"`

	SurvivesLag      *Seconds `json:"survivesLagSeconds,omitempty"`
	UnreadyAfter     *Seconds `json:"unreadyAfterSeconds,omitempty"`
	RestartedAfter   *Seconds `json:"restartedAfterSeconds,omitempty"`
	Startup          *Seconds `json:"startupSeconds,omitempty"`
	ThrottledStartup *Seconds `json:"throttledStartupSeconds,omitempty"`
	StartupBudget    *Seconds `json:"startupBudgetSeconds,omitempty"`

	Findings []diagnose.Finding `json:"findings"`
	Notes    []string           `json:"notes,omitempty"`

	Began     time.Time `json:"began,omitzero"`
	Disrupted time.Time `json:"disrupted,omitzero"`
	Ended     time.Time `json:"ended,omitzero"`
	// Losses are the first MaxLosses lost requests.
	Losses []diagnose.Loss `json:"losses,omitempty"`
	Pods   []timeline.Pod  `json:"pods,omitempty"`
	// Slices count requests from Began on.
	Slices []load.Slice `json:"-"`
	// Lag goes into the report's Measured.
	Lag lag.Bounds `json:"-"`
	// Conditions let the HTML page say what was done and how it was judged.
	Conditions Conditions `json:"-"`
}

// Conditions are what a scenario ran under.
type Conditions struct {
	// Action is what it set out to do, as in "restart deployment/web".
	Action string
	// EndpointLag is the lag that was made or, on a real cluster, estimated.
	EndpointLag time.Duration
	Estimated   bool
	MaxLost     diagnose.Tolerance
	MaxLatency  time.Duration
}

// Repeats reports whether two scenarios are runs of the same thing.
func (s Scenario) Repeats(other Scenario) bool {
	sameWorkloads := s.Target == other.Target && s.Namespace == other.Namespace && s.Dependency == other.Dependency
	return sameWorkloads && s.Name == other.Name && s.Behind == other.Behind
}

// MaxLosses is how many lost requests a Scenario lists.
const MaxLosses = 100

// Latency is that of the requests that were answered, from when each was due.
type Latency struct {
	Median Seconds `json:"p50Seconds"`
	P99    Seconds `json:"p99Seconds"`
	Max    Seconds `json:"maxSeconds"`
}

// Seconds is a duration that JSON holds as a number of seconds.
type Seconds float64

// SecondsOf converts a duration that may be absent.
func SecondsOf(d *time.Duration) *Seconds {
	if d == nil {
		return nil
	}
	return new(Seconds(float64(d.Microseconds()) / 1e6))
}

// Duration converts back.
func (s Seconds) Duration() time.Duration { return time.Duration(float64(s) * float64(time.Second)) }

func (s Seconds) String() string { return timeline.Brief(s.Duration()) }

// Fix is the outcome of looking for a change to the manifests.
type Fix struct {
	// Verified is set if a drill of the changed manifests passed.
	Verified bool `json:"verified"`
	// Fixed names the workloads that pass with the change, and Left those that still do not, if there are several.
	// A change that fixes some is written too, once a drill of all but those that are left has passed with it.
	Fixed []string `json:"fixed,omitempty"`
	Left  []string `json:"left,omitempty"`
	// Removed lists the findings that the change removes, if the drill still fails with it.
	Removed []diagnose.ID `json:"removed,omitempty"`
	Changes []string      `json:"changes,omitempty"`
	// Diff is a unified diff of the user's files.
	Diff string `json:"diff,omitempty"`
	// Values is YAML for a Helm chart, and ValuesFile is where it goes if that can be written.
	Values     string `json:"values,omitempty"`
	ValuesFile string `json:"valuesFile,omitempty"`
	// Templates are the chart's files that Patch belongs in.
	Templates []string `json:"templates,omitempty"`
	// Patch holds strategic merge patches and new objects, for input that cannot be edited.
	Patch   string   `json:"patch,omitempty"`
	Written []string `json:"written,omitempty"`
	// Advice says what is left, where no change to the manifests passed.
	Advice []string `json:"advice,omitempty"`
	// Scenarios are the results with the change made.
	Scenarios []Scenario `json:"scenarios,omitempty"`
}

// Headline says how far the change goes.
func (f *Fix) Headline() string {
	if f.Verified {
		return "With this change, the drill passes:"
	}
	if len(f.Fixed) > 0 {
		return textsafe.Line("This change fixes " + strings.Join(f.Fixed, ", ") +
			". The drill still does not pass for " + strings.Join(f.Left, ", ") + ":")
	}
	if len(f.Removed) == 0 {
		return "No change to the manifests was found that passes."
	}
	var ids []string
	for _, id := range f.Removed {
		ids = append(ids, string(id))
	}
	return "The drill does not pass yet, so nothing is written. This change removes " + strings.Join(ids, ", ") + ":"
}

// ValuesText is Values under a comment that says what they are, or "".
func (f *Fix) ValuesText() string {
	switch {
	case f.Values == "":
		return ""
	case f.ValuesFile == "":
		return "# Values for the chart\n" + f.Values
	}
	return "# Values for " + textsafe.Line(f.ValuesFile) + "\n" + f.Values
}

// Conclude sets the report's verdict from its scenarios'. A failure is a fact, whatever else could not be shown.
func (r *Report) Conclude() {
	some := func(verdicts ...Verdict) bool {
		inScenario := func(s Scenario) bool { return slices.Contains(verdicts, s.Verdict) }
		inWorkload := func(w Workload) bool { return slices.Contains(verdicts, w.Verdict) }
		return slices.ContainsFunc(r.Scenarios, inScenario) || slices.ContainsFunc(r.Workloads, inWorkload)
	}
	switch {
	case some(Failed):
		r.Verdict = Failed
	case some(Inconclusive, Unsupported) || !some(Passed):
		r.Verdict = Inconclusive
	default:
		r.Verdict = Passed
	}
	r.Passed, r.Caveats = r.Verdict == Passed, caveatsOf(r.Scenarios)
}

// Writer writes a report in one format.
type Writer func(io.Writer, *Report) error

// WriterFor returns the Writer of a format.
func WriterFor(format string) (Writer, error) {
	switch format {
	case "text":
		return WriteText, nil
	case "json":
		return WriteJSON, nil
	case "junit":
		return WriteJUnit, nil
	case "html":
		return WriteHTML, nil
	case "markdown":
		return WriteMarkdown, nil
	default:
		return nil, fmt.Errorf("output format %q is not text, json, junit, html or markdown", format)
	}
}

// WriteJSON writes the whole report.
func WriteJSON(w io.Writer, r *Report) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

// Figures lists a scenario's measurements in words.
func (s Scenario) Figures() []string {
	if s.Ended.IsZero() {
		return nil
	}
	figures := s.jobFigures()
	if s.Sent > 0 {
		figures = append(figures, fmt.Sprintf("sent %d, lost %d", s.Sent, s.Lost))
	}
	if len(s.Statuses) > 0 {
		figures = append(figures, "statuses "+describeStatuses(s.Statuses))
	}
	if s.SavedByRetries > 0 || s.DeliveredTwice > 0 {
		figures = append(figures,
			fmt.Sprintf("saved by retries %d, delivered twice %d", s.SavedByRetries, s.DeliveredTwice))
	}
	for _, path := range s.Paths {
		name := strings.TrimSpace(path.Method + " " + path.Path)
		figures = append(figures, fmt.Sprintf("%s lost %d of %d", textsafe.Line(name), path.Lost, path.Sent))
	}
	if s.Latency != nil {
		figures = append(figures, fmt.Sprintf("latency p50 %s, p99 %s", s.Latency.Median, s.Latency.P99))
	}
	figures = append(figures, fmt.Sprintf("restarts %d", s.Restarts), fmt.Sprintf("lowest ready %d", s.LowestReady))
	for _, figure := range []struct {
		format string
		value  *Seconds
	}{
		{"survives an endpoint lag of %s", s.SurvivesLag},
		{"unready after %s", s.UnreadyAfter},
		{"restarted after %s", s.RestartedAfter},
		{"starts in %s", s.Startup},
		{"%s with less CPU", s.ThrottledStartup},
		{"probes allow %s", s.StartupBudget},
	} {
		if figure.value != nil {
			figures = append(figures, fmt.Sprintf(figure.format, *figure.value))
		}
	}
	if s.Skipped > 0 {
		figures = append(figures, fmt.Sprintf("waits shortened by %s", s.Skipped))
	}
	return figures
}

// evidence lists a finding's records, timed from the first.
func evidence(f diagnose.Finding) []string {
	var lines []string
	for _, record := range f.Evidence {
		since := record.Time.Sub(f.Evidence[0].Time)
		lines = append(lines, fmt.Sprintf("%+7.3f s  %s", since.Seconds(), describe(record)))
	}
	return lines
}

func describe(record timeline.Record) string {
	if record.Inferred {
		return record.Describe() + " (inferred)"
	}
	return record.Describe()
}
