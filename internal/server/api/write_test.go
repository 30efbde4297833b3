package api

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

func TestUnknownFields_API3(t *testing.T) {
	a := startAPI(t)
	const misspelt = `{metadata: {generateName: c-}, dta: {}}`
	a.do("POST "+configMaps, yamlType, misspelt).want(201).without("dta").warns(`299 - "unknown field "dta""`)
	a.do("POST "+configMaps+"?fieldValidation=Strict", yamlType, misspelt).want(400,
		`strict decoding error: unknown field "dta"`)
	a.do("POST "+configMaps+"?fieldValidation=Strict", "", `{"data":{},"data":{}}`).want(400, `duplicate field "data"`)
	a.do("POST "+configMaps+"?fieldValidation=Strict", yamlType, "data: {}\ndata: {}").want(400, `"data" already set`)
	a.do("POST "+configMaps+"?fieldValidation=Picky", yamlType, misspelt).want(422, "fieldValidation")
	quiet := a.do("POST "+configMaps+"?fieldValidation=Ignore", yamlType, misspelt).want(201)
	if quiet.header.Get("Warning") != "" {
		t.Errorf("Ignore warned: %s", quiet.header.Get("Warning"))
	}
	a.create(deployments, webDeployment)
	a.do("PATCH "+deployments+"/web?fieldValidation=Strict", mergeType, `{"spec":{"foo":1}}`).want(422,
		`strict decoding error: unknown field "spec.foo"`)
}

func TestErrorsAreStatuses_API6(t *testing.T) {
	a := startAPI(t)
	first := a.create(configMaps, `{metadata: {name: c}, data: {a: "1"}}`)
	a.get(pods+"/x").want(404, `"kind":"Status"`, `pods "x" not found`)
	a.do("POST "+configMaps, yamlType, `{metadata: {name: c}}`).want(409, "AlreadyExists")
	a.do("POST "+configMaps, yamlType, `{metadata: {name: C_}}`).want(422, `"field":"metadata.name"`)
	a.do("POST "+configMaps, yamlType, `{metadata: {name: d, namespace: other}}`).want(400, "namespace")
	a.do("POST "+configMaps, yamlType, `{apiVersion: v1, kind: Secret, metadata: {name: d}}`).want(400, `kind "Secret"`)
	a.do("POST "+configMaps, "text/plain", `x`).want(415)
	a.do("POST "+configMaps+"/c", yamlType, `{}`).want(405)
	a.do("POST /api/v1/configmaps", yamlType, `{}`).want(405)
	a.do("PUT "+configMaps+"/c", yamlType, `{metadata: {name: d}}`).want(400, "does not match the name on the URL")
	a.do("PUT "+configMaps+"/d", yamlType, `{metadata: {name: d}}`).want(404)
	a.get(configMaps+"/c", "Accept", "text/html").want(406)
	for _, path := range []string{"/nothing", "/apis/apps/v9/deployments", configMaps +
		"/c/status", "/api/v1/namespaces/default/nodes", "/api/v1/configmaps/c"} {
		a.get(path).want(404, "could not find the requested resource")
	}

	same := a.do("PUT "+configMaps+"/c", "", first.body).want(200)
	if same.resourceVersion() != first.resourceVersion() {
		t.Error("a write that changed nothing got a new resourceVersion")
	}
	a.do("PATCH "+configMaps+"/c", mergeType, `{"data":{"a":"2"}}`).want(200)
	a.do("PUT "+configMaps+"/c", "", first.body).want(409, `"reason":"Conflict"`)
}

func TestPutCreatesALease(t *testing.T) {
	a := startAPI(t)
	const put = "PUT /apis/coordination.k8s.io/v1/namespaces/default/leases/l"
	a.do(put, yamlType, `{metadata: {name: l}}`).want(201)
	a.do(put, yamlType, `{metadata: {name: l}, spec: {holderIdentity: me}}`).want(200, `"holderIdentity":"me"`)
}

