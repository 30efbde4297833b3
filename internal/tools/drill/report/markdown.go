package report

import (
	"io"
	"slices"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/tools/markdown"
)

// WriteMarkdown writes a page for a CI job's summary or a comment.
// The verdicts and the fix come first, since a page that is too long loses its end.
func WriteMarkdown(w io.Writer, r *Report) error {
	var page markdown.Page
	page.Heading(2, "evenkeel drill: "+markdown.Text(string(r.Verdict)+r.Beside()))
	if r.HasSummary() {
		page.Paragraph(markdown.Text(r.Summary()))
		page.Table("Workload", "Verdict", "Outcome")
		for _, workload := range r.Workloads {
			page.Row(markdown.Text(r.Label(workload.Target, workload.Namespace)),
				markdownVerdict(workload.Verdict), markdown.Text(r.Outcome(workload)))
		}
	}
	if r.Fix != nil {
		markdownFix(&page, r.Fix)
	}
	for _, passed := range []bool{false, true} {
		for _, part := range r.Parts() {
			if part.Passed == passed {
				page.Heading(3, markdown.Text(r.Label(part.Target, part.Namespace)))
				markdownWorkload(&page, part)
			}
		}
	}
	if r.Measured != nil {
		page.Paragraph(markdown.Text(r.Measured.Headline()))
		page.Code("yaml", r.Measured.Settings)
	}
	if notes := r.CommonNotes(); len(notes) > 0 {
		page.Heading(3, "Notes")
		markdownList(&page, notes)
	}
	return page.Write(w)
}

func markdownVerdict(v Verdict) markdown.Inline {
	if v == Passed || v == Skipped {
		return markdown.Text(string(v))
	}
	return markdown.Bold(string(v))
}

func markdownList(page *markdown.Page, items []string) {
	for _, item := range items {
		page.Item(markdown.Text(item))
	}
}

func markdownWorkload(page *markdown.Page, part *Report) {
	if part.Load != "" {
		page.Paragraph("Load: " + markdown.Text(part.Load) + ".")
	}
	page.Table("Scenario", "Verdict", "Figures")
	for _, s := range part.Scenarios {
		verdict := markdownVerdict(s.Verdict)
		if caveats := beside(s); caveats != "" {
			verdict += " " + markdown.Text(caveats)
		}
		page.Row(markdown.Text(part.Title(s)), verdict, markdown.Text(strings.Join(s.Figures(), "; ")))
	}
	var remedies []string
	for _, s := range part.Scenarios {
		title := markdown.Text(part.Title(s)) + ": "
		if s.Reason != "" {
			page.Item(title + markdown.Text(s.Reason))
		}
		for _, f := range s.Findings {
			heading := title + markdown.Bold(string(f.ID)) + " (" + markdown.Text(string(f.Severity)) + "). "
			lines := []markdown.Inline{heading + markdown.Text(f.Message)}
			if !slices.Contains(remedies, f.Remedy) {
				remedies = append(remedies, f.Remedy)
				lines = append(lines, "Remedy: "+markdown.Text(f.Remedy))
			}
			if f.Template != "" {
				lines = append(lines, "Template: "+markdown.Text(f.Template))
			}
			page.Item(lines...)
		}
		for _, note := range s.Notes {
			page.Item(title + markdown.Text(note))
		}
	}
	markdownList(page, part.Notes)
	for _, behind := range part.Behind {
		page.Item(markdown.Text(behind.Lines()[0]))
	}
}

func markdownFix(page *markdown.Page, f *Fix) {
	page.Heading(3, "Fix")
	page.Paragraph(markdown.Text(f.Headline()))
	markdownList(page, f.Changes)
	page.Code("diff", f.Diff)
	page.Code("yaml", f.ValuesText())
	page.Code("yaml", f.Patch)
	for _, advice := range f.Advice {
		page.Paragraph(markdown.Text(advice))
	}
	if len(f.Written) > 0 {
		page.Paragraph("Wrote " + markdown.Text(strings.Join(f.Written, ", ")) + ".")
	}
}
