package scenario

import (
	"bufio"
	"io"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
)

const (
	maxLineBytes = 4096
	maxWords     = 32
	maxLineKinds = 1000
)

// eachNewKindOfLine reads a log with timestamps, and reports the lines that are unlike all earlier ones.
func eachNewKindOfLine(log io.Reader, found func(time.Time)) {
	var kinds [][]string
	reader := bufio.NewReaderSize(log, maxLineBytes)
	for continued := false; len(kinds) < maxLineKinds; {
		line, cut, err := reader.ReadLine()
		if err != nil {
			return
		}
		stamp, text, _ := strings.Cut(string(line), " ")
		at, err := time.Parse(time.RFC3339Nano, stamp)
		if words := fixedWords(text); err == nil && !continued && !isKnownKind(kinds, words) {
			kinds = append(kinds, words)
			found(at)
		}
		continued = cut
	}
}

// fixedWords leaves out numbers and ids: words with a digit, and those that could be hexadecimal.
func fixedWords(text string) []string {
	words := strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	words = slices.DeleteFunc(words, func(word string) bool {
		return strings.ContainsFunc(word, unicode.IsDigit) || strings.Trim(word, "abcdefABCDEF") == ""
	})
	return words[:min(len(words), maxWords)]
}

// isKnownKind also knows a line by all but one word, once two earlier lines have shown that word to vary.
func isKnownKind(kinds [][]string, words []string) bool {
	variants := map[int]int{}
	for _, kind := range pick.If(kinds, func(kind []string) bool { return len(kind) == len(words) }) {
		var differing []int
		for i := range kind {
			if kind[i] != words[i] {
				differing = append(differing, i)
			}
		}
		if len(differing) == 0 {
			return true
		}
		if len(differing) == 1 && len(words) > 1 {
			variants[differing[0]]++
			if variants[differing[0]] == 2 {
				return true
			}
		}
	}
	return false
}
