package fix

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
)

var (
	errShared = errors.New("uses a YAML anchor where the change goes")
	errLayout = errors.New("has a layout that cannot be edited safely")
)

// inUnixForm runs an edit on text without its byte-order mark and carriage returns, and puts them back.
func inUnixForm(text string, edit func(string) (string, error)) (string, error) {
	const mark = "\ufeff"
	body, marked := strings.CutPrefix(text, mark)
	windows := strings.Contains(body, "\r\n")
	if windows && strings.Count(body, "\r\n") != strings.Count(body, "\n") {
		return "", errLayout
	}
	body, err := edit(strings.ReplaceAll(body, "\r\n", "\n"))
	if windows {
		body = strings.ReplaceAll(body, "\n", "\r\n")
	}
	if marked {
		body = mark + body
	}
	return body, err
}

func appendDocument(text, document string) (string, error) {
	return inUnixForm(text, func(text string) (string, error) {
		if json.Valid([]byte(text)) {
			return "", errors.New("is JSON, which holds one document")
		}
		if !strings.HasSuffix(text, "\n") {
			text += "\n"
		}
		return strings.TrimSuffix(text, "---\n") + "---\n" + document, nil
	})
}

// mergeInto applies a patch to one object in a file's text, touching only the bytes that must change.
func mergeInto(text string, document *manifest.Document, patch string) (string, error) {
	var wanted yaml.Node
	if err := yaml.Unmarshal([]byte(patch), &wanted); err != nil {
		return "", err
	}
	return inUnixForm(text, func(text string) (string, error) {
		// Each pass makes one change, since that moves whatever follows it.
		const mostPasses = 50
		for range mostPasses {
			object := findObject(text, document)
			if object == nil {
				return "", errLayout
			}
			s := &source{text: text}
			if err := s.merge(object, wanted.Content[0]); err != nil || s.text == text {
				return text, err
			}
			text = s.text
		}
		return "", errLayout
	})
}

func findObject(text string, document *manifest.Document) *yaml.Node {
	kind, _, _ := strings.Cut(document.Name(), "/")
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var root yaml.Node
		if decoder.Decode(&root) != nil {
			return nil
		}
		for _, candidate := range slices.Concat(root.Content, valueOf(root.Content[0], "items").Content) {
			metadata := valueOf(candidate, "metadata")
			if valueOf(candidate, "kind").Value == kind &&
				valueOf(metadata, "name").Value == document.Object.GetName() &&
				valueOf(metadata, "namespace").Value == document.Object.GetNamespace() {
				return candidate
			}
		}
	}
}

// indexOf returns where a key is in a mapping's Content, or -1.
func indexOf(mapping *yaml.Node, key string) int {
	for i := 0; mapping.Kind == yaml.MappingNode && i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i
		}
	}
	return -1
}

// valueOf follows aliases, and returns an empty node for a missing key.
func valueOf(mapping *yaml.Node, key string) *yaml.Node {
	i := indexOf(mapping, key)
	if i < 0 {
		return &yaml.Node{}
	}
	return cmp.Or(mapping.Content[i+1].Alias, mapping.Content[i+1])
}

func isNull(node *yaml.Node) bool { return node.Tag == "!!null" }

// merge makes the first change that patch asks of a mapping. Removals come last, so that no mapping is left empty.
func (s *source) merge(mapping, patch *yaml.Node) error {
	if mapping.Kind != yaml.MappingNode || mapping.Anchor != "" || indexOf(mapping, "<<") >= 0 {
		return errShared
	}
	before := s.text
	for pair := range slices.Chunk(patch.Content, 2) {
		if !isNull(pair[1]) {
			if err := s.set(mapping, pair[0], pair[1]); err != nil || s.text != before {
				return err
			}
		}
	}
	for pair := range slices.Chunk(patch.Content, 2) {
		if at := indexOf(mapping, pair[0].Value); at >= 0 && isNull(pair[1]) {
			return s.remove(mapping, at)
		}
	}
	return nil
}

func (s *source) set(mapping, key, wanted *yaml.Node) error {
	at := indexOf(mapping, key.Value)
	if at < 0 {
		return s.insert(mapping, key, withoutNulls(wanted))
	}
	value := mapping.Content[at+1]
	switch {
	case value.Anchor != "" || value.Alias != nil:
		return errShared
	case key.Value == "containers" || key.Value == "initContainers":
		name := valueOf(wanted.Content[0], "name").Value
		for _, container := range value.Content {
			if valueOf(container, "name").Value == name {
				return s.merge(container, wanted.Content[0])
			}
		}
		return errShared
	case wanted.Kind == yaml.MappingNode && value.Kind == yaml.MappingNode && len(value.Content) > 0:
		return s.merge(value, wanted)
	case !equal(value, wanted):
		return s.replace(mapping, at, withoutNulls(wanted))
	default:
		return nil
	}
}

func equal(a, b *yaml.Node) bool {
	return a.Kind == b.Kind && a.Value == b.Value && slices.EqualFunc(a.Content, b.Content, equal)
}

func withoutNulls(node *yaml.Node) *yaml.Node {
	if node.Kind != yaml.MappingNode {
		return node
	}
	pruned := *node
	pruned.Content = nil
	for pair := range slices.Chunk(node.Content, 2) {
		if !isNull(pair[1]) {
			pruned.Content = append(pruned.Content, pair[0], withoutNulls(pair[1]))
		}
	}
	return &pruned
}
