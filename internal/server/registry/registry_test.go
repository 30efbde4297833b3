package registry

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"
)

const ns = metav1.NamespaceDefault

var webLabels = map[string]string{"app": "web"}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func parse[T any](text string) *T {
	var object T
	return must(&object, yaml.UnmarshalStrict([]byte(text), &object))
}

func newPod(name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: name, Labels: webLabels},
		Spec:       corev1.PodSpec{NodeName: "node-1", Containers: []corev1.Container{{Name: "app", Image: "app:1"}}},
	}
}

func newDeployment(replicas int32) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "web"}, Spec: appsv1.DeploymentSpec{
		Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: webLabels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: webLabels}, Spec: newPod("").Spec},
	}}
}

func onDisk(t *testing.T, path string) *Registry {
	r := must(Open(path, slog.New(slog.DiscardHandler)))
	t.Cleanup(func() { r.Close() })
	return r
}

func TestObjectsAreWholeAfterReopening(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // whole seconds, as the encoding keeps them
		path := filepath.Join(t.TempDir(), "store.db")
		r := onDisk(t, path)
		pod := must(r.Pods.Create(newPod("web")))
		r.Close()
		r = onDisk(t, path)
		found := r.Pods.Select(ns, labels.SelectorFromSet(webLabels))
		if len(found) != 1 || !equality.Semantic.DeepEqual(found[0], pod) || len(r.PodsOn("node-1")) != 1 {
			t.Errorf("got %v, want %v", found, pod)
		}
	})
}

func TestGenerationAndStatusAreKeptApart_API6_API12(t *testing.T) {
	r := InMemory()
	given := newDeployment(1)
	given.Status.Replicas = 9
	last := must(r.Deployments.Create(given))
	type update = func(string, string, func(*appsv1.Deployment) error) (*appsv1.Deployment, error)
	for _, step := range []struct {
		name       string
		through    update
		change     func(*appsv1.Deployment)
		stored     bool
		generation int64
	}{
		{"nothing", r.Deployments.Update, func(*appsv1.Deployment) {}, false, 1},
		{
			"status through the object", r.Deployments.Update,
			func(d *appsv1.Deployment) { d.Status.Replicas = 5 }, false, 1,
		},
		{
			"spec through status", r.Deployments.UpdateStatus,
			func(d *appsv1.Deployment) { *d.Spec.Replicas = 5 }, false, 1,
		},
		{"status", r.Deployments.UpdateStatus, func(d *appsv1.Deployment) { d.Status.Replicas = 9 }, true, 1},
		{"a label", r.Deployments.Update, func(d *appsv1.Deployment) { d.Labels = webLabels }, true, 1},
		{"an annotation", r.Deployments.Update, func(d *appsv1.Deployment) { d.Annotations = webLabels }, true, 2},
		{"spec", r.Deployments.Update, func(d *appsv1.Deployment) { *d.Spec.Replicas = 5 }, true, 3},
	} {
		next := must(step.through(ns, "web", func(d *appsv1.Deployment) error { step.change(d); return nil }))
		if stored := next.ResourceVersion != last.ResourceVersion; stored != step.stored ||
			next.Generation != step.generation {
			t.Errorf("%s: stored %v, generation %d", step.name, stored, next.Generation)
		}
		last = next
	}
	_, err := r.Deployments.Update(ns, "web", func(d *appsv1.Deployment) error { d.ResourceVersion = "2"; return nil })
	if !apierrors.IsConflict(err) {
		t.Errorf("a stale resourceVersion gave %v", err)
	}
}

func TestConcurrentUpdatesAreAllKept(t *testing.T) {
	r := onDisk(t, filepath.Join(t.TempDir(), "store.db"))
	must(r.Deployments.Create(newDeployment(0)))
	var group sync.WaitGroup
	for range 32 {
		group.Go(func() {
			must(r.Deployments.Update(ns, "web", func(d *appsv1.Deployment) error { *d.Spec.Replicas++; return nil }))
		})
	}
	group.Wait()
	if d, _ := r.Deployments.Get(ns, "web"); *d.Spec.Replicas != 32 {
		t.Errorf("got %d replicas", *d.Spec.Replicas)
	}
}

