package fix

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// source is YAML or JSON text, edited at the places where its parsed nodes begin.
// The parser does not say where a node ends, so that is worked out here; the caller checks the result.
type source struct{ text string }

func (s *source) splice(from, to int, with string) error {
	if from < 0 || to < from || to > len(s.text) {
		return errLayout
	}
	s.text = s.text[:from] + with + s.text[to:]
	return nil
}

func (s *source) start(node *yaml.Node) int {
	at := 0
	for range node.Line - 1 {
		at = min(s.lineEnd(at)+1, len(s.text))
	}
	for range node.Column - 1 {
		_, size := utf8.DecodeRuneInString(s.text[at:])
		at += size
	}
	return at
}

func (s *source) lineEnd(at int) int {
	if n := strings.IndexByte(s.text[at:], '\n'); n >= 0 {
		return at + n
	}
	return len(s.text)
}

func isFlow(node *yaml.Node) bool { return node.Style&yaml.FlowStyle != 0 }

// inlineEnd returns where a flow collection or a one-line scalar ends, or -1.
func (s *source) inlineEnd(node *yaml.Node) int {
	start := s.start(node)
	if node.Kind == yaml.ScalarNode && node.Style == 0 {
		if strings.HasPrefix(s.text[start:], node.Value) {
			return start + len(node.Value)
		}
		return -1
	}
	depth, quote := 0, byte(0)
	for at := start; at < len(s.text); at++ {
		opening := at == start || strings.IndexByte(" \n[{,:", s.text[at-1]) >= 0
		c := s.text[at]
		switch {
		case quote == '"' && c == '\\', quote == '\'' && strings.HasPrefix(s.text[at:], "''"):
			at++
		case quote != 0 && c == quote:
			quote = 0
		case quote != 0:
		case c == '"' && opening, c == '\'' && opening:
			quote = c
		case c == '#' && opening:
			at = s.lineEnd(at)
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		case at == start:
			return -1
		}
		if depth == 0 && quote == 0 {
			return at + 1
		}
	}
	return -1
}

// blockEnd returns the end of the last line that belongs to a key of a block mapping.
func (s *source) blockEnd(key, value *yaml.Node) int {
	end := s.lineEnd(s.start(key))
	if isFlow(value) {
		end = s.lineEnd(max(s.inlineEnd(value), end))
	}
	for at := end + 1; at < len(s.text); at = s.lineEnd(at) + 1 {
		line := s.text[at:s.lineEnd(at)]
		content := strings.TrimLeft(line, " ")
		depth := len(line) - len(content)
		switch {
		case content == "":
		case depth >= key.Column, depth == key.Column-1 && strings.HasPrefix(content+" ", "- "):
			end = s.lineEnd(at)
		case content[0] != '#':
			return end
		}
	}
	return end
}

// inline writes a value on one line, as JSON if the mapping that it goes in is.
func inline(node, within *yaml.Node) string {
	asJSON := isFlow(within) && within.Content[0].Style == yaml.DoubleQuotedStyle
	var parts []string
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 1 {
			parts[len(parts)-1] += ": " + inline(child, within)
		} else {
			parts = append(parts, inline(child, within))
		}
	}
	quoted := asJSON || node.Style != 0 || strings.ContainsAny(node.Value, ",[]{}?")
	switch {
	case node.Kind == yaml.MappingNode:
		return "{" + strings.Join(parts, ", ") + "}"
	case node.Kind == yaml.SequenceNode:
		return "[" + strings.Join(parts, ", ") + "]"
	case node.Tag == "!!str" && quoted:
		return strconv.Quote(node.Value)
	default:
		return node.Value
	}
}

// block writes ": value" for a key that is indented by margin, with no newline at the end.
func block(value, within *yaml.Node, margin string) string {
	if value.Kind != yaml.MappingNode || isFlow(value) {
		return ": " + inline(value, within)
	}
	text, margin := ":", margin+"  "
	for i := 0; i < len(value.Content); i += 2 {
		text += "\n" + margin + value.Content[i].Value + block(value.Content[i+1], within, margin)
	}
	return text
}

func marginOf(key *yaml.Node) string { return strings.Repeat(" ", key.Column-1) }

func (s *source) insert(mapping, key, value *yaml.Node) error {
	n := len(mapping.Content)
	if n == 0 {
		return errLayout
	}
	lastKey, lastValue := mapping.Content[n-2], mapping.Content[n-1]
	if isFlow(mapping) {
		separator := ", "
		if lastKey.Line > mapping.Line {
			separator = ",\n" + marginOf(lastKey)
		}
		end := s.inlineEnd(lastValue)
		return s.splice(end, end, separator+inline(key, mapping)+": "+inline(value, mapping))
	}
	end := s.blockEnd(lastKey, lastValue)
	return s.splice(end, end, "\n"+marginOf(lastKey)+key.Value+block(value, mapping, marginOf(lastKey)))
}

func (s *source) replace(mapping *yaml.Node, at int, with *yaml.Node) error {
	key, value := mapping.Content[at], mapping.Content[at+1]
	end, inPlace := s.inlineEnd(value), value.Kind == yaml.ScalarNode || isFlow(value)
	if inPlace && end > s.start(value) {
		return s.splice(s.start(value), end, inline(with, mapping))
	}
	if isFlow(mapping) {
		return errLayout
	}
	return s.splice(s.inlineEnd(key), s.blockEnd(key, value), block(with, mapping, marginOf(key)))
}

func (s *source) remove(mapping *yaml.Node, at int) error {
	key, value := mapping.Content[at], mapping.Content[at+1]
	start := s.start(key)
	switch {
	case isFlow(mapping) && at+2 < len(mapping.Content):
		return s.splice(start, s.start(mapping.Content[at+2]), "")
	case isFlow(mapping) && at > 0:
		return s.splice(s.inlineEnd(mapping.Content[at-1]), s.inlineEnd(value), "")
	case isFlow(mapping) || !strings.HasSuffix(s.text[:start], "\n"+marginOf(key)):
		return errLayout
	default:
		return s.splice(start-key.Column, s.blockEnd(key, value), "")
	}
}
