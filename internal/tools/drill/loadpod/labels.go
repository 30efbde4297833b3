package loadpod

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// chooseLabels sees that nothing would take the pod for its own, and adds what the NetworkPolicies ask of a caller.
func (p *plan) chooseLabels(ctx context.Context) error {
	taken, err := readClaims(ctx, p.client, p.pod.Namespace)
	if err != nil {
		return err
	}
	if by := taken.on(p.pod.Labels); by != "" {
		return fmt.Errorf("%s would take the pod that sends the load for its own, by the labels %s; "+
			"change them with --load-patch, or give an address with --url", by, labels.Set(p.pod.Labels))
	}
	unread := strings.Join(taken.unread, ", ")
	if unread != "" && hasUsersLabels(p.pod) {
		return fmt.Errorf("--load-patch adds labels, and to see that nothing would adopt the pod by them, "+
			"drill needs to list %s", unread)
	}
	if p.Port == nil {
		return nil
	}
	rules, err := p.readPolicies(ctx)
	if err != nil || rules.admit(p.pod.Labels) {
		return err
	}
	why := "they admit no pod of this namespace by its labels"
	for _, extra := range rules.candidates() {
		merged := labels.Merge(p.pod.Labels, extra)
		switch by := taken.on(merged); {
		case labels.Conflicts(p.pod.Labels, extra) || !rules.admit(merged):
		case by != "":
			why = fmt.Sprintf("they admit pods with %s, which %s would take for its own", extra, by)
		case unread != "":
			why = fmt.Sprintf("they admit pods with %s, but to use those labels drill needs to list %s", extra, unread)
		default:
			p.pod.Labels = merged
			p.note("The temporary pod has the labels %s, which the NetworkPolicies ask of a caller.", extra)
			return nil
		}
	}
	p.note("NetworkPolicies may keep the temporary pod from %s: %s. Admit pods with evenkeel/role=load, "+
		"or use --via ingress or --url.", p.Target.Ref, why)
	return nil
}

func hasUsersLabels(pod *corev1.Pod) bool {
	for key := range pod.Labels {
		if !labelsOf("").Has(key) && !slices.Contains(meshKeys, key) {
			return true
		}
	}
	return false
}

// callerRules are the NetworkPolicies of a namespace, as they bear on one of its pods that calls the target.
type callerRules struct {
	policies          []networkingv1.NetworkPolicy
	namespace, target labels.Set
	port              corev1.ContainerPort
}

// readPolicies finds none if the user may not list them. If one keeps the load out, the baseline then shows it.
func (p *plan) readPolicies(ctx context.Context) (callerRules, error) {
	name := p.pod.Namespace
	rules := callerRules{
		namespace: labels.Set{corev1.LabelMetadataName: name}, target: p.Target.Template.Labels, port: *p.Port,
	}
	list, err := p.client.NetworkingV1().NetworkPolicies(name).List(ctx, metav1.ListOptions{})
	if apierrors.IsForbidden(err) {
		return rules, nil
	}
	if err != nil {
		return rules, fmt.Errorf("list the NetworkPolicies: %w", err)
	}
	rules.policies = list.Items
	if namespace, err := p.client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{}); err == nil {
		rules.namespace = labels.Merge(rules.namespace, namespace.Labels)
	}
	return rules, nil
}

// admit reports whether a pod with these labels is sure to get through. A rule on addresses makes nothing sure.
func (r callerRules) admit(caller labels.Set) bool {
	var closedIn, openedIn, closedOut, openedOut bool
	for _, policy := range r.policies {
		spec := &policy.Spec
		if slices.Contains(spec.PolicyTypes, networkingv1.PolicyTypeIngress) && selects(&spec.PodSelector, r.target) {
			closedIn = true
			for _, rule := range spec.Ingress {
				openedIn = openedIn || r.covers(rule.From, rule.Ports, caller)
			}
		}
		if slices.Contains(spec.PolicyTypes, networkingv1.PolicyTypeEgress) && selects(&spec.PodSelector, caller) {
			closedOut = true
			for _, rule := range spec.Egress {
				openedOut = openedOut || r.covers(rule.To, rule.Ports, r.target)
			}
		}
	}
	return closedIn == openedIn && closedOut == openedOut
}

func (r callerRules) covers(
	peers []networkingv1.NetworkPolicyPeer, ports []networkingv1.NetworkPolicyPort, pod labels.Set,
) bool {
	if len(ports) > 0 && !slices.ContainsFunc(ports, r.coversPort) {
		return false
	}
	return len(peers) == 0 || slices.ContainsFunc(peers, func(peer networkingv1.NetworkPolicyPeer) bool {
		return peer.IPBlock == nil && selects(peer.NamespaceSelector, r.namespace) && selects(peer.PodSelector, pod)
	})
}

func (r callerRules) coversPort(port networkingv1.NetworkPolicyPort) bool {
	switch {
	case ptr.Deref(port.Protocol, corev1.ProtocolTCP) != corev1.ProtocolTCP:
		return false
	case port.Port == nil:
		return true
	case port.Port.Type == intstr.String:
		return port.Port.StrVal == r.port.Name
	}
	first := port.Port.IntVal
	return first <= r.port.ContainerPort && r.port.ContainerPort <= ptr.Deref(port.EndPort, first)
}

// selects takes a selector that is left out for one of everything.
func selects(written *metav1.LabelSelector, set labels.Set) bool {
	selector, err := metav1.LabelSelectorAsSelector(written)
	if err != nil {
		return false
	}
	return written == nil || selector.Matches(set)
}

// candidates are the labels that the policies name for a way in, a way out or both, the fewest first.
func (r callerRules) candidates() (sets []labels.Set) {
	waysIn, waysOut := []labels.Set{nil}, []labels.Set{nil}
	for _, policy := range r.policies {
		if len(policy.Spec.Egress) > 0 {
			waysOut = append(waysOut, satisfying(&policy.Spec.PodSelector))
		}
		for _, rule := range policy.Spec.Ingress {
			for _, peer := range rule.From {
				if peer.PodSelector != nil && selects(&policy.Spec.PodSelector, r.target) {
					waysIn = append(waysIn, satisfying(peer.PodSelector))
				}
			}
		}
	}
	for _, in := range waysIn {
		for _, out := range waysOut {
			sets = append(sets, labels.Merge(in, out))
		}
	}
	slices.SortStableFunc(sets, func(a, b labels.Set) int { return len(a) - len(b) })
	return sets
}

func satisfying(selector *metav1.LabelSelector) labels.Set {
	set := labels.Merge(selector.MatchLabels, nil)
	for _, requirement := range selector.MatchExpressions {
		switch {
		case set.Has(requirement.Key):
		case requirement.Operator == metav1.LabelSelectorOpExists:
			set[requirement.Key] = "evenkeel-load"
		case requirement.Operator == metav1.LabelSelectorOpIn && len(requirement.Values) > 0:
			set[requirement.Key] = requirement.Values[0]
		}
	}
	return set
}
