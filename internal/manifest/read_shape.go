package manifest

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

var (
	unmarshalerType = reflect.TypeFor[json.Unmarshaler]()
	bytesType       = reflect.TypeFor[[]byte]()
)

// entryOf gives the type and path of what a mapping of type parent holds under key.
func entryOf(parent reflect.Type, path *field.Path, key string) (_ reflect.Type, _ *field.Path, known bool) {
	switch {
	case parent == nil:
		return nil, path.Child(key), true
	case parent.Kind() == reflect.Map:
		return parent.Elem(), path.Key(key), true
	}
	member, known := kube.JSONFields(parent)[key]
	return member.Type, path.Child(key), known || parent == reflect.TypeFor[customShape]()
}

func explainUnknownField(parent reflect.Type, key string) string {
	if strings.HasPrefix(key, "\u00a0") {
		return noBreakSpace
	}
	fields := kube.JSONFields(parent)
	names := slices.Sorted(maps.Keys(fields))
	if meant := Closest(key, names); meant != "" {
		return fmt.Sprintf("unknown field; did you mean %q?", meant)
	}
	if home := findBelow(parent, key); home != "" {
		return fmt.Sprintf("unknown field here; it belongs under %s, so check its indentation", home)
	}
	if len(names) <= 12 {
		return "unknown field; check its spelling and indentation (the fields here are " +
			strings.Join(names, ", ") + ")"
	}
	return "unknown field; check its spelling and indentation, or remove it"
}

// findBelow returns the shortest path, of at most four steps, from parent to a struct with the field key.
func findBelow(parent reflect.Type, key string) string {
	type place struct {
		shape reflect.Type
		path  string
	}
	level := []place{{shape: parent}}
	for range 4 {
		var next []place
		for _, from := range level {
			fields := kube.JSONFields(from.shape)
			for _, name := range slices.Sorted(maps.Keys(fields)) {
				inner, path := fields[name].Type, from.path+"."+name
				for ; inner.Kind() == reflect.Pointer || inner.Kind() == reflect.Slice; inner = inner.Elem() {
					if inner.Kind() == reflect.Slice {
						path += "[]"
					}
				}
				if inner.Kind() != reflect.Struct || name == "status" {
					continue
				}
				if _, found := kube.JSONFields(inner)[key]; found {
					return path[1:]
				}
				next = append(next, place{inner, path})
			}
		}
		level = next
	}
	return ""
}

// mismatch says how the value at node must change to be of type want.
func mismatch(node *yaml.Node, want reflect.Type) string {
	_, isBool := asBool(node)
	isText := node.Kind == yaml.ScalarNode && !isBool && !isNumber(node)
	found := describeNode(node)
	switch want {
	case reflect.TypeFor[resource.Quantity]():
		return "expected a quantity such as 250m, 0.5, 128Mi or 1G, found " + found
	case reflect.TypeFor[intstr.IntOrString]():
		return "expected a whole number, a name or a percentage, found " + found
	case reflect.TypeFor[metav1.Time](), reflect.TypeFor[metav1.MicroTime]():
		return "expected a time such as 2025-01-31T12:00:00Z, found " + found
	case bytesType:
		return "expected base64 text, found " + describeKind(node) + "; encode the value with `base64`"
	}
	switch want.Kind() {
	case reflect.String:
		if node.Kind == yaml.ScalarNode {
			return fmt.Sprintf("expected a string, but YAML reads the unquoted %s as %s; write it in quotes: %q",
				node.Value, describeKind(node), node.Value)
		}
		return "expected a string, found " + found + "; put the value in quotes, or after | for several lines"
	case reflect.Bool:
		if _, spelt := yaml11Booleans[node.Value]; spelt && isText {
			return "expected true or false, found " + found + "; remove the quotes"
		}
		return "expected true or false, found " + found
	case reflect.Slice:
		return "expected a list, found " + describeKind(node) + `; start each item with "- ", or put the items in [ ]`
	case reflect.Struct, reflect.Map:
		if node.Kind == yaml.SequenceNode {
			return `expected "key: value" lines, found a list; remove the leading "- "`
		}
		return `expected "key: value" lines, found ` + describeKind(node) + "; check for a missing space after a colon"
	}
	if _, err := strconv.Atoi(node.Value); err == nil && isText {
		return "expected a number, found " + found + "; remove the quotes"
	}
	return "expected a whole number with no unit, found " + found
}

// describeKind names what a node is without showing it, since it may be a secret.
func describeKind(node *yaml.Node) string {
	_, isBool := asBool(node)
	switch {
	case node.Kind == yaml.MappingNode:
		return "a mapping"
	case node.Kind == yaml.SequenceNode:
		return "a list"
	case isBool:
		return "a boolean"
	case isNumber(node):
		return "a number"
	}
	return "text"
}

func describeNode(node *yaml.Node) string {
	if node.Kind != yaml.ScalarNode {
		return describeKind(node)
	}
	return fmt.Sprintf("%s (%.40q)", describeKind(node), node.Value)
}
