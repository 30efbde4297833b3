package node_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/server/node"
	"github.com/evenkeel-project/evenkeel/internal/server/node/nodetest"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

const namespace = metav1.NamespaceDefault

// harness is a node on the simulated runtime, and a log of what users would see of it.
type harness struct {
	*testing.T
	reg     *registry.Registry
	sim     *nodetest.Runtime
	config  node.Config
	node    *node.Node
	stop    func()
	metrics *prometheus.Registry
	began   time.Time

	mu       sync.Mutex
	uids     map[string]types.UID
	statuses map[string][]string
	writes   int
	events   []string
	records  []timeline.Record
}

// simulate runs body in virtual time.
func simulate(t *testing.T, body func(*harness), options ...func(*harness)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		h := &harness{
			T:        t,
			reg:      registry.InMemory(),
			began:    time.Now(),
			uids:     map[string]types.UID{},
			statuses: map[string][]string{},
		}
		h.config, h.sim = nodetest.Config(t, h.reg)
		h.config.Timeline, h.config.Registry.Event = h, h.noteEvent
		for _, option := range options {
			option(h)
		}
		h.reg.Pods.OnChange(h.noteStatus)
		h.check(h.reg.ConfigMaps.Create(&corev1.ConfigMap{
			ObjectMeta: named("kube-root-ca.crt"), Data: map[string]string{"ca.crt": "CA"},
		}))
		h.start()
		body(h)
	})
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: namespace, Name: name} }

func (h *harness) check(_ any, err error) {
	h.Helper()
	testkit.Must(h, err)
}

func (h *harness) start() {
	h.metrics = prometheus.NewRegistry()
	h.config.Metrics = h.metrics
	h.node, h.stop = nodetest.Start(h.T, h.config)
	synctest.Wait()
}

// crash replaces the node without warning.
func (h *harness) crash() {
	h.stop()
	h.start()
}

// at waits until so many seconds into the test.
func (h *harness) at(seconds float64) {
	time.Sleep(time.Until(h.began.Add(time.Duration(seconds * float64(time.Second)))))
	synctest.Wait()
}

// create makes a pod on node-1 from its spec in YAML. Containers need no image.
func (h *harness) create(name, spec string, changes ...func(*corev1.Pod)) {
	h.Helper()
	pod := &corev1.Pod{ObjectMeta: named(name), Spec: corev1.PodSpec{NodeName: "node-1"}}
	h.check(nil, yaml.UnmarshalStrict([]byte(strings.ReplaceAll(spec, "\t", "")), &pod.Spec))
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			if containers[i].Image == "" {
				containers[i].Image = "app:1"
			}
		}
	}
	for _, change := range changes {
		change(pod)
	}
	pod, err := h.reg.Pods.Create(pod)
	h.check(nil, err)
	h.uids[name] = pod.UID
}

func (h *harness) pod(name string) *corev1.Pod {
	h.Helper()
	pod, found := h.reg.Pods.Get(namespace, name)
	if !found {
		h.Fatalf("pod %s is gone", name)
	}
	return pod
}

func (h *harness) delete(name string, grace *int64) {
	h.Helper()
	h.check(nil, h.reg.Pods.Delete(namespace, name, metav1.DeleteOptions{GracePeriodSeconds: grace}))
}

func (h *harness) edit(name string, change func(*corev1.Pod)) {
	h.Helper()
	h.check(h.reg.Pods.Update(namespace, name, func(pod *corev1.Pod) error { change(pod); return nil }))
}

func (h *harness) setNodeFailed(failed string) {
	h.check(h.reg.Nodes.Update("", "node-1", func(n *corev1.Node) error {
		n.Annotations = map[string]string{kube.FailedAnnotation: failed}
		return nil
	}))
}

func (h *harness) second(t time.Time) int { return int(t.Sub(h.began).Round(time.Second).Seconds()) }

// story tells what a pod's containers noticed, second by second. It leaves out
// commands that have the word "quiet", and the name of a container called app.
func (h *harness) story(name string) string {
	var lines []string
	plain := strings.NewReplacer(" app ", " ", "signal 15", "TERM", "signal 9", "KILL")
	for _, happening := range h.sim.History(h.uids[name]) {
		if !strings.Contains(happening.What, "quiet") {
			lines = append(lines,
				plain.Replace(fmt.Sprintf("%d %s %s", h.second(happening.At), happening.Container, happening.What)))
		}
	}
	return strings.Join(lines, ", ")
}

func (h *harness) noteStatus(old, pod *corev1.Pod) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.writes++
	if pod == nil {
		h.statuses[old.Name] = append(h.statuses[old.Name], "gone")
	} else if len(pod.Status.ContainerStatuses) > 0 {
		h.statuses[pod.Name] = slices.Compact(append(h.statuses[pod.Name], summarize(pod)))
	}
}

// summarize gives the phase, then each container's state and restarts, such as "Running Error#1".
func summarize(pod *corev1.Pod) string {
	summary := string(pod.Status.Phase)
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		switch {
		case c.State.Waiting != nil:
			summary += " " + c.State.Waiting.Reason
		case c.State.Terminated != nil:
			summary += " " + c.State.Terminated.Reason
		case c.Ready:
			summary += " ready"
		default:
			summary += " unready"
		}
		if c.RestartCount > 0 {
			summary += fmt.Sprintf("#%d", c.RestartCount)
		}
	}
	return summary
}

func (h *harness) history(name string) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return strings.Join(h.statuses[name], ", ")
}

func (h *harness) noteEvent(_ *corev1.Pod, fieldPath, eventType, reason, message string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.events = append(h.events, fmt.Sprintf("%s %s %s: %s", fieldPath, eventType, reason, message))
}

func (h *harness) Record(_ timeline.PodRef, r timeline.Record) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.records = append(h.records, r)
}

func (h *harness) countEvents(text string) (count int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, event := range h.events {
		if strings.Contains(event, text) {
			count++
		}
	}
	return count
}

func (h *harness) wantEvents(count int, text string) {
	h.Helper()
	if got := h.countEvents(text); got != count {
		h.Errorf("%d events hold %q, want %d:\n%s", got, text, count, strings.Join(h.events, "\n"))
	}
}

func (h *harness) want(what string, got, want any) {
	h.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		h.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func (h *harness) condition(name string, kind corev1.PodConditionType) string {
	for _, c := range h.pod(name).Status.Conditions {
		if c.Type == kind {
			return strings.TrimSpace(fmt.Sprintf("%s %s %s", c.Status, c.Reason, c.Message))
		}
	}
	return "absent"
}

// traffic is a proxy whose drains take a fixed time.
type traffic struct {
	*harness
	drain time.Duration
	calls []string
	// withdrawn lets Restore do nothing for a pod that has its routes, as the proxy's does.
	withdrawn atomic.Bool
}

func (t *traffic) note(call string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.calls = append(t.calls, fmt.Sprintf("%d %s", t.second(time.Now()), call))
}

func (t *traffic) Withdraw(types.UID) {
	t.withdrawn.Store(true)
	t.note("withdraw")
}

func (t *traffic) DelayAnswers(types.UID, time.Duration) { t.note("delay") }

func (t *traffic) Restore(types.UID) {
	if t.withdrawn.Swap(false) {
		t.note("restore")
	}
}

func (t *traffic) Drain(ctx context.Context, _ types.UID) {
	t.note("drain")
	select {
	case <-ctx.Done():
	case <-time.After(t.drain):
	}
}
