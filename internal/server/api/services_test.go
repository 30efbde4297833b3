package api

import (
	"fmt"
	"testing"
)

// What the server filled in for one shape of Service must not stand in the way of another.
func TestAServiceCanBePatchedFromAnyShapeToAnyOther(t *testing.T) {
	const services = "/api/v1/namespaces/default/services"
	shapes := []string{
		`"type": "ClusterIP", "externalIPs": null, "externalName": null, "sessionAffinity": null`,
		`"type": "ClusterIP", "externalIPs": ["192.0.2.1"], "externalName": null, "sessionAffinity": null`,
		`"type": "ClusterIP", "externalIPs": null, "externalName": null, "sessionAffinity": "ClientIP"`,
		`"type": "NodePort", "externalIPs": null, "externalName": null`,
		`"type": "NodePort", "externalIPs": ["192.0.2.1"], "externalName": null`,
		`"type": "LoadBalancer", "externalIPs": null, "externalName": null`,
		`"type": "LoadBalancer", "externalTrafficPolicy": "Local", "externalName": null`,
		`"type": "ExternalName", "externalName": "example.com"`,
	}
	a := startAPI(t)
	patch := func(from, to string) {
		t.Helper()
		a.create(services, fmt.Sprintf(`{"metadata": {"name": "s"}, "spec": {"ports": [{"port": 80}], %s}}`, from))
		if got := a.do("PATCH "+services+"/s", strategicType, `{"spec": {`+to+`}}`); got.code != 200 {
			t.Errorf("from %s to %s: %s", from, to, got.body)
		}
		a.do("DELETE "+services+"/s", "", "").want(200)
	}
	for _, from := range shapes {
		for _, to := range shapes {
			patch(from, to)
		}
	}
	patch(`"clusterIP": "None"`, `"selector": {"app": "web"}`)
	patch(`"type": "NodePort"`, `"type": "ClusterIP", "ports": [{"port": 80, "name": "renamed"}]`)
}
