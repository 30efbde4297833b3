package control_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
)

func TestDeletionPolicies(t *testing.T) {
	// Counts are of Deployments, ReplicaSets and pods.
	for policy, want := range map[metav1.DeletionPropagation]struct{ atOnce, atLast []int }{
		metav1.DeletePropagationBackground: {[]int{0, 0, 2}, []int{0, 0, 0}},
		metav1.DeletePropagationForeground: {[]int{1, 1, 2}, []int{0, 0, 0}},
		metav1.DeletePropagationOrphan:     {[]int{0, 1, 2}, []int{0, 1, 2}},
	} {
		t.Run(string(policy), func(t *testing.T) {
			simulate(t, 1, func(c *cluster) {
				counts := func() []int {
					return []int{len(c.Deployments.List(ns)), len(c.ReplicaSets.List(ns)), len(c.Pods.List(ns))}
				}
				c.deploy("replicas: 2,")
				c.stop() // the deletion is found in the store, as after a crash
				remove(c, c.Deployments, "web", policy)
				c.start()
				c.pass(time.Second)
				expect(c, "API-15: at once", counts(), want.atOnce)
				c.pass(stopTime)
				expect(c, "API-15: at last", counts(), want.atLast)
			})
		})
	}
}

func TestOrphansAreAdoptedAgain(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.deploy("replicas: 2,")
		before := names(c.active())
		remove(c, c.Deployments, "web", metav1.DeletePropagationOrphan)
		c.deploy("replicas: 2,")
		expect(c, "pods", names(c.Pods.List(ns)), before)
		expect(c, "condition", c.progress(), "True NewReplicaSetAvailable")
	})
}

func (c *cluster) own(configMap string, owners ...kube.Object) {
	edit(c, c.ConfigMaps, configMap, func(object *corev1.ConfigMap) {
		for _, owner := range owners {
			ref := workload.ControlledBy(owner)[0]
			ref.Controller = nil
			object.OwnerReferences = append(object.OwnerReferences, ref)
		}
	})
}

func (c *cluster) createConfigMaps(names ...string) {
	for _, name := range names {
		c.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}}", name)
	}
}

func TestDependentStaysWhileAnyOwnerDoes(t *testing.T) {
	simulate(t, 0, func(c *cluster) {
		c.createConfigMaps("a", "b", "shared", "unknown-owner")
		c.own("shared", get(c, c.ConfigMaps, "a"), get(c, c.ConfigMaps, "b"))
		edit(c, c.ConfigMaps, "unknown-owner", func(object *corev1.ConfigMap) {
			object.OwnerReferences = []metav1.OwnerReference{
				{APIVersion: "example.com/v1", Kind: "Undefined", Name: "x", UID: "x"},
			}
		})
		remove(c, c.ConfigMaps, "a", metav1.DeletePropagationForeground)
		expect(c, "owners left", len(get(c, c.ConfigMaps, "shared").OwnerReferences), 1)
		remove(c, c.ConfigMaps, "b", metav1.DeletePropagationBackground)
		expect(c, "objects left", names(c.ConfigMaps.List(ns)), []string{"kube-root-ca.crt", "unknown-owner"})
	})
}

func TestForegroundDeletionOfACycleEnds(t *testing.T) {
	simulate(t, 0, func(c *cluster) {
		c.createConfigMaps("a", "b")
		c.own("a", get(c, c.ConfigMaps, "b"))
		c.own("b", get(c, c.ConfigMaps, "a"))
		remove(c, c.ConfigMaps, "a", metav1.DeletePropagationForeground)
		expect(c, "objects left", names(c.ConfigMaps.List(ns)), []string{"kube-root-ca.crt"})
	})
}

