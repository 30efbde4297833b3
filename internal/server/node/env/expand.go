package env

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Expand replaces each $(NAME) that lookup knows, and $$ with $. What it puts in is not scanned again (ENV-2).
func Expand(text string, lookup func(name string) (string, bool)) string {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "$")
		out.WriteString(before)
		if !found {
			return out.String()
		}
		if rest, escaped := strings.CutPrefix(after, "$"); escaped {
			out.WriteByte('$')
			text = rest
			continue
		}
		reference, rest, closed := strings.Cut(after, ")")
		name, opened := strings.CutPrefix(reference, "(")
		if !opened || !closed {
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
}

// ExpandLiterals expands a probe's command, which sees only the values written in the spec (EXEC-2).
func ExpandLiterals(command []string, declared []corev1.EnvVar) []string {
	var vars Vars
	for _, v := range declared {
		vars.Set(v.Name, v.Value)
	}
	return vars.Expand(command)
}

// Vars is an environment that remembers the order in which names first came. The zero value is empty.
type Vars struct {
	names  []string
	values map[string]string
}

// Set adds a variable or replaces its value.
func (v *Vars) Set(name, value string) {
	if v.values == nil {
		v.values = map[string]string{}
	}
	if _, known := v.values[name]; !known {
		v.names = append(v.names, name)
	}
	v.values[name] = value
}

// Lookup returns a variable's value.
func (v *Vars) Lookup(name string) (string, bool) {
	value, known := v.values[name]
	return value, known
}

// Expand expands each word.
func (v *Vars) Expand(words []string) []string {
	var expanded []string
	for _, word := range words {
		expanded = append(expanded, Expand(word, v.Lookup))
	}
	return expanded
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
