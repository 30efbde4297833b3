package text

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	// A shorter value, such as "on", cannot be told from ordinary text.
	shortestSecret = 4
	hidden         = "[secret]"
)

var webToken = regexp.MustCompile(`eyJ[\w-]{10,}(\.[\w-]*){0,2}`)

// Masker hides the values of Secrets in what a pod wrote.
type Masker struct{ parts []string }

// Add makes the Masker hide each line of a value, as it is and as logs commonly escape or encode it.
func (m *Masker) Add(value string) {
	if len(value) < shortestSecret {
		return
	}
	parts := inBase64(value)
	for line := range strings.SplitSeq(value, "\n") {
		line = strings.TrimSpace(line)
		if len(line) >= shortestSecret {
			parts = append(parts, escapesOf(line)...)
		}
	}
	slices.Sort(parts)
	m.parts = append(m.parts, slices.Compact(parts)...)
}

// escapesOf gives a line as it is, in a quoted string, in JSON and in a URL.
func escapesOf(line string) []string {
	unquoted := func(quoted string) string { return quoted[1 : len(quoted)-1] }
	quoted := unquoted(strconv.Quote(line))
	asJSON, _ := json.Marshal(line) // any string can be encoded
	inQuery := url.QueryEscape(line)
	return []string{
		line, quoted, unquoted(strconv.QuoteToASCII(line)), unquoted(string(asJSON)),
		strings.ReplaceAll(quoted, "/", `\/`), // as PHP writes JSON
		inQuery, strings.ReplaceAll(inQuery, "+", "%20"), url.PathEscape(line),
	}
}

// inBase64 gives a value's own encoding, and what it adds to that of a longer text, such as user:password.
// Base64 takes three bytes at a time, so that depends on where in the text the value begins.
func inBase64(value string) []string {
	const group = 3
	forms := []string{base64.StdEncoding.EncodeToString([]byte(value))}
	for skipped := range group {
		rest := value[skipped:]
		if whole := rest[:len(rest)/group*group]; len(whole) >= shortestSecret {
			forms = append(forms, base64.StdEncoding.EncodeToString([]byte(whole)))
		}
	}
	return forms
}

// Mask replaces the added values, and any JSON web token, such as a service account's.
func (m Masker) Mask(text string) string {
	covered := make([]bool, len(text))
	cover := func(from, to int) {
		for i := from; i < to; i++ {
			covered[i] = true
		}
	}
	for at := range len(text) - shortestSecret + 1 {
		for _, part := range m.parts {
			// The node and the API cut long text, perhaps in the middle of a value.
			if strings.HasPrefix(text[at:], part) || strings.HasPrefix(part, text[at:]) {
				cover(at, min(at+len(part), len(text)))
			}
		}
	}
	for _, match := range webToken.FindAllStringIndex(text, -1) {
		cover(match[0], match[1])
	}
	var masked strings.Builder
	for i := range len(text) {
		if !covered[i] {
			masked.WriteByte(text[i])
		} else if i == 0 || !covered[i-1] {
			masked.WriteString(hidden)
		}
	}
	return masked.String()
}
