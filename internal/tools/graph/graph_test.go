package graph

import (
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
)

func TestARouteLeadsToOnePortOfAService(t *testing.T) {
	set, err := manifest.Read([]string{"-"}, strings.NewReader(`---
{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: shop}, spec: {
  defaultBackend: {service: {name: web, port: {number: 82}}},
  rules: [{http: {paths: [{path: /api, pathType: Prefix, backend: {service: {name: web, port: {name: api}}}}]}}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {
  ports: [{name: http, port: 80}, {name: api, port: 81}, {name: rest, port: 82}]}}
`))
	if err != nil {
		t.Fatal(err)
	}
	s := FromFiles(set).Services[0]
	http, api, rest := s.RouteTo(s.Spec.Ports[0]), s.RouteTo(s.Spec.Ports[1]), s.RouteTo(s.Spec.Ports[2])
	if http != nil || api == nil || api.Path != "/api" || rest == nil || rest.Path != "" {
		t.Errorf("got %+v, %+v and %+v", http, api, rest)
	}
}
