// Package policytest makes random NetworkPolicies, and judges connections by a plain reading of them.
package policytest

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"
)

// Protocols and Ports are all that a World's policies name.
var (
	Protocols = []corev1.Protocol{corev1.ProtocolTCP, corev1.ProtocolUDP}
	Ports     = []uint16{8080, 8081, 8082}
)

// World is a small cluster.
type World struct {
	Policies   []*networkingv1.NetworkPolicy
	Pods       map[netip.Addr]*corev1.Pod
	Namespaces map[string]labels.Set
}

type generator struct {
	*rand.Rand
	addrs []netip.Addr
}

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func upTo[T any](g generator, most int, next func() T) (items []T) {
	for range g.IntN(most + 1) {
		items = append(items, next())
	}
	return items
}

// NewWorld puts a pod at each address, and makes up to four policies.
func NewWorld(random *rand.Rand, addrs []netip.Addr) World {
	g := generator{random, addrs}
	w := World{Pods: map[netip.Addr]*corev1.Pod{}, Namespaces: map[string]labels.Set{"a": g.labels(), "b": g.labels()}}
	for _, addr := range addrs {
		named := corev1.ContainerPort{
			Name: "main", ContainerPort: int32(pick(g, Ports...)), Protocol: pick(g, Protocols...),
		}
		w.Pods[addr] = &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: pick(g, "a", "b"), Labels: g.labels()},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Ports: []corev1.ContainerPort{named}}}},
		}
	}
	w.Policies = append(upTo(g, 3, g.policy), g.policy())
	return w
}

func (g generator) labels() labels.Set {
	return pick(g, labels.Set{}, labels.Set{"role": "x"}, labels.Set{"role": "y"})
}

func (g generator) selector() *metav1.LabelSelector {
	notX := metav1.LabelSelectorRequirement{Key: "role", Operator: metav1.LabelSelectorOpNotIn, Values: []string{"x"}}
	return pick(g, &metav1.LabelSelector{}, &metav1.LabelSelector{MatchLabels: g.labels()},
		&metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{notX}})
}

func (g generator) policy() *networkingv1.NetworkPolicy {
	const in, out = networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress
	return &networkingv1.NetworkPolicy{
		ObjectMeta: metav1.ObjectMeta{Namespace: pick(g, "a", "b")},
		Spec: networkingv1.NetworkPolicySpec{
			PodSelector: *g.selector(),
			PolicyTypes: pick(g, [][]networkingv1.PolicyType{{in}, {out}, {in, out}}...),
			Ingress: upTo(g, 2, func() networkingv1.NetworkPolicyIngressRule {
				return networkingv1.NetworkPolicyIngressRule{From: upTo(g, 2, g.peer), Ports: upTo(g, 2, g.port)}
			}),
			Egress: upTo(g, 2, func() networkingv1.NetworkPolicyEgressRule {
				return networkingv1.NetworkPolicyEgressRule{To: upTo(g, 2, g.peer), Ports: upTo(g, 2, g.port)}
			}),
		},
	}
}

func (g generator) peer() networkingv1.NetworkPolicyPeer {
	return pick(g,
		networkingv1.NetworkPolicyPeer{PodSelector: g.selector()},
		networkingv1.NetworkPolicyPeer{NamespaceSelector: g.selector()},
		networkingv1.NetworkPolicyPeer{PodSelector: g.selector(), NamespaceSelector: g.selector()},
		networkingv1.NetworkPolicyPeer{IPBlock: &networkingv1.IPBlock{CIDR: g.cidr(), Except: upTo(g, 2, g.cidr)}})
}

func (g generator) cidr() string {
	nearPod := netip.PrefixFrom(pick(g, g.addrs...), pick(g, 16, 30, 31, 32)).Masked().String()
	return pick(g, nearPod, nearPod, nearPod, "0.0.0.0/0", "0.0.0.0/1", "192.0.2.0/24", "128.0.0.0/1", "2001:db8::/32")
}

func (g generator) port() networkingv1.NetworkPolicyPort {
	protocol, number := pick(g, Protocols...), intstr.FromInt32(int32(pick(g, Ports...)))
	return pick(g,
		networkingv1.NetworkPolicyPort{Protocol: &protocol},
		networkingv1.NetworkPolicyPort{Protocol: &protocol, Port: &number},
		networkingv1.NetworkPolicyPort{Protocol: &protocol, Port: &number, EndPort: new(number.IntVal + 1)},
		networkingv1.NetworkPolicyPort{Protocol: &protocol, Port: new(intstr.FromString("main"))})
}

func (w World) String() string {
	var text strings.Builder
	fmt.Fprintln(&text, "namespaces:", w.Namespaces)
	for addr, pod := range w.Pods {
		fmt.Fprintln(&text, addr, pod.Namespace, pod.Labels, pod.Spec.Containers[0].Ports)
	}
	policies, _ := yaml.Marshal(w.Policies) // API objects always marshal
	return text.String() + string(policies)
}
