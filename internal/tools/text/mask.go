package text

import (
	"encoding/base64"
	"regexp"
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

// Add makes the Masker hide each line of a value, and the whole value in base64.
func (m *Masker) Add(value string) {
	for _, part := range append(strings.Split(value, "\n"), base64.StdEncoding.EncodeToString([]byte(value))) {
		part = strings.TrimSpace(part)
		if min(len(part), len(value)) >= shortestSecret {
			m.parts = append(m.parts, part)
		}
	}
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
