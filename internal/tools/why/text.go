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

// WriteText prints the answer for a person, in colour on a terminal. A width above 0 wraps the lines.
func (a *Answer) WriteText(out io.Writer, width int) error {
	plain := lipgloss.NewRenderer(out).NewStyle()
	bold, faint := plain.Bold(true), plain.Faint(true)
	red := bold.Foreground(lipgloss.ANSIColor(1))
	green := plain.Foreground(lipgloss.ANSIColor(2))
	yellow := plain.Foreground(lipgloss.ANSIColor(3))
	var text strings.Builder
	line := func(style lipgloss.Style, indent, content string) {
		content = textsafe.Line(content)
		if room := width - len(indent); room > 20 {
			content = ansi.Wordwrap(content, room, "")
		}
		for part := range strings.SplitSeq(content, "\n") {
			text.WriteString(indent + style.Render(part) + "\n")
			indent = strings.Replace(indent, "-", " ", 1)
		}
	}
	line(bold, "", fmt.Sprintf("%s in %s: %s", a.Object, a.Namespace, a.State))
	if a.Healthy {
		line(green, "", a.Verdict())
	}
	for _, f := range a.Findings {
		text.WriteString("\n")
		if f.Past {
			line(yellow, "", fmt.Sprintf("Earlier: %s [%s]", f.Cause, f.ID))
		} else {
			line(red, "", fmt.Sprintf("%s [%s]", f.Cause, f.ID))
		}
		if where := a.Where(f); where != "" && len(f.Evidence)+len(f.Log) > 0 {
			line(plain, "  ", where)
		}
		for _, e := range f.Evidence {
			if e.Quote != "" {
				e.Fact += ": " + e.Quote
			}
			line(plain, "  - ", e.Fact)
		}
		if len(f.Log) > 0 {
			line(plain, "  - ", "Its last log lines:")
		}
		for _, logged := range f.Log {
			line(faint, "    | ", strings.ReplaceAll(logged, "\t", "  "))
		}
		line(green, "  ", "What to do: "+f.Remedy)
	}
	if a.Healthy && len(a.Risks) > 0 {
		text.WriteString("\n")
		line(yellow, "", "What could go wrong (`evenkeel lint` says more, and `evenkeel drill` tries it):")
		for _, risk := range a.Risks {
			line(plain, "  - ", fmt.Sprintf("%s [%s]", risk.Message, risk.ID))
		}
	}
	for _, note := range a.Notes {
		text.WriteString("\n")
		line(faint, "", note)
	}
	_, err := io.WriteString(out, text.String())
	return err
}
