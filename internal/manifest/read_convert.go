package manifest

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

const tooMuchExpansion = "aliases expand this file to many times its size; write the repeated parts out, " +
	"or use fewer levels of anchors"

// converter writes a YAML tree as JSON, reading scalars as kubectl does, and
// checks it against a Go type on the way. A nil type accepts anything. A
// faulty value is left out, so that the walk finds every fault.
type converter struct {
	json               []byte
	problems, warnings []Problem
	budget             *int
	depth              int
	// unusable is set when a fault leaves too little of the object to validate the rest.
	unusable bool
	tooDeep  bool
	secret   bool // values stay out of messages
}

func (c *converter) refuse(node *yaml.Node, path *field.Path, format string, args ...any) {
	if len(c.problems) >= maxProblems {
		c.unusable = true
		return
	}
	c.problems = append(c.problems, problemAt(node, path, fmt.Sprintf(format, args...)))
}

func problemAt(node *yaml.Node, path *field.Path, message string) Problem {
	problem := Problem{Line: node.Line, Message: message}
	if path != nil {
		problem.Field = path.String()
	}
	return problem
}

// convertObject converts a whole object, adding the type that its list implied.
func (c *converter) convertObject(root *yaml.Node, shape reflect.Type, name typeName) {
	typed := *root
	c.secret = name.kind == "Secret"
	for key, value := range map[string]string{"apiVersion": name.apiVersion, "kind": name.kind} {
		if value != "" && lookUp(root, key, 0) == nil {
			typed.Content = append(slices.Clip(typed.Content),
				&yaml.Node{Kind: yaml.ScalarNode, Value: key}, &yaml.Node{Kind: yaml.ScalarNode, Value: value})
		}
	}
	c.convert(&typed, shape, nil)
	switch {
	case c.tooDeep:
		message := fmt.Sprintf("is nested more than %d levels deep, or an anchor contains itself", maxNesting)
		c.problems = []Problem{{Line: root.Line, Message: message + "; flatten it"}}
	case *c.budget < 0:
		c.problems = []Problem{{Line: root.Line, Message: tooMuchExpansion}}
	default:
		return
	}
	c.unusable = true
}

// descend accounts for one more node, and reports whether the limits allow it.
func (c *converter) descend(node *yaml.Node) bool {
	*c.budget -= len(node.Value) + 4
	c.depth++
	c.tooDeep = c.tooDeep || c.depth > maxNesting
	return !c.tooDeep && *c.budget >= 0
}

func (c *converter) convert(node *yaml.Node, want reflect.Type, path *field.Path) {
	node = followAlias(node)
	defer func() { c.depth-- }()
	if !c.descend(node) {
		return
	}
	for want != nil && want.Kind() == reflect.Pointer {
		want = want.Elem()
	}
	takesMapping := want == nil || want.Kind() == reflect.Struct || want.Kind() == reflect.Map
	takesSequence := want == nil || want.Kind() == reflect.Slice
	start := len(c.json)
	var fault string
	switch {
	case isTemplateAction(node):
		fault, c.unusable = unrenderedTemplate, true
	case node.ShortTag() == "!!null":
		c.json = append(c.json, "null"...)
	case want != nil && reflect.PointerTo(want).Implements(unmarshalerType):
		c.convert(node, nil, path)
		if want == kube.QuantityType && kube.HasExtremeNumber(c.json[start:]) {
			fault = kube.ErrExtremeQuantity.Error()
		} else if json.Unmarshal(c.json[start:], reflect.New(want).Interface()) != nil {
			fault = mismatch(node, want)
		}
	case node.Kind == yaml.ScalarNode:
		fault = c.convertScalar(node, want, path)
	case node.Kind == yaml.MappingNode && takesMapping:
		c.convertMapping(node, want, path)
	case node.Kind == yaml.SequenceNode && takesSequence && want != bytesType:
		c.convertSequence(node, want, path)
	default:
		fault = mismatch(node, want)
	}
	if fault != "" {
		if want != nil && want.Kind() == reflect.String && c.secret &&
			node.Kind == yaml.ScalarNode && strings.HasPrefix(path.String(), "stringData") {
			fault = "expected a string, but YAML reads the unquoted value as " +
				describeKind(node) + "; write it in quotes"
		}
		c.refuse(node, path, "%s", fault)
		c.json = append(c.json[:start], "null"...)
	}
}

