package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// A byte-order mark inside a file comes from joining files.
var lineEndings = strings.NewReplacer("\r\n\ufeff", "\n", "\r\n", "\n", "\r", "\n", "\n\ufeff", "\n")

// decodeText turns a file's bytes into UTF-8 with LF line endings.
func decodeText(data []byte) (string, *Problem) {
	if len(data) > maxFileSize {
		return string(data[:4096]), &Problem{
			Message: fmt.Sprintf("is larger than the limit of %d MiB; split it", maxFileSize>>20),
		}
	}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return string(data), &Problem{Message: "is not text; save it as UTF-8"}
	}
	text := lineEndings.Replace(string(decoded))
	if utf8.ValidString(text) && !strings.Contains(text, "\x00") {
		return text, nil
	}
	first := strings.IndexFunc(text, func(r rune) bool { return r == 0 || r == utf8.RuneError })
	return text, &Problem{
		Line:    1 + strings.Count(text[:first], "\n"),
		Message: fmt.Sprintf("byte 0x%02X is not UTF-8 text; save the file as UTF-8", text[first]),
	}
}

// parsedDocument is one non-empty document, or the reason that it does not parse.
type parsedDocument struct {
	root     *yaml.Node
	template string // from Helm's "# Source:" comment
	problem  *Problem
}

// checkSize refuses a text that would take too much memory to parse.
func checkSize(text string) *Problem {
	if strings.Count(text, "\n") > maxLines {
		return &Problem{Message: fmt.Sprintf("has more than %d lines; split it", maxLines)}
	}
	if values := kube.CountValues(text); values > maxValues {
		return &Problem{
			Message: fmt.Sprintf("has about %d keys and values, and the limit is %d; split it", values, maxValues),
		}
	}
	return nil
}

// parseDocuments parses each document apart, so that one fault does not hide the next.
func parseDocuments(text string) []parsedDocument {
	if problem := checkSize(text); problem != nil {
		return []parsedDocument{{problem: problem}}
	}
	if documents, ok := parseJSON(text); ok {
		return documents
	}
	var documents []parsedDocument
	var lines []string
	linesBefore := 0
	flush := func() {
		roots, err := parseYAML(lines)
		template := helmSource(lines)
		for _, root := range roots {
			shiftLines(root, linesBefore)
			documents = append(documents, parsedDocument{root: root, template: template})
		}
		if err != nil {
			problem := explainSyntax(lines, err)
			problem.Line += linesBefore
			documents = append(documents, parsedDocument{problem: &problem})
		}
		linesBefore += len(lines)
		lines = lines[:0]
	}
	for line := range strings.Lines(text) {
		if rest, ok := strings.CutPrefix(line, "---"); ok && strings.ContainsAny(cmp.Or(rest, "\n")[:1], " \t\n") {
			flush()
		}
		if strings.HasPrefix(line, "%YAML ") || strings.TrimRight(line, " \n") == "..." {
			line = "\n"
		}
		if !strings.HasSuffix(line, "\n") {
			line += "\n" // as kubectl does, which matters to a block of text that ends the file
		}
		lines = append(lines, line)
	}
	flush()
	return documents
}

func parseYAML(lines []string) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(strings.Join(lines, "")))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		if len(document.Content) == 0 {
			continue
		}
		root := document.Content[0]
		emptyMapping := root.Kind == yaml.MappingNode && len(root.Content) == 0
		if root.Tag != "!!null" && !emptyMapping {
			roots = append(roots, root)
		}
	}
}

func shiftLines(node *yaml.Node, by int) {
	node.Line += by
	for _, inner := range node.Content {
		shiftLines(inner, by)
	}
}

func helmSource(lines []string) string {
	for _, line := range lines[:min(2, len(lines))] {
		source, ok := strings.CutPrefix(line, "# Source: ")
		inChart := strings.Contains(source, "/templates/") || strings.Contains(source, "/crds/")
		if ok && inChart {
			return strings.TrimSpace(source)
		}
	}
	return ""
}

const unrenderedTemplate = "this is a template that has not been rendered; " +
	"pass the output of `helm template CHART` instead, or put the value in quotes if the braces are meant"

var (
	syntaxErrorPrefix = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	templateAction    = regexp.MustCompile(`^\s*(-\s+|[^\s#]+:\s+)?\{\{`)
	syntaxRemedies    = []struct{ symptom, remedy string }{
		{
			"mapping values are not allowed",
			`check this line's indentation and the colon of the line above, and quote a value that contains ": "`,
		},
		{
			"did not find expected key",
			"check that this line is indented like its neighbours, and that nothing follows a closing quote",
		},
		{"expected '-' indicator", "check that this line is indented like the other items of its list"},
		{"could not find expected ':'", `write "key: value", with a space after the colon`},
		{"unexpected end of stream", "close the quote that opens here"},
		{"expected ',' or", "close the bracket that opens here, and put commas between its items"},
		{"cannot start any token", "put the value in quotes"},
		{"unknown escape", "use single quotes, or double the backslash"},
		{"unknown anchor", "define the anchor earlier in the same document, or quote a value that starts with *"},
		{"exceeded max depth", "nest less deeply"},
	}
)

