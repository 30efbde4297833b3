package openapi

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	openapiv2 "github.com/google/gnostic-models/openapiv2"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/evenkeel-project/evenkeel/internal/version"
)

// Resource is a kind and where it is served.
type Resource struct {
	Kind
	// Prefix is the path of the group and version, such as /apis/apps/v1.
	Prefix     string
	Plural     string
	Namespaced bool
	Verbs      []string
}

type document struct {
	OpenAPI     string                          `json:"openapi,omitempty"`
	Swagger     string                          `json:"swagger,omitempty"`
	Info        spec.InfoProps                  `json:"info"`
	Paths       map[string]map[string]operation `json:"paths"`
	Components  components                      `json:"components,omitzero"`
	Definitions map[string]*spec.Schema         `json:"definitions,omitempty"`
}

type components struct {
	Schemas map[string]*spec.Schema `json:"schemas"`
}

type operation struct {
	Parameters  []parameter        `json:"parameters,omitempty"`
	RequestBody *payload           `json:"requestBody,omitempty"`
	Consumes    []string           `json:"consumes,omitempty"`
	Responses   map[string]payload `json:"responses"`
	Action      string             `json:"x-kubernetes-action"`
	Kind        map[string]any     `json:"x-kubernetes-group-version-kind"`
}

type parameter struct {
	Name     string       `json:"name"`
	In       string       `json:"in"`
	Required bool         `json:"required,omitempty"`
	Type     string       `json:"type,omitempty"`
	Schema   *spec.Schema `json:"schema,omitempty"`
}

type payload struct {
	Description string           `json:"description"`
	Content     map[string]media `json:"content,omitempty"`
}

type media struct {
	Schema *spec.Schema `json:"schema,omitempty"`
}

// V3 is the OpenAPI 3.0 document of these resources, in JSON.
func V3(resources []Resource) ([]byte, error) {
	m := newModels(v3)
	return m.encode(document{OpenAPI: "3.0.0", Components: components{m.byName}}, resources)
}

// V2 is the OpenAPI 2.0 document of the built-in kinds among these resources, in
// JSON. It cannot express a custom schema, and clients skip a kind that it lacks.
func V2(resources []Resource) ([]byte, error) {
	m := newModels(v2)
	builtIn := slices.DeleteFunc(slices.Clone(resources), func(r Resource) bool { return r.Type == nil })
	return m.encode(document{Swagger: "2.0", Definitions: m.byName}, builtIn)
}

// V2Protobuf is V2 in the encoding that client-go asks for.
func V2Protobuf(resources []Resource) ([]byte, error) {
	text, err := V2(resources)
	if err != nil {
		return nil, err
	}
	parsed, err := openapiv2.ParseDocument(text)
	if err != nil {
		return nil, err
	}
	return proto.Marshal(parsed)
}

func (m *models) encode(doc document, resources []Resource) ([]byte, error) {
	doc.Info = spec.InfoProps{Title: "Kubernetes", Version: version.Kubernetes}
	doc.Paths = map[string]map[string]operation{}
	for _, resource := range resources {
		model, err := m.defineKind(resource.Kind)
		if err != nil {
			return nil, err
		}
		for _, verb := range resource.Verbs {
			route, found := routes[verb]
			if !found {
				continue
			}
			path, op := m.operation(resource, route, model)
			if doc.Paths[path] == nil {
				doc.Paths[path] = map[string]operation{}
			}
			doc.Paths[path][strings.ToLower(route.method)] = op
		}
	}
	return json.Marshal(doc)
}

type route struct {
	method, action string
	named          bool
	query          string
}

const writeQuery = "dryRun fieldManager fieldValidation"

var routes = map[string]route{
	"list": {
		http.MethodGet, "list", false,
		"labelSelector fieldSelector limit continue resourceVersion resourceVersionMatch watch allowWatchBookmarks " +
			"sendInitialEvents timeoutSeconds",
	},
	"create": {http.MethodPost, "post", false, writeQuery},
	"deletecollection": {
		http.MethodDelete, "deletecollection", false,
		"labelSelector fieldSelector dryRun gracePeriodSeconds propagationPolicy",
	},
	"get":    {http.MethodGet, "get", true, ""},
	"update": {http.MethodPut, "put", true, writeQuery},
	"patch":  {http.MethodPatch, "patch", true, writeQuery + " force"},
	"delete": {http.MethodDelete, "delete", true, "dryRun gracePeriodSeconds propagationPolicy"},
}

func (m *models) operation(resource Resource, route route, model string) (path string, op operation) {
	op = operation{
		Action:    route.action,
		Kind:      kindTag(resource.GroupVersionKind),
		Responses: map[string]payload{"200": {Description: "OK"}},
	}
	path = resource.Prefix
	if resource.Namespaced {
		path += "/namespaces/{namespace}"
		op.Parameters = append(op.Parameters, m.parameter("namespace", "path"))
	}
	path += "/" + resource.Plural
	if route.named {
		path += "/{name}"
		op.Parameters = append(op.Parameters, m.parameter("name", "path"))
	}
	for name := range strings.FieldsSeq(route.query) {
		op.Parameters = append(op.Parameters, m.parameter(name, "query"))
	}

	var body media
	switch route.method {
	case http.MethodPost, http.MethodPut:
		op.Consumes, body = []string{"application/json", "application/yaml"}, media{new(m.ref(model))}
	case http.MethodPatch:
		op.Consumes = PatchTypes(resource.Kind)
	}
	if m.dialect == v3 && op.Consumes != nil {
		op.RequestBody = &payload{Content: map[string]media{}}
		for _, mediaType := range op.Consumes {
			op.RequestBody.Content[mediaType] = body
		}
		op.Consumes = nil
	}
	return path, op
}

func (m *models) parameter(name, in string) parameter {
	p := parameter{Name: name, In: in, Required: in == "path"}
	if m.dialect == v2 {
		p.Type = "string"
	} else {
		p.Schema = spec.StringProperty()
	}
	return p
}

// PatchTypes lists the media types of the patches that a kind takes. A
// strategic patch needs the struct tags of a Go type.
func PatchTypes(kind Kind) []string {
	accepted := []string{string(types.JSONPatchType), string(types.MergePatchType), string(types.ApplyYAMLPatchType)}
	if kind.Type != nil {
		accepted = append(accepted, string(types.StrategicMergePatchType))
	}
	return accepted
}
