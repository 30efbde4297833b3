package scheduler

import (
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
)

const spreadReason = "node(s) didn't match pod topology spread constraints"

// spread is a topology spread constraint with the pods it finds in each eligible domain.
type spread struct {
	corev1.TopologySpreadConstraint
	counts map[string]int
	self   int // 1 if the pod would count itself
}

func (c *cluster) spreads(pod *corev1.Pod, action corev1.UnsatisfiableConstraintAction) []spread {
	constraints := workload.Filter(pod.Spec.TopologySpreadConstraints,
		func(constraint corev1.TopologySpreadConstraint) bool {
			return constraint.WhenUnsatisfiable == action
		})
	var spreads []spread
	for _, constraint := range constraints {
		selector := selectorFor(pod, constraint.LabelSelector, constraint.MatchLabelKeys, nil)
		counted := func(other *corev1.Pod) bool {
			return other.Namespace == pod.Namespace && other.DeletionTimestamp == nil &&
				selector.Matches(labels.Set(other.Labels))
		}
		s := spread{TopologySpreadConstraint: constraint, counts: map[string]int{}}
		if counted(pod) {
			s.self = 1
		}
		matchesNode := workload.NodeMatcher(pod)
		for _, h := range c.hosts {
			unlabelled := slices.ContainsFunc(constraints, func(other corev1.TopologySpreadConstraint) bool {
				return !metav1.HasLabel(h.ObjectMeta, other.TopologyKey)
			})
			unselected := honours(constraint.NodeAffinityPolicy, true) && !matchesNode(h.Node)
			tainted := honours(constraint.NodeTaintsPolicy, false) && workload.Repels(h.Node, pod)
			if !unlabelled && !unselected && !tainted {
				s.counts[h.Labels[constraint.TopologyKey]] += int(workload.Count(h.pods, counted))
			}
		}
		spreads = append(spreads, s)
	}
	return spreads
}

func honours(policy *corev1.NodeInclusionPolicy, byDefault bool) bool {
	if policy == nil {
		return byDefault
	}
	return *policy == corev1.NodeInclusionPolicyHonor
}

func (s spread) fewest() int {
	if len(s.counts) == 0 || len(s.counts) < int(ptr.Deref(s.MinDomains, 0)) {
		return 0
	}
	return slices.Min(slices.Collect(maps.Values(s.counts)))
}

func (c *cluster) spreadFilter(pod *corev1.Pod) filter {
	spreads := c.spreads(pod, corev1.DoNotSchedule)
	return func(h *host) []string {
		for _, s := range spreads {
			value, labelled := h.Labels[s.TopologyKey]
			if !labelled {
				return []string{spreadReason + " (missing required label)"}
			}
			if s.counts[value]+s.self-s.fewest() > int(s.MaxSkew) {
				return []string{spreadReason}
			}
		}
		return nil
	}
}

// preferredSpread favours the emptiest domains. A pod without constraints is
// kept away from the others of its controller.
func (c *cluster) preferredSpread(pod *corev1.Pod) func(*host) float64 {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && len(pod.Spec.TopologySpreadConstraints) == 0 {
		return func(h *host) float64 {
			return -float64(workload.Count(h.pods, func(other *corev1.Pod) bool {
				ref := metav1.GetControllerOfNoCopy(other)
				return ref != nil && ref.UID == owner.UID && other.DeletionTimestamp == nil
			}))
		}
	}
	spreads := c.spreads(pod, corev1.ScheduleAnyway)
	return func(h *host) float64 {
		var rating float64
		for _, s := range spreads {
			crowd := s.counts[h.Labels[s.TopologyKey]]
			if !metav1.HasLabel(h.ObjectMeta, s.TopologyKey) {
				for n := range maps.Values(s.counts) {
					crowd = max(crowd, n+1)
				}
			}
			// A pod weighs more where there are more domains to choose from.
			rating -= float64(crowd) * math.Log(float64(len(s.counts)+2))
		}
		return rating
	}
}
