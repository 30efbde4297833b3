package api

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/openapi3"
	"k8s.io/kube-openapi/pkg/util/proto"

	"github.com/evenkeel-project/evenkeel/internal/server/store"
)

func TestBothFormsOfDiscoveryAgree_API1(t *testing.T) {
	a := startAPI(t)
	listing := func(plain bool) (lines []string) {
		client := discovery.NewDiscoveryClientForConfigOrDie(a.config)
		client.UseLegacyDiscovery = plain
		groups, lists, err := client.ServerGroupsAndResources()
		must(t, err)
		for _, group := range groups {
			lines = append(lines, "prefers "+group.PreferredVersion.GroupVersion)
		}
		for _, list := range lists {
			for _, r := range list.APIResources {
				lines = append(lines, fmt.Sprint(list.GroupVersion, " ", r.Name,
					" ", r.Kind, " ", r.Namespaced, r.ShortNames, r.Categories, r.Verbs))
			}
		}
		slices.Sort(lines)
		return lines
	}
	aggregated := listing(false)
	if plain := listing(true); !slices.Equal(plain, aggregated) {
		t.Errorf("plain: %q\naggregated: %q", plain, aggregated)
	}
	for _, want := range []string{
		"prefers autoscaling/v2",
		"v1 pods Pod true [po] [all] [create delete deletecollection get list patch update watch]",
		"v1 pods/eviction Eviction true [] [] [create]",
		"apps/v1 deployments/scale Scale true [] [] [get patch update]",
	} {
		if !slices.Contains(aggregated, want) {
			t.Errorf("discovery lacks %s", want)
		}
	}
	a.get("/apis", "Accept", aggregatedDiscovery).want(200, "APIGroupDiscoveryList")
	a.get("/version").want(200, `"minor":"37"`)
}

func TestOpenAPI_API2(t *testing.T) {
	a := startAPI(t)
	root := openapi3.NewRoot(a.client.Discovery().OpenAPIV3())
	versions, err := root.GroupVersions()
	must(t, err)
	for _, version := range versions {
		if document, err := root.GVSpec(version); err != nil || len(document.Paths.Paths) == 0 {
			t.Errorf("%s has no paths: %v", version, err)
		}
	}
	a.get("/openapi/v3/apis/apps/v1").want(200, `"name":"fieldValidation"`,
		`"x-kubernetes-patch-merge-key":"name"`, "Number of desired pods")

	document, err := a.client.Discovery().OpenAPISchema()
	must(t, err)
	models, err := proto.NewOpenAPIData(document)
	must(t, err)
	if models.LookupModel("io.k8s.api.apps.v1.Deployment") == nil {
		t.Error("OpenAPI v2 lacks Deployment")
	}
}

func TestProtobuf_API4(t *testing.T) {
	a := startAPI(t)
	config := *a.config
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeProtobuf, runtime.ContentTypeProtobuf
	maps := kubernetes.NewForConfigOrDie(&config).CoreV1().ConfigMaps("default")
	changes, err := maps.Watch(t.Context(), metav1.ListOptions{})
	must(t, err)
	defer changes.Stop()
	_, err = maps.Create(t.Context(),
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "c"}, Data: map[string]string{"k": "v"}},
		metav1.CreateOptions{})
	must(t, err)
	if event := <-changes.ResultChan(); event.Type != watch.Added || event.Object.(*corev1.ConfigMap).Data["k"] != "v" {
		t.Errorf("got the event %v", event)
	}
	if all, err := maps.List(t.Context(), metav1.ListOptions{}); err != nil ||
		len(all.Items) != 1 || all.ResourceVersion == "" {
		t.Errorf("got the list %v, %v", all, err)
	}
	a.get(configMaps, "Accept", runtime.ContentTypeProtobuf).want(200, protobufMagic)
	a.get(configMaps+"/c", "Accept", yamlType).want(200, "\nkind: ConfigMap\n")

	heads, err := metadata.NewForConfigOrDie(a.config).Resource(corev1.SchemeGroupVersion.WithResource("configmaps")).
		List(t.Context(), metav1.ListOptions{})
	if err != nil || len(heads.Items) != 1 || heads.Items[0].Name != "c" {
		t.Errorf("got the metadata %v, %v", heads, err)
	}
}

func TestTable_API5(t *testing.T) {
	a := startAPI(t)
	a.create(pods, scheduledPod)
	a.get(pods, "Accept", tableAccept).want(200, `"kind":"Table"`,
		`"cells":["p","0/1","Pending"`, `"priority":1`, "PartialObjectMetadata").without("app:1")
	a.get(pods+"/p?includeObject=Object", "Accept", tableAccept).want(200, `"kind":"Table"`, "app:1")
	a.get(configMaps, "Accept", tableAccept).want(200, `"rows":[]`)

	next := a.watch(pods+"?watch=1", "Accept", tableAccept)
	next().want(200, `"name":"Ready"`)
	a.do("DELETE "+pods+"/p", "", "").want(200)
	next().want(200, "Terminating").without(`"name":"Ready"`)
}

