package dashboard

import (
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const policyKind = "networkpolicy"

func (m *moment) policyChips() (chips []*chip) {
	for _, policy := range all[*networkingv1.NetworkPolicy](m) {
		c := &chip{state: state{ref: ref{policy.Namespace, policyKind, policy.Name}, Status: effectOf(&policy.Spec)}}
		if selector, err := metav1.LabelSelectorAsSelector(&policy.Spec.PodSelector); err == nil {
			c.targets = []target{{policy.Namespace, selector}}
		}
		if event := m.lastEvent(policy, "CannotEnforce"); event != nil {
			c.say(bad, "At %s it could not be enforced: %s.", clock(event.LastTimestamp.Time), event.Message)
		}
		chips = append(chips, c)
	}
	return chips
}

// effectOf says what one policy allows. A pod gets what any of its policies allows, so none of them "denies".
func effectOf(spec *networkingv1.NetworkPolicySpec) string {
	var effects []string
	describe := func(direction string, rules int, allowsAll bool) {
		switch {
		case rules == 0:
			effects = append(effects, "allows no traffic "+direction)
		case allowsAll:
			effects = append(effects, "allows all traffic "+direction)
		default:
			effects = append(effects, "allows some traffic "+direction)
		}
	}
	if slices.Contains(spec.PolicyTypes, networkingv1.PolicyTypeIngress) {
		describe("in", len(spec.Ingress), slices.ContainsFunc(spec.Ingress,
			func(rule networkingv1.NetworkPolicyIngressRule) bool { return len(rule.From)+len(rule.Ports) == 0 }))
	}
	if slices.Contains(spec.PolicyTypes, networkingv1.PolicyTypeEgress) {
		describe("out", len(spec.Egress), slices.ContainsFunc(spec.Egress,
			func(rule networkingv1.NetworkPolicyEgressRule) bool { return len(rule.To)+len(rule.Ports) == 0 }))
	}
	return strings.Join(effects, ", ")
}