func TestRepeatedDeletesOnlyShortenTheGrace_API13_API14(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, start := InMemory(), time.Now()
		pod := newPod("web")
		pod.Finalizers = []string{"example.com/hold"}
		must(r.Pods.Create(pod))
		for _, step := range []struct{ ask, want int64 }{{60, 60}, {90, 60}, {10, 10}, {0, 0}} {
			if err := r.Pods.Delete(ns, "web", metav1.DeleteOptions{GracePeriodSeconds: &step.ask}); err != nil {
				t.Fatal(err)
			}
			pod, _ := r.Pods.Get(ns, "web")
			if *pod.DeletionGracePeriodSeconds != step.want ||
				pod.DeletionTimestamp.Sub(start) != time.Duration(step.want)*time.Second || pod.Generation != 2 {
				t.Errorf("asked for %d: got %+v", step.ask, pod.ObjectMeta)
			}
			time.Sleep(time.Second)
		}
		must(r.Pods.Update(ns, "web", func(p *corev1.Pod) error { p.Finalizers = nil; return nil }))
		if _, ok := r.Pods.Get(ns, "web"); ok {
			t.Error("the pod outlived its last finalizer")
		}
	})
}

func TestATerminatingNamespaceTakesNothingNew(t *testing.T) {
	r := InMemory()
	pod := newPod("web")
	pod.Namespace = "shop"
	if _, err := r.Pods.Create(pod); !apierrors.IsNotFound(err) {
		t.Errorf("before the namespace: %v", err)
	}
	must(r.Namespaces.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}))
	must(0, r.Namespaces.Delete("", "shop", metav1.DeleteOptions{}))
	if _, err := r.Pods.Create(pod); !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		t.Errorf("while it terminates: %v", err)
	}
	must(0, r.FinalizeNamespace("shop"))
	if _, ok := r.Namespaces.Get("", "shop"); ok {
		t.Error("the namespace stayed")
	}
}

func TestServicesKeepAndNeverShareAllocations(t *testing.T) {
	r := InMemory()
	service := func(name, extra string) *corev1.Service {
		return parse[corev1.Service](
			`{metadata: {namespace: default, name: ` + name + `}, spec: {type: NodePort, ` + extra + `}}`)
	}
	first := must(r.Services.Create(service("a", `ports: [{port: 80}]`)))
	for _, clash := range []string{
		fmt.Sprintf(`ports: [{port: 80, nodePort: %d}]`, first.Spec.Ports[0].NodePort),
		fmt.Sprintf(`ports: [{port: 80}], clusterIP: %s`, first.Spec.ClusterIP),
	} {
		_, err := r.Services.Create(service("b", clash))
		if !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), "already allocated") {
			t.Errorf("%s: got %v", clash, err)
		}
	}
	replaced := must(r.Services.Update(ns, "a", func(s *corev1.Service) error {
		s.Spec = service("a", `ports: [{port: 80}]`).Spec
		return nil
	}))
	if replaced.ResourceVersion != first.ResourceVersion {
		t.Errorf("replacing it with its manifest changed it to %+v", replaced.Spec)
	}
	must(r.Services.Update(ns, "a", func(s *corev1.Service) error {
		s.Spec.Type = corev1.ServiceTypeClusterIP
		return nil
	}))
	must(r.Services.Create(service("b",
		fmt.Sprintf(`ports: [{port: 80, nodePort: %d}]`, first.Spec.Ports[0].NodePort))))
}

