package network

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/server/network/feed"
)

// The kinds of object that own listeners.
const (
	KindService = "Service"
	KindIngress = "Ingress"
	KindGateway = "Gateway"
	KindPod     = "Pod"

	kindEgress = "egress"
)

// owner is what a set of listeners belongs to, and the queue's key.
type owner struct {
	kind string
	types.NamespacedName
}

// All Ingress objects share one set of listeners.
var (
	theIngress = owner{kind: KindIngress}
	theEgress  = owner{kind: kindEgress}
)

func (n *Network) subscribe() {
	reg := n.config.Registry
	n.queue.Add(theEgress)
	n.queue.Add(theIngress)
	n.unsubscribe = []func(){
		// The feed comes first, so that carriers have a change before anything that the server does about it.
		reg.Pods.OnChange(feed.Follow[*corev1.Pod](n.Feed, feed.Pods)),
		reg.EndpointSlices.OnChange(feed.Follow[*discoveryv1.EndpointSlice](n.Feed, feed.EndpointSlices)),
		reg.Services.OnChange(feed.Follow[*corev1.Service](n.Feed, feed.Services)),
		reg.Namespaces.OnChange(feed.Follow[*corev1.Namespace](n.Feed, feed.Namespaces)),
		reg.NetworkPolicies.OnChange(feed.Follow[*networkingv1.NetworkPolicy](n.Feed, feed.NetworkPolicies)),

		reg.Pods.OnChange(n.forgetNote),
		reg.Pods.OnChange(func(old, current *corev1.Pod) {
			n.table.SetPod(old, current)
			for _, pod := range []*corev1.Pod{old, current} {
				if pod != nil && len(hostPortsOf(pod)) > 0 {
					n.queue.Add(owner{KindPod, types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}})
				}
			}
		}),
		reg.EndpointSlices.OnChange(n.table.SetSlice),
		reg.Services.OnChange(func(old, current *corev1.Service) {
			n.table.SetService(old, current)
			named := cmp.Or(current, old)
			n.queue.Add(owner{KindService, types.NamespacedName{Namespace: named.Namespace, Name: named.Name}})
			n.queue.Add(theIngress)
		}),
		reg.Ingresses.OnChange(func(_, _ *networkingv1.Ingress) { n.queue.Add(theIngress) }),
		reg.IngressClasses.OnChange(func(_, _ *networkingv1.IngressClass) { n.queue.Add(theIngress) }),
		reg.Secrets.OnChange(func(old, current *corev1.Secret) {
			hasCertificate := func(s *corev1.Secret) bool { return s != nil && s.Data[corev1.TLSCertKey] != nil }
			if hasCertificate(old) || hasCertificate(current) {
				n.queue.Add(theIngress)
			}
			n.noteForAccessRules(cmp.Or(current, old))
		}),
		reg.ConfigMaps.OnChange(n.setChallenges),
		reg.ConfigMaps.OnChange(func(old, current *corev1.ConfigMap) { n.noteForAccessRules(cmp.Or(current, old)) }),
	}
	n.unsubscribe = append(n.unsubscribe, n.subscribeToGateways()...)
}

func (n *Network) work(ctx context.Context) {
	for range n.queue.Len() {
		n.workOnce(ctx)
	}
	close(n.started)
	n.releaseUnused(ctx)
	for n.workOnce(ctx) {
	}
}

func (n *Network) workOnce(ctx context.Context) bool {
	key, shutDown := n.queue.Get()
	if shutDown {
		return false
	}
	defer n.queue.Done(key)
	if ctx.Err() != nil {
		return false
	}
	if err := n.reconcile(ctx, key); err != nil && ctx.Err() == nil {
		n.config.Logger.Warn("cannot serve all ports; trying again",
			"kind", key.kind, "name", key.NamespacedName, "error", err)
		n.queue.AddRateLimited(key)
	} else {
		n.queue.Forget(key)
	}
	return true
}

func (n *Network) reconcile(ctx context.Context, key owner) error {
	switch key.kind {
	case KindService:
		return n.reconcileService(ctx, key)
	case KindIngress:
		return n.reconcileFrontDoor(ctx)
	case KindPod:
		return n.reconcileHostPorts(ctx, key)
	}
	return n.reconcileEgress(ctx)
}

// wanted is one listener that an owner should have.
type wanted struct {
	purpose
	// spec lacks its socket, which is not known until it is bound.
	spec feed.Listener
	// optional says that it is no fault if another has the address.
	optional bool
}

// ensure gives an owner exactly the wanted listeners, and the carriers with it.
// It returns those that are new and did not get the host port that they asked for.
func (n *Network) ensure(ctx context.Context, key owner, wants []wanted) (remapped []Exposure, err error) {
	n.binding <- struct{}{}
	defer func() { <-n.binding }()
	for p, l := range n.listeners[key] {
		n.mu.Lock()
		failure := l.failure
		n.mu.Unlock()
		if failure != nil {
			n.config.Logger.Warn("a carrier cannot listen; binding anew", "address", l.address, "error", failure)
		}
		if failure != nil || !slices.ContainsFunc(wants, func(w wanted) bool { return w.purpose == p }) {
			err = errors.Join(err, n.drop(ctx, key, p))
		}
	}
	changed := false
	for _, want := range wants {
		l := n.listeners[key][want.purpose]
		isNew := l == nil
		if isNew {
			var bindErr error
			l, bindErr = n.bind(ctx, key, want.purpose)
			if bindErr != nil {
				if !want.optional {
					err = errors.Join(err, fmt.Errorf("listen on %s: %w", want.address, bindErr))
				}
				continue
			}
		}
		n.mu.Lock()
		l.sources = want.spec.Sources
		n.mu.Unlock()
		want.spec.Socket = l.socket
		changed = n.SetListener(want.spec) || changed
		if !isNew {
			continue
		}
		if want.via != "" && n.config.OnExposure != nil {
			n.config.OnExposure(n.exposure(key, want.purpose, l))
		}
		moved := l.address != want.address && n.pinnedPort(key, want.purpose) == 0
		if moved && !n.inherited[l.socket] && !n.config.AnyHostPorts {
			remapped = append(remapped, n.exposure(key, want.purpose, l))
		}
	}
	if changed {
		n.syncIfStarted(ctx)
	}
	return remapped, err
}

// syncIfStarted is Sync for the worker, whose first pass the carriers themselves wait for.
func (n *Network) syncIfStarted(ctx context.Context) {
	select {
	case <-n.started:
		n.Sync(ctx)
	default:
	}
}
