// Package markdown builds a page for a CI job's summary or a comment on a pull request.
package markdown

import (
	"io"
	"regexp"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/textsafe"
)

const (
	// MaxSize, in bytes, is under GitHub's limit for a comment, which is lower than that for a job's summary.
	MaxSize = 60_000
	// No one text or block of code may crowd out the rest.
	maxText, maxCode = 2000, 20_000

	cutNote = "\n**The rest is left out, to fit a comment.** The other output formats have it all.\n"
)

// Inline is one line of Markdown. Text from outside becomes one only through Text.
type Inline string

var (
	// syntax matches what could begin markup or a link.
	syntax = regexp.MustCompile("[\\\\`*_\\[\\]<>&|~#$]|^[-+=]")
	// In these the second group is escaped: a numbered item, and the addresses that become links by themselves.
	triggers = []*regexp.Regexp{
		regexp.MustCompile(`^(\d+)([.)])`), regexp.MustCompile(`(?i)(www)(\.)`), regexp.MustCompile(`()(://)`),
	}
	// A backslash does not stop a mention or a link to an issue, which are found after rendering. A word joiner does.
	mentions = strings.NewReplacer("@", "@&#8288;", `\#`, `\#&#8288;`)
)

// Text shows text as it is.
func Text(text string) Inline {
	text = syntax.ReplaceAllString(textsafe.Line(strings.TrimSpace(shorten(text, maxText))), `\$0`)
	for _, trigger := range triggers {
		text = trigger.ReplaceAllString(text, `$1\$2`)
	}
	return Inline(mentions.Replace(text))
}

// Bold shows text in bold.
func Bold(text string) Inline { return "**" + Text(text) + "**" }

func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "… (cut short)"
}

// Page keeps what is added until it is full, so add what matters most first.
type Page struct {
	text strings.Builder
	full bool
	// inList is set after an item, since a list needs an empty line before its first.
	inList bool
}

func (p *Page) add(lines string) {
	p.inList = false
	p.full = p.full || p.text.Len()+len(lines)+len(cutNote) > MaxSize
	if !p.full {
		p.text.WriteString(lines)
	}
}

// Heading adds a heading of a level from 1 to 6.
func (p *Page) Heading(level int, title Inline) {
	p.add("\n" + strings.Repeat("#", level) + " " + string(title) + "\n")
}

// Paragraph adds a paragraph.
func (p *Page) Paragraph(text Inline) { p.add("\n" + string(text) + "\n") }

// Item adds an item to a list, with a line for each part.
func (p *Page) Item(lines ...Inline) {
	item := "- " + join(lines, "<br>") + "\n"
	if !p.inList {
		item = "\n" + item
	}
	p.add(item)
	p.inList = true
}

// Table begins a table, to which Row adds.
func (p *Page) Table(headings ...Inline) {
	p.add("\n| " + join(headings, " | ") + " |\n|" + strings.Repeat("---|", len(headings)) + "\n")
}

// Row adds a row to the table.
func (p *Page) Row(cells ...Inline) { p.add("| " + join(cells, " | ") + " |\n") }

// Code adds a block of code, unless it is empty.
func (p *Page) Code(language, code string) {
	if code == "" {
		return
	}
	code = textsafe.Block(shorten(strings.ReplaceAll(code, "\r\n", "\n"), maxCode))
	longest := 2
	for _, run := range backticks.FindAllString(code, -1) {
		longest = max(longest, len(run))
	}
	fence := strings.Repeat("`", longest+1)
	p.add("\n" + fence + language + "\n" + strings.TrimSuffix(code, "\n") + "\n" + fence + "\n")
}

var backticks = regexp.MustCompile("`+")

func join(parts []Inline, separator string) string {
	var texts []string
	for _, part := range parts {
		texts = append(texts, string(part))
	}
	return strings.Join(texts, separator)
}

// Write writes the page. It ends with an empty line, so that another page may follow it.
func (p *Page) Write(w io.Writer) error {
	text := strings.TrimPrefix(p.text.String(), "\n")
	if p.full {
		text += cutNote
	}
	_, err := io.WriteString(w, text+"\n")
	return err
}
