package api

import (
	"strings"
	"testing"
)

const (
	definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	widgets     = "/apis/example.com/v1/namespaces/default/widgets"

	widgetDefinition = `
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget, shortNames: [wd]}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}, scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}}
    additionalPrinterColumns: [{name: Colour, type: string, jsonPath: .spec.colour}]
    schema:
      openAPIV3Schema:
        type: object
        properties:
          status: {type: object, properties: {size: {type: integer}}}
          spec:
            type: object
            required: [size]
            properties:
              size: {type: integer, maximum: 10}
              colour: {type: string, default: red, description: What it looks like}
              port: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}
              free: {type: object, x-kubernetes-preserve-unknown-fields: true}
              parts:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [id]
                items: {type: object, required: [id], properties: {id: {type: string}}}
  - name: v1beta1
    served: true
    storage: false
    deprecated: true
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`
)

func TestCustomResources(t *testing.T) {
	a := startAPI(t)
	a.get(widgets).want(404)
	a.create(definitions, widgetDefinition).want(201, "Established")
	a.get("/apis/example.com").want(200, `"preferredVersion":{"groupVersion":"example.com/v1"`)
	a.get("/apis/example.com/v1").want(200, `"shortNames":["wd"]`, "widgets/status", "widgets/scale")
	a.get("/openapi/v3/apis/example.com/v1").want(200, "What it looks like").without("strategic")
	next := a.watch(widgets + "?watch=true")

	a.do("POST "+widgets, yamlType, `{metadata: {name: w}, spec: {size: 11, colour: 3}}`).want(422,
		"spec.size", "spec.colour")
	a.do("POST "+widgets, yamlType, `{metadata: {name: w}, spec: {}}`).want(422, "spec.size: Required value")
	a.do("POST "+widgets, yamlType, `{metadata: {name: w, labels: [a]}, spec: {size: 1}}`).want(400, "labels")
	a.do("POST "+widgets+"?fieldValidation=Strict", yamlType,
		`{metadata: {name: w}, spec: {size: 1, stray: 1}}`).want(400, `unknown field "spec.stray"`)
	a.create(widgets,
		`{metadata: {name: w}, spec: {size: 1, port: http, stray: 1, free: {kept: 1}}, status: {size: 5}}`).
		want(201, `"colour":"red"`, `"kept":1`).without("stray", `"size":5`)
	next().want(200, `"type":"ADDED"`, `"kind":"Widget"`)

	a.do("PATCH "+widgets+"/w/status", mergeType, `{"status":{"size":1}}`).want(200, `"status":{"size":1}`)
	a.do("PATCH "+widgets+"/w/scale", mergeType, `{"spec":{"replicas":4}}`).want(200,
		`"spec":{"replicas":4},"status":{"replicas":1}`)
	a.do("PATCH "+widgets+"/w/scale", mergeType, `{"spec":{"replicas":40}}`).want(422)
	a.do("PATCH "+widgets+"/w", strategicType, `{}`).want(415)
	a.do("PUT "+widgets+"/w", yamlType, `{metadata: {name: w}, spec: {size: 2}}`).want(422, "resourceVersion")
	for _, manager := range []string{"a", "b"} {
		a.do("PATCH "+widgets+"/w?fieldManager="+manager, applyType,
			`{apiVersion: example.com/v1, kind: Widget, spec: {parts: [{id: `+manager+`}]}}`).want(200)
	}
	a.get(widgets, "Accept", tableAccept).want(200, `"cells":["w","red"]`)
	a.get("/apis/example.com/v1beta1/widgets").want(200, "WidgetList",
		`"parts":[{"id":"a"},{"id":"b"}]`, `"size":4`).warns("deprecated")

	// An object that a stricter schema would refuse can still be changed elsewhere.
	a.do("PATCH "+definitions+"/widgets.example.com", jsonPatchType,
		`[{"op":"replace","path":"/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/size/maximum","value":2}]`).want(200)
	a.do("PATCH "+widgets+"/w", mergeType, `{"spec":{"colour":"blue"}}`).want(200)
	a.do("PATCH "+widgets+"/w", mergeType, `{"spec":{"size":3}}`).want(422)

	a.do("DELETE "+definitions+"/widgets.example.com", "", "").want(200)
	a.get(widgets).want(404)
}

func TestDefaultsCannotBlowAnObjectUp(t *testing.T) {
	for _, property := range []string{
		"{type: string, default: " + strings.Repeat("x", 10000) + "}",
		"{type: array, items: {type: integer}, default: [" + strings.Repeat("1,", 300) + "1]}",
	} {
		a := startAPI(t)
		many := "many: {type: array, items: {type: object, properties: {x: " + property + "}}}"
		a.create(definitions, strings.Replace(widgetDefinition, "free: {", many+"\n              free: {", 1))
		widget := func(items int) string {
			return `{metadata: {generateName: w}, spec: {size: 1, many: [` + strings.Repeat("{},", items) + `]}}`
		}
		a.create(widgets, widget(10)).want(201, `"x":`)
		a.do("POST "+widgets, yamlType, widget(1000)).want(413, "the defaults in the definition's schema")
	}
}
