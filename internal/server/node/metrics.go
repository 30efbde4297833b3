package node

import (
	"cmp"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/server/node/lifecycle"
	"github.com/evenkeel-project/evenkeel/internal/server/node/probe"
)

type metrics struct {
	probes    *prometheus.CounterVec
	durations *prometheus.HistogramVec
	restarts  *prometheus.CounterVec
}

// newMetrics gives the probes' series the names and labels that they have on Kubernetes.
func newMetrics(registerer prometheus.Registerer) *metrics {
	factory := promauto.With(registerer)
	return &metrics{
		probes: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "prober_probe_total",
			Help: "Attempts of a container's startup, readiness or liveness probe, by result.",
		}, []string{"probe_type", "container", "pod", "namespace", "pod_uid", "result"}),
		durations: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "prober_probe_duration_seconds", Help: "Time taken by a probe's attempts.",
		}, []string{"probe_type", "container", "pod", "namespace"}),
		restarts: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "evenkeel_container_restarts_total", Help: "Container restarts, by what ended the instance before.",
		}, []string{"namespace", "cause"}),
	}
}

// probeSeries is the series of one probe, looked up once.
type probeSeries struct {
	metrics  *metrics
	labels   []string
	uid      string
	duration prometheus.Observer
	counters map[string]prometheus.Counter
}

func (m *metrics) probeSeries(pod timeline.PodRef, container, probeType string) *probeSeries {
	labels := []string{probeType, container, pod.Name, pod.Namespace}
	return &probeSeries{
		m, labels, string(pod.UID), m.durations.WithLabelValues(labels...), map[string]prometheus.Counter{},
	}
}

func (s *probeSeries) observe(a probe.Attempt) {
	result := "unknown"
	switch a.Outcome {
	case probe.Passed:
		result = "successful"
	case probe.Failed:
		result = "failed"
	}
	if s.counters[result] == nil {
		s.counters[result] = s.metrics.probes.WithLabelValues(append(s.labels, s.uid, result)...)
	}
	s.counters[result].Inc()
	s.duration.Observe(a.Took.Seconds())
}

func (s *probeSeries) remove() {
	s.metrics.durations.DeleteLabelValues(s.labels...)
	for result := range s.counters {
		s.metrics.probes.DeleteLabelValues(append(s.labels, s.uid, result)...)
	}
}

var exitCauses = map[string]string{
	lifecycle.Completed:  "completed",
	lifecycle.Error:      "error",
	lifecycle.OOMKilled:  "oom",
	lifecycle.StartError: "startError",
}

// countRestart follows the pod's records, and counts each new instance under what ended the one before.
func (l *podLoop) countRestart(r timeline.Record) {
	failedToStart := r.Kind == timeline.ContainerExited && r.Reason == lifecycle.StartError
	isNewInstance := r.Kind == timeline.ContainerStarted || failedToStart
	if isNewInstance && r.Attempt > 0 {
		l.node.metrics.restarts.WithLabelValues(l.ref.Namespace, cmp.Or(l.stopCauses[r.Container], "unknown")).Inc()
		delete(l.stopCauses, r.Container)
	}
	switch r.Kind {
	case timeline.ContainerStopping:
		l.stopCauses[r.Container] = r.Reason
	case timeline.ContainerExited:
		l.stopCauses[r.Container] = cmp.Or(l.stopCauses[r.Container], exitCauses[r.Reason])
	}
}
