package proxy

import (
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

type metrics struct {
	connections, requests, retries, failures *prometheus.CounterVec
}

// counters are one Service's, looked up once because finding a label set is slow.
type counters struct {
	connections, requests, retries, failures prometheus.Counter
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	counter := func(name, help string) *prometheus.CounterVec {
		vec := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help},
			[]string{"namespace", "service"})
		if registerer != nil {
			registerer.MustRegister(vec)
		}
		return vec
	}
	return &metrics{
		connections: counter("evenkeel_proxy_connections_total",
			"TCP connections and UDP sessions taken for a Service."),
		requests: counter("evenkeel_proxy_requests_total",
			"HTTP requests balanced one by one, the Ingress's included."),
		retries: counter("evenkeel_proxy_retries_total",
			"Times that a connection or request went on to another pod."),
		failures: counter("evenkeel_proxy_failures_total", "Connections and requests that no pod answered."),
	}
}

func (p *Proxy) countersOf(port *route.Port) *counters {
	found, ok := p.counters.Load(port.Service)
	if !ok {
		labels := []string{port.Service.Namespace, port.Service.Name}
		found, _ = p.counters.LoadOrStore(port.Service, &counters{
			connections: p.metrics.connections.WithLabelValues(labels...),
			requests:    p.metrics.requests.WithLabelValues(labels...),
			retries:     p.metrics.retries.WithLabelValues(labels...),
			failures:    p.metrics.failures.WithLabelValues(labels...),
		})
	}
	return found.(*counters)
}

// Accepted counts a connection whose requests go through an HTTPServer.
func (p *Proxy) Accepted(port *route.Port) { p.countersOf(port).connections.Inc() }

// Forget drops the metrics of a Service that is gone.
func (p *Proxy) Forget(service types.NamespacedName) {
	p.counters.Delete(service)
	for _, vec := range []*prometheus.CounterVec{
		p.metrics.connections, p.metrics.requests, p.metrics.retries, p.metrics.failures,
	} {
		vec.DeleteLabelValues(service.Namespace, service.Name)
	}
}