func TestPatchTypes_API10(t *testing.T) {
	a := startAPI(t)
	a.create(deployments, webDeployment)
	const patch = "PATCH " + deployments + "/web"
	containers := func(list string) string { return `{"spec":{"template":{"spec":{"containers":` + list + `}}}}` }
	a.do(patch, strategicType, containers(`[{"name":"app","image":"app:2"}]`)).want(200, "app:2", "side:1")
	a.do(patch, strategicType, containers(`[{"name":"side","$patch":"delete"}]`)).want(200, "app:2").without("side:1")
	a.do(patch, strategicType, `{"spec":{"strategy":{"$retainKeys":["type"],"type":"Recreate"}}}`).want(200,
		`"strategy":{"type":"Recreate"}`)
	a.do(patch, mergeType, containers(`[{"name":"only","image":"only:1"}]`)).want(200, "only:1").without("app:2")
	a.do(patch, jsonPatchType, `[{"op":"replace","path":"/spec/replicas","value":7}]`).want(200, `"replicas":7`)
	a.do(patch, jsonPatchType, `[{"op":"test","path":"/spec/replicas","value":1}]`).want(422)
	a.do(patch, mergeType, `{"spec":{"replicas":"many"}}`).want(422, "spec.replicas")
	a.do(patch, mergeType, `{"metadata":{"name":"other"}}`).want(400)
	a.do(patch, mergeType, `{`).want(400)
	a.do(patch, "application/json", `{}`).want(415)
	a.do(patch+"?force=true", mergeType, `{}`).want(422, "force")
}

func TestDryRun_API10(t *testing.T) {
	a := startAPI(t)
	a.create(deployments, webDeployment)
	before := a.create(pods, scheduledPod).resourceVersion()
	const dry = "?dryRun=All&fieldManager=m"
	a.do("POST "+configMaps+dry, yamlType, `{metadata: {name: c}}`).want(201)
	a.do("PATCH "+configMaps+"/c"+dry, applyType, `{apiVersion: v1, kind: ConfigMap}`).want(201)
	a.do("PATCH "+deployments+"/web"+dry, mergeType, `{"spec":{"replicas":9}}`).want(200, `"replicas":9`)
	a.do("PATCH "+deployments+"/web/scale"+dry, mergeType, `{"spec":{"replicas":9}}`).want(200, `"replicas":9`)
	a.do("DELETE "+deployments+"/web"+dry, "", "").want(200)
	a.do("DELETE "+deployments, "", `{"dryRun":["All"]}`).want(200)
	a.do("POST "+pods+"/p/eviction"+dry, "", `{}`).want(201)
	a.do("POST "+configMaps+"?dryRun=Some", yamlType, `{metadata: {name: c}}`).want(422, "dryRun")
	if after := a.get(configMaps).resourceVersion(); after != before {
		t.Errorf("dry runs moved the store from revision %s to %s", before, after)
	}
}

func TestApply_API11(t *testing.T) {
	a := startAPI(t)
	const apply = "PATCH " + deployments + "/web?fieldManager="
	a.do(apply, applyType, webDeployment).want(422, "fieldManager")
	created := a.do(apply+"a", applyType, webDeployment).want(201, `"manager":"a","operation":"Apply"`)
	again := a.do(apply+"a", applyType, webDeployment).want(200)
	if again.resourceVersion() != created.resourceVersion() {
		t.Error("applying the same again was a write")
	}

	const five = `{apiVersion: apps/v1, kind: Deployment, spec: {replicas: 5}}`
	a.do(apply+"b", applyType, five).want(409, `Apply failed with 1 conflict: conflict with "a": .spec.replicas`)
	a.do(apply+"b&force=true", applyType, five).want(200, `"replicas":5`)

	// What a alone owned goes when it is left out; what b took stays.
	less := strings.NewReplacer("  replicas: 2\n", "",
		`      - {name: side, image: "side:1"}`, "").Replace(webDeployment)
	a.do(apply+"a", applyType, less).want(200, `"replicas":5`).without("side:1")

	a.do("PATCH "+deployments+"/web/scale", mergeType, `{"spec":{"replicas":3}}`).want(200,
		`"kind":"Scale"`, `"selector":"app=web"`)
	a.do(apply+"b", applyType, five).want(409, `conflict with "tester" with subresource "scale"`)
	a.do(apply+"a", applyType, `{apiVersion: apps/v1, kind: Deployment, spec: {foo: 1}}`).want(400,
		".spec.foo: field not declared in schema")
	a.do(apply+"a", applyType, `{apiVersion: v1, kind: Pod}`).want(400)
	a.do("PATCH /apis/apps/v1/namespaces/absent/deployments/web?fieldManager=a", applyType, webDeployment).want(404,
		`namespaces "absent" not found`)
}

