package drill

import (
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testmanifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
)

func TestLoadIsAimedOnlyAtARuleThatWillGetIt(t *testing.T) {
	const (
		toWeb   = `backendRefs: [{name: web, port: 80}]`
		toOther = `backendRefs: [{name: other, port: 80}]`
		shop    = `{matches: [{path: {value: /shop}}], ` + toWeb + `}`
	)
	for _, tt := range []struct{ rules, path, want string }{
		{shop + `, {` + toOther + `}`, "", "/shop as /shop"},
		{`{` + toWeb + `}, {` + toOther + `}`, "", " as "},
		{`{` + toOther + `}, {` + toWeb + `}`, "", "may go to another backend"},
		{shop + `, {matches: [{path: {value: /shop/x}}], ` + toOther + `}`, "/shop/x", "may go to another backend"},
		{shop, "/elsewhere", "give --path"},
		{`{matches: [{method: DELETE}], ` + toWeb + `}`, "", "--method"},
		{`{matches: [{queryParams: [{name: v, value: "2"}]}], ` + toWeb + `}`, "", "/?v=2 as /?v=2"},
		{
			`{matches: [{path: {value: /shop}}], filters: [{type: URLRewrite,
			  urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /}}}], ` + toWeb + `}`,
			"/shop/x?a=b", "/shop/x?a=b as /x?a=b",
		},
	} {
		web := testmanifest.ReadOne(t,
			`{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}`)
		route := testmanifest.ReadOne(t, `{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, `+
			`metadata: {name: web}, spec: {parentRefs: [{name: edge}], rules: [`+
			strings.ReplaceAll(tt.rules, "\t", " ")+`]}}`)
		service := graph.FromObjects([]kube.Object{web.Defaulted(), route.Defaulted()}).Services[0]
		d := &Drill{endpoint: &endpoint{node: service, port: service.Spec.Ports[0]}}
		d.cluster.Disposable, d.options.Via, d.plan.Path = true, ViaIngress, tt.path
		err := d.aimAtGateway(t.Context())
		got := d.plan.Path + " as " + d.planForPods().Path
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, tt.want) {
			t.Errorf("%s with the path %q: got %q, want %q", tt.rules, tt.path, got, tt.want)
		}
	}
}
