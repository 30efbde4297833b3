package deployment

import (
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
)

const (
	// RollbackAnnotation, set to "true" on a Deployment, undoes a rollout whose canary fails,
	// or that passes its progress deadline.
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
	if !failed || r.Spec.Paused || time.Now().Before(r.rollbackDue()) {
		return nil
	}
	return r.fallback()
}

// rollbackDue is the earliest time for a rollback. It is zero unless the canary has failed.
func (r *rollout) rollbackDue() time.Time {
	if !r.rejected() {
		return time.Time{}
	}
	return r.verdict().Time.Add(failureShown)
}

// fallback returns the set that a failure would go back to: the last that completed, unless that is
// the current one. It is nil without the annotation.
func (r *rollout) fallback() (last *appsv1.ReplicaSet) {
	if r.Annotations[RollbackAnnotation] != "true" {
		return nil
	}
	latest := 0
	for _, set := range r.sets {
		if completed := number(set, completedAnnotation); completed > latest {
			last, latest = set, completed
		}
	}
	if last == r.current {
		return nil
	}
	return last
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
		"%s; rolled back to revision %d, the last that completed", c.failure(r), number(target, completedAnnotation)))
	return nil
}

func (c *controller) failure(r *rollout) string {
	if r.rejected() {
		return r.verdict().Message
	}
	text := fmt.Sprintf("Revision %d made no progress for %ds, with %d of its %d pods available",
		number(r.current, revisionAnnotation), *r.Spec.ProgressDeadlineSeconds,
		r.current.Status.AvailableReplicas, *r.current.Spec.Replicas)
	if c.gated(r) && r.current.Status.AvailableReplicas > 0 && c.trialOf(r).seenNewer.total == 0 {
		text += ", and no answer from them was seen"
	}
	return text
}

// Warnings tells the client that writes object where the annotation does less than it may expect.
func Warnings(object kube.Object) []string {
	if object.GetAnnotations()[RollbackAnnotation] != "true" {
		return nil
	}
	switch object := object.(type) {
	case *appsv1.StatefulSet, *appsv1.DaemonSet:
		return []string{RollbackAnnotation + " has no effect here: only Deployments are rolled back"}
	case *appsv1.Deployment:
		r := &rollout{Deployment: object, bounds: boundsOf(object)}
		if r.bounds.replicas > 0 && !r.overlaps() {
			return []string{RollbackAnnotation + " cannot catch a release that answers with errors, because no old " +
				"pod runs beside the new one; use a rolling update with maxSurge: 1"}
		}
	}
	return nil
}
