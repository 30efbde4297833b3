package lint

import (
	"io"

	"github.com/evenkeel-project/evenkeel/internal/tools/markdown"
)

// WriteMarkdown writes a page for a CI job's summary or a comment.
// The gravest findings come first, since a page that is too long loses its end.
func (r *Report) WriteMarkdown(out io.Writer) error {
	var page markdown.Page
	page.Heading(2, "evenkeel lint")
	page.Paragraph(markdown.Text(r.summary()))
	for _, note := range r.Notes {
		page.Paragraph(markdown.Text(note))
	}
	if len(r.Findings) > 0 {
		page.Table("Finding", "Where", "Problem", "Fix")
	}
	for _, severity := range Severities {
		for _, f := range r.Findings {
			if f.Severity == severity {
				page.Row(markdown.Bold(f.ID)+"<br>"+markdown.Text(string(f.Severity)), f.markdownPlace(),
					markdown.Text(f.Message+"."), markdown.Text(sentence(f.Remedy)+"."))
			}
		}
	}
	if len(r.Waivers) > 0 {
		page.Table("Waived", "Object", "Reason")
	}
	for _, w := range r.Waivers {
		page.Row(markdown.Text(w.ID), markdown.Text(w.Object), markdown.Text(w.Reason))
	}
	return page.Write(out)
}

func (f Finding) markdownPlace() markdown.Inline {
	where := markdown.Text(f.Object) + "<br>" + markdown.Text(place(f.File, f.Line, f.Namespace))
	if f.Template != "" {
		where += "<br>" + markdown.Text(f.Template)
	}
	return where
}
