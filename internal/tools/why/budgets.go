package why

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

func (s *snapshot) diagnoseBudget(budget *policyv1.PodDisruptionBudget, pods []*pod) (state string, found []Finding) {
	status := budget.Status
	state = fmt.Sprintf("allows %s; %d of %s healthy, %d needed", text.Count(status.DisruptionsAllowed, "eviction"),
		status.CurrentHealthy, text.Count(status.ExpectedPods, "pod"), status.DesiredHealthy)
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	switch {
	case budget.Spec.Selector == nil || err != nil:
		return state, []Finding{
			newFinding(cause.BudgetSelectsNothing, "The budget has no selector, so it protects no pod."),
		}
	case len(pods) == 0:
		return state, []Finding{
			s.whyNoPods(budget.Name, budget.Spec.Selector.MatchLabels, selector, "the budget protects nothing"),
		}
	}
	for _, p := range pods {
		if budgets := s.budgetsOf(p); len(budgets) > 1 {
			found = append(found, overlap(p, budgets))
		}
	}
	allowsNone := status.DisruptionsAllowed <= 0 && status.ObservedGeneration > 0
	if allowsNone || cannotCount(budget) != "" {
		found = append(found, whyNoEviction(budget))
	}
	return state, found
}

func (s *snapshot) budgetsOf(p *pod) []*policyv1.PodDisruptionBudget {
	return slices.DeleteFunc(all[*policyv1.PodDisruptionBudget](s), func(b *policyv1.PodDisruptionBudget) bool {
		return !graph.Selects(b, p.Labels)
	})
}

// whyNotEvictable follows PDB-6 to 9.
func (s *snapshot) whyNotEvictable(p *pod) []Finding {
	budgets := s.budgetsOf(p)
	if len(budgets) == 0 || p.gone || p.DeletionTimestamp != nil || p.Status.Phase != corev1.PodRunning {
		return nil
	}
	if len(budgets) > 1 {
		return []Finding{overlap(p, budgets)}
	}
	budget := budgets[0]
	status, ready := budget.Status, kube.IsReady(p.Pod)
	alwaysAllow := ptr.Deref(budget.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow
	enoughHealthy := status.CurrentHealthy >= status.DesiredHealthy && status.DesiredHealthy > 0
	switch {
	case status.ObservedGeneration == 0: // its controller has yet to count
		return nil
	case status.DisruptionsAllowed > 0, !ready && alwaysAllow, !ready && enoughHealthy:
		return nil
	}
	f := whyNoEviction(budget)
	if !ready && f.ID == cause.BudgetSpent.Why {
		f.Remedy = "To let a drain evict pods that are not ready, set unhealthyPodEvictionPolicy: AlwaysAllow."
	}
	return []Finding{f}
}

// lastingBlocks are the faults of the pods' budgets that would remain with every pod healthy.
func (s *snapshot) lastingBlocks(pods []*pod) (found []Finding) {
	for _, p := range pods {
		for _, f := range s.whyNotEvictable(p) {
			if f.ID != cause.BudgetSpent.Why &&
				!slices.ContainsFunc(found, func(other Finding) bool { return other.Cause == f.Cause }) {
				found = append(found, f)
			}
		}
	}
	return found
}

func overlap(p *pod, budgets []*policyv1.PodDisruptionBudget) Finding {
	var names []string
	for _, budget := range budgets {
		names = append(names, budget.Name)
	}
	return p.finding(cause.BudgetsOverlap,
		fmt.Sprintf("The budgets %s match the same pod, and such a pod cannot be evicted at all.",
			listed(names, "and")))
}

func cannotCount(budget *policyv1.PodDisruptionBudget) string {
	condition := meta.FindStatusCondition(budget.Status.Conditions, policyv1.DisruptionAllowedCondition)
	if condition != nil && condition.Reason == policyv1.SyncFailedReason {
		return condition.Message
	}
	return ""
}

func whyNoEviction(budget *policyv1.PodDisruptionBudget) Finding {
	status, setting := budget.Status, "neither minAvailable nor maxUnavailable"
	if budget.Spec.MinAvailable != nil {
		setting = "minAvailable " + budget.Spec.MinAvailable.String()
	} else if budget.Spec.MaxUnavailable != nil {
		setting = "maxUnavailable " + budget.Spec.MaxUnavailable.String()
	}
	var f Finding
	switch message := cannotCount(budget); {
	case message != "" || status.ExpectedPods == 0:
		f = newFinding(cause.BudgetCannotCount,
			fmt.Sprintf("Budget %s cannot count the pods that it should expect, so it allows no eviction.",
				budget.Name))
		f.note("It has %s.", setting)
		if message != "" {
			f.note("The controller says: %s", message)
		}
		return f
	case status.DesiredHealthy >= status.ExpectedPods:
		f = newFinding(cause.BudgetBlocksEviction,
			fmt.Sprintf("Budget %s never allows an eviction, so a drain hangs: it needs every pod.",
				budget.Name)).withRemedy("Use maxUnavailable: 1, or run more replicas if they can share the work.")
	default:
		f = newFinding(cause.BudgetSpent,
			fmt.Sprintf("Budget %s allows no eviction until more of its pods are healthy.", budget.Name))
	}
	f.note("With %s it needs %d healthy of %s (percentages round up), and has %d.",
		setting, status.DesiredHealthy, text.Count(status.ExpectedPods, "pod"), status.CurrentHealthy)
	return f
}