func TestApplyWorksForEveryKind_API11(t *testing.T) {
	for _, r := range builtInResources() {
		if r.stored == nil {
			continue
		}
		owners, err := r.endpoints[""].owners()
		must(t, err)
		labelled := r.New()
		labelled.SetLabels(map[string]string{"a": "b"})
		tracked, err := owners.Update(r.New(), labelled, "m")
		if err != nil || len(tracked.(object).GetManagedFields()) != 1 {
			t.Errorf("%s: no owner was recorded: %v", r.GroupVersionKind, err)
		}
	}
}

func TestStatusAndSpecAreSeparate_API12(t *testing.T) {
	a := startAPI(t)
	a.create(deployments, webDeployment)
	const both = `{"spec":{"replicas":%d},"status":{"replicas":%[1]d}}`
	a.do("PATCH "+deployments+"/web/status", mergeType, fmt.Sprintf(both, 3)).want(200)
	got := parsed[appsv1.Deployment](a.do("PATCH "+deployments+"/web", mergeType, fmt.Sprintf(both, 4)).want(200))
	if *got.Spec.Replicas != 4 || got.Status.Replicas != 3 || got.Generation != 2 {
		t.Errorf("got spec %d, status %d and generation %d, want 4, 3 and 2",
			*got.Spec.Replicas, got.Status.Replicas, got.Generation)
	}
	for _, entry := range got.ManagedFields {
		fields := entry.FieldsV1.String()
		isStatus := entry.Subresource == "status"
		if strings.Contains(fields, "f:status") != isStatus || strings.Contains(fields, "f:spec") == isStatus {
			t.Errorf("subresource %q owns %s", entry.Subresource, fields)
		}
	}
}

func TestDelete_API13(t *testing.T) {
	a := startAPI(t)
	a.create(pods, scheduledPod)
	a.do("DELETE "+pods+"/p", "", `{"preconditions":{"uid":"other"}}`).want(409)
	a.do("DELETE "+pods+"/p?gracePeriodSeconds=90", "", "").want(200, `"deletionGracePeriodSeconds":90`)
	must(t, a.client.CoreV1().Pods("default").Delete(t.Context(), "p", *metav1.NewDeleteOptions(0)))
	a.get(pods + "/p").want(404)

	for _, name := range []string{"a", "b", "keep"} {
		a.create(configMaps, fmt.Sprintf(`{metadata: {name: %s, labels: {id: %[1]s}}}`, name))
	}
	a.do("DELETE "+configMaps+"?labelSelector=id!=keep", "", "").want(200, "ConfigMapList")
	a.get(configMaps).want(200, `"name":"keep"`).without(`"name":"a"`, `"name":"b"`)
	a.do("DELETE "+configMaps+"/keep", "", "").want(200, `"status":"Success"`, `"uid"`)
}

func TestEvictionAndBinding_PDB5(t *testing.T) {
	a := startAPI(t)
	a.create(pods, strings.Replace(scheduledPod, "nodeName: node-1, ", "", 1))
	a.do("POST "+pods+"/p/binding", yamlType, `{target: {name: node-2}}`).want(201)
	a.do("POST "+pods+"/p/binding", yamlType, `{target: {name: node-3}}`).want(409)
	a.do("POST "+pods+"/p/eviction", yamlType, `{metadata: {name: other}}`).want(400)
	a.do("POST "+pods+"/p/eviction", yamlType, `{apiVersion: policy/v1, kind: Eviction, metadata: {name: p}}`).want(201,
		`"status":"Success"`)
	a.get(pods+"/p").want(200, `"nodeName":"node-2"`, "EvictionByEvictionAPI", "deletionTimestamp")
}

