// Package textsafe keeps text from a pod or a manifest from acting on a terminal.
package textsafe

import (
	"strconv"
	"strings"
	"unicode"
)

// Line spells out control characters, line breaks included, so that s prints as one inert line.
func Line(s string) string { return escape(s, "") }

// Block is Line, but keeps line breaks and tabs.
func Block(s string) string { return escape(s, "\n\t") }

func escape(s, keep string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control) && !strings.ContainsRune(keep, r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}
