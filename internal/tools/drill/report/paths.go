package report

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/evenkeel-project/evenkeel/internal/textsafe"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

// Behind is a traffic path that the workload was drilled behind.
type Behind struct {
	Name string `json:"name"`
	Why  string `json:"why"`
	// Modelled is false where the load went through the cluster's own proxies.
	Modelled bool `json:"modelled"`
	// Checked is set if the path's model is tested against the real thing, and does not rest on documents alone.
	Checked bool                 `json:"checked"`
	Figures []trafficpath.Figure `json:"figures"`
	Notes   []string             `json:"notes,omitempty"`
}

// Lines describe the path in words.
func (b Behind) Lines() []string {
	trust := "It is modelled from documents and reports, and is not checked against the real thing."
	switch {
	case !b.Modelled:
		trust = "The load went through the cluster's own proxies."
	case b.Checked:
		trust = "Its model is checked against the real proxy."
	}
	var figures []string
	for _, figure := range b.Figures {
		figures = append(figures, figure.Name+"="+figure.Value)
	}
	lines := []string{
		fmt.Sprintf("Behind %s, since %s. %s", b.Name, b.Why, trust),
		"Assumed (--assume changes them): " + strings.Join(figures, " "),
	}
	return append(lines, b.Notes...)
}

// Safety says whether a workload keeps its requests behind a path.
type Safety string

// The values of Safety.
const (
	Safe    Safety = "safe"
	Unsafe  Safety = "unsafe"
	Unknown Safety = "unknown"
)

// Outlook is how the workload fares behind one path, and what it needs there. An absent need is met.
type Outlook struct {
	Behind string `json:"behind"`
	Safety Safety `json:"safety"`
	// Run is false for a row that was worked out from what was measured of the pods.
	Run bool `json:"run"`

	PreStop   Seconds `json:"preStopSeconds,omitempty"`
	Grace     Seconds `json:"graceSeconds,omitempty"`
	MinReady  Seconds `json:"minReadySeconds,omitempty"`
	KeepAlive Seconds `json:"keepAliveSeconds,omitempty"`
	// Gate and Sidecar say how to turn the readiness gate on, and how to make the sidecar last.
	Gate    string `json:"gate,omitempty"`
	Sidecar string `json:"sidecar,omitempty"`
	// Notes name other faults, and what "safe" rests on.
	Notes []string `json:"notes,omitempty"`
}

// Label is the path's name, marked if the row was not run.
func (o Outlook) Label() string {
	if o.Run {
		return o.Behind
	}
	return o.Behind + " *"
}

// Needs says in a few words what to change, and what to know.
func (o Outlook) Needs() string {
	var needs []string
	add := func(format string, value Seconds) {
		if value > 0 {
			needs = append(needs, fmt.Sprintf(format, float64(value)))
		}
	}
	add("preStop %g s", o.PreStop)
	add("grace %g s", o.Grace)
	if o.Gate != "" {
		needs = append(needs, "readiness gate")
	} else {
		add("minReadySeconds %g", o.MinReady)
	}
	add("keep-alive %g s", o.KeepAlive)
	if o.Sidecar != "" {
		needs = append(needs, "native sidecar")
	}
	parts := o.Notes
	if len(needs) > 0 {
		parts = slices.Concat([]string{strings.Join(needs, ", ")}, o.Notes)
	}
	return strings.Join(parts, "; ")
}

// OutlookLegend explains the mark of Outlook.Label, if a row has it.
func (r *Report) OutlookLegend() string {
	if !slices.ContainsFunc(r.Outlook, func(o Outlook) bool { return !o.Run }) {
		return ""
	}
	return "* worked out from what was measured of the pods, and not run; --behind NAME runs it"
}

// outlookLines is the table for every path, as plain text.
func (r *Report) outlookLines() (lines []string) {
	if len(r.Outlook) == 0 {
		return nil
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "Behind\tIt is\tIt needs")
	for _, row := range r.Outlook {
		fmt.Fprintf(table, "%s\t%s\t%s\n", row.Label(), row.Safety, textsafe.Line(row.Needs()))
	}
	_ = table.Flush() // a Builder takes everything
	for line := range strings.Lines(text.String() + r.OutlookLegend()) {
		lines = append(lines, strings.TrimRight(line, " \n"))
	}
	return lines
}

// Title names a scenario, with the dependency that it rolled, and with its path if the report has several.
func (r *Report) Title(s Scenario) string {
	title := s.Name
	if s.Dependency != "" {
		title += " of " + textsafe.Line(s.Dependency)
	}
	if len(r.Behind) > 1 {
		title += " behind " + s.Behind
	}
	return title
}

// linesOn describes the path that a scenario ran behind.
func (r *Report) linesOn(s Scenario) []string {
	for _, behind := range r.Behind {
		if behind.Name == s.Behind {
			return behind.Lines()
		}
	}
	return nil
}

// Merge adds the report of the same drill behind another path.
func (r *Report) Merge(next *Report) {
	r.Load = strings.TrimSuffix(r.Load, ", behind "+r.Behind[0].Name)
	r.Scenarios, r.Behind = append(r.Scenarios, next.Scenarios...), append(r.Behind, next.Behind...)
	for _, note := range next.Notes {
		if !slices.Contains(r.Notes, note) {
			r.Notes = append(r.Notes, note)
		}
	}
	// A later drill knows more of the server, but a row that was run is better than one that was worked out.
	rows := slices.Clone(next.Outlook)
	for i := range rows {
		if len(r.Outlook) > i && r.Outlook[i].Run {
			rows[i] = r.Outlook[i]
		}
	}
	if len(rows) > 0 {
		r.Outlook = rows
	}
	r.Conclude()
}
