package control_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/server/control"
	"github.com/evenkeel-project/evenkeel/internal/server/control/loop"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

const (
	ns = metav1.NamespaceDefault

	// The scripted node takes this long to make a pod ready, and to stop one.
	startTime = time.Second
	stopTime  = 5 * time.Second
	// A pod of this image runs and never gets ready.
	broken = "broken"
)

// cluster is the real registry and controllers in virtual time.
type cluster struct {
	*registry.Registry
	t       *testing.T
	config  control.Config
	metrics *prometheus.Registry
	stop    func()
}

// simulate runs a test on a cluster whose nodes follow a script.
func simulate(t *testing.T, nodes int, test func(c *cluster)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t)
		for i := range nodes {
			c.addNode(fmt.Sprintf("node-%d", i+1))
		}
		t.Cleanup(background(func(ctx context.Context) { runScriptedNodes(ctx, c.Registry) }))
		test(c)
	})
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{Registry: registry.InMemory(), t: t, metrics: prometheus.NewRegistry()}
	c.config = control.Config{
		Registry: c.Registry, Metrics: c.metrics, RootCA: []byte("root CA"), VolumeRoot: t.TempDir(),
		Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
	c.start()
	t.Cleanup(func() {
		c.stop()
		c.must(c.Close())
	})
	return c
}

func background(run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var done sync.WaitGroup
	done.Go(func() { run(ctx) })
	return func() { cancel(); done.Wait() }
}

func (c *cluster) start() {
	config := c.config
	c.stop = background(func(ctx context.Context) {
		if err := control.Run(ctx, config); err != nil {
			c.t.Error(err)
		}
	})
	synctest.Wait()
}

// restart makes the controllers forget all but what is stored.
func (c *cluster) restart() { c.stop(); c.start() }

func runScriptedNodes(ctx context.Context, reg *registry.Registry) {
	var queue *loop.Queue[loop.Key]
	queue = loop.New(slog.New(slog.DiscardHandler), func(key loop.Key) error {
		pod, ok := reg.Pods.Get(key.Namespace, key.Name)
		if !ok {
			return nil
		}
		if node, ok := reg.Nodes.Get("", pod.Spec.NodeName); !ok || node.Annotations["evenkeel/failed"] == "true" {
			return nil
		}
		due := func(at time.Time) bool {
			if at.After(time.Now()) {
				queue.AddAt(key, at)
			}
			return !at.After(time.Now())
		}
		switch {
		case pod.DeletionTimestamp != nil && kube.IsFinished(pod):
			return workload.Delete(reg.Pods, pod)
		case pod.DeletionTimestamp != nil:
			if due(pod.DeletionTimestamp.Add(stopTime - workload.Seconds(*pod.DeletionGracePeriodSeconds))) {
				return workload.UpdateStatus(reg.Pods, pod, exited(143))
			}
		case pod.Status.Phase == corev1.PodPending:
			return workload.UpdateStatus(reg.Pods, pod, running)
		case workload.Condition(pod, corev1.PodReady) == nil && due(pod.Status.StartTime.Add(startTime)):
			return workload.UpdateStatus(reg.Pods, pod, readiness(pod.Spec.Containers[0].Image != broken))
		}
		return nil
	})
	defer reg.Pods.OnChange(loop.Self[*corev1.Pod](queue))()
	queue.Run(ctx)
}

var addresses atomic.Uint32

func running(pod *corev1.Pod) {
	n := addresses.Add(1)
	pod.Status.Phase, pod.Status.StartTime = corev1.PodRunning, new(metav1.Now())
	pod.Status.PodIP = fmt.Sprintf("10.244.%d.%d", byte(n>>8), byte(n))
	pod.Status.PodIPs = []corev1.PodIP{{IP: pod.Status.PodIP}}
}

func readiness(ready bool) func(*corev1.Pod) {
	status := map[bool]corev1.ConditionStatus{true: corev1.ConditionTrue, false: corev1.ConditionFalse}[ready]
	return func(pod *corev1.Pod) {
		workload.SetCondition(pod, corev1.PodCondition{Type: corev1.PodReady, Status: status})
	}
}

func exited(code int32) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		readiness(false)(pod)
		pod.Status.Phase = corev1.PodSucceeded
		if code != 0 {
			pod.Status.Phase = corev1.PodFailed
		}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
			Name: pod.Spec.Containers[0].Name,
			State: corev1.ContainerState{
				Terminated: &corev1.ContainerStateTerminated{ExitCode: code, FinishedAt: metav1.Now()},
			},
		}}
	}
}

func (c *cluster) addNode(name string) {
	_, err := c.Nodes.Create(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
		Status: corev1.NodeStatus{
			Allocatable: corev1.ResourceList{
				corev1.ResourceCPU: resource.MustParse("2"), corev1.ResourceMemory: resource.MustParse("4Gi"),
			},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	})
	c.must(err)
}

