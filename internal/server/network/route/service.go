package route

import (
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

// service is guarded by the table's lock. It exists while the object or any of its slices does.
type service struct {
	key    types.NamespacedName
	object *corev1.Service
	slices map[string]*discoveryv1.EndpointSlice
	ports  map[string]*Port
	// pods holds each pod that is listed or routed, and says whether it is routed.
	pods map[*pod]bool
	// expiry fires when the next route that outlives its endpoint is due to go.
	expiry *time.Timer
}

// refresh computes a Service's routes from its EndpointSlices.
func (t *Table) refresh(s *service) {
	var specs []corev1.ServicePort
	if s.object != nil && s.object.Spec.Type != corev1.ServiceTypeExternalName {
		specs = s.object.Spec.Ports
	}
	pods := map[*pod]bool{}
	ports := make(map[string]*Port, len(specs))
	for _, spec := range specs {
		port := s.ports[spec.Name]
		if port == nil {
			port = newPort(s.key, t.config.Timeline)
		}
		ports[spec.Name] = port
		wasOpen := port.Open()
		backends := t.merge(port.current.Load().backends, t.eligible(s, spec, pods))
		port.set(backends, affinityOf(s.object))
		for _, backend := range backends {
			pods[backend.pod] = true
		}
		if wasOpen != port.Open() {
			t.notify(s)
		}
	}
	for name, port := range s.ports {
		if ports[name] == nil {
			port.set(nil, 0)
		}
	}
	s.ports = ports
	t.trackPods(s, pods)
	t.scheduleExpiry(s)
	if s.object == nil && len(s.slices) == 0 && t.services[s.key] == s {
		delete(t.services, s.key)
	}
}

// eligible follows EP-4: the ready endpoints, or failing those the ones still serving as they terminate.
// It adds every pod that it meets to listed.
func (t *Table) eligible(s *service, spec corev1.ServicePort, listed map[*pod]bool) []*Backend {
	var ready, fallback []*Backend
	for _, slice := range s.slices {
		number, ok := TargetPort(slice, spec)
		if !ok {
			continue
		}
		for _, endpoint := range slice.Endpoints {
			if len(endpoint.Addresses) == 0 {
				continue
			}
			addr, err := netip.ParseAddr(endpoint.Addresses[0])
			if err != nil {
				continue
			}
			p := t.podOf(slice, endpoint)
			if _, seen := listed[p]; !seen {
				listed[p] = false
			}
			backend := &Backend{Address: netip.AddrPortFrom(addr, number), pod: p}
			switch isReady, isFallback := t.readinessOf(s.object, endpoint.Conditions, p); {
			case isReady:
				ready = append(ready, backend)
			case isFallback:
				fallback = append(fallback, backend)
			}
		}
	}
	if len(ready) > 0 {
		return ready
	}
	return fallback
}

// readinessOf reads an endpoint's conditions. Safe mode takes readiness from the pod itself,
// because its slice is written later, and on a full disk perhaps never.
func (t *Table) readinessOf(
	service *corev1.Service, conditions discoveryv1.EndpointConditions, p *pod,
) (ready, fallback bool) {
	ready = ptr.Deref(conditions.Ready, true)
	serving := ptr.Deref(conditions.Serving, ready)
	leaving := ptr.Deref(conditions.Terminating, false)
	if t.config.Mode != Safe {
		return ready, serving && leaving
	}
	if p.draining.Load() {
		return false, false
	}
	if len(service.Spec.Selector) > 0 && p.ref.UID != "" {
		if p.object == nil {
			return false, false
		}
		serving = p.isReady() || service.Spec.PublishNotReadyAddresses
		ready = serving
		leaving = leaving || isTerminating(p.object)
	}
	leaving = leaving || p.withdrawn
	return ready && !leaving, serving && leaving
}

// podOf returns the endpoint's pod. Endpoints that are not pods share one with an empty reference.
func (t *Table) podOf(slice *discoveryv1.EndpointSlice, endpoint discoveryv1.Endpoint) *pod {
	var ref timeline.PodRef
	if target := endpoint.TargetRef; target != nil && target.Kind == "Pod" && target.UID != "" {
		ref = timeline.PodRef{Namespace: slice.Namespace, Name: target.Name, UID: target.UID}
	}
	return t.pod(ref)
}

// TargetPort finds the number that a slice gives a Service's port.
func TargetPort(slice *discoveryv1.EndpointSlice, spec corev1.ServicePort) (uint16, bool) {
	for _, port := range slice.Ports {
		if ptr.Deref(port.Name, "") == spec.Name && port.Port != nil &&
			ptr.Deref(port.Protocol, corev1.ProtocolTCP) == spec.Protocol {
			return uint16(*port.Port), true
		}
	}
	return 0, false
}

// merge turns the routes in use into the wanted ones. A route that stays keeps its identity,
// and in Kubernetes mode one that goes lingers for the lag (EP-5).
func (t *Table) merge(inUse, wanted []*Backend) []*Backend {
	type identity struct {
		address netip.AddrPort
		pod     *pod
	}
	missing := make(map[identity]*Backend, len(wanted))
	for _, backend := range wanted {
		missing[identity{backend.Address, backend.pod}] = backend
	}
	now := time.Now()
	merged := make([]*Backend, 0, len(wanted))
	for _, backend := range inUse {
		id := identity{backend.Address, backend.pod}
		if missing[id] != nil {
			delete(missing, id)
			backend.expires = time.Time{}
			merged = append(merged, backend)
			continue
		}
		if backend.expires.IsZero() {
			backend.expires = now.Add(t.config.Lag)
		}
		if t.config.Mode != Safe && now.Before(backend.expires) {
			merged = append(merged, backend)
		}
	}
	for _, backend := range missing {
		merged = append(merged, backend)
	}
	slices.SortFunc(merged, func(a, b *Backend) int { return a.Address.Compare(b.Address) })
	return merged
}

func (t *Table) trackPods(s *service, pods map[*pod]bool) {
	before := s.pods
	s.pods = pods
	for p, routed := range pods {
		p.services[s] = struct{}{}
		if routed && !before[p] {
			record(t.config.Timeline, p, timeline.Record{Kind: timeline.RouteAdded, Reason: s.key.Name})
			if t.rerouted != nil {
				close(t.rerouted)
				t.rerouted = nil
			}
		}
	}
	for p, wasRouted := range before {
		routed, listed := pods[p]
		if wasRouted && !routed {
			record(t.config.Timeline, p, timeline.Record{Kind: timeline.RouteRemoved, Reason: s.key.Name})
		}
		if !listed {
			delete(p.services, s)
			t.forgetIfUnused(p)
		}
	}
}

func (t *Table) scheduleExpiry(s *service) {
	if s.expiry != nil {
		s.expiry.Stop()
		s.expiry = nil
	}
	var next time.Time
	for _, port := range s.ports {
		for _, backend := range port.current.Load().backends {
			sooner := next.IsZero() || backend.expires.Before(next)
			if !backend.expires.IsZero() && sooner {
				next = backend.expires
			}
		}
	}
	if !next.IsZero() {
		s.expiry = time.AfterFunc(time.Until(next), func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.refresh(s)
		})
	}
}

func affinityOf(service *corev1.Service) time.Duration {
	if service.Spec.SessionAffinity != corev1.ServiceAffinityClientIP {
		return 0
	}
	seconds := corev1.DefaultClientIPServiceAffinitySeconds
	if config := service.Spec.SessionAffinityConfig; config != nil && config.ClientIP != nil {
		seconds = ptr.Deref(config.ClientIP.TimeoutSeconds, seconds)
	}
	return time.Duration(seconds) * time.Second
}
