package custom

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	strictjson "sigs.k8s.io/json"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// A default is copied into each item of a list, so a small object could grow without bound.
const (
	maxDefaultBytes  = 3 << 19 // no larger object can be stored
	maxDefaultValues = 100_000
)

var errTooManyDefaults = fmt.Errorf(
	"the defaults in the definition's schema would add over %d bytes or %d keys and values to this object; "+
		"split the object, or make the defaults smaller", maxDefaultBytes, maxDefaultValues)

// Default fills in the schema's defaults. A null counts as absent, unless its field is nullable.
// It fails only if they are too large.
func Default(object *unstructured.Unstructured, schema *Schema) error {
	return new(defaulter).fill(object.Object, schema)
}

// defaulter counts what it has added to one object.
type defaulter struct{ bytes, values int }

func (d *defaulter) fill(value any, schema *Schema) error {
	if schema == nil {
		return nil
	}
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			if err := d.fill(item, itemSchema(schema)); err != nil {
				return err
			}
		}
	case map[string]any:
		if err := d.addAbsent(value, schema); err != nil {
			return err
		}
		for name, content := range value {
			property, _ := fieldSchema(schema, name)
			if err := d.fill(content, property); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *defaulter) addAbsent(fields map[string]any, schema *Schema) error {
	for name, content := range fields {
		if property, _ := fieldSchema(schema, name); content == nil && property != nil && !property.Nullable {
			delete(fields, name)
		}
	}
	for name, property := range schema.Properties {
		if _, given := fields[name]; given || property.Default == nil {
			continue
		}
		d.bytes += len(name) + len(property.Default.Raw)
		d.values += 1 + max(1, kube.CountValues(string(property.Default.Raw)))
		if d.bytes > maxDefaultBytes || d.values > maxDefaultValues {
			return errTooManyDefaults
		}
		var preset any
		if strictjson.UnmarshalCaseSensitivePreserveInts(property.Default.Raw, &preset) == nil {
			fields[name] = preset
		}
	}
	return nil
}
