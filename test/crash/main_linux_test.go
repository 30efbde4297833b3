// Package crash tests what a cluster keeps through crashes, upgrades, a full disk, bad
// neighbours and long uptime. The flags -kills, -upgrades, -soak and -seed give the long runs.
package crash

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

var (
	kills = flag.Int("kills", 12, "how many times to kill the server")
	soak  = flag.Duration("soak", 20*time.Second, "how long to soak")
	seed  = flag.Uint64("seed", 1, "the seed of every random choice")
)

func random(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(*seed, stream)) }

// site is a running cluster and the test that it belongs to.
type site struct {
	*testenv.Cluster
	t *testing.T
}

func newSite(t *testing.T, flags ...string) site {
	t.Helper()
	return site{testenv.Start(t, append([]string{"--runtime", "process", "--allow-egress=false"}, flags...)...), t}
}

func (s site) pods() typedcorev1.PodInterface { return s.Client.CoreV1().Pods(metav1.NamespaceDefault) }

func (s site) processes() *cluster.Cluster {
	s.t.Helper()
	return must(cluster.Find(cluster.Dir(s.DataDir)))
}

// web is a careless server behind a node port. One failed probe would show at once.
func web(name string, replicas int) string {
	return strings.NewReplacer("NAME", name, "REPLICAS", fmt.Sprint(replicas)).Replace(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: NAME}
spec:
  replicas: REPLICAS
  revisionHistoryLimit: 2
  strategy: {rollingUpdate: {maxUnavailable: 0}}
  selector: {matchLabels: {app: NAME}}
  template:
    metadata: {labels: {app: NAME}}
    spec:
      terminationGracePeriodSeconds: 180
      containers:
      - name: app
        image: demo
        command: [evenkeel, demo-server, --on-term=exit, --request-time=10ms]
        startupProbe: {tcpSocket: {port: 8080}, periodSeconds: 1, failureThreshold: 90, timeoutSeconds: 60}
        readinessProbe: {httpGet: {path: "/?time=300ms", port: 8080}, periodSeconds: 1, failureThreshold: 1, timeoutSeconds: 60}
        livenessProbe: {exec: {command: [sleep, "0.3"]}, periodSeconds: 1, failureThreshold: 1, timeoutSeconds: 60}
---
apiVersion: v1
kind: Service
metadata: {name: NAME}
spec: {type: NodePort, selector: {app: NAME}, ports: [{name: plain, port: 80, targetPort: 8080}, {name: http, port: 81, targetPort: 8080, appProtocol: http}]}
---
`)
}

// script is a pod that runs a shell script once; more is further fields of its container.
func script(name, text, more string) *corev1.Pod {
	pod := &corev1.Pod{}
	check(yaml.UnmarshalStrict(fmt.Appendf(nil,
		`{metadata: {name: %s}, spec: {restartPolicy: Never, containers: [{name: app, image: sh, command: [sh, -c, %q], %s}]}}`, name, text, more), pod))
	return pod
}

// address returns where a Service's port is on the host.
func (s site) address(service string, port int32) (address string) {
	s.t.Helper()
	testenv.Eventually(s.t, "the node port of "+service, func() error {
		exposures, err := s.processes().Exposures(s.t.Context())
		i := slices.IndexFunc(exposures, func(e cluster.Exposure) bool {
			return e.Name == service && e.Port == port && !e.InCluster
		})
		if i < 0 {
			return fmt.Errorf("exposed are %v (%w)", exposures, err)
		}
		address = exposures[i].Address
		return nil
	})
	return address
}

// rolledOut returns nil once a Deployment has all its replicas current and available.
func (s site) rolledOut(ctx context.Context, name string) error {
	d, err := s.Client.AppsV1().Deployments(metav1.NamespaceDefault).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	want := *d.Spec.Replicas
	if d.Status.ObservedGeneration != d.Generation || d.Status.Replicas != want ||
		d.Status.UpdatedReplicas != want || d.Status.AvailableReplicas != want {
		return fmt.Errorf("%s has the status %+v", name, d.Status)
	}
	return nil
}

func (s site) settle(name string) {
	s.t.Helper()
	testenv.Eventually(s.t, name+" to roll out", func() error { return s.rolledOut(s.t.Context(), name) })
}

// roll makes one rolling update, whatever happens to the server meanwhile.
func (s site) roll(name string, release int) error {
	patch := fmt.Appendf(nil, `{"spec": {"template": {"metadata": {"annotations": {"release": "%d"}}}}}`, release)
	err := testenv.Await(func() error {
		_, err := s.Client.AppsV1().Deployments(metav1.NamespaceDefault).Patch(s.t.Context(),
			name, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	})
	if err != nil {
		return err
	}
	return testenv.Await(func() error { return s.rolledOut(s.t.Context(), name) })
}

// awaitPod returns the pod once it meets a condition.
func (s site) awaitPod(name string, met func(*corev1.Pod) bool) (pod *corev1.Pod, err error) {
	err = testenv.Await(func() (err error) {
		pod, err = s.pods().Get(s.t.Context(), name, metav1.GetOptions{})
		if err == nil && !met(pod) {
			err = fmt.Errorf("%s has the status %+v", name, pod.Status)
		}
		return err
	})
	return pod, err
}

func ready(pod *corev1.Pod) bool { return kube.IsReady(pod) }

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func (s site) log(pod string) (text string, err error) {
	err = testenv.Await(func() error {
		data, err := s.pods().GetLogs(pod, &corev1.PodLogOptions{}).DoRaw(s.t.Context())
		text = string(data)
		return err
	})
	return text, err
}

// chores repeats jobs side by side. Each finishes its round when they are stopped.
type chores struct {
	t       *testing.T
	over    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	rounds map[string]int
}

func newChores(t *testing.T) *chores {
	c := &chores{t: t, rounds: map[string]int{}}
	c.over, c.end = context.WithCancel(t.Context())
	t.Cleanup(c.stop)
	return c
}

// repeat runs round at least once, and no more often than every pace.
func (c *chores) repeat(name string, pace time.Duration, round func(n int) error) {
	c.running.Go(func() {
		ticker := time.NewTicker(pace)
		defer ticker.Stop()
		for n := 0; ; n++ {
			if err := round(n); err != nil {
				c.t.Errorf("%s, round %d: %v", name, n, err)
				return
			}
			c.mu.Lock()
			c.rounds[name]++
			c.mu.Unlock()
			select {
			case <-c.over.Done():
			case <-ticker.C:
			}
			if c.over.Err() != nil {
				return
			}
		}
	})
}

func (c *chores) done(name string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.rounds[name]
}

func (c *chores) stop() {
	c.end()
	c.running.Wait()
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
