package support

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

func fromYAML[T any](t *testing.T, text string) *T {
	t.Helper()
	var object T
	if err := yaml.Unmarshal([]byte(text), &object); err != nil {
		t.Fatal(err)
	}
	return &object
}

func TestWhatAPolicyGuards(t *testing.T) {
	objects := []kube.Object{
		fromYAML[gatewayv1.Gateway](t, `{metadata: {name: edge, namespace: a},
			spec: {gatewayClassName: evenkeel, listeners: [{name: http}, {name: staff}]}}`),
		fromYAML[gatewayv1.HTTPRoute](t, `{metadata: {name: shop, namespace: a, labels: {tier: public}},
			spec: {rules: [{backendRefs: [{name: web}]}, {name: admin, backendRefs: [{name: admin}]}]}}`),
	}
	const shop = `{kind: HTTPRoute, name: shop}`
	for policy, want := range map[string]string{
		`SecurityPolicy targetRefs: [` + shop + `]`:                                        "shop/",
		`SecurityPolicy targetRef: {kind: HTTPRoute, name: shop, sectionName: admin}`:      "shop/admin",
		`SecurityPolicy targetRef: {kind: HTTPRoute, name: shop, sectionName: amdin}`:      "shop/",
		`SecurityPolicy targetRef: {kind: HTTPRoute, name: shop, namespace: b}`:            "",
		`SecurityPolicy targetRef: {kind: GRPCRoute, name: shop}`:                          "",
		`SecurityPolicy targetRef: {kind: Gateway, name: edge, sectionName: staff}`:        "edge/staff",
		`SecurityPolicy targetSelectors: [{kind: HTTPRoute, matchLabels: {tier: public}}]`: "shop/",
		`SecurityPolicy targetSelectors: [{kind: HTTPRoute, matchLabels: {tier: other}}]`:  "",
		`AuthorizationPolicy targetRefs: [{kind: GatewayClass, name: evenkeel}]`:           "edge/",
		`AuthorizationPolicy targetRefs: [{kind: Service, name: admin}]`:                   "shop/admin",
		`AuthorizationPolicy selector: {matchLabels: {istio.io/gateway-name: edge}}`:       "edge/",
		`AuthorizationPolicy selector: {matchLabels: {app: db}}`:                           "",
		`AuthorizationPolicy `: "edge/",
		`ClientTrafficPolicy targetRef: {kind: Gateway, name: edge}, tls: {clientValidation: {}}`: "edge/",
		`ClientTrafficPolicy targetRef: {kind: Gateway, name: edge}, http3: {}`:                   "",
		`BackendTrafficPolicy targetRef: ` + shop:                                                 "",
		`Canary targetRef: {kind: Service, name: web}`:                                            "",
		`Other targetRef: shop`: "",
	} {
		kind, spec, _ := strings.Cut(policy, " ")
		read := PolicyOf(fromYAML[unstructured.Unstructured](t, `{apiVersion: security.istio.io/v1, kind: `+kind+
			`, metadata: {name: p, namespace: a}, spec: {`+spec+`}}`))
		got := ""
		for _, object := range objects {
			if read == nil {
				break
			}
			for _, guard := range read.Guards(object) {
				got += object.GetName() + "/" + string(guard.Section)
			}
		}
		if got != want {
			t.Errorf("%s guards %q, want %q", policy, got, want)
		}
	}
}
