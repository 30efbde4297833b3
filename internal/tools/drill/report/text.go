package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/charmbracelet/lipgloss"

	"github.com/evenkeel-project/evenkeel/internal/textsafe"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
)

// page builds terminal text, in colour if the writer is a terminal.
type page struct {
	strings.Builder
	good, bad, warn, faint lipgloss.Style
}

func newPage(w io.Writer) *page {
	plain := lipgloss.NewRenderer(w).NewStyle().TabWidth(lipgloss.NoTabConversion)
	return &page{
		good:  plain.Foreground(lipgloss.Color("2")),
		bad:   plain.Foreground(lipgloss.Color("1")),
		warn:  plain.Foreground(lipgloss.Color("3")),
		faint: plain.Faint(true),
	}
}

func (p *page) line(indent int, parts ...string) {
	fmt.Fprintln(p, strings.Repeat(" ", indent)+strings.Join(parts, " "))
}

func (p *page) verdict(v Verdict) string {
	style := p.warn
	switch v {
	case Passed:
		style = p.good
	case Failed:
		style = p.bad
	case Inconclusive, Unsupported, Skipped:
	}
	return style.Bold(true).Render(strings.ToUpper(string(v)))
}

// WriteText writes a short summary for a person.
func WriteText(w io.Writer, r *Report) error {
	p := newPage(w)
	several := len(r.Workloads) > 1
	for _, part := range r.Parts() {
		if several {
			p.line(0)
			p.line(0, "==", textsafe.Line(r.Label(part.Target, part.Namespace)))
		}
		p.workload(part)
	}
	p.notes(r.CommonNotes())
	if r.Measured != nil {
		p.line(0)
		p.line(0, r.Measured.Headline())
		p.WriteString(textsafe.Block(r.Measured.Settings))
	}
	if r.Fix != nil {
		p.fix(r.Fix)
	}
	switch {
	case r.HasSummary():
		p.summary(r)
	case len(r.Scenarios) > 1:
		p.line(0)
		p.line(0, p.verdict(r.Verdict), textsafe.Line(r.Target), countPassed(r.Scenarios)+r.Beside())
	}
	_, err := io.WriteString(w, p.String())
	return err
}

func (p *page) workload(part *Report) {
	var shown []string
	for _, s := range part.Scenarios {
		p.line(0)
		p.scenario(part.Title(s)+beside(s), s, &shown)
	}
	p.notes(part.Notes)
	p.paths(part)
}

func (p *page) notes(notes []string) {
	if len(notes) > 0 {
		p.line(0)
	}
	for _, note := range notes {
		p.line(0, p.faint.Render(textsafe.Line(note)))
	}
}

// summary has a line for each workload, and then the verdict on them all.
func (p *page) summary(r *Report) {
	p.line(0)
	for _, w := range r.Workloads {
		padding := strings.Repeat(" ", len(Inconclusive)-len(w.Verdict))
		p.line(2, p.verdict(w.Verdict)+padding, textsafe.Line(r.Label(w.Target, w.Namespace)+": "+r.Outcome(w)))
	}
	p.line(0, p.verdict(r.Verdict), r.Summary()+r.Beside())
}

// scenario gives each remedy, and the evidence for it, only the first time.
func (p *page) scenario(title string, s Scenario, shown *[]string) {
	figures := s.Figures()
	if len(figures) > 0 {
		p.line(0, p.verdict(s.Verdict), title+":", figures[0])
		p.line(2, strings.Join(figures[1:], "; "))
	} else {
		p.line(0, p.verdict(s.Verdict), title)
	}
	if s.Reason != "" {
		p.line(2, textsafe.Line(s.Reason))
	}
	for _, f := range s.Findings {
		id := p.bad.Render(string(f.ID) + ":")
		if f.Severity == diagnose.Warning {
			id = p.warn.Render(string(f.ID) + " (warning):")
		}
		p.line(2, id, textsafe.Line(f.Message))
		if slices.Contains(*shown, f.Remedy) {
			continue
		}
		*shown = append(*shown, f.Remedy)
		const brief = 8
		lines := evidence(f)
		for _, line := range lines[:min(len(lines), brief)] {
			p.line(4, p.faint.Render(textsafe.Line(line)))
		}
		p.line(4, "Remedy:", textsafe.Line(f.Remedy))
		if f.Template != "" {
			p.line(4, "Template:", textsafe.Line(f.Template))
		}
	}
	for _, note := range s.Notes {
		p.line(2, p.faint.Render("Note: "+textsafe.Line(note)))
	}
}

func (p *page) paths(r *Report) {
	for _, behind := range r.Behind {
		p.line(0)
		lines := behind.Lines()
		p.line(0, textsafe.Line(lines[0]))
		for _, line := range lines[1:] {
			p.line(2, p.faint.Render(textsafe.Line(line)))
		}
	}
	if len(r.Outlook) > 0 {
		p.line(0)
	}
	for _, line := range r.outlookLines() {
		p.line(0, line)
	}
}

func (p *page) fix(f *Fix) {
	p.line(0)
	style := p.warn
	if f.Verified {
		style = p.good
	}
	p.line(0, style.Render(f.Headline()))
	for _, change := range f.Changes {
		p.line(2, textsafe.Line(change))
	}
	p.diff(f.Diff)
	if f.Values != "" {
		p.line(0)
		p.WriteString(textsafe.Block(f.ValuesText()))
	}
	if f.Patch != "" {
		p.line(0)
		p.WriteString(textsafe.Block(f.Patch))
	}
	for _, advice := range f.Advice {
		p.line(0)
		p.line(0, textsafe.Line(advice))
	}
	if len(f.Written) > 0 {
		p.line(0)
		p.line(0, "Wrote", textsafe.Line(strings.Join(f.Written, ", "))+".")
	}
}

func (p *page) diff(diff string) {
	if diff != "" {
		p.line(0)
	}
	for line := range strings.Lines(diff) {
		text, crlf := strings.CutSuffix(strings.TrimSuffix(line, "\n"), "\r")
		text = textsafe.Block(text)
		if strings.HasPrefix(text, "+") {
			text = p.good.Render(text)
		} else if strings.HasPrefix(text, "-") {
			text = p.bad.Render(text)
		}
		if crlf {
			text += "\r" // or the diff would not apply
		}
		p.line(0, text)
	}
}

// WriteDiff writes a unified diff, in colour on a terminal.
func WriteDiff(w io.Writer, diff string) error {
	p := newPage(w)
	p.diff(diff)
	_, err := io.WriteString(w, p.String())
	return err
}