// explainSyntax turns the YAML parser's error into a place and a way out.
func explainSyntax(lines []string, err error) Problem {
	for i, line := range lines {
		if templateAction.MatchString(line) && !insideBlockText(lines, i) {
			return Problem{Line: i + 1, Message: unrenderedTemplate}
		}
	}
	line, symptom := locateSyntaxError(lines, err)
	for _, n := range []int{line, line + 1} {
		if n > len(lines) {
			break
		}
		switch indent := strings.TrimSuffix(lines[n-1], strings.TrimLeft(lines[n-1], " \t\u00a0")); {
		case strings.Contains(indent, "\t"):
			return Problem{Line: n, Message: "a tab is used for indentation, which YAML forbids; indent with spaces"}
		case strings.Contains(indent, "\u00a0"):
			return Problem{Line: n, Message: noBreakSpace}
		}
	}
	remedy := "check the indentation and quotes here"
	for _, known := range syntaxRemedies {
		if strings.Contains(symptom, known.symptom) {
			remedy = known.remedy
		}
	}
	if strings.HasPrefix(lines[line-1], "<<<<<<<") {
		remedy = "resolve the merge conflict"
	}
	return Problem{Line: line, Message: "not valid YAML (" + symptom + "); " + remedy}
}

const noBreakSpace = "a no-break space (U+00A0, often pasted from a web page) is used for indentation; " +
	"indent with plain spaces"

// insideBlockText reports whether lines[i] belongs to a | or > scalar.
func insideBlockText(lines []string, i int) bool {
	indent := func(line string) int { return len(line) - len(strings.TrimLeft(line, " ")) }
	for depth := indent(lines[i]); i >= 0; i-- {
		if text := strings.TrimRight(lines[i], "+- \n"); text != "" && indent(lines[i]) < depth {
			if strings.HasSuffix(text, "|") || strings.HasSuffix(text, ">") {
				return true
			}
			depth = indent(lines[i])
		}
	}
	return false
}

// locateSyntaxError finds the first line at which err appears. The parser
// itself names the start of the enclosing block, or no line at all.
func locateSyntaxError(lines []string, err error) (line int, symptom string) {
	symptom = syntaxErrorPrefix.ReplaceAllString(err.Error(), "")
	first := sort.Search(len(lines), func(n int) bool {
		_, prefixErr := parseYAML(lines[:n+1])
		return prefixErr != nil && prefixErr.Error() == err.Error()
	})
	line = first + 1
	match := syntaxErrorPrefix.FindStringSubmatch(err.Error())
	if match != nil && strings.Contains(symptom, "could not find expected ':'") {
		line, _ = strconv.Atoi(match[1])
	}
	return max(1, min(line, len(lines))), symptom
}

// parseJSON reads one or more JSON values. YAML parsers refuse some valid
// JSON, such as surrogate pairs and one value after another.
func parseJSON(text string) ([]parsedDocument, bool) {
	if start := strings.TrimLeft(text, " \t\n"); !strings.HasPrefix(start, "{") && !strings.HasPrefix(start, "[") {
		return nil, false
	}
	parser := jsonParser{text: text, decoder: json.NewDecoder(strings.NewReader(text)), line: 1}
	parser.decoder.UseNumber()
	var documents []parsedDocument
	for parser.decoder.More() {
		root, err := parser.value(0)
		if err != nil {
			return nil, false
		}
		documents = append(documents, parsedDocument{root: root})
	}
	_, err := parser.decoder.Token()
	return documents, errors.Is(err, io.EOF)
}

type jsonParser struct {
	text         string
	decoder      *json.Decoder
	offset, line int
}

func (p *jsonParser) value(depth int) (*yaml.Node, error) {
	token, err := p.decoder.Token()
	if err != nil {
		return nil, err
	}
	if depth > maxNesting {
		return nil, errors.New("nested too deeply")
	}
	end := int(p.decoder.InputOffset())
	p.line += strings.Count(p.text[p.offset:end], "\n")
	p.offset = end
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: p.line}
	switch token := token.(type) {
	case json.Delim:
		node.Kind = yaml.SequenceNode
		if token == '{' {
			node.Kind = yaml.MappingNode
		}
		for p.decoder.More() {
			inner, err := p.value(depth + 1)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, inner)
		}
		_, err = p.decoder.Token()
	case string:
		node.Value, node.Style = token, yaml.DoubleQuotedStyle
	case nil:
		node.Value = "null"
	default:
		node.Value = fmt.Sprint(token)
	}
	return node, err
}
