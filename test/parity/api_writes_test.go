//go:build linux

package parity

import (
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

func (s *Space) patchAs(kind types.PatchType, place, patch string) reply {
	s.Helper()
	return s.call("PATCH "+place, patch, "Content-Type", string(kind))
}

func (s *Space) applyMap(query, data string) reply {
	s.Helper()
	return s.patchAs(types.ApplyYAMLPatchType, "configmaps/c?"+query,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: `+data+`}`)
}

// ownerOfAPod makes the ReplicaSet web, and returns the place of its pod.
func (s *Space) ownerOfAPod() string {
	s.Helper()
	s.workload("ReplicaSet", "web", "", puppetSpec)
	pod := "pods/" + s.activePods("app=web", 1)[0]
	linger() // Kubernetes' collector must have seen the pod before its owner goes
	return pod
}

const generationOf = "{.metadata.generation}"

var _ = group("api writes",
	Case{Name: "JSON and merge patches", Covers: "API-10", Run: func(s *Space) {
		s.create("configmaps", plainMap)
		s.patchAs(types.JSONPatchType, "configmaps/c", `[{op: move, from: /data/a, path: /data/z}]`).is(http.StatusOK).
			has("{.data}", `{"z":"b"}`)
		s.patchAs(types.JSONPatchType, "configmaps/c",
			`[{op: test, path: /data/z, value: other}]`).is(http.StatusUnprocessableEntity)
		s.merge("configmaps/c", `{data: {z: null, k: v}}`).has("{.data}", `{"k":"v"}`)
		s.patchAs("application/json", "configmaps/c", `{}`).is(http.StatusUnsupportedMediaType)
	}},
	Case{Name: "a strategic patch merges lists by key and obeys directives", Covers: "API-10", Run: func(s *Space) {
		s.workload("Deployment", "web", "replicas: 0", puppetSpec)
		for _, step := range [][2]string{
			{`containers: [{name: side, image: side}]`, "side app"},
			{`$setElementOrder/containers: [{name: app}, {name: side}]`, "app side"},
			{`containers: [{name: app, $patch: delete}]`, "side"},
		} {
			s.patchAs(types.StrategicMergePatchType, webDeployment, `{spec: {template: {spec: {`+step[0]+`}}}}`).
				is(http.StatusOK).has("{.spec.template.spec.containers[*].name}", step[1])
		}
		s.patchAs(types.StrategicMergePatchType, webDeployment,
			`{spec: {strategy: {$retainKeys: [type], type: Recreate}}}`).is(http.StatusOK).has("{.spec.strategy}",
			`{"type":"Recreate"}`)
	}},
	Case{Name: "every write can be a dry run", Covers: "API-10", Run: func(s *Space) {
		s.create("configmaps?dryRun=All", plainMap)
		s.applyMap("fieldManager=a&dryRun=All", "{}").is(http.StatusCreated)
		s.create("configmaps", plainMap)
		s.merge("configmaps/c?dryRun=All", `{data: {a: patched}}`).has("{.data.a}", "patched")
		s.call("PUT configmaps/c?dryRun=All", `{metadata: {name: c}}`).is(http.StatusOK).has("{.data}", "")
		s.remove("configmaps/c?dryRun=All")
		s.get("configmaps/c").has("{.data.a}", "b")
	}},
	Case{Name: "apply creates, and removes what only its manager owned", Covers: "API-11", Run: func(s *Space) {
		s.applyMap("", "{}").is(http.StatusUnprocessableEntity,
			"fieldManager: Required value: is required for apply patch")
		s.applyMap("fieldManager=a", "{own: v, shared: v}").is(http.StatusCreated)
		s.applyMap("fieldManager=b", "{shared: v}").is(http.StatusOK)
		s.applyMap("fieldManager=a", "{}").is(http.StatusOK).has("{.data}", `{"shared":"v"}`)
	}},
	Case{Name: "applying another manager's field is a conflict", Covers: "API-11", Run: func(s *Space) {
		s.applyMap("fieldManager=a", "{key: one}").is(http.StatusCreated)
		s.applyMap("fieldManager=b", "{key: two}").is(http.StatusConflict,
			`Apply failed with 1 conflict: conflict with "a": .data.key`)
		s.applyMap("fieldManager=b&force=true", "{key: two}").is(http.StatusOK).
			has("{.data.key} {.metadata.managedFields[*].manager}", "two b")
	}},
	Case{Name: "generation counts changes of the spec, and the start of a deletion", Covers: "API-12",
		Run: func(s *Space) {
			s.workload("Deployment", "web", "paused: true", puppetSpec)
			s.merge(webDeployment, `{metadata: {labels: {a: b}}}`).has(generationOf, "1")
			s.merge(webDeployment, `{spec: {replicas: 2}}`).has(generationOf, "2")
			s.merge(webDeployment, `{metadata: {annotations: {a: b}}}`).has(generationOf, "3")
			defer s.hold(webDeployment)()
			s.remove(webDeployment).has(generationOf, "4")
			s.puppet("p", "p")
			s.merge("pods/p", `{metadata: {annotations: {a: b}}}`).has(generationOf, "1")
			s.merge("pods/p", `{spec: {activeDeadlineSeconds: 500}}`).has(generationOf, "2")
		}},
	Case{Name: "status and spec are written apart", Covers: "API-12", Run: func(s *Space) {
		const both, shown = `{spec: {activeDeadlineSeconds: 500}, status: {message: written}}`, "{.spec.activeDeadlineSeconds}|{.status.message}"
		s.puppet("a", "p")
		s.merge("pods/a", both).has(shown, "500|")
		s.puppet("b", "p")
		s.merge("pods/b/status", both).has(shown+" "+generationOf, "|written 1")
	}},
	Case{Name: "a repeated delete can only shorten the grace", Covers: "API-13", Run: func(s *Space) {
		s.Pod("p", `{containers: [{name: app}]}`, untilTold)
		s.started("p", "app")
		first := decoded[corev1.Pod](s.remove("pods/p?gracePeriodSeconds=600").
			has("{.metadata.deletionGracePeriodSeconds}", "600"))
		s.remove("pods/p?gracePeriodSeconds=900").has("{.metadata.deletionGracePeriodSeconds}", "600")
		linger()
		shortened := decoded[corev1.Pod](s.remove("pods/p?gracePeriodSeconds=500").
			has("{.metadata.deletionGracePeriodSeconds}", "500"))
		Equal(s, "the deadline's move", first.DeletionTimestamp.Sub(shortened.DeletionTimestamp.Time), 100*time.Second)
		s.quit("p")
	}},
	Case{Name: "a pod without a node goes at once", Covers: "API-13", Run: func(s *Space) {
		s.puppet("p", "p")
		s.call("DELETE pods/p", `{preconditions: {uid: another}}`).is(http.StatusConflict)
		s.remove("pods/p")
		s.call("GET pods/p", "").is(http.StatusNotFound)
	}},
	Case{Name: "a finalizer holds an object, and none can be added then", Covers: "API-14", Run: func(s *Space) {
		s.create("configmaps", plainMap)
		release := s.hold("configmaps/c")
		s.remove("configmaps/c")
		s.call("PATCH configmaps/c", `{metadata: {finalizers: [example.com/hold, example.com/late]}}`).
			is(http.StatusUnprocessableEntity, "no new finalizers can be added if the object is being deleted")
		release()
		s.call("GET configmaps/c", "").is(http.StatusNotFound)
	}},
	Case{Name: "a finalizer does not keep containers running", Covers: "API-14", Run: func(s *Space) {
		s.Pod("p", `{containers: [{name: app}]}`, polite)
		s.started("p", "app")
		release := s.hold("pods/p")
		s.Delete("p")
		s.settlesAt("pods/p", "{.status.phase}", "Succeeded")
		release()
		s.AwaitGone("p")
	}},
	Case{Name: "background deletion removes the owner first", Covers: "API-15", Run: func(s *Space) {
		pod := s.ownerOfAPod()
		release := s.hold(pod)
		s.remove(webSet)
		s.call("GET "+webSet, "").is(http.StatusNotFound)
		release()
		s.vanishes(pod)
	}},
	Case{Name: "foreground deletion removes the owner last", Covers: "API-15", Run: func(s *Space) {
		pod := s.ownerOfAPod()
		release := s.hold(pod)
		s.remove(webSet + "?propagationPolicy=Foreground")
		s.AwaitShown(pod[len("pods/"):], "Terminating")
		s.settlesAt(webSet, "{.metadata.finalizers[*]}", "foregroundDeletion")
		release()
		s.vanishes(webSet)
	}},
	Case{Name: "orphans lose their owner and stay", Covers: "API-15", Run: func(s *Space) {
		pod := s.ownerOfAPod()
		s.remove(webSet + "?propagationPolicy=Orphan")
		s.vanishes(webSet)
		s.settlesAt(pod, "{.kind}{.metadata.ownerReferences}{.metadata.deletionTimestamp}", "Pod")
	}},
	Case{Name: "a Job's pods are orphaned by default", Covers: "API-15", Run: func(s *Space) {
		s.job(jobPuppet)
		pod := "pods/" + s.activePods(jobPods, 1)[0]
		linger()
		s.remove(workJob)
		s.vanishes(workJob)
		s.settlesAt(pod, "{.kind}{.metadata.ownerReferences}{.metadata.deletionTimestamp}", "Pod")
	}},
	Case{Name: "a deleted namespace takes nothing new", Covers: "API-14", Run: func(s *Space) {
		s.create("configmaps", plainMap)
		defer s.hold("configmaps/c")()
		s.remove("/api/v1/namespaces/"+s.Namespace).has("{.status.phase}", "Terminating")
		s.Until("a refusal", func() error {
			cause := s.call("POST secrets?dryRun=All",
				`{metadata: {name: late}}`).pick("{.code} {.details.causes[*].reason}")
			if cause != "403 NamespaceTerminating" {
				return fmt.Errorf("got %q", cause)
			}
			return nil
		})
	}},
)
