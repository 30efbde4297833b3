package loadpod

import (
	"context"
	"fmt"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// nameLabel holds the pod's name, so that a policy can select it alone.
const nameLabel = "evenkeel/load"

// Opening is the NetworkPolicies that let the load through to a workload. They isolate no pod that was open.
type Opening struct {
	// into select the workload's pods where a policy isolates them already.
	into []metav1.LabelSelector
	// out says that a policy may hold the load pod's egress back.
	out bool
}

// OpeningFor works out what the policies of a workload's namespace call for.
func OpeningFor(policies []networkingv1.NetworkPolicy, pods labels.Selector, podLabels labels.Set) (Opening, error) {
	var opening Opening
	target, err := metav1.ParseToLabelSelector(pods.String())
	if err != nil {
		return opening, err
	}
	for _, policy := range policies {
		selector, err := metav1.LabelSelectorAsSelector(&policy.Spec.PodSelector)
		if err != nil {
			return opening, fmt.Errorf("NetworkPolicy %s: %w", policy.Name, err)
		}
		directions := policy.Spec.PolicyTypes
		if slices.Contains(directions, networkingv1.PolicyTypeEgress) && selector.Matches(labelsOf("")) {
			opening.out = true
		}
		if slices.Contains(directions, networkingv1.PolicyTypeIngress) && selector.Matches(podLabels) {
			opening.into = append(opening.into, metav1.LabelSelector{
				MatchLabels:      labels.Merge(policy.Spec.PodSelector.MatchLabels, target.MatchLabels),
				MatchExpressions: slices.Concat(policy.Spec.PodSelector.MatchExpressions, target.MatchExpressions),
			})
		}
	}
	return opening, nil
}

// Isolated reports whether a policy limits who may reach the workload.
func (o Opening) Isolated() bool { return len(o.into) > 0 }

// Needed reports whether LetIn would create anything.
func (o Opening) Needed() bool { return o.Isolated() || o.out }

// LetIn creates the opening's policies. The pod owns them, so they go with it.
func (p *Pod) LetIn(ctx context.Context, opening Opening) error {
	if !opening.Needed() {
		return nil
	}
	pod, err := p.client.CoreV1().Pods(p.namespace).Get(ctx, p.name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	self := metav1.LabelSelector{MatchLabels: labelsOf(p.name)}
	fromSelf := []networkingv1.NetworkPolicyPeer{{PodSelector: &self}}
	var specs []networkingv1.NetworkPolicySpec
	for _, selector := range opening.into {
		specs = append(specs, networkingv1.NetworkPolicySpec{
			PodSelector: selector,
			Ingress:     []networkingv1.NetworkPolicyIngressRule{{From: fromSelf}},
		})
	}
	if opening.out {
		specs = append(specs, networkingv1.NetworkPolicySpec{
			PodSelector: self, PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeEgress},
			Egress: []networkingv1.NetworkPolicyEgressRule{{}},
		})
	}
	owner := []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}}
	for i, spec := range specs {
		policy := &networkingv1.NetworkPolicy{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(p.name, "-", i), OwnerReferences: owner}, Spec: spec,
		}
		_, err := p.client.NetworkingV1().NetworkPolicies(p.namespace).Create(ctx, policy, metav1.CreateOptions{})
		if err != nil {
			return fmt.Errorf("let the load in past the NetworkPolicies: %w", err)
		}
	}
	return nil
}

func labelsOf(name string) labels.Set { return labels.Set{"evenkeel/role": "load", nameLabel: name} }