func TestNodePortsOfALoadBalancer(t *testing.T) {
	r := onDisk(t, filepath.Join(t.TempDir(), "store.db"))
	written := func(policy string) *corev1.Service {
		return parse[corev1.Service](`{metadata: {namespace: default, name: dns}, spec: {type: LoadBalancer, externalTrafficPolicy: ` + policy + `,
			ports: [{name: tcp, port: 53}, {name: udp, port: 53, protocol: UDP}, {name: metrics, port: 80}]}}`)
	}
	replace := func(policy string) corev1.ServiceSpec {
		return must(r.Services.Update(ns, "dns",
			func(s *corev1.Service) error { s.Spec = written(policy).Spec; return nil })).Spec
	}
	first := must(r.Services.Create(written("Local"))).Spec
	if p := first.Ports; p[0].NodePort != p[1].NodePort || len(nodePortsOf(&corev1.Service{Spec: first})) != 3 {
		t.Errorf("got %v and the health check on %d, want one port for both 53s and one each for the others",
			p, first.HealthCheckNodePort)
	}
	if again := replace("Local"); !equality.Semantic.DeepEqual(again, first) {
		t.Errorf("the same manifest changed %v to %v", first, again)
	}
	rival := parse[corev1.Service](fmt.Sprintf(`{metadata: {namespace: default, name: rival}, spec: {type: NodePort, ports: [{port: 1, nodePort: %d}]}}`, first.HealthCheckNodePort))
	if _, err := r.Services.Create(rival.DeepCopy()); !apierrors.IsInvalid(err) {
		t.Errorf("taking the health check's port gave %v", err)
	}
	if port := replace("Cluster").HealthCheckNodePort; port != 0 {
		t.Errorf("the health check keeps port %d", port)
	}
	must(r.Services.Create(rival))
}

// withBudget runs a Deployment's pods under a budget; the first ready of them are Ready.
func withBudget(r *Registry, replicas, ready int, spec policyv1.PodDisruptionBudgetSpec) *policyv1.PodDisruptionBudget {
	owner := must(r.Deployments.Create(newDeployment(int32(replicas))))
	for i := range replicas {
		pod := newPod(fmt.Sprint("web-", i))
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())}
		must(r.Pods.Create(pod))
		must(r.Pods.UpdateStatus(ns, pod.Name, func(p *corev1.Pod) error {
			p.Status.Phase = corev1.PodRunning
			if i < ready {
				p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
			}
			return nil
		}))
	}
	spec.Selector = owner.Spec.Selector
	return must(r.PodDisruptionBudgets.Create(&policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "web"}, Spec: spec,
	}))
}

func evict(r *Registry, i int) error {
	return r.Evict(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: fmt.Sprint("web-", i)}})
}

func TestRacingEvictionsSpendExactlyTheAllowance_PDB2_PDB6(t *testing.T) {
	for _, tt := range []struct {
		spec              string
		replicas, allowed int
	}{
		{`minAvailable: 2`, 2, 0}, {`minAvailable: 50%`, 3, 1}, {`minAvailable: 80%`, 4, 0},
		{`maxUnavailable: 30%`, 1, 1}, {`maxUnavailable: 50%`, 7, 4}, {`maxUnavailable: 1`, 16, 1},
	} {
		r := onDisk(t, filepath.Join(t.TempDir(), "store.db"))
		budget := withBudget(r, tt.replicas, tt.replicas, *parse[policyv1.PodDisruptionBudgetSpec](tt.spec))
		promised := r.BudgetStatus(budget).Status.DisruptionsAllowed
		var evicted atomic.Int32
		var group sync.WaitGroup
		for i := range tt.replicas {
			group.Go(func() {
				if err := evict(r, i); err == nil {
					evicted.Add(1)
				} else if !apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause) {
					t.Error(err)
				}
			})
		}
		group.Wait()
		if int(promised) != tt.allowed || int(evicted.Load()) != tt.allowed {
			t.Errorf("%s of %d: promised %d, evicted %d, want %d",
				tt.spec, tt.replicas, promised, evicted.Load(), tt.allowed)
		}
	}
}

func TestEvictingAnUnreadyPod_PDB8(t *testing.T) {
	for _, tt := range []struct {
		ready   int
		policy  policyv1.UnhealthyPodEvictionPolicyType
		allowed bool
	}{{2, policyv1.IfHealthyBudget, true}, {1, policyv1.IfHealthyBudget, false}, {1, policyv1.AlwaysAllow, true}} {
		r := InMemory()
		withBudget(r, 3, tt.ready, policyv1.PodDisruptionBudgetSpec{
			MinAvailable: new(intstr.FromInt32(2)), UnhealthyPodEvictionPolicy: &tt.policy,
		})
		if err := evict(r, 2); (err == nil) != tt.allowed {
			t.Errorf("%+v: got %v", tt, err)
		}
	}
}

