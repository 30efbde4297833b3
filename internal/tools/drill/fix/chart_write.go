package fix

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
)

// prepareValuesFile works out what Write is to do: set the values in the last values file, or else in the chart's own.
func (o *Outcome) prepareValuesFile(charts []*manifest.Chart, values []field) {
	chart := charts[0]
	file := manifest.ValuesFile{Path: filepath.Join(chart.Path, "values.yaml"), Text: chart.Files["values.yaml"]}
	if len(chart.Values) > 0 {
		file = chart.Values[len(chart.Values)-1]
	} else if chart.Packed || len(charts) > 1 {
		o.advise("Save these values in a file, and give it with --values.")
		return
	} else if _, err := os.Lstat(file.Path); errors.Is(err, os.ErrNotExist) {
		o.files, o.ValuesFile = []changedFile{{path: file.Path, after: toYAML(values)}}, file.Path
		return
	}
	changed, err := editValuesFile(file, values)
	if err != nil {
		o.advise("Add these values to %s by hand, since it %v.", file.Path, err)
		return
	}
	o.files, o.ValuesFile = []changedFile{changed}, file.Path
}

func editValuesFile(file manifest.ValuesFile, values []field) (changedFile, error) {
	if info, err := os.Stat(file.Path); err != nil || !info.Mode().IsRegular() {
		return changedFile{}, errors.New("is not a file that can be edited")
	}
	data, err := os.ReadFile(file.Path)
	if err != nil {
		return changedFile{}, errors.New("cannot be read")
	}
	after, err := inUTF8(string(data), func(text string) (string, error) {
		return inUnixForm(text, func(text string) (string, error) {
			if text != file.Text {
				return "", errors.New("has changed since it was read, or has unusual line endings")
			}
			return setValues(text, values)
		})
	})
	return changedFile{file.Path, string(data), after}, err
}

// inUTF8 runs an edit on text that may be UTF-16, and keeps it so.
func inUTF8(text string, edit func(string) (string, error)) (string, error) {
	order, isUTF16 := map[string]unicode.Endianness{
		"\xff\xfe": unicode.LittleEndian, "\xfe\xff": unicode.BigEndian,
	}[text[:min(2, len(text))]]
	if !isUTF16 {
		return edit(text)
	}
	encoding := unicode.UTF16(order, unicode.UseBOM)
	text, err := encoding.NewDecoder().String(text)
	if err == nil {
		text, err = edit(text)
	}
	if err != nil {
		return "", err
	}
	return encoding.NewEncoder().String(text)
}

// setValues changes only the bytes that it must, and checks that nothing else has a new meaning.
func setValues(text string, values []field) (string, error) {
	s := &source{text: text}
	for _, value := range values {
		if err := s.setValue(value); err != nil {
			return "", err
		}
	}
	before, after := fields{}, fields{}
	before.add(nil, []byte(text))
	after.add(nil, []byte(s.text))
	same := func(a, b field) bool { return a.key() == b.key() && a.value == b.value }
	if !slices.EqualFunc(before.with(values).sorted(), after.sorted(), same) {
		return "", errLayout
	}
	return s.text, nil
}

func (s *source) setValue(value field) error {
	mapping, err := valuesRoot(s.text)
	if err != nil {
		return err
	}
	if mapping == nil || len(mapping.Content) == 0 {
		return s.startValues(mapping, toYAML([]field{value}))
	}
	var wanted yaml.Node
	if err := yaml.Unmarshal([]byte(toYAML([]field{value})), &wanted); err != nil {
		return err
	}
	for patch := wanted.Content[0]; ; {
		key, inner := patch.Content[0], patch.Content[1]
		at := indexOf(mapping, key.Value)
		if at < 0 {
			return s.insert(mapping, key, inner)
		}
		old := mapping.Content[at+1]
		if old.Anchor != "" || old.Alias != nil {
			return errShared
		}
		if isNull(old) && old.Value == "" && inner.Kind == yaml.MappingNode && !isFlow(mapping) {
			// The lines go below the key, so that the comments beside and under it stay.
			end := s.lineEnd(s.start(mapping.Content[at]))
			return s.splice(end, end, strings.TrimPrefix(block(inner, mapping, marginOf(mapping.Content[at])), ":"))
		}
		if inner.Kind != yaml.MappingNode || old.Kind != yaml.MappingNode || len(old.Content) == 0 {
			return s.replace(mapping, at, inner)
		}
		mapping, patch = old, inner
	}
}

// startValues writes the first value of a file that holds only comments, or {}.
func (s *source) startValues(empty *yaml.Node, lines string) error {
	if empty != nil {
		return s.splice(s.start(empty), s.inlineEnd(empty), strings.TrimSuffix(lines, "\n"))
	}
	if s.text != "" && !strings.HasSuffix(s.text, "\n") {
		s.text += "\n"
	}
	s.text += lines
	return nil
}

// valuesRoot returns the mapping of a values file, or nil if it has none.
func valuesRoot(text string) (root *yaml.Node, _ error) {
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, errLayout
		case isNull(document.Content[0]):
		case root != nil:
			return nil, errors.New("holds several documents")
		default:
			root = document.Content[0]
		}
	}
}
