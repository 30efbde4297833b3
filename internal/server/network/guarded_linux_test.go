package network

import (
	"strings"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/support"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

func (f *fixture) awaitRouteProblems(name, want string) {
	f.Helper()
	f.await("the route's problems", want, func() (reasons string) {
		route, _ := f.reg.HTTPRoutes.Get("default", name)
		for _, problem := range support.GatewayProblems(route) {
			reasons += problem.Reason
		}
		return reasons
	})
}

func TestAnotherControllersPolicyClosesARoute(t *testing.T) {
	f := newFixture(t, Config{})
	must(f.reg.Gateways.Create(&gatewayv1.Gateway{ObjectMeta: meta("edge"), Spec: decode[gatewayv1.GatewaySpec](
		`{gatewayClassName: evenkeel, listeners: [{name: http, port: 80, protocol: HTTP}]}`)}))
	must(f.reg.HTTPRoutes.Create(&gatewayv1.HTTPRoute{ObjectMeta: meta("shop"), Spec: decode[gatewayv1.HTTPRouteSpec](`
parentRefs: [{name: edge}]
hostnames: [shop.test]
rules: [{filters: [{type: RequestRedirect, requestRedirect: {hostname: moved.test}}]}]`)}))
	f.awaitRouteProblems("shop", "")
	definition := must(f.reg.CustomResourceDefinitions.Create(new(decode[apiextensionsv1.CustomResourceDefinition](`
metadata: {name: securitypolicies.proxy.test}
spec:
  group: proxy.test
  scope: Namespaced
  names: {kind: SecurityPolicy, plural: securitypolicies}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]`))))
	policy := new(decode[unstructured.Unstructured](`{apiVersion: proxy.test/v1, kind: SecurityPolicy,
		metadata: {name: staff, namespace: default}, spec: {targetRefs: [{kind: HTTPRoute, name: shop}]}}`))
	must(f.reg.Create(f.reg.KindFor(policy.GroupVersionKind().GroupKind()), policy, registry.WriteOptions{}))
	f.awaitRouteProblems("shop", "UnsupportedValue")
	warnings := f.network.GuardWarnings(policy)
	if len(warnings) != 1 || !strings.Contains(warnings[0], "HTTPRoute shop") {
		t.Errorf("the warnings are %q", warnings)
	}
	f.stop()
	f.start(Config{})
	f.expectPage("127.0.0.1:80", "http://shop.test/", nil, "HTTP/1.1 503")

	f.check(f.reg.CustomResourceDefinitions.Delete("", definition.Name, metav1.DeleteOptions{}))
	f.awaitRouteProblems("shop", "")
	f.expectPage("127.0.0.1:80", "http://shop.test/", nil, "HTTP/1.1 302")

	must(f.reg.Ingresses.Create(&networkingv1.Ingress{
		ObjectMeta: meta("old"), Spec: decode[networkingv1.IngressSpec](`rules: [{host: shop.test}]`),
	}))
	f.awaitRouteProblems("shop", "HostTaken")
}
