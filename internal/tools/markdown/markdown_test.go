package markdown

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestTextStaysText(t *testing.T) {
	for text, want := range map[string]Inline{
		"deployment/web: lost 3 (0.1%)": "deployment/web: lost 3 (0.1%)",
		"<img src=x> &amp; a|b":         `\<img src=x\> \&amp; a\|b`,
		"![a](b) `c` *d* $e$ \\":        "!\\[a\\](b) \\`c\\` \\*d\\* \\$e\\$ \\\\",
		"http://a.test www.b.test":      `http\://a.test www\.b.test`,
		"@team #12":                     `@&#8288;team \#&#8288;12`,
		"    - one\n# two":              `\- one\\n\#&#8288; two`,
		"1. first":                      `1\. first`,
	} {
		if got := Text(text); got != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}

func written(t *testing.T, p *Page) string {
	var out strings.Builder
	if err := p.Write(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestCodeCannotEndItsOwnBlock(t *testing.T) {
	var p Page
	p.Code("yaml", "a\r\n````\n<b>\n")
	if got, want := written(t, &p), "`````yaml\na\n````\n<b>\n`````\n\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAFullPageKeepsItsStartAndSaysThatItWasCut(t *testing.T) {
	var p Page
	p.Heading(2, "verdict")
	for range 10 {
		p.Code("", strings.Repeat("é", maxCode))
	}
	p.Paragraph("late")
	got := written(t, &p)
	if len(got) > MaxSize || !utf8.ValidString(got) || strings.Count(got, "```")%2 != 0 {
		t.Errorf("%d bytes, with %d fences", len(got), strings.Count(got, "```"))
	}
	if !strings.HasPrefix(got, "## verdict\n") || !strings.HasSuffix(got, cutNote+"\n") ||
		strings.Contains(got, "late") {
		t.Errorf("the page begins %q and ends %q", got[:20], got[len(got)-100:])
	}
}
