package lint

import (
	"fmt"
	"io"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/textsafe"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

// WriteText prints the report for a person.
func (r *Report) WriteText(out io.Writer) error {
	var page strings.Builder
	line := func(format string, args ...any) { page.WriteString(textsafe.Line(fmt.Sprintf(format, args...)) + "\n") }
	for _, group := range grouped(r.Findings) {
		for _, f := range group {
			line("%s: %s [%s] %s %s", place(f.File, f.Line, f.Namespace), f.Severity, f.ID, f.Object, f.Field)
			if f.Template != "" {
				line("  In the template %s.", f.Template)
			}
		}
		if first := group[0]; len(group) == 1 {
			line("  %s.", first.Message)
		} else {
			line("  These %d are alike. In the first, %s.", len(group), first.Message)
		}
		line("  Fix: %s.", group[0].Remedy)
		line("")
	}
	for _, p := range r.Paths {
		line("%s: %s, through %s, is behind %s: %s.",
			place(p.File, p.Line, p.Namespace), p.Object, p.Service, p.Path, p.Why)
		if r.explains {
			line("  %s", p.describeFigures())
		}
		for _, note := range p.Notes {
			line("  Note: %s.", note)
		}
		line("")
	}
	for _, w := range r.Workloads {
		line("%s: %s", place(w.File, w.Line, w.Namespace), w.Object)
		for _, c := range w.Containers {
			line("  container %s", c.Name)
			line("    start-up  %s", c.describeStartup())
			line("    stall     %s", c.describeStall())
			line("    hang      %s", c.describeHang())
			line("    shutdown  %s", c.describeShutdown())
		}
		if w.Rollout != nil {
			line("  rollout     of %s: never fewer than %d available, never more than %d besides those terminating",
				pods(w.Rollout.Replicas), w.Rollout.FewestAvailable, w.Rollout.MostPods)
		}
		line("")
	}
	for _, w := range r.Waivers {
		line("Waived [%s] %s: %s", w.ID, w.Object, w.Reason)
	}
	for _, note := range r.Notes {
		line("%s", note)
	}
	line("%s", r.summary())
	_, err := io.WriteString(out, page.String())
	return err
}

func (r *Report) summary() string {
	counts := map[cause.Severity]int{}
	for _, f := range r.Findings {
		counts[f.Severity]++
	}
	summary := fmt.Sprintf("%s checked: %s, %s, %d info", text.Count(r.Objects, "object"),
		text.Count(counts[cause.Error], "error"), text.Count(counts[cause.Warning], "warning"), counts[cause.Info])
	if r.Waived > 0 {
		summary += fmt.Sprintf(", %d waived", r.Waived)
	}
	if r.Known > 0 {
		summary += fmt.Sprintf(", %d in the baseline", r.Known)
	}
	return summary
}

func place(file string, line int, namespace string) string {
	if file == "" {
		return "namespace " + namespace
	}
	if line == 0 {
		return file
	}
	return fmt.Sprintf("%s:%d", file, line)
}

func (b Behind) describeFigures() string {
	described := "Assumed from documents and reports:"
	if b.Checked {
		described = "Assumed, in a model that is checked against the real thing:"
	}
	for _, f := range b.Figures {
		described += " " + f.Name + "=" + f.Value
	}
	return described
}

func (c ContainerTiming) describeStartup() string {
	if c.StartupAllowed == nil {
		return "may take any time: no probe ends it"
	}
	return fmt.Sprintf("may take %d s; a slower one is stopped between %[1]d and %d s",
		c.StartupAllowed.Min, c.StartupAllowed.Max)
}

func (c ContainerTiming) describeStall() string {
	if c.StallSurvived == nil {
		return "of any length is survived"
	}
	return fmt.Sprintf("of under %d s is survived", *c.StallSurvived)
}

func (c ContainerTiming) describeHang() string {
	after := func(span *Span, effect string) string {
		if span == nil {
			return "never " + effect
		}
		return fmt.Sprintf("%s after %d s at best and %d s at worst", effect, span.Min, span.Max)
	}
	return after(c.UnreadyAfterHang, "ends its traffic") + "; " + after(c.RestartAfterHang, "begins a restart")
}

func (c ContainerTiming) describeShutdown() string {
	if !c.PreStopExact {
		return fmt.Sprintf("stop signal after the preStop hook (%d s or more), "+
			"then at most %d s to drain before SIGKILL", c.PreStop, c.Drain)
	}
	return fmt.Sprintf("stop signal after %d s, then %d s to drain before SIGKILL", c.PreStop, c.Drain)
}
