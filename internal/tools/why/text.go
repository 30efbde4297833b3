package why

import (
	"fmt"
	"io"
	"strings"

	"github.com/charmbracelet/lipgloss"
	"github.com/charmbracelet/x/ansi"

	"github.com/evenkeel-project/evenkeel/internal/textsafe"
)

// Where says which pods a finding is about. It is empty if there are none, or the question named the pod.
func (a *Answer) Where(f Finding) string {
	switch {
	case len(f.Pods) == 0 || strings.HasPrefix(a.Object, "pod/"):
		return ""
	case len(f.Pods) == 1:
		return "In pod " + f.Pods[0] + ":"
	}
	return fmt.Sprintf("In %d pods, such as %s:", len(f.Pods), f.Pods[0])
}

// Verdict is the sentence for an answer in which no finding holds now.
func (a *Answer) Verdict() string {
	switch {
	case !a.Healthy:
		return ""
	case len(a.Findings)+len(a.Risks) == 0 && !strings.HasPrefix(a.Object, "pod"): // nor a poddisruptionbudget
		return "Nothing is wrong with it now. Requests that a server itself drops leave no trace here; " +
			"`evenkeel drill` finds those."
	}
	return "Nothing is wrong with it now."
}

// page is text for a person, in colour on a terminal. A width above 0 wraps the lines.
type page struct {
	plain, bold, faint, red, green, yellow lipgloss.Style

	width int
	text  strings.Builder
}

func newPage(out io.Writer, width int) *page {
	plain := lipgloss.NewRenderer(out).NewStyle()
	return &page{
		width: width, plain: plain, bold: plain.Bold(true), faint: plain.Faint(true),
		red:    plain.Bold(true).Foreground(lipgloss.ANSIColor(1)),
		green:  plain.Foreground(lipgloss.ANSIColor(2)),
		yellow: plain.Foreground(lipgloss.ANSIColor(3)),
	}
}

func (p *page) line(style lipgloss.Style, indent, content string) {
	content = textsafe.Line(content)
	if room := p.width - len(indent); room > 20 {
		content = ansi.Wordwrap(content, room, "")
	}
	for part := range strings.SplitSeq(content, "\n") {
		p.text.WriteString(indent + style.Render(part) + "\n")
		indent = strings.Replace(indent, "-", " ", 1)
	}
}

func (p *page) gap() { p.text.WriteString("\n") }

func (p *page) finish(out io.Writer, notes []string) error {
	for _, note := range notes {
		p.gap()
		p.line(p.faint, "", note)
	}
	_, err := io.WriteString(out, p.text.String())
	return err
}

// WriteText prints the answer for a person, in colour on a terminal. A width above 0 wraps the lines.
func (a *Answer) WriteText(out io.Writer, width int) error {
	page := newPage(out, width)
	page.line(page.bold, "", fmt.Sprintf("%s in %s: %s", a.Object, a.Namespace, a.State))
	if a.Healthy {
		page.line(page.green, "", a.Verdict())
	}
	for _, f := range a.Findings {
		page.gap()
		if f.Past {
			page.line(page.yellow, "", fmt.Sprintf("Earlier: %s [%s]", f.Cause, f.ID))
		} else {
			page.line(page.red, "", fmt.Sprintf("%s [%s]", f.Cause, f.ID))
		}
		if where := a.Where(f); where != "" && len(f.Evidence)+len(f.Log) > 0 {
			page.line(page.plain, "  ", where)
		}
		for _, e := range f.Evidence {
			if e.Quote != "" {
				e.Fact += ": " + e.Quote
			}
			page.line(page.plain, "  - ", e.Fact)
		}
		if len(f.Log) > 0 {
			page.line(page.plain, "  - ", "Its last log lines:")
		}
		for _, logged := range f.Log {
			page.line(page.faint, "    | ", strings.ReplaceAll(logged, "\t", "  "))
		}
		page.line(page.green, "  ", "What to do: "+f.Remedy)
	}
	if a.Healthy && len(a.Risks) > 0 {
		page.gap()
		page.line(page.yellow, "", "What could go wrong (`evenkeel lint` says more, and `evenkeel drill` tries it):")
		for _, risk := range a.Risks {
			page.line(page.plain, "  - ", fmt.Sprintf("%s [%s]", risk.Message, risk.ID))
		}
	}
	return page.finish(out, a.Notes)
}