func TestCustomResourcesOwnAndAreOwned(t *testing.T) {
	simulate(t, 0, func(c *cluster) {
		c.create(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]`)
		c.createConfigMaps("parent", "child")
		parent := get(c, c.ConfigMaps, "parent")
		c.create("{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, ownerReferences: [{apiVersion: v1, "+
			"kind: ConfigMap, name: parent, uid: %q}]}}", parent.UID)
		c.own("child", c.Dependents(parent.UID)[0].Object)
		remove(c, c.ConfigMaps, "parent", metav1.DeletePropagationBackground)
		expect(c, "API-15", names(c.ConfigMaps.List(ns)), []string{"kube-root-ca.crt"})
	})
}

func TestNamespaceIsFurnishedAndEmptied(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.create("{apiVersion: v1, kind: Namespace, metadata: {name: team}}")
		c.must(c.ServiceAccounts.Delete("team", "default", metav1.DeleteOptions{}))
		c.create(`{apiVersion: v1, kind: Pod, metadata: {name: pod, namespace: team}, spec: {containers: [{name: app, image: v1}]}}`)
		c.create(
			`{apiVersion: v1, kind: Secret, metadata: {name: held, namespace: team, finalizers: [example.com/hold]}}`)
		expect(c, "accounts", names(c.ServiceAccounts.List("team")), []string{"default"})
		expect(c, "root CA", c.ConfigMaps.List("team")[0].Data, map[string]string{"ca.crt": "root CA"})

		remove(c, c.Namespaces, "team", metav1.DeletePropagationBackground)
		expect(c, "a stopping pod keeps its account", len(c.ServiceAccounts.List("team")), 1)
		c.pass(stopTime)
		expect(c, "conditions", each(get(c, c.Namespaces, "team").Status.Conditions,
			func(c corev1.NamespaceCondition) string { return c.Message }), []string{
			"Some resources are remaining: secrets. has 1 resource instances",
			"Some content in the namespace has finalizers remaining: example.com/hold in 1 resource instances",
		})
		c.must(workload.RemoveFinalizer(c.Secrets, c.Secrets.List("team")[0], "example.com/hold"))
		c.pass(0)
		_, exists := c.Namespaces.Get("", "team")
		expect(c, "the namespace exists", exists, false)
	})
}

func TestEventsExpireAnHourAfterTheyLastHappened(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		recorder, node := c.Recorder("test"), get(c, c.Nodes, "node-1")
		recorder.Event(node, corev1.EventTypeNormal, "Test", "once")
		recorder.Event(node, corev1.EventTypeNormal, "Test", "twice")
		c.pass(30 * time.Minute)
		recorder.Event(node, corev1.EventTypeNormal, "Test", "twice")
		c.pass(30*time.Minute - time.Second)
		expect(c, "EVENT-3: before", c.events("Test"), []string{"once", "twice"})
		c.pass(time.Second)
		expect(c, "EVENT-3: after", c.events("Test"), []string{"twice"})
		c.pass(30 * time.Minute)
		expect(c, "EVENT-3: at last", c.events("Test"), nil)
	})
}

func TestTheOldestEventsGoWhenThereAreTooMany(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		node := get(c, c.Nodes, "node-1")
		c.Recorder("test").Event(node, corev1.EventTypeNormal, "Test", "old")
		c.pass(time.Minute)
		for range 5000 {
			_, err := c.Events.Create(&corev1.Event{
				ObjectMeta:     metav1.ObjectMeta{Namespace: ns, GenerateName: "flood-"},
				InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: ns, Name: "web"},
			})
			c.must(err)
		}
		c.pass(time.Second)
		expect(c, "the oldest", c.events("Test"), nil)
		if left := len(c.Events.List("")); left < 4500 || left > 5000 {
			t.Errorf("%d events are left", left)
		}
	})
}

func TestBudgetStatusFollowsPodsAndScale(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.create("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {minAvailable: " +
			"50%%, selector: {matchLabels: {app: web}}}}")
		status := func() []int32 {
			s := get(c, c.PodDisruptionBudgets, "web").Status
			return []int32{s.ExpectedPods, s.DesiredHealthy, s.CurrentHealthy, s.DisruptionsAllowed}
		}
		c.deploy("replicas: 3,")
		expect(c, "PDB-2", status(), []int32{3, 2, 3, 1})
		c.must(c.Evict(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: c.active()[0].Name}}))
		c.pass(0)
		expect(c, "PDB-3", status(), []int32{3, 2, 2, 0})
		c.scale(7)
		expect(c, "PDB-1", status(), []int32{7, 4, 2, 0})
	})
}

func TestIdleClusterWritesNothing(t *testing.T) {
	simulate(t, 2, func(c *cluster) {
		c.create(webService, "")
		c.createWorkload("StatefulSet", "store", "replicas: 2, "+claimTemplate, "")
		c.createWorkload("DaemonSet", "agent", "", "")
		c.createPod("unschedulable", "other", "nodeSelector: {disk: none},")
		c.createJob("", "Never")
		c.deploy("replicas: 3,")
		c.pass(2 * time.Hour)

		var written []string
		defer c.OnAnyChange(func(kind *kube.Kind, _, _ kube.Object) { written = append(written, kind.Kind) })()
		written = nil
		c.restart()
		c.pass(24 * time.Hour)
		expect(c, "writes", written, nil)
	})
}
