package deployment

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
)

const (
	// RollbackAnnotation, set to "true" on a Deployment, undoes a rollout that passes its progress deadline.
	RollbackAnnotation = "evenkeel/rollback-on-failure"
	// completedAnnotation holds the latest revision under which a set was rolled out in full.
	completedAnnotation = "evenkeel/completed-revision"

	changeCauseAnnotation = "kubernetes.io/change-cause"
)

func (c *controller) markCompleted(r *rollout) error {
	revision := r.current.Annotations[revisionAnnotation]
	// A rollout of no pods proves nothing about its template.
	if r.bounds.replicas == 0 || r.current.Annotations[completedAnnotation] == revision {
		return nil
	}
	return c.updateSet(r, r.current, func(set *appsv1.ReplicaSet) {
		metav1.SetMetaDataAnnotation(&set.ObjectMeta, completedAnnotation, revision)
	})
}

// rollbackTarget returns the set to go back to now, or nil. The failure must
// already be in the status, so that `kubectl rollout status` reports it.
func (r *rollout) rollbackTarget() *appsv1.ReplicaSet {
	condition := findCondition(&r.Status, appsv1.DeploymentProgressing)
	failed := condition != nil && condition.Reason == reasonTimedOut &&
		r.Status.ObservedGeneration == r.Generation && r.current != nil && !r.revisionChanged()
	if !failed || r.Annotations[RollbackAnnotation] != "true" || r.Spec.Paused {
		return nil
	}
	target := r.current
	for _, set := range r.sets {
		if number(set, completedAnnotation) > number(target, completedAnnotation) {
			target = set
		}
	}
	if target == r.current {
		return nil
	}
	return target
}

func (c *controller) rollBack(r *rollout, target *appsv1.ReplicaSet) error {
	var superseded bool
	_, err := workload.Update(c.reg.Deployments, r.Deployment, func(d *appsv1.Deployment) {
		superseded = d.Generation != r.Generation
		if superseded {
			return
		}
		d.Spec.Template = *withoutHash(target.Spec.Template).DeepCopy()
		delete(d.Annotations, changeCauseAnnotation)
		if cause, ok := target.Annotations[changeCauseAnnotation]; ok {
			d.Annotations[changeCauseAnnotation] = cause
		}
	})
	if err != nil || superseded {
		return err
	}
	c.events.Event(r.Deployment, corev1.EventTypeWarning, "RolledBack", fmt.Sprintf(
		"Revision %d made no progress for %ds, with %d of its %d pods available; rolled back to revision %d, "+
			"the last that completed",
		number(r.current, revisionAnnotation), *r.Spec.ProgressDeadlineSeconds,
		r.current.Status.AvailableReplicas, *r.current.Spec.Replicas, number(target, completedAnnotation)))
	return nil
}
