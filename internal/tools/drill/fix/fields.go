package fix

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
)

// The values of a field that has fields of its own, and of one that is absent.
const (
	branch = "{}"
	absent = "null"
)

// field is one place in a tree of objects or of values. Containers are keyed by name; any other list is one value.
type field struct {
	path  []string
	value string // JSON
}

func (f field) key() string { return keyOf(f.path) }

func keyOf(path []string) string { return strings.Join(path, "\x00") }

func (f field) isUnder(path []string) bool {
	return len(f.path) >= len(path) && slices.Equal(f.path[:len(path)], path)
}

// fields is a whole tree, by key.
type fields map[string]field

func (all fields) valueAt(path []string) string { return cmp.Or(all[keyOf(path)].value, absent) }

func (all fields) sorted() []field {
	return slices.SortedFunc(maps.Values(all), func(a, b field) int { return slices.Compare(a.path, b.path) })
}

// add takes in YAML or JSON at a path. Text that does not parse adds nothing.
func (all fields) add(path []string, text []byte) {
	if canonical, err := yaml.YAMLToJSON(text); err == nil {
		all.addJSON(path, canonical)
	}
}

func (all fields) addJSON(path []string, text json.RawMessage) {
	var inner map[string]json.RawMessage
	if json.Unmarshal(text, &inner) != nil {
		inner = nil
	}
	if inner == nil {
		all[keyOf(path)] = field{path, string(text)}
		return
	}
	all[keyOf(path)] = field{path, branch}
	for name, value := range inner {
		all.addJSON(append(slices.Clone(path), name), value)
	}
}

func isContainerList(name string) bool { return name == "containers" || name == "initContainers" }

// addObject takes in an object, in which null means nothing and containers are told apart by name.
func (all fields) addObject(name string, object []byte) {
	own := fields{}
	own.add([]string{name}, object)
	for _, f := range own.sorted() {
		var containers []json.RawMessage
		if !isContainerList(f.path[len(f.path)-1]) || json.Unmarshal([]byte(f.value), &containers) != nil {
			continue
		}
		own[f.key()] = field{f.path, branch}
		for _, container := range containers {
			var named struct{ Name string }
			_ = json.Unmarshal(container, &named) // it has been read as a container before
			own.addJSON(append(slices.Clone(f.path), named.Name), container)
		}
	}
	maps.DeleteFunc(own, func(_ string, f field) bool { return f.value == absent })
	maps.Copy(all, own)
}

// objectName identifies an object from one rendering to the next. A hook's own name is often random.
func objectName(document *manifest.Document) string {
	if document.Hook != nil {
		return fmt.Sprintf("hook %d of %s %s", document.Index, document.File, document.Template)
	}
	return document.Name() + " in " + document.Namespace()
}

func fieldsOf(set *manifest.Set) fields {
	all := fields{}
	for i := range set.Documents {
		all.addObject(objectName(&set.Documents[i]), set.Documents[i].JSON)
	}
	return all
}

// changesTo lists the values that next adds or changes, and the topmost fields that it lacks.
func (all fields) changesTo(next fields) []field {
	changes := fields{}
	for key, f := range next {
		if f.value != branch && f.value != all[key].value {
			changes[key] = f
		}
	}
	for key, f := range all {
		parent := f.path[:max(0, len(f.path)-1)]
		parentStays := len(parent) == 0 || next.valueAt(parent) == branch
		if next[key].value == "" && parentStays {
			changes[key] = field{f.path, absent}
		}
	}
	return changes.sorted()
}

// with returns the tree with some values set, as a later values file sets them.
func (all fields) with(values []field) fields {
	next := maps.Clone(all)
	for _, value := range values {
		maps.DeleteFunc(next, func(_ string, f field) bool { return f.isUnder(value.path) })
		for n := range value.path {
			next[keyOf(value.path[:n])] = field{value.path[:n], branch}
		}
		next[value.key()] = value
	}
	return next
}

func (all fields) leaves() []field {
	return slices.DeleteFunc(all.sorted(), func(f field) bool { return f.value == branch })
}

// toYAML writes sorted leaves as a block mapping, with lists on one line.
func toYAML(leaves []field) string {
	var text strings.Builder
	var open []string
	for _, leaf := range leaves {
		shared := 0
		for shared < min(len(open), len(leaf.path)-1) && open[shared] == leaf.path[shared] {
			shared++
		}
		for depth := shared; depth < len(leaf.path); depth++ {
			text.WriteString(strings.Repeat("  ", depth) + scalarYAML(leaf.path[depth]) + ":")
			if depth == len(leaf.path)-1 {
				text.WriteString(" " + valueYAML(leaf.value))
			}
			text.WriteString("\n")
		}
		open = leaf.path[:len(leaf.path)-1]
	}
	return text.String()
}

func scalarYAML(text string) string {
	plain, err := yaml.Marshal(text)
	if err == nil && string(plain) == text+"\n" {
		return text
	}
	return fmt.Sprintf("%q", text)
}

func valueYAML(value string) string {
	var items []json.RawMessage
	if json.Unmarshal([]byte(value), &items) != nil || items == nil {
		return value
	}
	var parts []string
	for _, item := range items {
		parts = append(parts, string(item))
	}
	return "[" + strings.Join(parts, ", ") + "]"
}
