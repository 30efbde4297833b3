//go:build linux

package drill_test

import (
	"strings"
	"testing"
)

const (
	// canaryRoute serves only the requests that drill has shaped to its match.
	canaryRoute = `---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop}
spec:
  parentRefs: [{name: edge}]
  hostnames: [shop.test]
  rules:
  - matches: [{path: {value: /shop}, headers: [{name: Team, value: a}]}]
    backendRefs: [{name: web, port: 80}]
`
	// foreignGateway has neither its class nor its Secret in the files.
	foreignGateway = `---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge}
spec:
  gatewayClassName: office
  listeners: [{name: https, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: shop}]}}]
`
)

func TestLoadThroughAGateway(t *testing.T) {
	together(t, func(g *group) {
		g.run("stand-in", func(t *testing.T) {
			r := drillFile(t, variant(t, abrupt, theService, canaryRoute+theService), "rollout", "--via=ingress")
			r.mustName(t, incidents["incidents/no-prestop"])
			if !strings.HasSuffix(r.Load, "httproute/shop, path /shop") {
				t.Error(r.Load)
			}
		})
		g.run("safe-mode", func(t *testing.T) {
			files := variant(t, abrupt, theService, foreignGateway+canaryRoute+theService)
			drillFile(t, files, "rollout", "--via=ingress", "--traffic=safe").mustPass(t)
		})
	})
}
