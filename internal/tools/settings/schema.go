package settings

import "reflect"

// Schema is the part of JSON Schema that the settings need.
type Schema struct {
	Dialect     string `json:"$schema,omitempty"`
	Title       string `json:"title,omitempty"`
	Description string `json:"description,omitempty"`

	Type      types    `json:"type,omitempty"`
	Enum      []string `json:"enum,omitempty"`
	Pattern   string   `json:"pattern,omitempty"`
	MinLength int      `json:"minLength,omitempty"`
	Minimum   float64  `json:"minimum,omitempty"`
	Maximum   float64  `json:"maximum,omitempty"`

	Items *Schema `json:"items,omitempty"`

	Properties        map[string]*Schema `json:"properties,omitempty"`
	Required          []string           `json:"required,omitempty"`
	PropertyNames     *Schema            `json:"propertyNames,omitempty"`
	PatternProperties map[string]*Schema `json:"patternProperties,omitempty"`
	// AdditionalProperties is false for a struct, so that an editor marks an unknown key.
	AdditionalProperties *bool `json:"additionalProperties,omitempty"`
}

type types []string

// JSONSchema describes the settings file, for editors.
func JSONSchema() *Schema {
	schema := schemaOf(reflect.TypeFor[Settings]())
	schema.Dialect, schema.Title = "http://json-schema.org/draft-07/schema#", FileName
	schema.Description = "The settings of evenkeel drill and evenkeel lint. Paths are relative to the file."
	return schema
}

// schemaOf allows null for a list or a mapping, since that is what a key is when all below it is commented out.
func schemaOf(t reflect.Type) *Schema {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if value, ok := reflect.TypeAssert[scalar](reflect.New(t)); ok {
		return value.schema()
	}
	if value, ok := reflect.TypeAssert[choice](reflect.Zero(t)); ok {
		_, names := value.choices()
		return &Schema{Enum: names}
	}
	switch t.Kind() {
	case reflect.Bool:
		return &Schema{Type: types{"boolean"}}
	case reflect.Slice:
		return &Schema{Type: types{"array", "null"}, Items: schemaOf(t.Elem())}
	case reflect.Map:
		return &Schema{
			Type: types{"object", "null"}, PropertyNames: schemaOf(t.Key()),
			PatternProperties: map[string]*Schema{".*": schemaOf(t.Elem())},
		}
	case reflect.Struct:
		return schemaOfStruct(t)
	default:
		// The reader takes a value as it is written, so 0 and true are text too.
		return &Schema{Type: types{"string", "number", "boolean"}}
	}
}

func schemaOfStruct(t reflect.Type) *Schema {
	schema := &Schema{Type: types{"object", "null"}, Properties: map[string]*Schema{}, AdditionalProperties: new(false)}
	for _, f := range fieldsOf(t) {
		schema.Properties[f.key] = schemaOf(f.Type)
		schema.Properties[f.key].Description = f.doc
		if f.required {
			schema.Required = append(schema.Required, f.key)
		}
	}
	return schema
}
