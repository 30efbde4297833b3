package openapi

import (
	"encoding/json"
	"fmt"
	"reflect"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

const kindExtension = "x-kubernetes-group-version-kind"

// Kind is one version of a kind, with the source of its schema.
type Kind struct {
	schema.GroupVersionKind
	// Type is a built-in kind's struct, and nil for a custom resource.
	Type reflect.Type
	// Schema is a custom resource's. Without one, any field is allowed.
	Schema *apiextensionsv1.JSONSchemaProps
}

// TypeConverter gives server-side apply the structure of these kinds.
func TypeConverter(kinds ...Kind) (managedfields.TypeConverter, error) {
	m := newModels(v3)
	for _, kind := range kinds {
		if _, err := m.defineKind(kind); err != nil {
			return nil, err
		}
	}
	return managedfields.NewTypeConverter(m.byName, false)
}

func (m *models) defineKind(kind Kind) (name string, err error) {
	if kind.Type != nil {
		name = m.define(kind.Type)
	} else {
		name = reversed(kind.Group) + "." + kind.Version + "." + kind.Kind
		if m.byName[name], err = m.customModel(kind.Schema); err != nil {
			return "", fmt.Errorf("the schema of %s: %w", kind.GroupKind(), err)
		}
	}
	m.byName[name].AddExtension(kindExtension, []any{kindTag(kind.GroupVersionKind)})
	return name, nil
}

// kindTag has the form of decoded JSON, which the type converter expects.
func kindTag(kind schema.GroupVersionKind) map[string]any {
	return map[string]any{"group": kind.Group, "version": kind.Version, "kind": kind.Kind}
}

func (m *models) customModel(written *apiextensionsv1.JSONSchemaProps) (*spec.Schema, error) {
	if written == nil {
		written = &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}
	}
	encoded, err := json.Marshal(written)
	if err != nil {
		return nil, err
	}
	model := new(spec.Schema)
	if err := json.Unmarshal(encoded, model); err != nil {
		return nil, err
	}
	m.completeEmbedded(model)
	m.addObjectFields(model)
	return model, nil
}

// addObjectFields adds the fields that every object has, whatever its schema says.
func (m *models) addObjectFields(model *spec.Schema) {
	m.addFields(model, reflect.TypeFor[metav1.PartialObjectMetadata]())
}

func (m *models) completeEmbedded(model *spec.Schema) {
	for name, property := range model.Properties {
		m.completeEmbedded(&property)
		model.Properties[name] = property
	}
	if model.Items != nil && model.Items.Schema != nil {
		m.completeEmbedded(model.Items.Schema)
	}
	if model.AdditionalProperties != nil && model.AdditionalProperties.Schema != nil {
		m.completeEmbedded(model.AdditionalProperties.Schema)
	}
	if embedded, _ := model.Extensions.GetBool("x-kubernetes-embedded-resource"); embedded {
		m.addObjectFields(model)
	}
}
