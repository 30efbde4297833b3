// Package route decides which pod a new connection may go to, and knows when a
// stopping pod has nothing left in flight.
//
// It is fed objects and opens no socket, so it runs in virtual time.
package route

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

// Mode says whether a pod's stop signal waits for its endpoints to be removed.
type Mode string

const (
	// Safe removes a pod's routes before it is stopped, and waits for what is in flight.
	Safe Mode = "safe"
	// Kubernetes lets a route outlive its endpoint by a lag, and waits for nothing.
	Kubernetes Mode = "kubernetes"
)

// ParseMode reads the value of --traffic.
func ParseMode(s string) (Mode, error) {
	if mode := Mode(s); mode == Safe || mode == Kubernetes {
		return mode, nil
	}
	return "", fmt.Errorf("unknown traffic mode %q: use %s or %s", s, Safe, Kubernetes)
}

// Config is what a Table needs.
type Config struct {
	Mode     Mode
	Lag      time.Duration     // how long a route outlives its endpoint in Kubernetes mode
	Timeline timeline.Recorder // optional
	// Changed, if set, is told of a Service that changed, or gained its first route or lost its last.
	// It may not block or call the table.
	Changed func(types.NamespacedName)
}

// Table holds every Service's routes. It is safe for concurrent use.
type Table struct {
	config Config

	mu       sync.Mutex
	services map[types.NamespacedName]*service
	pods     map[types.UID]*pod
	// rerouted is closed, and forgotten, when any route is added.
	rerouted chan struct{}
}

// NewTable returns an empty table. Feed it pods first, since safe mode routes to no pod that it has not seen.
func NewTable(config Config) *Table {
	return &Table{config: config, services: map[types.NamespacedName]*service{}, pods: map[types.UID]*pod{}}
}

// SetService takes in a change to a Service; nil is absent.
func (t *Table) SetService(old, current *corev1.Service) {
	t.mu.Lock()
	defer t.mu.Unlock()
	named := cmp.Or(current, old)
	s := t.service(types.NamespacedName{Namespace: named.Namespace, Name: named.Name})
	s.object = current
	t.refresh(s)
	t.notify(s)
}

// SetSlice takes in a change to an EndpointSlice; nil is absent.
func (t *Table) SetSlice(old, current *discoveryv1.EndpointSlice) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var from, to *service
	if key, ok := ServiceOf(old); ok {
		from = t.service(key)
		delete(from.slices, old.Name)
	}
	if key, ok := ServiceOf(current); ok {
		to = t.service(key)
		to.slices[current.Name] = current
		t.refresh(to)
	}
	if from != nil && from != to {
		t.refresh(from)
	}
}

// ServiceOf names the Service that an IPv4 slice belongs to.
func ServiceOf(slice *discoveryv1.EndpointSlice) (types.NamespacedName, bool) {
	if slice == nil || slice.AddressType != discoveryv1.AddressTypeIPv4 {
		return types.NamespacedName{}, false
	}
	name := slice.Labels[discoveryv1.LabelServiceName]
	return types.NamespacedName{Namespace: slice.Namespace, Name: name}, name != ""
}

// SetPod takes in a change to a pod; nil is absent.
func (t *Table) SetPod(old, current *corev1.Pod) {
	t.mu.Lock()
	defer t.mu.Unlock()
	samePod := old != nil && current != nil && current.UID == old.UID
	if old != nil && !samePod {
		if p := t.pods[old.UID]; p != nil {
			p.object = nil
			t.refreshPod(p)
			t.forgetIfUnused(p)
		}
	}
	if current != nil {
		p := t.pod(timeline.PodRef{Namespace: current.Namespace, Name: current.Name, UID: current.UID})
		before := p.object
		p.object = current
		p.revision.Store(new(cmp.Or(current.Labels[appsv1.DefaultDeploymentUniqueLabelKey],
			current.Labels[appsv1.ControllerRevisionHashLabelKey])))
		if before == nil || kube.IsReady(before) != kube.IsReady(current) ||
			isTerminating(before) != isTerminating(current) {
			t.refreshPod(p)
		}
	}
}

// Port returns the routes of the Service's port with that name, or nil if there is no such port.
// The value follows the Service for as long as it has the port.
func (t *Table) Port(service types.NamespacedName, portName string) *Port {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.services[service]; s != nil {
		return s.ports[portName]
	}
	return nil
}

// Backends lists the pods that a new connection to a Service's port may go to now.
func (t *Table) Backends(namespace, service, portName string) []types.UID {
	var uids []types.UID
	if port := t.Port(types.NamespacedName{Namespace: namespace, Name: service}, portName); port != nil {
		for _, backend := range port.current.Load().backends {
			uids = append(uids, backend.pod.ref.UID)
		}
	}
	return uids
}

func (t *Table) service(key types.NamespacedName) *service {
	s := t.services[key]
	if s == nil {
		s = &service{key: key, slices: map[string]*discoveryv1.EndpointSlice{}, ports: map[string]*Port{}}
		t.services[key] = s
	}
	return s
}

func (t *Table) pod(ref timeline.PodRef) *pod {
	p := t.pods[ref.UID]
	if p == nil {
		p = newPod(ref)
		t.pods[ref.UID] = p
	}
	return p
}

func (t *Table) refreshPod(p *pod) {
	if t.config.Mode == Safe {
		for s := range p.services {
			t.refresh(s)
		}
	}
}

// forgetIfUnused keeps a pod that was deleted by force until its last flow ends, since the node has yet to drain it.
func (t *Table) forgetIfUnused(p *pod) {
	if p.object != nil || len(p.services) > 0 {
		return
	}
	forget := func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.forgetIfUnused(p)
	}
	if !p.afterLastFlow(forget) && t.pods[p.ref.UID] == p {
		delete(t.pods, p.ref.UID)
	}
}

func (t *Table) notify(s *service) {
	if t.config.Changed != nil {
		t.config.Changed(s.key)
	}
}

func record(recorder timeline.Recorder, p *pod, r timeline.Record) {
	if recorder != nil && p.ref.UID != "" {
		r.Time = time.Now()
		recorder.Record(p.ref, r)
	}
}

func isTerminating(p *corev1.Pod) bool { return p.DeletionTimestamp != nil }
