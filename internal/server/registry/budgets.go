package registry

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/store"
)

// BudgetCount is a PodDisruptionBudget's status, computed from the current pods.
type BudgetCount struct {
	// Status is the budget's status to publish, with its DisruptionAllowed condition.
	Status policyv1.PodDisruptionBudgetStatus
	// Selected is the number of pods that the selector matches.
	Selected int
	// Unmanaged names the pods that add nothing to expectedPods for want of a controller.
	Unmanaged []string
	// Err says why the expected pods cannot be counted; nothing may be disrupted then.
	Err error
}

// BudgetStatus computes a PodDisruptionBudget's status (PDB-1 to PDB-4).
func (r *Registry) BudgetStatus(budget *policyv1.PodDisruptionBudget) BudgetCount {
	return r.countBudget(r.store, budget)
}

func (r *Registry) countBudget(from store.Reader, budget *policyv1.PodDisruptionBudget) BudgetCount {
	count := BudgetCount{Status: policyv1.PodDisruptionBudgetStatus{
		ObservedGeneration: budget.Generation,
		Conditions:         slices.Clone(budget.Status.Conditions),
	}}
	status := &count.Status
	count.Err = count.tally(from, r.Pods, budget)
	condition := metav1.Condition{
		Type: policyv1.DisruptionAllowedCondition, ObservedGeneration: budget.Generation,
		Status: metav1.ConditionFalse, Reason: policyv1.InsufficientPodsReason,
	}
	switch {
	case count.Err != nil:
		condition.Reason, condition.Message = policyv1.SyncFailedReason, count.Err.Error()
	case status.ExpectedPods > 0 && status.CurrentHealthy > status.DesiredHealthy:
		status.DisruptionsAllowed = status.CurrentHealthy - status.DesiredHealthy
		condition.Status, condition.Reason = metav1.ConditionTrue, policyv1.SufficientPodsReason
	}
	meta.SetStatusCondition(&status.Conditions, condition)
	return count
}

func (c *BudgetCount) tally(from store.Reader, all Objects[*corev1.Pod], budget *policyv1.PodDisruptionBudget) error {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	if err != nil {
		return err
	}
	pods := all.selectFrom(from, budget.Namespace, selector)
	c.Selected = len(pods)
	for _, pod := range pods {
		if pod.DeletionTimestamp == nil && kube.IsReady(pod) {
			c.Status.CurrentHealthy++
		}
	}

	limit := budget.Spec.MinAvailable
	if limit != nil && limit.Type == intstr.Int {
		c.Status.ExpectedPods, c.Status.DesiredHealthy = int32(len(pods)), limit.IntVal
		return nil
	}
	limit = cmp.Or(limit, budget.Spec.MaxUnavailable)
	if limit == nil {
		return nil
	}
	if err := c.sumReplicas(from, pods); err != nil {
		return err
	}
	scaled, err := intstr.GetScaledValueFromIntOrPercent(limit, int(c.Status.ExpectedPods), true)
	c.Status.DesiredHealthy = int32(scaled)
	if budget.Spec.MinAvailable == nil {
		c.Status.DesiredHealthy = max(c.Status.ExpectedPods-int32(scaled), 0)
	}
	return err
}

// sumReplicas adds up what the pods' workloads ask for: a Deployment's replicas, not its sets'.
func (c *BudgetCount) sumReplicas(from store.Reader, pods []*corev1.Pod) error {
	counted := map[types.UID]bool{}
	for _, pod := range pods {
		reference := metav1.GetControllerOfNoCopy(pod)
		if reference == nil {
			c.Unmanaged = append(c.Unmanaged, pod.Name)
			continue
		}
		owner := controllerOf(from, pod)
		if owner == nil {
			return fmt.Errorf("found no controllers for pod %q", pod.Name)
		}
		if above := controllerOf(from, owner); above != nil && reference.Kind == "ReplicaSet" {
			if _, ok := asScalable(above); ok {
				owner = above
			}
		}
		workload, ok := asScalable(owner)
		if !ok {
			return fmt.Errorf("%s %q does not implement the scale subresource", reference.Kind, reference.Name)
		}
		if !counted[owner.GetUID()] {
			counted[owner.GetUID()] = true
			c.Status.ExpectedPods += *workload.wanted
		}
	}
	return nil
}

func controllerOf(from store.Reader, object Object) Object {
	if reference := metav1.GetControllerOfNoCopy(object); reference != nil {
		if found := from.Lookup(uidTerm(reference.UID)); len(found) > 0 {
			return found[0].Object
		}
	}
	return nil
}