func (c *cluster) must(err error) {
	c.t.Helper()
	testkit.Must(c.t, err)
}

// pass lets time go by, and waits until nothing more happens at that moment.
func (c *cluster) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// create stores YAML documents, formatted as by Sprintf.
func (c *cluster) create(format string, args ...any) {
	c.t.Helper()
	set, err := manifest.Read([]string{"-"}, strings.NewReader(fmt.Sprintf(format, args...)))
	c.must(err)
	for _, document := range set.Documents {
		object := document.Object
		if object.GetNamespace() == "" {
			object.SetNamespace(ns)
		}
		_, err := c.Create(c.KindFor(object.GetObjectKind().GroupVersionKind().GroupKind()),
			object, registry.WriteOptions{})
		c.must(err)
	}
	synctest.Wait()
}

func namespaceOf[T workload.Object](objects registry.Objects[T]) string {
	if objects.Kind().Namespaced {
		return ns
	}
	return ""
}

func get[T workload.Object](c *cluster, objects registry.Objects[T], name string) T {
	c.t.Helper()
	object, ok := objects.Get(namespaceOf(objects), name)
	if !ok {
		c.t.Fatalf("there is no %s %s", objects.Kind().Kind, name)
	}
	return object
}

func edit[T workload.Object](c *cluster, objects registry.Objects[T], name string, change func(T)) {
	c.t.Helper()
	_, err := workload.Update(objects, get(c, objects, name), change)
	c.must(err)
	synctest.Wait()
}

func remove[T workload.Object](
	c *cluster, objects registry.Objects[T], name string, policy metav1.DeletionPropagation,
) {
	c.t.Helper()
	c.must(objects.Delete(namespaceOf(objects), name, metav1.DeleteOptions{PropagationPolicy: &policy}))
	synctest.Wait()
}

func (c *cluster) deletePod(name string) {
	c.t.Helper()
	remove(c, c.Pods, name, metav1.DeletePropagationBackground)
}

func (c *cluster) report(pod *corev1.Pod, change func(*corev1.Pod)) {
	c.t.Helper()
	c.must(workload.UpdateStatus(c.Pods, pod, change))
	synctest.Wait()
}

func (c *cluster) active() []*corev1.Pod { return workload.Filter(c.Pods.List(ns), workload.Active) }

func (c *cluster) app(name string) []*corev1.Pod {
	return workload.Filter(c.Pods.Select(ns, labels.Set{"app": name}.AsSelector()), workload.Active)
}

// events returns the messages of one reason, oldest first.
func (c *cluster) events(reason string) []string {
	found := workload.Filter(c.Events.List(""), func(event *corev1.Event) bool { return event.Reason == reason })
	slices.SortStableFunc(found, func(a, b *corev1.Event) int {
		return a.FirstTimestamp.Compare(b.FirstTimestamp.Time)
	})
	return each(found, func(event *corev1.Event) string { return event.Message })
}

func each[T, U any](items []T, view func(T) U) []U {
	var viewed []U
	for _, item := range items {
		viewed = append(viewed, view(item))
	}
	return viewed
}

func names[T metav1.Object](objects []T) []string { return each(objects, T.GetName) }

func images(pods []*corev1.Pod) []string {
	return each(pods, func(pod *corev1.Pod) string { return pod.Spec.Containers[0].Image })
}

func nodesOf(pods []*corev1.Pod) []string {
	return slices.Sorted(slices.Values(each(pods, func(pod *corev1.Pod) string { return pod.Spec.NodeName })))
}

func expect[T any](c *cluster, what string, got, want T) {
	c.t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		c.t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// workloadOf is a manifest of an apps/v1 kind. spec and podSpec are extra flow-style fields, each ending in a comma.
func workloadOf(kind, name, spec, podSpec string) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: %[1]s
metadata: {name: %[2]s}
spec: {%[3]s selector: {matchLabels: {app: %[2]s}},
  template: {metadata: {labels: {app: %[2]s}}, spec: {%[4]s containers: [{name: app, image: v1, resources: {requests: {cpu: 10m}}}]}}}
`, kind, name, spec, podSpec)
}

func (c *cluster) createWorkload(kind, name, spec, podSpec string) {
	c.t.Helper()
	c.create("%s", workloadOf(kind, name, spec, podSpec))
}

func (c *cluster) createPod(name, app, spec string) {
	c.t.Helper()
	if !strings.Contains(spec, "containers:") {
		spec += " containers: [{name: app, image: v1}]"
	}
	c.create("apiVersion: v1\nkind: Pod\nmetadata: {name: %s, labels: {app: %s}}\nspec: {%s}", name, app, spec)
}
