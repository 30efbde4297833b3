package manifest

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxTemplateLines bounds the search, which compares each key with each line of its block.
const maxTemplateLines = 5000

// templateLine is a line of a template that starts with text of its own, and not with an action.
type templateLine struct {
	number, indent int
	// pieces is the text around the line's actions.
	pieces []string
}

var (
	action          = regexp.MustCompile(`\s*\{\{.*?(\}\}|$)\s*`)
	templateComment = regexp.MustCompile(`(?s)\{\{-?\s*/\*.*?\*/\s*-?\}\}`)
)

// moveToTemplate changes the lines of a rendered object into those of its template. A field that the template does
// not plainly write gets the line of the nearest enclosing one that it does, and such an object gets no lines at all.
func moveToTemplate(root *yaml.Node, rendered []string, template string) {
	var candidates [][]templateLine
	for _, document := range templateDocuments(template) {
		if writesField(document, root, rendered, "kind") {
			candidates = append(candidates, document)
		}
	}
	if len(candidates) > 1 {
		candidates = slices.DeleteFunc(candidates, func(document []templateLine) bool {
			return !writesField(document, root, rendered, "metadata", "name")
		})
	}
	if len(candidates) != 1 {
		setLines(root, 0)
		return
	}
	moveBlock(root, rendered, candidates[0], 0, candidates[0][0].number)
}

func templateDocuments(template string) [][]templateLine {
	if strings.Count(template, "\n") > maxTemplateLines {
		return nil
	}
	template = templateComment.ReplaceAllStringFunc(template, func(comment string) string {
		return strings.Repeat("\n", strings.Count(comment, "\n"))
	})
	documents := [][]templateLine{nil}
	for i, line := range strings.Split(template, "\n") {
		content := strings.TrimSpace(line)
		switch {
		case strings.HasPrefix(line, "---"):
			documents = append(documents, nil)
		case content == "", strings.HasPrefix(content, "#"), strings.HasPrefix(content, "{{"):
		default:
			last := &documents[len(documents)-1]
			*last = append(*last, templateLine{i + 1, indentOf(line), action.Split(content, -1)})
		}
	}
	return documents
}

func indentOf(line string) int { return len(line) - len(strings.TrimLeft(line, " ")) }

// renders reports whether the template's line can have become a line of the output.
func (t templateLine) renders(line string) bool {
	rest, matches := strings.CutPrefix(strings.TrimSpace(line), t.pieces[0])
	if !matches || indentOf(line) != t.indent {
		return false
	}
	if len(t.pieces) == 1 {
		return rest == ""
	}
	for _, piece := range t.pieces[1 : len(t.pieces)-1] {
		_, rest, matches = strings.Cut(rest, piece)
		if !matches {
			return false
		}
	}
	return strings.HasSuffix(rest, t.pieces[len(t.pieces)-1])
}

func writesField(document []templateLine, node *yaml.Node, rendered []string, path ...string) bool {
	var key *yaml.Node
	for _, step := range path {
		key, node = child(node, step)
		if key == nil {
			return false
		}
	}
	return slices.ContainsFunc(document, func(t templateLine) bool { return t.renders(rendered[key.Line-1]) })
}

// moveBlock moves a node that is written in block. Line from of the output is known to be line to of the template.
func moveBlock(node *yaml.Node, rendered []string, block []templateLine, from, to int) {
	step := 1
	if node.Kind == yaml.MappingNode {
		step = 2
	}
	var starts []int
	for entry := range slices.Chunk(node.Content, step) {
		starts = append(starts, entry[0].Line)
	}
	node.Line = to
	for i, start := range starts {
		entry := node.Content[i*step : (i+1)*step]
		inner, number := []templateLine(nil), to
		if start == from {
			inner = block
		} else if at := onlySource(block, rendered, start, starts); at >= 0 {
			inner, number = blockUnder(block, at), block[at].number
		}
		moveBlock(entry[step-1], rendered, inner, start, number)
		entry[0].Line = number
	}
}

// onlySource finds the one line of a block that renders line start, if it renders none of that line's siblings too.
func onlySource(block []templateLine, rendered []string, start int, siblings []int) int {
	renders := func(t templateLine) bool { return t.renders(rendered[start-1]) }
	at := slices.IndexFunc(block, renders)
	if at < 0 || slices.ContainsFunc(block[at+1:], renders) {
		return -1
	}
	for _, sibling := range siblings {
		if sibling != start && block[at].renders(rendered[sibling-1]) {
			return -1
		}
	}
	return at
}

// blockUnder returns the lines that belong to block[at]. A list may be indented no further than its key.
func blockUnder(block []templateLine, at int) []templateLine {
	isItem := func(t templateLine) bool { return strings.HasPrefix(t.pieces[0], "-") }
	head, rest := block[at], block[at+1:]
	for i, line := range rest {
		ownItem := line.indent == head.indent && isItem(line) && !isItem(head)
		if line.indent <= head.indent && !ownItem {
			return rest[:i]
		}
	}
	return rest
}

func setLines(node *yaml.Node, line int) {
	node.Line = line
	for _, inner := range node.Content {
		setLines(inner, line)
	}
}
