//go:build linux

package parity

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

const (
	plainMap    = `{metadata: {name: c}, data: {a: b}}`
	definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
)

// watching opens a watch, and returns a function that gives its next event.
func (s *Space) watching(place string, headers ...string) (next func() reply) {
	s.Helper()
	response, err := s.send(fmt.Sprintf("GET %s&watch=true&timeoutSeconds=%.0f", place, patience.Seconds()),
		nil, headers...)
	s.Must(err)
	s.Cleanup(func() { response.Body.Close() })
	Equal(s, "the watch's status", response.StatusCode, http.StatusOK)
	decoder := json.NewDecoder(response.Body)
	return func() reply {
		s.Helper()
		var event json.RawMessage
		s.Must(decoder.Decode(&event))
		return reply{space: s, request: "the watch of " + place, body: event}
	}
}

const watchEvent = "{.type} {.object.metadata.name}"

var _ = group("api protocol",
	Case{Name: "discovery gives short names, categories, verbs and subresources", Covers: "API-1", Run: func(s *Space) {
		s.get("/version").has("{.major}", "1")
		s.get("/api").has("{.versions[*]}", "v1")
		s.get("/api/v1").
			has(`{.resources[?(@.name=="pods")].shortNames[*]} {.resources[?(@.name=="pods")].categories[*]}`,
				"po all").
			has(`{.resources[?(@.name=="pods")].verbs[*]}`,
				"create delete deletecollection get list patch update watch").
			has(`{.resources[?(@.name=="pods/eviction")]['group','version','kind']}`, "policy v1 Eviction")
		s.call("GET /apis", "", "Accept",
			"application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList").is(http.StatusOK).
			has(`{.items[?(@.metadata.name=="apps")].versions[0].resources[?(@.resource=="deployments")].subresources[*].subresource}`, "scale status")
	}},
	Case{Name: "OpenAPI says that the server checks fields", Covers: "API-2", Run: func(s *Space) {
		type operation struct {
			Kind       metav1.GroupVersionKind `json:"x-kubernetes-group-version-kind"`
			Parameters []struct{ Name string }
		}
		document := decoded[struct {
			Paths map[string]struct{ Patch operation }
		}](s.get(s.get("/openapi/v3").pick("{.paths.apis/apps/v1.serverRelativeURL}")))
		patch := document.Paths["/apis/apps/v1/namespaces/{namespace}/deployments/{name}"].Patch
		s.Match("the patch operation", fmt.Sprint(patch), `apps/v1, Kind=Deployment .*\{fieldValidation\}`)
	}},
	Case{Name: "an unknown field is dropped with a warning, or refused", Covers: "API-3", Run: func(s *Space) {
		const stray = `{metadata: {name: c}, foo: bar}`
		s.call("POST configmaps?fieldValidation=Strict", stray).is(http.StatusBadRequest,
			`strict decoding error: unknown field "foo"`)
		Equal(s, "the warning", s.create("configmaps", stray).has("{.foo}", "").header.Get("Warning"),
			`299 - "unknown field \"foo\""`)
		s.call("PATCH configmaps/c?fieldValidation=Strict", stray).is(http.StatusUnprocessableEntity,
			`strict decoding error: unknown field "foo"`)
		Equal(s, "the warning when ignoring",
			s.merge("configmaps/c?fieldValidation=Ignore", stray).header.Get("Warning"), "")
	}},
	Case{Name: "protobuf is read and written", Covers: "API-4", Run: func(s *Space) {
		s.kubectlSays("create deployment web --image=app:1 --replicas=0", true, "deployment.apps/web created")
		s.create("configmaps", plainMap)
		binary := s.call("GET configmaps/c", "", "Accept", runtime.ContentTypeProtobuf).is(http.StatusOK).body
		s.Match("the encoding", string(binary[:4]), "^k8s\x00$")
		s.callRaw("PUT configmaps/c", binary, "Content-Type", runtime.ContentTypeProtobuf,
			"Accept", "application/json").is(http.StatusOK).has("{.data.a}", "b")
	}},
	Case{Name: "tables have Kubernetes' columns", Covers: "API-5", Run: func(s *Space) {
		for resource, columns := range map[string]string{
			"pods":                     "Name Ready Status Restarts Age | IP Node Nominated Node Readiness Gates",
			"deployments":              "Name Ready Up-to-date Available Age | Containers Images Selector",
			"replicasets":              "Name Desired Current Ready Age | Containers Images Selector",
			"statefulsets":             "Name Ready Age | Containers Images",
			"jobs":                     "Name Status Completions Duration Age | Containers Images Selector",
			"services":                 "Name Type Cluster-IP External-IP Port(s) Age | Selector",
			"poddisruptionbudgets":     "Name Min Available Max Unavailable Allowed Disruptions Age | ",
			"horizontalpodautoscalers": "Name Reference Targets MinPods MaxPods Replicas Age | ",
		} {
			s.call("GET "+resource, "",
				"Accept", asTable).
				has("{.columnDefinitions[?(@.priority==0.0)].name} | {.columnDefinitions[?(@.priority==1.0)].name}",
					columns)
		}
	}},
	Case{Name: "a table's rows hold metadata, and a watch names the columns once", Covers: "API-5",
		Run: func(s *Space) {
			next := s.watching("configmaps?fieldSelector=metadata.name=c&resourceVersion=0", "Accept", asTable)
			s.create("configmaps", plainMap)
			next().has("{.object.columnDefinitions[*].name}", "Name Data Age")
			s.merge("configmaps/c", `{data: {c: d}}`)
			next().has("{.object.columnDefinitions[*].name}{.object.rows[0].cells[1]}", "2")
			s.call("GET configmaps/c", "", "Accept", asTable).has("{.rows[*].object.kind}", "PartialObjectMetadata")
			s.call("GET configmaps/c?includeObject=Object", "", "Accept", asTable).has("{.rows[*].object.data.a}", "b")
		}},
	Case{Name: "errors are Status objects", Covers: "API-6", Run: func(s *Space) {
		s.call("GET pods/x", "").is(http.StatusNotFound,
			`pods "x" not found`).has("{.kind} {.reason} {.details.kind} {.details.name}", "Status NotFound pods x")
		first := s.create("configmaps", plainMap)
		s.call("POST configmaps", plainMap).is(http.StatusConflict, `configmaps "c" already exists`).has("{.reason}",
			"AlreadyExists")
		s.merge("configmaps/c", `{data: {a: changed}}`)
		s.callRaw("PUT configmaps/c", first.body).is(http.StatusConflict,
			"the object has been modified").has("{.reason}", "Conflict")
		s.call("POST configmaps", `{metadata: {name: Bad}, data: {"a b": c}}`).is(http.StatusUnprocessableEntity).
			has("{.reason} {.details.causes[*].field}", "Invalid metadata.name data[a b]")
	}},
	Case{Name: "a write that changes nothing is no change", Covers: "API-6 API-7", Run: func(s *Space) {
		version := s.create("configmaps", plainMap).pick("{.metadata.resourceVersion}")
		next := s.watching("configmaps?resourceVersion=" + version)
		s.merge("configmaps/c", plainMap).has("{.metadata.resourceVersion}", version)
		s.remove("configmaps/c")
		next().has(watchEvent, "DELETED c")
	}},
	Case{Name: "entering and leaving a watch's selector is ADDED and DELETED", Covers: "API-7", Run: func(s *Space) {
		s.create("configmaps", `{metadata: {name: first, labels: {set: a}}}`)
		next := s.watching("configmaps?labelSelector=set=a&resourceVersion=0")
		next().has(watchEvent, "ADDED first")
		s.create("configmaps", plainMap)
		for _, set := range []string{"a", "b"} {
			s.merge("configmaps/c", `{metadata: {labels: {set: `+set+`}}}`)
		}
		next().has(watchEvent, "ADDED c")
		next().has(watchEvent, "DELETED c")
	}},
	Case{Name: "a watch from too old a version ends with 410", Covers: "API-7", Run: func(s *Space) {
		// Kubernetes forgets all that came before a kind was defined, and evenkeel all but a kind's latest changes.
		group := s.Namespace + ".example.com"
		definition, notes := definitions+"/notes."+group, "/apis/"+group+"/v1/namespaces/"+s.Namespace+"/notes"
		s.create(definitions,
			`{metadata: {name: notes.`+group+`}, spec: {group: `+group+`, scope: Namespaced, names: {kind: Note, plural: notes},
			versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`)
		defer s.remove(definition)
		s.Until("the kind to be served", func() error {
			if answer := s.call("GET "+notes, ""); answer.code != http.StatusOK {
				return fmt.Errorf("%s", answer.body)
			}
			return nil
		})
		s.create(notes, `{apiVersion: `+group+`/v1, kind: Note, metadata: {name: first}}`)
		for round := range 20 {
			if s.watching(notes+"?resourceVersion=1")().
				pick("{.type} {.object.code} {.object.reason}") == "ERROR 410 Expired" {
				return
			}
			var writers sync.WaitGroup
			for writer := range 16 {
				writers.Go(func() {
					for i := range 16 {
						patch := fmt.Appendf(nil, `{"metadata": {"labels": {"write": "%d-%d-%d"}}}`, round, writer, i)
						if response, err := s.send("PATCH "+notes+"/first", patch); err == nil {
							_, _ = io.Copy(io.Discard, response.Body) // so that the connection is used again
							response.Body.Close()
						}
					}
				})
			}
			writers.Wait()
		}
		s.Error("the first version never expired")
	}},
	Case{Name: "initial events need NotOlderThan", Covers: "API-8", Run: func(s *Space) {
		s.call("GET configmaps?watch=true&sendInitialEvents=true", "").is(http.StatusUnprocessableEntity,
			"resourceVersionMatch")
	}},
	Case{Name: "a streamed list ends with a bookmark", Covers: "API-8", Needs: StreamedLists, Run: func(s *Space) {
		s.create("secrets", `{metadata: {name: a}}`)
		next := s.watching("secrets?sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true")
		next().has(watchEvent, "ADDED a")
		next().has(`{.type} {.object.metadata.annotations.k8s\.io/initial-events-end}`, "BOOKMARK true")
	}},
	Case{Name: "field selectors", Covers: "API-9", Run: func(s *Space) {
		s.puppet("a", "web")
		s.puppet("b", "web")
		s.poseReady("b")
		for selector, want := range map[string]string{
			"metadata.name=a":          "a",
			"status.phase!=Pending":    "b",
			"spec.nodeName=":           "a b",
			"metadata.namespace=other": "",
		} {
			s.get("pods?fieldSelector="+selector).has(itemNames, want)
		}
		s.call("GET pods?fieldSelector=spec.foo=a", "").is(http.StatusBadRequest, "field label not supported: spec.foo")
		s.workload("ReplicaSet", "other", "", puppetSpec)
		s.reaches("events?fieldSelector=involvedObject.kind=ReplicaSet,involvedObject.name=other",
			"{.items[*].reason}", "SuccessfulCreate")
	}},
	Case{Name: "the pages of a list show one moment", Covers: "API-7", Run: func(s *Space) {
		for _, name := range strings.Fields("a b c") {
			s.create("secrets", `{metadata: {name: `+name+`}}`)
		}
		first := s.get("secrets?limit=2").has(itemNames+" {.metadata.remainingItemCount}", "a b 1")
		s.remove("secrets/c")
		s.create("secrets", `{metadata: {name: d}}`)
		s.get("secrets?limit=2&continue="+first.pick("{.metadata.continue}")).has(itemNames+"{.metadata.continue}", "c")
	}},
	Case{Name: "releases are listed by label, and rights can be asked about", Covers: "API-16", Run: func(s *Space) {
		s.create("secrets",
			`{metadata: {name: sh.helm.release.v1.shop.v1, labels: {owner: helm, name: shop}}, type: helm.sh/release.v1, stringData: {release: x}}`)
		s.get("secrets?labelSelector=owner=helm,name+in+(shop,other)&fieldSelector=type=helm.sh/release.v1").
			has("{.items[*].data.release}", "eA==")
		const reviews, review = "POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews", `{spec: {resourceAttributes: {verb: list, resource: secrets}}}`
		s.call(reviews, review).is(http.StatusCreated).has("{.status.allowed}", "true")
		account := "system:serviceaccount:" + s.Namespace + ":default"
		s.call(reviews, review, "Impersonate-User", account).is(http.StatusCreated).has("{.status.allowed}", "false")
		s.call("GET secrets", "", "Impersonate-User", account).
			is(http.StatusForbidden,
				fmt.Sprintf(`secrets is forbidden: User %q cannot list resource "secrets" in API group "" in the namespace %q`, account, s.Namespace))
	}},
	Case{Name: "exec works over WebSocket and SPDY", Covers: "API-17", Run: func(s *Space) {
		s.Pod("p", `{containers: [{name: app}]}`, polite)
		s.AwaitReady("p")
		Equal(s, "the output over SPDY", s.Exec("p", "", "echo out; echo err >&2"), "out\nerr\n")
		s.kubectlSays("exec p -v=6 -- false", false,
			`verb="GET" url="[^"]*/exec\?[^\n]*101 Switching Protocols.*command terminated with exit code 1`)
	}},
)
