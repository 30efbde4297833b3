package policytest

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// end is one end of a connection. Its pod is nil outside the cluster.
type end struct {
	addr netip.Addr
	pod  *corev1.Pod
}

// Allows walks through the policies for one connection. outside says that the client is no pod.
func (w World) Allows(from netip.Addr, outside bool, protocol corev1.Protocol, to netip.AddrPort) bool {
	client, server := end{from, w.Pods[from]}, end{to.Addr(), w.Pods[to.Addr()]}
	if outside {
		client.pod = nil
	}
	if client.pod == server.pod {
		return true
	}
	portMatches := func(port networkingv1.NetworkPolicyPort) bool {
		return *port.Protocol == protocol && covers(port, server.pod, int32(to.Port()))
	}
	return w.sideAllows(networkingv1.PolicyTypeEgress, client, server, portMatches) &&
		w.sideAllows(networkingv1.PolicyTypeIngress, server, client, portMatches)
}

func (w World) sideAllows(
	direction networkingv1.PolicyType, subject, other end, portMatches func(networkingv1.NetworkPolicyPort) bool,
) bool {
	isolated := false
	for _, policy := range w.Policies {
		if subject.pod == nil || subject.pod.Namespace != policy.Namespace ||
			!matches(&policy.Spec.PodSelector, subject.pod.Labels) ||
			!slices.Contains(policy.Spec.PolicyTypes, direction) {
			continue
		}
		isolated = true
		rules := policy.Spec.Egress
		if direction == networkingv1.PolicyTypeIngress {
			rules = nil
			for _, rule := range policy.Spec.Ingress {
				rules = append(rules, networkingv1.NetworkPolicyEgressRule{To: rule.From, Ports: rule.Ports})
			}
		}
		peerMatches := func(peer networkingv1.NetworkPolicyPeer) bool { return w.isPeer(policy.Namespace, peer, other) }
		for _, rule := range rules {
			if noneOrAny(rule.To, peerMatches) && noneOrAny(rule.Ports, portMatches) {
				return true
			}
		}
	}
	return !isolated
}

func noneOrAny[T any](items []T, match func(T) bool) bool {
	return len(items) == 0 || slices.ContainsFunc(items, match)
}

func (w World) isPeer(namespace string, peer networkingv1.NetworkPolicyPeer, other end) bool {
	contains := func(cidr string) bool { return netip.MustParsePrefix(cidr).Contains(other.addr) }
	switch {
	case peer.IPBlock != nil:
		return contains(peer.IPBlock.CIDR) && !slices.ContainsFunc(peer.IPBlock.Except, contains)
	case other.pod == nil:
		return false
	case peer.PodSelector != nil && !matches(peer.PodSelector, other.pod.Labels):
		return false
	case peer.NamespaceSelector != nil:
		return matches(peer.NamespaceSelector, w.Namespaces[other.pod.Namespace])
	}
	return other.pod.Namespace == namespace
}

func covers(port networkingv1.NetworkPolicyPort, server *corev1.Pod, number int32) bool {
	switch {
	case port.Port == nil:
		return true
	case port.Port.Type == intstr.String:
		named := corev1.ContainerPort{Name: port.Port.StrVal, Protocol: *port.Protocol, ContainerPort: number}
		return server != nil && slices.Contains(server.Spec.Containers[0].Ports, named)
	case port.EndPort != nil:
		return port.Port.IntVal <= number && number <= *port.EndPort
	}
	return port.Port.IntVal == number
}

func matches(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(set)
}
