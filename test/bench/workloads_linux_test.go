package bench

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

const (
	namespace = metav1.NamespaceDefault
	nap       = "86400"
	// sleeper has no probe, so it is ready once it runs.
	sleeper = `{terminationGracePeriodSeconds: 1, containers: [{name: app, image: "busybox:1.35", command: [sleep, "` + nap + `"]}]}`
)

func parse[T any](format string, args ...any) *T {
	object := new(T)
	check(yaml.UnmarshalStrict(fmt.Appendf(nil, format, args...), object))
	return object
}

func (s *side) pods() typedcorev1.PodInterface { return s.client.CoreV1().Pods(namespace) }

// inParallel shares the numbers below count among 16 clients.
func inParallel(count int, do func(i int)) {
	const clients = 16
	var running sync.WaitGroup
	for client := range clients {
		running.Go(func() {
			for i := client; i < count; i += clients {
				do(i)
			}
		})
	}
	running.Wait()
}

// until reads a watch until done says so.
func until(changes watch.Interface, done func(watch.Event) bool) {
	defer changes.Stop()
	for change := range changes.ResultChan() {
		if done(change) {
			return
		}
	}
	panic("the watch ended early")
}

func fromNow(revision, selector string) metav1.ListOptions {
	return metav1.ListOptions{ResourceVersion: revision, LabelSelector: selector, TimeoutSeconds: new(int64(600))}
}

// follow resumes a watch that the server ends, as Kubernetes does to one that lags on a busy machine.
func (s *side) follow(open cache.WatchFuncWithContext, revision, selector string) watch.Interface {
	source := &cache.ListWatch{WatchFuncWithContext: func(
		ctx context.Context, from metav1.ListOptions,
	) (watch.Interface, error) {
		return open(ctx, fromNow(from.ResourceVersion, selector))
	}}
	ctx, cancel := context.WithTimeout(s.b.Context(), 10*time.Minute)
	s.b.Cleanup(cancel)
	return must(watchtools.NewRetryWatcherWithContext(ctx, revision, source))
}

// runPods creates pods, and returns the milliseconds until all are Ready.
func (s *side) runPods(app string, count int, spec string) float64 {
	ctx := s.b.Context()
	pod := parse[corev1.Pod](`{metadata: {generateName: %[1]s-, labels: {app: %[1]s}}, spec: %[2]s}`, app, spec)
	changes := s.follow(s.pods().Watch,
		must(s.pods().List(ctx, metav1.ListOptions{Limit: 1})).ResourceVersion, "app="+app)
	return timed(func() {
		inParallel(count, func(int) { must(s.pods().Create(ctx, pod.DeepCopy(), metav1.CreateOptions{})) })
		ready := map[string]bool{}
		until(changes, func(change watch.Event) bool {
			if pod := change.Object.(*corev1.Pod); kube.IsReady(pod) {
				ready[pod.Name] = true
			}
			return len(ready) == count
		})
	})
}

func (s *side) awaitPodCount(want int) {
	testenv.Eventually(s.b, "pods to go", func() error {
		if left := len(must(s.pods().List(s.b.Context(), metav1.ListOptions{})).Items); left != want {
			return fmt.Errorf("%d are left", left)
		}
		return nil
	})
	time.Sleep(500 * time.Millisecond) // for the node to clear up
}

func (s *side) clearPods() {
	check(s.pods().DeleteCollection(s.b.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	s.awaitPodCount(0)
}

// rollOut creates or changes a Deployment, and returns the milliseconds until `kubectl rollout status` would end.
func (s *side) rollOut(replicas int32, release int) float64 {
	ctx, deployments := s.b.Context(), s.client.AppsV1().Deployments(namespace)
	d := parse[appsv1.Deployment](`{metadata: {name: web}, spec: {replicas: %d, selector: {matchLabels: {app: web}},
		template: {metadata: {labels: {app: web, release: r%d}}, spec: %s}}}`, replicas, release, sleeper)
	defer s.awaitPodCount(int(replicas))
	return timed(func() {
		if release == 0 {
			d = must(deployments.Create(ctx, d, metav1.CreateOptions{}))
		} else {
			d = must(deployments.Update(ctx, d, metav1.UpdateOptions{}))
		}
		until(s.follow(deployments.Watch, d.ResourceVersion, ""), func(change watch.Event) bool {
			status := change.Object.(*appsv1.Deployment).Status
			return status.ObservedGeneration == d.Generation && status.Replicas == replicas &&
				status.UpdatedReplicas == replicas && status.AvailableReplicas == replicas
		})
	})
}

// testimony returns what an app's witnesses printed in the last while, in milliseconds.
func (s *side) testimony(app string, while time.Duration) (all samples) {
	since := metav1.NewTime(time.Now().Add(-while))
	for _, pod := range must(s.pods().List(s.b.Context(), metav1.ListOptions{LabelSelector: "app=" + app})).Items {
		log := must(s.pods().GetLogs(pod.Name,
			&corev1.PodLogOptions{Container: "app", SinceTime: &since}).DoRaw(s.b.Context()))
		for line := range strings.FieldsSeq(string(log)) {
			all = append(all, must(strconv.ParseFloat(line, 64))/1e6)
		}
	}
	return all
}

// writeMaps creates ConfigMaps of 1 kB from 16 clients, and returns the milliseconds that it took.
func (s *side) writeMaps(count int) float64 {
	data := map[string]string{"text": strings.Repeat("x", 1000)}
	return timed(func() {
		inParallel(count, func(int) {
			object := &corev1.ConfigMap{
				ObjectMeta: metav1.ObjectMeta{Name: "map-" + strconv.FormatInt(s.written.Add(1), 10)}, Data: data,
			}
			must(s.client.CoreV1().ConfigMaps(namespace).Create(s.b.Context(), object, metav1.CreateOptions{}))
		})
	})
}
