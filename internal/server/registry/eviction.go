package registry

import (
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/store"
)

// Evict deletes a pod gracefully if its PodDisruptionBudget allows (PDB-5 to PDB-9).
// The budget is counted and the pod deleted in one write, so no two evictions
// spend one allowance, and no status can be stale.
func (r *Registry) Evict(eviction *policyv1.Eviction) error {
	options := ptr.Deref(eviction.DeleteOptions, metav1.DeleteOptions{})
	if err := checkDeleteOptions(options); err != nil {
		return err
	}
	return statusError(r.store.Write(func(tx *store.Tx) error {
		pod, ok := r.Pods.getFrom(tx, eviction.Namespace, eviction.Name)
		if !ok {
			return apierrors.NewNotFound(r.Pods.Kind().Resource(), eviction.Name)
		}
		if err := checkPreconditions(r.Pods.Kind(), pod, options.Preconditions); err != nil {
			return err
		}
		if err := r.checkBudgets(tx, pod); err != nil {
			return err
		}
		evicted := markDeleted(pod, options).(*corev1.Pod)
		if pod.DeletionTimestamp == nil {
			setPodCondition(evicted, corev1.PodCondition{
				Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue,
				Reason: "EvictionByEvictionAPI", Message: "Eviction API: evicting",
			})
		}
		if unchanged(evicted, pod) {
			return nil
		}
		return put(tx, r.Pods.key(pod.Namespace, pod.Name), evicted, len(options.DryRun) > 0)
	}))
}

func (r *Registry) checkBudgets(tx *store.Tx, pod *corev1.Pod) error {
	if pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodPending || kube.IsFinished(pod) {
		return nil
	}
	var budget *policyv1.PodDisruptionBudget
	for _, candidate := range r.PodDisruptionBudgets.selectFrom(tx, pod.Namespace, labels.Everything()) {
		selector, err := metav1.LabelSelectorAsSelector(candidate.Spec.Selector)
		if err != nil || !selector.Matches(labels.Set(pod.Labels)) {
			continue
		}
		if budget != nil {
			return &apierrors.StatusError{ErrStatus: metav1.Status{
				Status: metav1.StatusFailure, Code: http.StatusInternalServerError,
				Message: "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.",
			}}
		}
		budget = candidate
	}
	if budget == nil {
		return nil
	}

	count := r.countBudget(tx, budget)
	status := count.Status
	if !kube.IsReady(pod) {
		always := ptr.Deref(budget.Spec.UnhealthyPodEvictionPolicy, policyv1.IfHealthyBudget) == policyv1.AlwaysAllow
		healthy := status.CurrentHealthy >= status.DesiredHealthy && status.DesiredHealthy > 0
		if always || healthy {
			return nil
		}
	}
	if status.DisruptionsAllowed > 0 {
		return nil
	}
	cause := fmt.Sprintf("The disruption budget %s needs %d healthy pods and has %d currently",
		budget.Name, status.DesiredHealthy, status.CurrentHealthy)
	if count.Err != nil {
		cause = fmt.Sprintf("The disruption budget %s does not allow evicting pods currently because it failed sync: %v", budget.Name, count.Err)
	}
	refusal := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", 0)
	refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: cause}}
	return refusal
}
