package api

import (
	"net/url"
	"strings"
	"testing"

	"golang.org/x/net/http/httpguts"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// Whatever the URL, RBAC must judge the object that the handler will act on.
func FuzzLocate(f *testing.F) {
	f.Add("GET", pods+"/p/log", "")
	f.Add("GET", "/apis/apps/v1/watch/namespaces/a/deployments", "fieldSelector=metadata.name=web")
	f.Add("PUT", "/api/v1/namespaces/a/finalize", "")
	f.Add("LIST", "/api/v1/namespaces//pods/", "watch=1")
	f.Fuzz(func(t *testing.T, method, path, rawQuery string) {
		query, _ := url.ParseQuery(rawQuery)
		l := locate(method, path, query)
		if l.action.Resource == "" {
			if l.action.Path != path {
				t.Errorf("%q is judged as the path %q", path, l.action.Path)
			}
			return
		}
		renamed := l.name != "" && l.action.Name != l.name
		if renamed || strings.Contains(l.name+l.namespace, "/") {
			t.Errorf("%q is judged by another name: %+v", path, l)
		}
		inItself := l.action.Resource == "namespaces" && l.action.Namespace == l.name
		if l.action.Namespace != l.namespace && !inItself {
			t.Errorf("%q is judged in another namespace: %+v", path, l)
		}
	})
}

// Whatever decodes can be sent back.
func FuzzDecode(f *testing.F) {
	binary, err := encode(&appsv1.Deployment{Spec: appsv1.DeploymentSpec{Paused: true}}, runtime.ContentTypeProtobuf)
	must(f, err)
	for _, seed := range []string{string(binary), webDeployment, `{"spec":{"replicas":1}}`, "a: &a [*a]", "null"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, mediaType := range []string{
			runtime.ContentTypeJSON, runtime.ContentTypeYAML, runtime.ContentTypeProtobuf,
		} {
			for _, into := range []runtime.Object{new(appsv1.Deployment), new(unstructured.Unstructured)} {
				if _, err := decode(body, mediaType, into); err == nil {
					_, err = encode(into, mediaType)
					must(t, err)
				}
			}
		}
	})
}

// No patch, query or Accept header is the server's own fault, and the object stays readable.
func FuzzPatch(f *testing.F) {
	f.Add(`{"spec":{"template":{"spec":{"containers":[{"name":"side","$patch":"delete"}]}}}}`,
		"fieldValidation=Strict", tableAccept)
	f.Add(`[{"op":"move","from":"/spec/replicas","path":"/spec/minReadySeconds"}]`, "pretty=true", "application/yaml")
	f.Add(webDeployment, "force=true", "*/*;q=0.1, "+runtime.ContentTypeProtobuf)
	server := startAPI(f)
	server.create(deployments, webDeployment)
	f.Fuzz(func(t *testing.T, patch, query, accept string) {
		values, err := url.ParseQuery(query)
		if err != nil || !httpguts.ValidHeaderFieldValue(accept) {
			return
		}
		values.Set("dryRun", "All")
		values.Set("fieldManager", "fuzz")
		a := *server
		a.t = t
		for _, kind := range []string{jsonPatchType, mergeType, strategicType, applyType} {
			got := a.do("PATCH "+deployments+"/web?"+values.Encode(), kind, patch, "Accept", accept)
			if got.code >= 500 {
				t.Errorf("as %s: %d %s", kind, got.code, got.body)
			}
		}
		a.get(deployments+"/web").want(200, `"replicas":2`)
	})
}
