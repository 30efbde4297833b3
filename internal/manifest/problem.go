package manifest

import (
	"fmt"
	"slices"
	"strings"
)

// Problem is one reason to refuse a user's files. Parts that do not apply are zero.
type Problem struct {
	File     string
	Line     int
	Document int
	Object   string // Kind/name
	Field    string
	Message  string
}

func (p Problem) String() string {
	text := p.File
	if p.Line > 0 {
		text += fmt.Sprintf(":%d", p.Line)
	}
	if p.Document > 0 {
		text += fmt.Sprintf(": document %d", p.Document)
	}
	if p.Object != "" {
		text += " (" + p.Object + ")"
	}
	if p.Field != "" {
		text += ": " + p.Field
	}
	return text + ": " + p.Message
}

// Problems is the error of Read and Set.Validate: everything wrong, one problem a line.
type Problems []Problem

const mostProblemsShown = 100

func (problems Problems) Error() string {
	if len(problems) == 1 {
		return problems[0].String()
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%d problems in the manifests:", len(problems))
	for i, problem := range problems {
		if i == mostProblemsShown {
			fmt.Fprintf(&text, "\n  and %d more", len(problems)-i)
			break
		}
		text.WriteString("\n  " + problem.String())
	}
	return text.String()
}

func (problems Problems) orNil() error {
	if len(problems) == 0 {
		return nil
	}
	return problems
}

// Closest returns the candidate that word is most likely a misspelling of, or "".
func Closest(word string, candidates []string) string {
	best, bestDistance := "", min(3, len(word)/3+1)
	for _, candidate := range candidates {
		if gap := len(candidate) - len(word); gap >= bestDistance || -gap >= bestDistance {
			continue
		}
		if distance := editDistance(strings.ToLower(word), strings.ToLower(candidate)); distance < bestDistance {
			best, bestDistance = candidate, distance
		}
	}
	return best
}

// Nearest is Closest for a word that may be far from every candidate, of which there must be one.
func Nearest(word string, candidates []string) string {
	const longest = 300 // the work grows with the word
	word = strings.ToLower(word[:min(len(word), longest)])
	return slices.MinFunc(candidates, func(a, b string) int {
		return editDistance(word, strings.ToLower(a)) - editDistance(word, strings.ToLower(b))
	})
}

// editDistance counts insertions, deletions, replacements and swaps of neighbours.
func editDistance(a, b string) int {
	table := make([][]int, len(a)+1)
	for i := range table {
		table[i] = make([]int, len(b)+1)
		for j := range table[i] {
			switch {
			case i == 0 || j == 0:
				table[i][j] = i + j
			case a[i-1] == b[j-1]:
				table[i][j] = table[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				table[i][j] = 1 + min(table[i-2][j-2], table[i-1][j], table[i][j-1])
			default:
				table[i][j] = 1 + min(table[i-1][j-1], table[i-1][j], table[i][j-1])
			}
		}
	}
	return table[len(a)][len(b)]
}