func (c *converter) convertSequence(node *yaml.Node, want reflect.Type, path *field.Path) {
	if want != nil {
		want = want.Elem()
	}
	c.json = append(c.json, '[')
	for i, item := range node.Content {
		if i > 0 {
			c.json = append(c.json, ',')
		}
		c.convert(item, want, path.Index(i))
	}
	c.json = append(c.json, ']')
}

func (c *converter) convertMapping(node *yaml.Node, want reflect.Type, path *field.Path) {
	c.json = append(c.json, '{')
	c.convertEntries(node, want, path, map[string]*yaml.Node{})
	if last := len(c.json) - 1; c.json[last] == ',' {
		c.json = c.json[:last]
	}
	c.json = append(c.json, '}')
}

// convertEntries writes a mapping's own entries, then those that it merges
// with "<<". written says which mapping each key came from.
func (c *converter) convertEntries(
	node *yaml.Node, want reflect.Type, path *field.Path, written map[string]*yaml.Node,
) {
	var merged []*yaml.Node
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := followAlias(pair[0]), pair[1]
		*c.budget -= len(key.Value) + 1
		if *c.budget < 0 {
			return
		}
		if len(c.problems) >= maxProblems {
			c.unusable = true
			return
		}
		if key.Tag == "!!merge" {
			merged = append(merged, mergeSources(followAlias(value))...)
			continue
		}
		if key.Kind != yaml.ScalarNode {
			c.refuse(key, path, "%s", unrenderedTemplate)
			c.unusable = true
			continue
		}
		entryType, entryPath, known := entryOf(want, path, key.Value)
		if from, repeated := written[key.Value]; repeated {
			if first, _ := child(node, key.Value); from == node && first != nil && first != pair[0] {
				c.refuse(pair[0], entryPath, "duplicate key, first set on line %d; %s",
					first.Line, duplicateRemedy(path, key.Value))
			}
			continue
		}
		written[key.Value] = node
		if !known {
			c.refuse(key, entryPath, "%s", explainUnknownField(want, key.Value))
			continue
		}
		c.json = append(appendJSONString(c.json, key.Value), ':')
		c.convert(value, entryType, entryPath)
		c.json = append(c.json, ',')
	}
	for _, source := range merged {
		source = followAlias(source)
		if source.Kind != yaml.MappingNode {
			c.refuse(source, path, "<< merges %s; it takes an alias of a mapping, such as *defaults",
				describeNode(source))
			continue
		}
		if c.descend(source) {
			c.convertEntries(source, want, path, written)
		}
		c.depth--
	}
}

func duplicateRemedy(path *field.Path, key string) string {
	if path == nil && slices.Contains([]string{"apiVersion", "kind"}, key) {
		return "put a line with --- between two objects"
	}
	return "remove one, or merge the two"
}

func mergeSources(value *yaml.Node) []*yaml.Node {
	if value.Kind == yaml.SequenceNode {
		return value.Content
	}
	return []*yaml.Node{value}
}

// isTemplateAction recognizes "{{ .Values.x }}", which is valid YAML: a mapping whose key is a mapping.
func isTemplateAction(node *yaml.Node) bool {
	return node.Kind == yaml.MappingNode && node.Style&yaml.FlowStyle != 0 &&
		len(node.Content) > 0 && node.Content[0].Kind == yaml.MappingNode
}

