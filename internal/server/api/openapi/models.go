// Package openapi derives schemas from the Go types of built-in kinds and from
// CustomResourceDefinitions. They serve clients as OpenAPI documents, and tell
// server-side apply how lists and maps merge. Nothing is built until it is asked for.
package openapi

import (
	"reflect"
	"slices"
	"strings"

	"k8s.io/kube-openapi/pkg/validation/spec"
)

// dialect is the version of OpenAPI that a set of models is written in.
type dialect int

const (
	v2 dialect = 2
	v3 dialect = 3
)

// models holds named schemas, each with all that it refers to.
type models struct {
	dialect dialect
	byName  map[string]*spec.Schema
}

func newModels(d dialect) *models { return &models{dialect: d, byName: map[string]*spec.Schema{}} }

func (m *models) ref(name string) spec.Schema {
	if m.dialect == v2 {
		return *spec.RefSchema("#/definitions/" + name)
	}
	return *spec.RefSchema("#/components/schemas/" + name)
}

// annotatable wraps a reference so that it can carry a description: v3 ignores whatever stands beside $ref.
func (m *models) annotatable(schema spec.Schema) spec.Schema {
	if m.dialect == v3 && schema.Ref.String() != "" {
		return spec.Schema{SchemaProps: spec.SchemaProps{AllOf: []spec.Schema{schema}}}
	}
	return schema
}

// modelName gives names such as io.k8s.api.apps.v1.Deployment.
func modelName(t reflect.Type) string {
	domain, path, _ := strings.Cut(t.PkgPath(), "/")
	return reversed(domain) + "." + strings.ReplaceAll(path, "/", ".") + "." + t.Name()
}

func reversed(domain string) string {
	labels := strings.Split(domain, ".")
	slices.Reverse(labels)
	return strings.Join(labels, ".")
}

// shortName gives names such as apps/v1.Deployment, which the tables in merging.go use.
func shortName(t reflect.Type) string {
	parts := strings.Split(t.PkgPath(), "/")
	return strings.Join(parts[len(parts)-2:], "/") + "." + t.Name()
}

func (m *models) schemaOf(t reflect.Type) spec.Schema {
	switch t.Kind() {
	case reflect.Pointer:
		return m.schemaOf(t.Elem())
	case reflect.Struct:
		return m.ref(m.define(t))
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return *spec.StrFmtProperty("byte")
		}
		return *spec.ArrayProperty(new(m.schemaOf(t.Elem())))
	case reflect.Map:
		return *spec.MapProperty(new(m.schemaOf(t.Elem())))
	case reflect.Bool:
		return *spec.BoolProperty()
	case reflect.Int32, reflect.Uint16:
		return *spec.Int32Property()
	case reflect.Int, reflect.Int64:
		return *spec.Int64Property()
	case reflect.Float64:
		return *spec.Float64Property()
	default:
		return *spec.StringProperty()
	}
}

// define adds a struct type's model and returns its name.
func (m *models) define(t reflect.Type) string {
	name := modelName(t)
	if m.byName[name] != nil {
		return name
	}
	model := new(spec.Schema)
	m.byName[name] = model // first, since some types contain themselves
	model.Description = descriptions(t)[""]
	if atomicStructs[shortName(t)] {
		model.AddExtension(mapTypeExtension, "atomic")
	}
	if custom, ok := reflect.New(t).Interface().(customEncoding); ok {
		m.describeCustom(model, custom)
		return name
	}
	model.Type = []string{"object"}
	m.addFields(model, t)
	return name
}

// customEncoding is a struct whose JSON is not an object of its fields, such as a time or a quantity.
type customEncoding interface {
	OpenAPISchemaType() []string
	OpenAPISchemaFormat() string
}

func (m *models) describeCustom(model *spec.Schema, custom customEncoding) {
	model.Format = custom.OpenAPISchemaFormat()
	union, isUnion := custom.(interface{ OpenAPIV3OneOfTypes() []string })
	if !isUnion || m.dialect == v2 {
		model.Type = custom.OpenAPISchemaType()
		return
	}
	for _, kind := range union.OpenAPIV3OneOfTypes() {
		model.OneOf = append(model.OneOf, *new(spec.Schema).Typed(kind, ""))
	}
}

func descriptions(t reflect.Type) map[string]string {
	if isGatewayAPI(t) {
		return gatewayDescriptions[t.Name()]
	}
	if documented, ok := reflect.New(t).Interface().(interface{ SwaggerDoc() map[string]string }); ok {
		return documented.SwaggerDoc()
	}
	return nil
}

// optionalFields may be left out, although their tags lack omitempty.
var optionalFields = setOf(`
	apps/v1.ControllerRevision.data apps/v1.StatefulSetOrdinals.start apps/v1.StatefulSetSpec.serviceName
	apps/v1.StatefulSetStatus.availableReplicas autoscaling/v2.HorizontalPodAutoscalerStatus.currentMetrics
	core/v1.AzureFilePersistentVolumeSource.secretNamespace core/v1.ContainerImage.names core/v1.Event.reportingComponent
	core/v1.Event.reportingInstance core/v1.GRPCAction.service core/v1.NodeRuntimeHandler.name
	core/v1.ProjectedVolumeSource.sources core/v1.TypedLocalObjectReference.apiGroup core/v1.TypedObjectReference.apiGroup
	discovery/v1.EndpointSlice.ports events/v1.Event.metadata networking/v1.IngressClassParametersReference.scope
	networking/v1.NetworkPolicySpec.podSelector rbac/v1.ClusterRole.rules rbac/v1.Role.rules
`)

func (m *models) addFields(model *spec.Schema, t reflect.Type) {
	described := descriptions(t)
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous && name == "" {
			m.addFields(model, field.Type)
			continue
		}
		if !field.IsExported() || name == "-" || name == "" {
			continue
		}
		property := m.annotatable(m.schemaOf(field.Type))
		property.Description = described[name]
		id := shortName(t) + "." + name
		describeMerging(&property, id, field)
		// Clients enforce what v2 requires, and a tag is too weak a sign to refuse a manifest on.
		if m.dialect == v3 && !strings.Contains(options, "omit") && !optionalFields[id] {
			model.Required = append(model.Required, name)
		}
		model.SetProperty(name, property)
	}
}
