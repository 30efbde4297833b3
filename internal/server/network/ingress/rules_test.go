package ingress

import (
	"net/http"
	"net/http/httptest"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

const ingresses = `
- metadata: {name: newer, creationTimestamp: "2021-01-01T00:00:00Z"}
  spec:
    defaultBackend: {service: {name: own-default, port: {number: 80}}}
    rules:
    - {host: own.test}
    - {host: shop.test, http: {paths: [{path: /api/, pathType: Prefix, backend: {service: {name: loser, port: {number: 80}}}}]}}
- metadata: {name: older, creationTimestamp: "2020-01-01T00:00:00Z"}
  spec:
    defaultBackend: {service: {name: default, port: {number: 80}}}
    rules:
    - host: shop.test
      http:
        paths:
        - {path: /api, pathType: Prefix, backend: {service: {name: api, port: {number: 80}}}}
        - {path: /api, pathType: Exact, backend: {service: {name: exact, port: {number: 80}}}}
        - {path: /api/v2/, pathType: Prefix, backend: {service: {name: v2, port: {number: 80}}}}
        - {path: /img, pathType: ImplementationSpecific, backend: {service: {name: images, port: {number: 80}}}}
    - {host: "*.shop.test", http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: wildcard, port: {number: 80}}}}]}}
    - {http: {paths: [{path: /any, pathType: Prefix, backend: {service: {name: any-host, port: {number: 80}}}}]}}
`

func TestMatching(t *testing.T) {
	var objects []*networkingv1.Ingress
	testkit.Must(t, yaml.UnmarshalStrict([]byte(ingresses), &objects))
	routes := route.NewTable(route.Config{})
	compiled := compile(objects,
		Cluster{Routes: routes, Service: func(_, name string) (*corev1.Service, bool) {
			service := &corev1.Service{
				ObjectMeta: metav1.ObjectMeta{Name: name},
				Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80, Protocol: corev1.ProtocolTCP}}},
			}
			routes.SetService(nil, service)
			return service, true
		}}, &rules{}, &lastGood{})
	problems := compiled.problems
	if len(problems) != 1 || problems[0].Reason != "PathTaken" || problems[0].Ingress.Name != "newer" {
		t.Errorf("the problems are %v, want the newer Ingress's path taken", problems)
	}
	for url, want := range map[string]string{
		"shop.test/api":           "exact",
		"SHOP.test.:8080/api":     "exact",
		"shop.test/api/":          "api",
		"shop.test/api/v22":       "api",
		"shop.test/api/v2":        "v2",
		"shop.test/api/v2/x":      "v2",
		"shop.test/img/../api/v2": "v2",
		"shop.test/apiary":        "default",
		"shop.test/API":           "default",
		"shop.test/img2":          "images",
		"shop.test/any":           "default",
		"eu.shop.test/api":        "wildcard",
		"a.eu.shop.test/":         "default",
		"other.test/any/thing":    "any-host",
		"own.test/":               "own-default",
	} {
		request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+url, nil)
		if got := compiled.table.Find(request).Backends[0].Port.Service.Name; got != want {
			t.Errorf("%s goes to %s, want %s", url, got, want)
		}
	}
}