func TestEvictingAgainWritesNothing(t *testing.T) {
	r := InMemory()
	must(r.Pods.Create(newPod("web-0")))
	must(0, evict(r, 0))
	before := r.store.Revision()
	must(0, evict(r, 0))
	if after := r.store.Revision(); after != before {
		t.Errorf("the store moved from revision %d to %d", before, after)
	}
}

func TestWatchThroughASelector_API7(t *testing.T) {
	r := InMemory()
	must(r.Pods.Create(newPod("old")))
	w := must(r.Watch(r.Pods.Kind(), ns, metav1.ListOptions{LabelSelector: "app=web"}))
	for _, app := range []string{"other", "another", "web"} {
		must(r.Pods.Update(ns, "old", func(p *corev1.Pod) error { p.Labels["app"] = app; return nil }))
	}
	must(0, r.Pods.Delete(ns, "old", *metav1.NewDeleteOptions(0)))
	events, _, err := w.Next()
	var got []string
	for _, event := range append(w.Initial, events...) {
		got = append(got, string(event.Type))
	}
	if fmt.Sprint(got) != "[ADDED DELETED ADDED DELETED]" || err != nil {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestPagesShowOneRevision(t *testing.T) {
	r := InMemory()
	for _, name := range []string{"a", "b", "c"} {
		must(r.Pods.Create(newPod(name)))
	}
	first := must(r.List(r.Pods.Kind(), "", metav1.ListOptions{Limit: 2}))
	must(r.Pods.Create(newPod("d")))
	must(0, r.Pods.Delete(ns, "c", *metav1.NewDeleteOptions(0)))
	second := must(r.List(r.Pods.Kind(), "", metav1.ListOptions{Limit: 2, Continue: first.Continue}))
	if len(first.Items) != 2 || len(second.Items) != 1 || second.Items[0].GetName() != "c" || second.Continue != "" {
		t.Errorf("got %d items, then %+v", len(first.Items), second)
	}
}

func TestRepeatedEventsAreCountedAndFloodsCut_EVENT2_EVENT3(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := InMemory()
		pod := must(r.Pods.Create(newPod("web")))
		for range 40 {
			r.Recorder("kubelet").Event(pod, corev1.EventTypeWarning, "Unhealthy", "Liveness probe failed")
		}
		synctest.Wait()
		events := r.Events.List(ns)
		if len(events) != 1 || events[0].Count != 25 || events[0].InvolvedObject.Kind != "Pod" {
			t.Errorf("got %v", events)
		}
	})
}

func TestCustomResourcesComeAndGoWithTheirDefinition(t *testing.T) {
	r := InMemory()
	crd := parse[definition](`
metadata: {name: boats.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Boat, plural: boats}
  versions:
  - {name: v1, served: true, storage: true, schema: &open {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
  - {name: v2, served: true, storage: false, schema: *open, additionalPrinterColumns: [{name: Masts, type: integer, jsonPath: .masts}]}`)
	must(r.CustomResourceDefinitions.Create(crd))
	inV := func(version string) schema.GroupVersionResource {
		return schema.GroupVersionResource{Group: "example.com", Version: version, Resource: "boats"}
	}
	boat := &unstructured.Unstructured{Object: map[string]any{"masts": int64(2)}}
	boat.SetNamespace(ns)
	boat.SetName("ketch")
	must(r.Create(r.Lookup(inV("v1")), boat, WriteOptions{}))
	v2 := r.Lookup(inV("v2"))
	seen := must(r.Get(v2, ns, "ketch"))
	cells := r.Table(v2, []Object{seen}).Rows[0].Cells
	if seen.GetObjectKind().GroupVersionKind().Version != "v2" || fmt.Sprint(cells) != "[ketch 2]" {
		t.Errorf("got %v with cells %v", seen, cells)
	}
	must(0, r.CustomResourceDefinitions.Delete("", crd.Name, metav1.DeleteOptions{}))
	if _, err := r.Get(v2, ns, "ketch"); r.Lookup(inV("v1")) != nil || !apierrors.IsNotFound(err) {
		t.Errorf("after the definition went: %v", err)
	}
}