// yaml11Booleans are the words that kubectl, which reads YAML 1.1, takes as true or false.
var yaml11Booleans = map[string]bool{
	"y": true, "Y": true, "yes": true, "Yes": true, "YES": true,
	"n": false, "N": false, "no": false, "No": false, "NO": false,
	"on": true, "On": true, "ON": true, "true": true, "True": true, "TRUE": true,
	"off": false, "Off": false, "OFF": false, "false": false, "False": false, "FALSE": false,
}

func asBool(node *yaml.Node) (value, ok bool) {
	value, ok = yaml11Booleans[node.Value]
	unquoted := node.Style == 0 || node.Tag == "!!bool"
	return value, ok && unquoted
}

func isNumber(node *yaml.Node) bool {
	return node.ShortTag() == "!!int" || node.ShortTag() == "!!float"
}

// convertScalar returns what is wrong with the scalar, or "".
func (c *converter) convertScalar(node *yaml.Node, want reflect.Type, path *field.Path) string {
	if value, ok := asBool(node); ok {
		if want != nil && want.Kind() != reflect.Bool {
			return mismatch(node, want)
		}
		c.json = strconv.AppendBool(c.json, value)
		return ""
	}
	if isNumber(node) {
		return c.convertNumber(node, want)
	}
	text := node.Value
	if node.Tag == "!!binary" && node.Decode(&text) != nil {
		return "is tagged !!binary and is not base64"
	}
	if want == bytesType {
		if _, err := base64.StdEncoding.DecodeString(text); err != nil {
			return "is not base64; encode it with `base64`, or write plain text under stringData (a Secret) or data " +
				"(a ConfigMap)"
		}
	} else if want != nil && want.Kind() != reflect.String {
		return mismatch(node, want)
	}
	if strings.Contains(text, "{{") && !strings.Contains(text, "\n") && helmReference.MatchString(text) {
		if !freeText.MatchString(path.String()) && want != nil {
			c.unusable = true
			return "this is a template that has not been rendered; pass the output of `helm template CHART` instead"
		}
		c.warnings = append(c.warnings,
			problemAt(node, path, "looks like a Helm template that has not been rendered; it is used as written"))
	}
	c.json = appendJSONString(c.json, text)
	return ""
}

var (
	helmReference = regexp.MustCompile(`\{\{[^}]*(\.(Values|Release|Chart)\.|\binclude ")`)
	freeText      = regexp.MustCompile(`(\b(data|stringData|annotations|args|command)\[.*\]|\.value|\.description)$`)
)

func (c *converter) convertNumber(node *yaml.Node, want reflect.Type) string {
	whole, err := strconv.ParseInt(strings.ReplaceAll(node.Value, "_", ""), 0, 64)
	isWhole := err == nil
	fraction := float64(whole)
	if !isWhole {
		if node.Decode(&fraction) != nil || math.IsInf(fraction, 0) || math.IsNaN(fraction) {
			return fmt.Sprintf("%s is not a finite number; put it in quotes if it is text", node.Value)
		}
		whole, isWhole = int64(fraction), fraction == math.Trunc(fraction) && math.Abs(fraction) < 1<<62
	}
	if want != nil {
		target := reflect.Zero(want)
		asInt := target.CanInt() && isWhole
		if asInt && target.OverflowInt(whole) {
			return fmt.Sprintf("%s is too large for this field, which holds %d bits", node.Value, want.Bits())
		} else if !target.CanFloat() && !asInt {
			return mismatch(node, want)
		}
	}
	if isWhole {
		c.json = strconv.AppendInt(c.json, whole, 10)
	} else {
		encoded, _ := json.Marshal(fraction) // finite, so it encodes
		c.json = append(c.json, encoded...)
	}
	return ""
}

func appendJSONString(out []byte, text string) []byte {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		return append(append(append(out, '"'), text...), '"')
	}
	encoded, _ := json.Marshal(text) // every string encodes
	return append(out, encoded...)
}
