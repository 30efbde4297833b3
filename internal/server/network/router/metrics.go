package router

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// maxSeries bounds each metric's label sets. Every release adds some, so those unused for longest make room.
const maxSeries = 2000

// labels hold nothing that a client chooses.
type labels struct {
	route             Route
	service, revision string
	status            int
}

type series struct {
	requests prometheus.Counter
	seconds  prometheus.Observer
	lastUsed atomic.Int64
}

type metrics struct {
	requests *prometheus.CounterVec
	seconds  *prometheus.HistogramVec

	mu     sync.RWMutex
	series map[labels]*series
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	names := []string{"kind", "namespace", "route", "service", "revision", "code"}
	m := &metrics{
		series: map[labels]*series{},
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "evenkeel_route_requests_total", Help: "Requests that came in through an Ingress or a Gateway.",
		}, names),
		seconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "evenkeel_route_request_duration_seconds", Help: "How long those requests took, answer included.",
			Buckets: []float64{0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 10},
		}, names),
	}
	if registerer != nil {
		registerer.MustRegister(m.requests, m.seconds)
	}
	return m
}

func (m *metrics) observe(x *exchange, took time.Duration) {
	key := labels{route: x.route(), service: x.service(), revision: x.revision(), status: x.status}
	if http.StatusText(key.status) == "" && key.status != statusClientGone {
		key.status -= key.status % 100 // as HTTP says to read a status that one does not know
	}
	m.mu.RLock()
	found := m.series[key]
	m.mu.RUnlock()
	if found == nil {
		found = m.add(key)
	}
	found.lastUsed.Store(x.start.UnixNano())
	found.requests.Inc()
	found.seconds.Observe(took.Seconds())
}

func (m *metrics) add(key labels) *series {
	m.mu.Lock()
	defer m.mu.Unlock()
	if found := m.series[key]; found != nil {
		return found
	}
	if len(m.series) >= maxSeries {
		oldest := slices.MinFunc(slices.Collect(maps.Keys(m.series)), func(a, b labels) int {
			return cmp.Compare(m.series[a].lastUsed.Load(), m.series[b].lastUsed.Load())
		})
		delete(m.series, oldest)
		m.requests.DeleteLabelValues(oldest.values()...)
		m.seconds.DeleteLabelValues(oldest.values()...)
	}
	added := &series{
		requests: m.requests.WithLabelValues(key.values()...), seconds: m.seconds.WithLabelValues(key.values()...),
	}
	m.series[key] = added
	return added
}

func (l labels) values() []string {
	return []string{l.route.Kind, l.route.Namespace, l.route.Name, l.service, l.revision, strconv.Itoa(l.status)}
}