func TestOtherVersionsShowTheSameObjects(t *testing.T) {
	a := startAPI(t)
	const v1, v2 = "/apis/autoscaling/v1/namespaces/default/horizontalpodautoscalers", "/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers"
	a.do("PATCH "+v1+"/h?fieldManager=old", applyType, `{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler,
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 3, targetCPUUtilizationPercentage: 55}}`).want(201, `"apiVersion":"autoscaling/v1"`)
	a.get(v2).want(200, `"averageUtilization":55`)
	a.do("PATCH "+v2+"/h?fieldManager=new", applyType,
		`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, spec: {maxReplicas: 4}}`).want(409,
		`conflict with "old"`)

	const events = "/apis/events.k8s.io/v1/namespaces/default/events"
	a.create(events,
		`{metadata: {name: e}, eventTime: "2026-01-01T00:00:00.000000Z", reportingController: c, reportingInstance: i,
action: A, reason: R, type: Normal, note: hello, regarding: {kind: Pod, namespace: default, name: p}}`)
	a.get("/api/v1/events?fieldSelector=involvedObject.name=p").want(200, `"message":"hello"`)
	a.get(events+"?fieldSelector=regarding.name=p").want(200, `"note":"hello"`)
	a.get(events + "?fieldSelector=regarding.name=q").want(200).without("hello")
}

func TestWarnings(t *testing.T) {
	a := startAPI(t, func(c *Config) {
		c.Lint = func(o kube.Object) []string { return []string{o.GetName() + " is bad\r\nX-Injected: \x1b[2J"} }
	})
	a.create("/api/v1/namespaces/default/resourcequotas", `{metadata: {name: small}}`).warns("ResourceQuota")
	a.create(deployments, webDeployment).warns(`web is bad\\r\\nX-Injected: \\x1b[2J`)
	relabelled := a.do("PATCH "+deployments+"/web", mergeType, `{"metadata":{"labels":{"a":"b"}}}`)
	if relabelled.header.Get("Warning") != "" {
		t.Errorf("a new label repeated %s", relabelled.header.Get("Warning"))
	}
}

func TestConcurrentPatchesAreAllKept(t *testing.T) {
	a := startAPI(t)
	a.create(configMaps, `{metadata: {name: c}}`)
	const writers = 16
	var all sync.WaitGroup
	for i := range writers {
		all.Go(func() {
			patch := fmt.Appendf(nil, `{"data":{"k%d":"v"}}`, i)
			_, err := a.client.CoreV1().ConfigMaps("default").Patch(t.Context(),
				"c", types.MergePatchType, patch, metav1.PatchOptions{})
			if err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if data := parsed[corev1.ConfigMap](a.get(configMaps + "/c")).Data; len(data) != writers {
		t.Errorf("got %v, want %d keys", data, writers)
	}
}

func TestOversizedInputIsRefused(t *testing.T) {
	a := startAPI(t)
	a.create(configMaps, `{metadata: {name: c}, data: {a: `+strings.Repeat("x", 100<<10)+`}}`)
	a.do("POST "+configMaps, "", strings.Repeat(" ", maxBodyBytes+1)).want(413)
	a.do("POST "+configMaps, yamlType,
		`{metadata: {name: big, finalizers: [`+strings.Repeat("a.b/"+strings.Repeat("c", 60)+",", 26000)+`]}}`).
		want(413)
	aliases := "a: &a " + strings.Repeat("x", 100<<10) + "\nb: [" + strings.Repeat("*a,", 100) + "]"
	a.do("POST "+configMaps, yamlType, aliases).want(400, "aliases")
	a.do("POST "+configMaps, yamlType, "a: &a [*a]").want(400)
	a.do("POST "+configMaps, "", strings.Repeat("[", 20000)).want(400)

	repeated := func(operation string, n int) string {
		return "[" + strings.Join(slices.Repeat([]string{operation}, n), ",") + "]"
	}
	a.do("PATCH "+configMaps+"/c", jsonPatchType,
		repeated(`{"op":"copy","from":"/data/a","path":"/data/b"}`, 100)).want(422, "limit")
	a.do("PATCH "+configMaps+"/c", jsonPatchType,
		repeated(`{"op":"remove","path":"/x"}`, maxPatchOperations+1)).want(413)
}
