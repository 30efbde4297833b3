package explain_test

import (
	"fmt"
	"testing"
)

func TestRoutesAndGateways(t *testing.T) {
	t.Parallel()
	s := localSite(t)
	const api = "{apiVersion: gateway.networking.k8s.io/v1, "
	gateway := func(class string) string {
		return api + "kind: Gateway, metadata: {name: edge}, spec: {gatewayClassName: " + class +
			", listeners: [{name: http, port: 80, protocol: HTTP}]}}"
	}
	route := func(section string, port int) string {
		return api + fmt.Sprintf("kind: HTTPRoute, metadata: {name: web}, spec: {parentRefs: [{name: edge, "+
			"sectionName: %s}], rules: [{backendRefs: [{name: web, port: %d}]}]}}", section, port)
	}
	s.apply(workload("Deployment", "web", "", spec(idle, "", "")), service("web", "web", "80"), route("http", 80))
	s.awaitReady("web", 1)
	s.expect("httproute/web", "route-not-accepted", "may not exist")
	s.apply(gateway("office"))
	s.expect("gateway/edge", "gateway-not-served", "Its class is office")
	s.apply(gateway("evenkeel"), route("https", 80))
	s.expect("deployment/web", "route-not-accepted", `no listener named "https"`)
	s.apply(route("http", 81))
	s.expect("service/web", "route-backend-unusable", "no TCP port 81")
	s.apply(route("http", 80))
	s.expect("httproute/web", "", "leads to 1 Service")
	s.expect("gateway/edge", "")
}
