package network

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"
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
		reg.Pods.OnChange(func(old, current *corev1.Pod) {
			n.SetPod(old, current)
			for _, pod := range []*corev1.Pod{old, current} {
				if pod != nil && len(hostPortsOf(pod)) > 0 {
					n.queue.Add(owner{KindPod, types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}})
				}
			}
		}),
		// Slices come before Services, so that a restarted server never takes a Service for empty.
		reg.EndpointSlices.OnChange(n.SetSlice),
		reg.EndpointSlices.OnChange(n.zone.SetSlice),
		reg.Services.OnChange(func(old, current *corev1.Service) {
			n.SetService(old, current)
			n.zone.SetService(old, current)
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
	destination *destination
	// optional says that it is no fault if another has the address.
	optional bool
}

// ensure gives an owner exactly the wanted listeners, each refusing clients while it has no route.
// It returns those that are new and did not get the host port that they asked for.
func (n *Network) ensure(ctx context.Context, key owner, wants []wanted) (remapped []Exposure, err error) {
	n.binding <- struct{}{}
	defer func() { <-n.binding }()
	for p := range n.listeners[key] {
		if !slices.ContainsFunc(wants, func(w wanted) bool { return w.purpose == p }) {
			err = errors.Join(err, n.drop(ctx, key, p))
		}
	}
	for _, want := range wants {
		l := n.listeners[key][want.purpose]
		if l == nil {
			var bindErr error
			l, bindErr = n.bind(ctx, key, want.purpose)
			if bindErr != nil {
				if !want.optional {
					err = errors.Join(err, fmt.Errorf("listen on %s: %w", want.address, bindErr))
				}
				continue
			}
			l.destination.Store(want.destination)
			forget := n.noteOwnPort(l)
			n.accepting.Go(func() {
				defer forget()
				n.accept(l)
			})
			if want.via != "" && n.config.OnExposure != nil {
				n.config.OnExposure(n.exposure(key, want.purpose, l))
			}
			moved := l.address != want.address && n.pinnedPort(key, want.purpose) == 0
			if moved && !n.inherited[l.socket] && !n.config.AnyHostPorts {
				remapped = append(remapped, n.exposure(key, want.purpose, l))
			}
		}
		l.destination.Store(want.destination)
		if openErr := l.setOpen(want.destination.port == nil || want.destination.port.Open()); openErr != nil {
			err = errors.Join(err, fmt.Errorf("listen on %s: %w", l.address, openErr), n.drop(ctx, key, want.purpose))
		}
	}
	return remapped, err
}