func TestPaging(t *testing.T) {
	a := startAPI(t)
	for i := range 5 {
		a.create(configMaps, fmt.Sprintf(`{metadata: {name: c%d}}`, i))
	}
	var names []string
	for options := (metav1.ListOptions{Limit: 2}); ; {
		page, err := a.client.CoreV1().ConfigMaps("default").List(t.Context(), options)
		must(t, err)
		for _, item := range page.Items {
			names = append(names, item.Name)
		}
		a.create(configMaps, `{metadata: {generateName: late-}}`)
		options.Continue = page.Continue
		if page.Continue == "" {
			break
		}
	}
	if want := []string{"c0", "c1", "c2", "c3", "c4"}; !slices.Equal(names, want) {
		t.Errorf("got %v, want %v", names, want)
	}
	a.get(configMaps + "?limit=x").want(400)
	a.get(pods+"?fieldSelector=spec.foo=x").want(400, "field label not supported: spec.foo") // API-9
}

// watch returns a function that waits for the next event. At the end of the stream its body is empty.
func (a *testAPI) watch(path string, headers ...string) func() answer {
	response := a.open("GET "+path, "", "", headers...)
	a.t.Cleanup(func() { response.Body.Close() })
	lines := bufio.NewReader(response.Body)
	return func() answer {
		a.t.Helper()
		line, err := lines.ReadString('\n')
		if err != nil && err != io.EOF {
			a.t.Fatal(err)
		}
		return answer{a.t, path, response.StatusCode, response.Header, line}
	}
}

func TestWatch_API7(t *testing.T) {
	a := startAPI(t)
	first := a.create(configMaps, `{metadata: {name: old, labels: {lit: "1"}}}`).resourceVersion()
	all := a.watch(configMaps + "?watch=true&labelSelector=lit")
	later := a.watch(configMaps + "?watch=true&resourceVersion=" + first)
	a.do("PATCH "+configMaps+"/old", mergeType, `{"metadata":{"labels":null}}`).want(200)
	all().want(200, `"type":"ADDED"`)
	all().want(200, `"type":"DELETED"`)
	later().want(200, `"type":"MODIFIED"`)

	for range store.HistoryLength * 2 {
		_, err := a.server.registry.ConfigMaps.Create(&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", GenerateName: "c-"},
		})
		must(t, err)
	}
	event := parsed[metav1.WatchEvent](a.watch(configMaps + "?watch=true&resourceVersion=" + first)().want(200))
	var status metav1.Status
	must(t, json.Unmarshal(event.Object.Raw, &status))
	if event.Type != "ERROR" || !apierrors.IsResourceExpired(apierrors.FromObject(&status)) || status.Code != 410 {
		t.Errorf("got %s %v, want an ERROR with 410", event.Type, status)
	}
}

func TestBookmarks_API8(t *testing.T) {
	a := startAPI(t)
	a.create(configMaps, `{metadata: {name: c}}`)
	const streamed = configMaps + "?watch=true&sendInitialEvents=true&allowWatchBookmarks=true"
	a.get(streamed).want(422, "resourceVersionMatch")
	next := a.watch(streamed + "&resourceVersionMatch=NotOlderThan")
	next().want(200, `"type":"ADDED"`)
	next().want(200, `"type":"BOOKMARK"`, `"k8s.io/initial-events-end":"true"`)

	a.get(configMaps+"?watch=true&timeoutSeconds=1&allowWatchBookmarks=true").want(200, "BOOKMARK")
	a.get(configMaps+"?watch=true&timeoutSeconds=1").want(200, "ADDED").without("BOOKMARK")
}

func TestStoppingEndsWatchesCleanly(t *testing.T) {
	a := startAPI(t)
	next := a.watch(configMaps + "?watch=true")
	a.stop()
	if end := next(); end.body != "" {
		t.Errorf("got %s, want the end of the stream", end.body)
	}
}

func TestWatchersAreLimitedPerUser(t *testing.T) {
	a := startAPI(t)
	var release func()
	for range maxStreamsPerUser {
		var err error
		release, err = a.server.streams.open("greedy")
		must(t, err)
	}
	greedy := a.asUser("greedy", "system:masters")
	greedy.get(configMaps+"?watch=true").want(429, "limit")
	greedy.get(configMaps).want(200)
	a.watch("/api/v1/namespaces?watch=true")().want(200, "ADDED")
	release()
	greedy.watch("/api/v1/namespaces?watch=true")().want(200, "ADDED")
}
