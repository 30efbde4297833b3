package node

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

const (
	// A survey serves all who ask within surveyLife, and is the baseline of the next for up to baselineLife.
	surveyLife   = 2 * time.Second
	baselineLife = time.Minute
	// firstWindow is how long a survey watches when it has no baseline.
	firstWindow = 500 * time.Millisecond
)

// meter measures containers only when asked, so that an idle cluster does no work.
type meter struct {
	runtime runtime.Runtime
	list    func() []runtime.Container
	// latest holds the last survey; whoever takes it out may make the next.
	latest chan survey
}

type survey struct {
	at      time.Time
	samples map[runtime.ContainerID]sample
}

type sample struct {
	runtime.Stats
	window    time.Duration
	nanoCores int64
}

func newMeter(rt runtime.Runtime, list func() []runtime.Container) *meter {
	m := &meter{runtime: rt, list: list, latest: make(chan survey, 1)}
	m.latest <- survey{}
	return m
}

func (m *meter) read() survey {
	s := <-m.latest
	defer func() { m.latest <- s }()
	if time.Since(s.at) > baselineLife {
		s = m.measure(survey{})
		time.Sleep(firstWindow)
	} else if time.Since(s.at) < surveyLife {
		return s
	}
	s = m.measure(s)
	return s
}

func (m *meter) measure(baseline survey) survey {
	s := survey{at: time.Now(), samples: map[runtime.ContainerID]sample{}}
	for _, c := range m.list() {
		stats, err := m.runtime.Stats(context.Background(), c.ID)
		if err != nil {
			continue
		}
		from := runtime.Stats{At: c.StartedAt}
		if earlier, known := baseline.samples[c.ID]; known {
			from = earlier.Stats
		}
		if window := stats.At.Sub(from.At); window > 0 {
			s.samples[c.ID] = sample{stats, window, int64(1e9 * float64(max(stats.CPU-from.CPU, 0)) / float64(window))}
		}
	}
	return s
}

func (n *Node) runningContainers() []runtime.Container {
	var all []runtime.Container
	for _, w := range n.allWorkers() {
		if l := n.loopOf(w.ref.UID); l != nil {
			all = append(all, l.running()...)
		}
	}
	return all
}

// Usage returns what the pod's containers use, or false if one of them has not been measured.
func (n *Node) Usage(pod *corev1.Pod) (metricsv1beta1.PodMetrics, bool) {
	var usage metricsv1beta1.PodMetrics
	l := n.loopOf(pod.UID)
	if l == nil {
		return usage, false
	}
	measured := n.meter.read()
	for _, c := range l.running() {
		sample, found := measured.samples[c.ID]
		if !found {
			return usage, false
		}
		usage.Timestamp, usage.Window.Duration = metav1.NewTime(measured.at), max(usage.Window.Duration, sample.window)
		usage.Containers = append(usage.Containers, metricsv1beta1.ContainerMetrics{
			Name: c.ID.Name, Usage: quantities(sample.nanoCores, sample.MemoryBytes),
		})
	}
	return usage, len(usage.Containers) > 0
}

// NodeUsage returns the sum of what a logical node's pods use.
func (n *Node) NodeUsage(name string) (metricsv1beta1.NodeMetrics, bool) {
	if node, _ := n.registry.Nodes.Get("", name); kube.IsFailed(node) || !slices.Contains(n.nodeNames(), name) {
		return metricsv1beta1.NodeMetrics{}, false
	}
	here := map[string]bool{}
	for _, w := range n.allWorkers() {
		here[string(w.ref.UID)] = w.latestPod().Spec.NodeName == name
	}
	measured := n.meter.read()
	window := firstWindow
	var nanoCores, bytes int64
	for id, sample := range measured.samples {
		if here[id.PodUID] {
			nanoCores, bytes, window = nanoCores+sample.nanoCores, bytes+sample.MemoryBytes, max(window, sample.window)
		}
	}
	return metricsv1beta1.NodeMetrics{
		Timestamp: metav1.NewTime(measured.at),
		Window:    metav1.Duration{Duration: window},
		Usage:     quantities(nanoCores, bytes),
	}, true
}

func quantities(nanoCores, bytes int64) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewScaledQuantity(nanoCores, resource.Nano),
		corev1.ResourceMemory: *resource.NewQuantity(bytes, resource.BinarySI),
	}
}
