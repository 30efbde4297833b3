package settings

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
)

// Aliases can make a small file very large, so each value that is read is charged to a budget, in bytes.
const (
	decodingBudget = 8 * maxFileSize
	costOfNode     = 64
)

// field is one key of a struct.
type field struct {
	key, doc string
	required bool
	reflect.StructField
}

// fieldsOf lists a struct's keys, with those of the structs that it embeds.
func fieldsOf(t reflect.Type) (fields []field) {
	for _, f := range reflect.VisibleFields(t) {
		if key, required := strings.CutSuffix(f.Tag.Get("key"), ",required"); key != "" {
			fields = append(fields, field{key, f.Tag.Get("doc"), required, f})
		}
	}
	return fields
}

// decoder fills the settings from YAML. It goes on after a problem, so that the user sees them all at once.
type decoder struct {
	*File
	problems problems
	budget   int
}

func (d *decoder) refuse(node *yaml.Node, at, format string, args ...any) {
	d.problems = append(d.problems,
		manifest.Problem{File: d.Path, Line: node.Line, Field: at, Message: fmt.Sprintf(format, args...)})
}

// follow returns what a node stands for, or nil once the budget is spent.
func (d *decoder) follow(node *yaml.Node) *yaml.Node {
	if node.Alias != nil {
		node = node.Alias
	}
	d.budget -= costOfNode + len(node.Value)
	if d.budget < 0 {
		return nil
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

func (d *decoder) decode(node *yaml.Node, into reflect.Value, at string) {
	node = d.follow(node)
	if node == nil {
		return
	}
	if into.Kind() == reflect.Pointer {
		if !isNull(node) {
			into.Set(reflect.New(into.Type().Elem()))
			d.decode(node, into.Elem(), at)
		}
		return
	}
	_, isScalar := reflect.TypeAssert[scalar](into.Addr())
	switch {
	case isScalar, into.Kind() == reflect.String, into.Kind() == reflect.Bool:
		d.decodeScalar(node, into, at)
	case into.Kind() == reflect.Slice:
		d.decodeList(node, into, at)
	case node.Kind != yaml.MappingNode && !isNull(node):
		d.refuse(node, at, "must be a mapping, with a line for each `key: value`")
	case into.Kind() == reflect.Map:
		d.decodeMap(node, into, at)
	default:
		d.decodeStruct(node, into, at)
	}
}

func (d *decoder) decodeScalar(node *yaml.Node, into reflect.Value, at string) {
	if node.Kind != yaml.ScalarNode {
		d.refuse(node, at, "must be a single value; if it is text with brackets or a colon, put it in quotes")
		return
	}
	if isNull(node) {
		d.refuse(node, at, "has no value; give one, or take it out")
		return
	}
	if value, ok := reflect.TypeAssert[scalar](into.Addr()); ok {
		if err := value.parse(node.Value); err != nil {
			d.refuse(node, at, "%v", err)
		}
		return
	}
	if into.Kind() == reflect.Bool {
		var value bool
		if node.Decode(&value) != nil {
			d.refuse(node, at, "must be true or false")
		}
		into.SetBool(value)
		return
	}
	if value, ok := reflect.TypeAssert[choice](into); ok {
		if noun, names := value.choices(); !slices.Contains(names, node.Value) {
			d.refuse(node, at, "%s", unknown(noun, node.Value, names))
			return
		}
	}
	into.SetString(node.Value)
}

func (d *decoder) decodeList(node *yaml.Node, into reflect.Value, at string) {
	if node.Kind != yaml.SequenceNode && !isNull(node) {
		d.refuse(node, at, "must be a list, such as [first, second], or a line that starts with - for each item")
		return
	}
	for i, item := range node.Content {
		if d.budget < 0 {
			return
		}
		into.Set(reflect.Append(into, reflect.Zero(into.Type().Elem())))
		d.lines[itemAt(at, i)] = item.Line
		d.decode(item, into.Index(i), itemAt(at, i))
	}
}

// entry is a key and its value. A merged one came through <<, and gives way to an earlier one.
type entry struct {
	key, value *yaml.Node
	merged     bool
}

// entries lists a mapping's own keys, and then those that it merges in.
func (d *decoder) entries(mapping *yaml.Node, at string, merged bool) (all []entry) {
	var sources []*yaml.Node
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := d.follow(pair[0]), pair[1]
		switch {
		case key == nil:
			return nil
		case key.ShortTag() != "!!merge":
			all = append(all, entry{key, value, merged})
		case value.Kind == yaml.SequenceNode:
			sources = append(sources, value.Content...)
		default:
			sources = append(sources, value)
		}
	}
	for _, source := range sources {
		switch source = d.follow(source); {
		case source == nil:
			return nil
		case source.Kind == yaml.MappingNode:
			all = append(all, d.entries(source, at, true)...)
		default:
			d.refuse(source, at, "<< can merge only mappings")
		}
	}
	return all
}

// claim records where a key is, and reports whether it is the first of its name.
func (d *decoder) claim(e entry, at string) bool {
	first, taken := d.lines[at]
	if !taken {
		d.lines[at] = e.key.Line
	} else if !e.merged {
		d.refuse(e.key, at, "is given twice, first on line %d; keep one", first)
	}
	return !taken
}

func (d *decoder) decodeMap(node *yaml.Node, into reflect.Value, at string) {
	into.Set(reflect.MakeMap(into.Type()))
	for _, e := range d.entries(node, at, false) {
		key, value := reflect.New(into.Type().Key()).Elem(), reflect.New(into.Type().Elem()).Elem()
		before := len(d.problems)
		d.decodeScalar(e.key, key, at)
		if len(d.problems) == before && d.claim(e, keyAt(at, key.String())) {
			d.decode(e.value, value, keyAt(at, key.String()))
			into.SetMapIndex(key, value)
		}
	}
}

func (d *decoder) decodeStruct(node *yaml.Node, into reflect.Value, at string) {
	fields := fieldsOf(into.Type())
	var keys []string
	for _, f := range fields {
		keys = append(keys, f.key)
	}
	for _, e := range d.entries(node, at, false) {
		i := slices.Index(keys, e.key.Value)
		if i < 0 {
			d.refuse(e.key, at, "%s", unknown("key", e.key.Value, keys))
		} else if d.claim(e, keyAt(at, keys[i])) {
			d.decode(e.value, into.FieldByIndex(fields[i].Index), keyAt(at, keys[i]))
		}
	}
	for _, f := range fields {
		if _, given := d.lines[keyAt(at, f.key)]; f.required && !given {
			d.refuse(node, at, "needs the key %s. %s", f.key, f.doc)
		}
	}
}

func keyAt[K ~string](parent string, key K) string {
	return strings.TrimPrefix(parent+"."+string(key), ".")
}

func itemAt(parent string, i int) string { return parent + "[" + strconv.Itoa(i) + "]" }

// unknown words the error for a name that is not among the valid ones.
func unknown(noun, name string, valid []string) string {
	const mostListed = 30
	message := fmt.Sprintf("there is no %s %.80q", noun, name)
	nearest := manifest.Closest(name, valid)
	switch {
	case nearest != "":
		return message + "; did you mean " + nearest + "?"
	case len(valid) == 0:
		return message
	case len(valid) > mostListed:
		return message + "; the nearest is " + manifest.Nearest(name, valid)
	default:
		return message + "; choose among " + strings.Join(valid, ", ")
	}
}
