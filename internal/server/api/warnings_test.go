package api

import (
	"fmt"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

func TestEveryWriteThatBringsInAnIgnoredAnnotationWarns(t *testing.T) {
	const (
		ingresses = "/apis/networking.k8s.io/v1/namespaces/default/ingresses"
		key       = "nginx.ingress.kubernetes.io/auth-snippet"
		annotated = `{"` + key + `": "http://auth"}`
		patch     = `{"metadata": {"annotations": ` + annotated + `}}`
		jsonPatch = `[{"op": "add", "path": "/metadata/annotations", "value": ` + annotated + `}]`
		ingress   = `{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: i, annotations: %s},
  spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}}`
	)
	whole := fmt.Sprintf(ingress, annotated)
	a := startAPI(t)
	for _, write := range []struct{ request, contentType, body string }{
		{"PUT " + ingresses + "/i", yamlType, whole},
		{"PATCH " + ingresses + "/i", mergeType, patch},
		{"PATCH " + ingresses + "/i", strategicType, patch},
		{"PATCH " + ingresses + "/i", jsonPatchType, jsonPatch},
		{"PATCH " + ingresses + "/i?fieldManager=other", applyType, whole},
		{"PATCH " + ingresses + "/i?dryRun=All", mergeType, patch},
		{"PATCH " + ingresses + "/i/status", mergeType, patch},
	} {
		a.create(ingresses, fmt.Sprintf(ingress, "{}"))
		a.do(write.request, write.contentType, write.body).want(200).warns(key)
		a.do("DELETE "+ingresses+"/i", "", "").want(200)
	}
	a.create(ingresses, whole).warns(key)
}

func TestALabelThatBringsInALintErrorWarns(t *testing.T) {
	a := startAPI(t, func(c *Config) {
		c.Lint = func(o kube.Object) []string { return []string{"tier is " + o.GetLabels()["tier"]} }
	})
	a.create(deployments, webDeployment)
	a.do("PATCH "+deployments+"/web", mergeType, `{"metadata":{"labels":{"tier":"x"}}}`).warns("tier is x")
}
