// Package custom holds a custom resource to the schema in its definition:
// it drops unknown fields, fills in defaults and validates. Such an object has
// no Go type, so values here are decoded JSON.
package custom

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	strictjson "sigs.k8s.io/json"
)

// Schema is a definition's schema, or a part of it. Nil allows anything.
type Schema = apiextensionsv1.JSONSchemaProps

// fieldSchema returns the schema of one field of an object, and whether the field is declared.
func fieldSchema(of *Schema, name string) (*Schema, bool) {
	if property, found := of.Properties[name]; found {
		return &property, true
	}
	if more := of.AdditionalProperties; more != nil {
		return more.Schema, more.Allows || more.Schema != nil
	}
	return nil, false
}

func itemSchema(of *Schema) *Schema {
	if of.Items == nil {
		return nil
	}
	return of.Items.Schema
}

// Prune removes the fields that the schema does not declare, and returns an
// "unknown field" error for each. It fails if the metadata is of the wrong shape.
func Prune(object *unstructured.Unstructured, schema *Schema) (unknown []error, err error) {
	encoded, err := json.Marshal(map[string]any{"metadata": object.Object["metadata"]})
	if err != nil {
		return nil, err
	}
	var typed metav1.PartialObjectMetadata
	if unknown, err = strictjson.UnmarshalStrict(encoded, &typed); err != nil {
		return nil, err
	}
	object.Object["metadata"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&typed.ObjectMeta)
	if err != nil {
		return nil, err
	}
	prune(object.Object, schema, nil, &unknown)
	return unknown, nil
}

func prune(value any, schema *Schema, path *field.Path, unknown *[]error) {
	if schema == nil {
		return
	}
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			prune(item, itemSchema(schema), path.Index(i), unknown)
		}
	case map[string]any:
		isResource := path == nil || schema.XEmbeddedResource
		for _, name := range slices.Sorted(maps.Keys(value)) {
			property, declared := fieldSchema(schema, name)
			switch {
			case isResource && slices.Contains([]string{"apiVersion", "kind", "metadata"}, name):
			case declared:
				prune(value[name], property, path.Child(name), unknown)
			case schema.XPreserveUnknownFields == nil || !*schema.XPreserveUnknownFields:
				delete(value, name)
				*unknown = append(*unknown, fmt.Errorf("unknown field %q", path.Child(name).String()))
			}
		}
	}
}

// WithStatusOf returns an object that has the status of other and shares all else with object.
func WithStatusOf(object, other *unstructured.Unstructured) *unstructured.Unstructured {
	content := maps.Clone(object.Object)
	delete(content, "status")
	if status, found := other.Object["status"]; found {
		content["status"] = status
	}
	return &unstructured.Unstructured{Object: content}
}
