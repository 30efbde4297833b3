package api

import (
	"fmt"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

const (
	gatewayRoot = "/apis/gateway.networking.k8s.io/"
	httpRoutes  = gatewayRoot + "v1/namespaces/default/httproutes"
	webRoute    = `{metadata: {name: web}, spec: {parentRefs: [{name: edge}],
  rules: [{backendRefs: [{name: web, port: 80}]}]}}`
)

func TestGatewayKindsAreServedInEachVersion(t *testing.T) {
	a := startAPI(t)
	for _, kind := range kube.Kinds() {
		if !kind.IsGatewayAPI() {
			continue
		}
		for _, version := range kind.Versions() {
			// client-go asks for protobuf first, which these kinds do not have.
			a.get(gatewayRoot+version+"/"+kind.Plural, "Accept", "application/vnd.kubernetes.protobuf, */*").
				want(200, `"kind":"`+kind.Kind+`List"`)
		}
	}
	a.get(gatewayRoot+"v1/gatewayclasses/evenkeel").want(200, kube.GatewayController)
	a.get("/openapi/v3"+gatewayRoot+"v1").want(200, "An HTTPRoute sends")

	a.create(gatewayRoot+"v1beta1/namespaces/default/httproutes", webRoute).want(201, "v1beta1", `"weight":1`)
	a.get(httpRoutes+"/web").want(200, `"kind":"Gateway"`, `"type":"PathPrefix"`, `"generation":1`)
	a.get(httpRoutes, "Accept", tableAccept).want(200, "Hostnames")
	a.do("PATCH "+httpRoutes+"/web?fieldManager=a", applyType,
		`{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: web},
  spec: {hostnames: [a.test]}}`).
		want(200, "a.test", `"name":"edge"`, `"generation":2`)
}

func TestADefinitionOfABuiltInGatewayKindChangesNothing(t *testing.T) {
	const definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	a := startAPI(t)
	a.create(httpRoutes, webRoute)
	a.create(definitions, `{metadata: {name: httproutes.gateway.networking.k8s.io,
  annotations: {api-approved.kubernetes.io: unapproved}},
  spec: {group: gateway.networking.k8s.io, scope: Namespaced, names: {kind: HTTPRoute, plural: httproutes},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`).
		want(201, "Established")
	a.get(httpRoutes, "Accept", tableAccept).want(200, "Hostnames")
	a.do("PATCH "+httpRoutes+"/web", mergeType, `{"spec": {"hostnames": ["a.test"]}}`).want(200, "a.test")
	a.do("DELETE "+definitions+"/httproutes.gateway.networking.k8s.io", "", "").want(200)
	a.get(httpRoutes+"/web").want(200, "a.test")
}

func TestFaultyRoutesAreRefusedAndUnappliedFiltersWarn(t *testing.T) {
	a := startAPI(t)
	post := func(rule string) answer {
		body := fmt.Sprintf(`{metadata: {generateName: r}, spec: {rules: [{%s}]}}`, rule)
		return a.do("POST "+httpRoutes, "application/yaml", body)
	}
	for rule, field := range map[string]string{
		`backendRefs: [{name: web}]`:                       "backendRefs[0].port",
		`backendRefs: [{name: web, port: 80, weight: -1}]`: "backendRefs[0].weight",
		`matches: [{path: {value: api}}]`:                  "matches[0].path.value",
		`matches: [{path: {value: /a/../b}}]`:              "matches[0].path.value",
		`filters: [{type: URLRewrite}]`:                    "filters[0].urlRewrite",
		`timeouts: {request: 1s, backendRequest: 2s}`:      "timeouts.backendRequest",

		`filters: [{type: RequestHeaderModifier,
  requestHeaderModifier: {set: [{name: a, value: "b\r\nc: d"}]}}]`: "filters[0].requestHeaderModifier.set",
	} {
		post(rule).want(422, "spec.rules[0]."+field)
	}
	post(`filters: [{type: ExtensionRef, extensionRef: {group: a.test, kind: Auth, name: a}}]`).
		want(201).warns("so the rule answers 503")
}
