package feed

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

// Kind is a kind of thing that carriers are fed.
type Kind string

// The kinds. All but the first three are those of Kubernetes.
const (
	Listeners  Kind = "Listener"
	PodStates  Kind = "PodState"
	Challenges Kind = "Challenges" // the ConfigMap with the ACME challenges

	Pods            Kind = "Pod"
	EndpointSlices  Kind = "EndpointSlice"
	Services        Kind = "Service"
	Namespaces      Kind = "Namespace"
	NetworkPolicies Kind = "NetworkPolicy"

	Ingresses       Kind = "Ingress"
	IngressClasses  Kind = "IngressClass"
	GatewayClasses  Kind = "GatewayClass"
	Gateways        Kind = "Gateway"
	HTTPRoutes      Kind = "HTTPRoute"
	GRPCRoutes      Kind = "GRPCRoute"
	ReferenceGrants Kind = "ReferenceGrant"
	Secrets         Kind = "Secret"
	ConfigMaps      Kind = "ConfigMap"
)

// frontDoorKinds are fed together. See Feed.SetFrontDoor.
var frontDoorKinds = []Kind{
	Ingresses, IngressClasses, GatewayClasses, Gateways, HTTPRoutes, GRPCRoutes, ReferenceGrants, Secrets, ConfigMaps,
}

var emptyObjects = map[Kind]kube.Object{
	Challenges: &corev1.ConfigMap{}, Pods: &corev1.Pod{}, EndpointSlices: &discoveryv1.EndpointSlice{},
	Services: &corev1.Service{}, Namespaces: &corev1.Namespace{}, NetworkPolicies: &networkingv1.NetworkPolicy{},
	Ingresses: &networkingv1.Ingress{}, IngressClasses: &networkingv1.IngressClass{},
	GatewayClasses: &gatewayv1.GatewayClass{}, Gateways: &gatewayv1.Gateway{}, HTTPRoutes: &gatewayv1.HTTPRoute{},
	GRPCRoutes: &gatewayv1.GRPCRoute{}, ReferenceGrants: &gatewayv1.ReferenceGrant{},
	Secrets: &corev1.Secret{}, ConfigMaps: &corev1.ConfigMap{},
}

// Key names one thing. A pod's state goes by the pod's UID, and a listener by its socket.
type Key struct {
	Kind      Kind   `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// KeyOf names an object of a kind.
func KeyOf(kind Kind, object kube.Object) Key {
	return Key{kind, object.GetNamespace(), object.GetName()}
}

func listenerKey(socket keeper.Socket) Key { return Key{Kind: Listeners, Name: fmt.Sprint(socket)} }

// Change gives a key its value, which is one of Object, Listener and State. With none, it is a deletion.
type Change struct {
	Key
	Object   kube.Object `json:"-"`
	Listener *Listener   `json:"listener,omitempty"`
	State    *PodState   `json:"state,omitempty"`

	// Encoded stands for Object on the wire. Created keeps the nanoseconds, which decide between rival routes.
	Encoded json.RawMessage `json:"object,omitempty"`
	Created time.Time       `json:"created,omitzero"`
}

func (c *Change) isDeletion() bool { return c.Object == nil && c.Listener == nil && c.State == nil }

// encoded returns a copy that can be sent.
func (c *Change) encoded() (_ *Change, err error) {
	sent := *c
	if c.Object != nil {
		sent.Created = c.Object.GetCreationTimestamp().Time
		sent.Encoded, err = json.Marshal(essentials(c.Object))
	}
	return &sent, err
}

// Decode fills in the Object of a change that has been received.
func (c *Change) Decode() error {
	if c.Encoded == nil {
		return nil
	}
	empty, known := emptyObjects[c.Kind]
	if !known {
		return fmt.Errorf("unknown kind %q", c.Kind)
	}
	c.Object = empty.DeepCopyObject().(kube.Object)
	err := json.Unmarshal(c.Encoded, c.Object)
	c.Object.SetCreationTimestamp(metav1.NewTime(c.Created))
	c.Encoded = nil
	return err
}

// essentials leaves out what neither routes nor policies read, which is most of a pod.
func essentials(object kube.Object) kube.Object {
	pod, isPod := object.(*corev1.Pod)
	if !isPod {
		object = object.DeepCopyObject().(kube.Object)
		object.SetManagedFields(nil)
		return object
	}
	portsOf := func(containers []corev1.Container) (kept []corev1.Container) {
		for _, c := range containers {
			kept = append(kept, corev1.Container{Name: c.Name, Ports: c.Ports, RestartPolicy: c.RestartPolicy})
		}
		return kept
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion,
			Labels: pod.Labels, DeletionTimestamp: pod.DeletionTimestamp,
		},
		Spec: corev1.PodSpec{
			HostNetwork:    pod.Spec.HostNetwork,
			InitContainers: portsOf(pod.Spec.InitContainers), Containers: portsOf(pod.Spec.Containers),
		},
		Status: corev1.PodStatus{Phase: pod.Status.Phase, PodIP: pod.Status.PodIP, Conditions: pod.Status.Conditions},
	}
}

// PodState is what the node has said of a pod, beyond its object.
type PodState struct {
	route.PodState
	// Address is the pod's before its status shows it.
	Address netip.Addr `json:"address,omitzero"`
}

// Role says what a listener does with its clients.
type Role string

// The roles.
const (
	ForService  Role = "service"
	ForHostPort Role = "hostPort"
	ForEgress   Role = "egress"
	// ForIngress also serves the Gateways that share the Ingress's ports on the host.
	ForIngress Role = "ingress"
	// ForGateway is on a Gateway's own address, and ForHostGateways on a port of the host that all of them share.
	ForGateway      Role = "gateway"
	ForHostGateways Role = "hostGateways"
	ForStandIn      Role = "standIn"
)

// Listener tells carriers to serve one of the keeper's sockets.
type Listener struct {
	Socket keeper.Socket `json:"socket"`
	Role   Role          `json:"role"`
	// Owner is the Service or the Gateway. OwnerUID tells a Service from a later one of its name.
	Owner       types.NamespacedName `json:"owner,omitzero"`
	OwnerUID    types.UID            `json:"ownerUID,omitempty"`
	ServicePort corev1.ServicePort   `json:"servicePort,omitzero"`
	// Sources, if any, are the clients that are let in.
	Sources []netip.Prefix `json:"sources,omitempty"`
	// KeepsClient lets the pods see the addresses of TCP clients.
	KeepsClient bool `json:"keepsClient,omitempty"`
	// Backend is where a host port leads.
	Backend netip.AddrPort `json:"backend,omitzero"`
	// Port is the number by which the Ingress or a Gateway knows the listener, and Secure says that it takes TLS.
	Port   int32 `json:"port,omitempty"`
	Secure bool  `json:"secure,omitempty"`
}
