package kube

import (
	"regexp"
	"strings"
)

// CountValues estimates how many keys and values a YAML or JSON text has, without parsing it.
// A parser spends some hundred bytes on each, so their number says more of the cost than the size does.
// Commas and colons inside quoted text, block text and comments do not count.
func CountValues(text string) int {
	counter := valueCounter{blockParent: -1}
	for line := range strings.Lines(text) {
		counter.line(line)
	}
	return counter.values
}

type valueCounter struct {
	values      int
	brackets    int  // how many [ and { are open
	quote       byte // the quote that is open, or 0
	blockParent int  // while in block text, the indentation of the line that began it; otherwise -1
}

var blockTextHeader = regexp.MustCompile(`^[|>][-+0-9]*\s*(#.*)?\s*$`)

func (c *valueCounter) line(line string) {
	indent := len(line) - len(strings.TrimLeft(line, " "))
	if c.blockParent >= 0 {
		if indent > c.blockParent || strings.TrimSpace(line) == "" {
			return
		}
		c.blockParent = -1
	}
	inWord := false // in a value with no quotes, where quotes and brackets are plain characters
	for i := indent; i < len(line); i++ {
		char := line[i]
		spaceFollows := i+1 == len(line) || isSpace(line[i+1])
		switch {
		case c.quote == '"' && char == '\\':
			i++
		case c.quote != 0:
			if char == c.quote {
				c.quote = 0
			}
		case isSpace(char):
		case char == '#':
			if i == 0 || isSpace(line[i-1]) {
				return
			}
		case char == ':' && spaceFollows, char == ':' && !inWord, char == ',' && c.brackets > 0:
			c.values++
			if char == ':' && c.brackets == 0 {
				c.values++ // no comma has counted the key
			}
			inWord = false
		case c.brackets > 0 && strings.IndexByte("]}", char) >= 0:
			c.brackets--
			inWord = false
		case inWord:
		case char == '[' || char == '{':
			c.values++
			c.brackets++
		case char == '"' || char == '\'':
			c.quote = char
		case spaceFollows && strings.IndexByte("-?", char) >= 0:
			c.values++
			indent = i
		case c.brackets == 0 && strings.IndexByte("&!", char) >= 0: // an anchor or a tag comes before the value
			for i < len(line) && !isSpace(line[i]) {
				i++
			}
		case c.brackets == 0 && blockTextHeader.MatchString(line[i:]):
			c.blockParent = indent
			return
		default:
			inWord = true
		}
	}
}

func isSpace(char byte) bool { return char == ' ' || char == '\t' || char == '\n' || char == '\r' }
