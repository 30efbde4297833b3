package network

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/hostaddr"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

// Via says why a port is open on the host.
type Via string

// The ways onto the host.
const (
	ViaNodePort     Via = "NodePort"
	ViaLoadBalancer Via = "LoadBalancer"
	ViaHostPort     Via = "hostPort"
	ViaIngress      Via = "Ingress"
	ViaGateway      Via = "Gateway"
)

// Exposure is one port that can be reached from the host.
type Exposure struct {
	Kind string
	// Namespace and Name are empty for the Ingress and for Gateways, since all such objects share their ports.
	Namespace, Name string
	Via             Via
	hostaddr.Entry
	// Asked is the host port that was asked for. It differs from Address's if that was too low or busy.
	Asked uint16
	// Listening is the socket's own address. Where it is 0.0.0.0, Address has 127.0.0.1, which a client can dial.
	Listening netip.AddrPort
	// Sources are the clients that are let in; nil means all.
	Sources []netip.Prefix
}

func (n *Network) exposure(key owner, p purpose, l *listener) Exposure {
	addr := l.address.Addr()
	if addr.IsUnspecified() {
		addr = defaultBind
	}
	return Exposure{Kind: key.kind, Namespace: key.Namespace, Name: key.Name, Via: p.via,
		Asked: cmp.Or(n.pinnedPort(key, p), p.address.Port()), Listening: l.address, Sources: l.sources,
		Entry: hostaddr.Entry{Port: p.port, Protocol: p.protocol, Address: netip.AddrPortFrom(addr, l.address.Port())}}
}

// AwaitBinding returns once the ports that are being opened are all open, or ctx has ended.
func (n *Network) AwaitBinding(ctx context.Context) {
	select {
	case <-n.started:
	case <-ctx.Done():
	}
	select {
	case n.binding <- struct{}{}:
		<-n.binding
	case <-ctx.Done():
	}
}

// Exposed lists every port that is open on the host, in a stable order.
func (n *Network) Exposed() (all []Exposure) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for key := range n.listeners {
		all = append(all, n.exposedBy(key)...)
	}
	slices.SortStableFunc(all, func(a, b Exposure) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return all
}

func (n *Network) exposedBy(key owner) (own []Exposure) {
	for p, l := range n.listeners[key] {
		if p.via != "" {
			own = append(own, n.exposure(key, p, l))
		}
	}
	slices.SortFunc(own, func(a, b Exposure) int {
		return cmp.Or(cmp.Compare(a.Port, b.Port), cmp.Compare(a.Protocol, b.Protocol),
			cmp.Compare(a.Via, b.Via), a.Address.Compare(b.Address))
	})
	return own
}

func (n *Network) announce(object registry.Object, remapped []Exposure, listenErr error) {
	for _, e := range remapped {
		n.events.Event(object, corev1.EventTypeNormal, "PortRemapped",
			fmt.Sprintf("Host port %d is in use or needs privilege, so %s port %d is served at %s",
				e.Asked, e.Via, e.Port, e.Address))
	}
	if listenErr != nil {
		n.events.Event(object, corev1.EventTypeWarning, "ListenFailed", listenErr.Error())
	}
}

func annotate(meta *metav1.ObjectMeta, exposures []Exposure) {
	if len(exposures) == 0 {
		delete(meta.Annotations, hostaddr.Annotation)
		return
	}
	var entries []hostaddr.Entry
	for _, e := range exposures {
		entries = append(entries, e.Entry)
	}
	metav1.SetMetaDataAnnotation(meta, hostaddr.Annotation, hostaddr.Format(entries))
}

type recordKey struct {
	owner    owner
	via      Via
	protocol corev1.Protocol
	port     int32
}

func (n *Network) readPublished() map[recordKey]uint16 {
	recorded := map[recordKey]uint16{}
	read := func(kind string, via Via, meta metav1.ObjectMeta) {
		key := owner{kind, types.NamespacedName{Namespace: meta.Namespace, Name: meta.Name}}
		if kind == KindIngress {
			key = theIngress
		}
		for _, entry := range hostaddr.Parse(meta.Annotations[hostaddr.Annotation]) {
			recorded[recordKey{key, via, entry.Protocol, entry.Port}] = entry.Address.Port()
		}
	}
	reg := n.config.Registry
	for _, service := range reg.Services.List("") {
		read(KindService, publishedVia(service), service.ObjectMeta)
	}
	for _, object := range reg.Ingresses.List("") {
		read(KindIngress, ViaIngress, object.ObjectMeta)
	}
	for _, object := range reg.Gateways.List("") {
		for _, entry := range hostaddr.Parse(object.Annotations[hostaddr.Annotation]) {
			key := recordKey{theGateways, ViaGateway, entry.Protocol, entry.Port}
			if isSharedPort(entry.Port) {
				key.owner, key.via = theIngress, ViaIngress
			}
			recorded[key] = entry.Address.Port()
		}
	}
	for _, pod := range reg.Pods.List("") {
		read(KindPod, ViaHostPort, pod.ObjectMeta)
	}
	return recorded
}
