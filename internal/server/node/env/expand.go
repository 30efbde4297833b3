package env

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// maxBytes bounds a container's variables, and each of its command lines. Linux by default starts no program with more.
const maxBytes = 2 << 20

// Expand replaces each $(NAME) that lookup knows, and $$ with $. What it puts in is not scanned again (ENV-2).
// It gives up as soon as the result is over limit bytes.
func Expand(text string, lookup func(name string) (string, bool), limit int) (expanded string, fits bool) {
	var out strings.Builder
	mayClose := true
	for out.Len() <= limit {
		before, after, found := strings.Cut(text, "$")
		out.WriteString(before)
		if !found {
			return out.String(), out.Len() <= limit
		}
		if rest, escaped := strings.CutPrefix(after, "$"); escaped {
			out.WriteByte('$')
			text = rest
			continue
		}
		reference, opened := strings.CutPrefix(after, "(")
		var name, rest string
		if opened && mayClose {
			name, rest, mayClose = strings.Cut(reference, ")")
		}
		if !opened || !mayClose {
			out.WriteByte('$')
			text = after
			continue
		}
		value, known := lookup(name)
		if !known {
			value = "$(" + name + ")"
		}
		out.WriteString(value)
		text = rest
	}
	return "", false
}

// ExpandLiterals expands a probe's command, which sees only the values written in the spec (EXEC-2).
func ExpandLiterals(command []string, declared []corev1.EnvVar) ([]string, error) {
	var vars Vars
	for _, v := range declared {
		vars.Set(v.Name, v.Value)
	}
	return vars.Expand("the probe's command", command)
}

// Vars is an environment that remembers the order in which names first came. The zero value is empty.
type Vars struct {
	names  []string
	values map[string]string
	bytes  int // of all names and values
}

// Set adds a variable or replaces its value.
func (v *Vars) Set(name, value string) {
	if v.values == nil {
		v.values = map[string]string{}
	}
	if _, known := v.values[name]; !known {
		v.names = append(v.names, name)
		v.bytes += len(name)
	}
	v.bytes += len(value) - len(v.values[name])
	v.values[name] = value
}

// Lookup returns a variable's value.
func (v *Vars) Lookup(name string) (string, bool) {
	value, known := v.values[name]
	return value, known
}

// Expand expands each word. what names the words in an error.
func (v *Vars) Expand(what string, words []string) ([]string, error) {
	var expanded []string
	room := maxBytes
	for _, word := range words {
		text, fits := Expand(word, v.Lookup, room)
		if !fits {
			return nil, tooLarge(what)
		}
		room -= len(text)
		expanded = append(expanded, text)
	}
	return expanded, nil
}

func tooLarge(what string) error {
	return fmt.Errorf("%s would take over %d MiB, with each $(NAME) written out, and no program can start with that; "+
		"mount large values as a volume instead", what, maxBytes>>20)
}

// Over lays the variables over an image's, and returns NAME=value pairs (ENV-1).
func (v *Vars) Over(image []string) []string {
	var pairs []string
	for _, pair := range image {
		name, _, _ := strings.Cut(pair, "=")
		if _, replaced := v.values[name]; !replaced {
			pairs = append(pairs, pair)
		}
	}
	for _, name := range v.names {
		pairs = append(pairs, name+"="+v.values[name])
	}
	return pairs
}
