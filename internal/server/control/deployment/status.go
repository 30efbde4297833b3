package deployment

import (
	"fmt"
	"math"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
)

// The reasons of the Progressing condition.
const (
	reasonCreated     = "NewReplicaSetCreated"
	reasonFound       = "FoundNewReplicaSet"
	reasonUpdated     = "ReplicaSetUpdated"
	reasonComplete    = "NewReplicaSetAvailable"
	reasonTimedOut    = "ProgressDeadlineExceeded"
	reasonPaused      = "DeploymentPaused"
	reasonResumed     = "DeploymentResumed"
	reasonCreateError = "ReplicaSetCreateError"
)

// count adds up the sets' statuses (DEPLOY-7).
func (r *rollout) count() appsv1.DeploymentStatus {
	status := appsv1.DeploymentStatus{ObservedGeneration: r.Generation, CollisionCount: r.Status.CollisionCount}
	var wanted int32
	for _, set := range r.sets {
		wanted += *set.Spec.Replicas
		status.Replicas += set.Status.Replicas
		status.ReadyReplicas += set.Status.ReadyReplicas
		status.AvailableReplicas += set.Status.AvailableReplicas
	}
	if r.current != nil {
		status.UpdatedReplicas = r.current.Status.Replicas
	}
	status.UnavailableReplicas = max(wanted-status.AvailableReplicas, 0)
	return status
}

func (r *rollout) complete(status appsv1.DeploymentStatus) bool {
	wanted := *r.Spec.Replicas
	return status.Replicas == wanted && status.UpdatedReplicas == wanted && status.AvailableReplicas == wanted
}

// status returns what the Deployment should report, and when its progress deadline falls.
func (r *rollout) status(now time.Time) (status appsv1.DeploymentStatus, deadline time.Time) {
	status = r.count()
	status.Conditions = slices.Clone(r.Status.Conditions)
	stamp := metav1.NewTime(now)
	setCondition(&status, r.availability(status), stamp)
	r.copyReplicaFailure(&status)

	if r.rejected() {
		// No other reason makes `kubectl rollout status` and Helm fail.
		setCondition(&status, progressing(corev1.ConditionFalse, reasonTimedOut, r.verdict().Message+"."), stamp)
		if due := r.rollbackDue(); now.Before(due) {
			deadline = due
		}
		return status, deadline
	}
	limit := r.Spec.ProgressDeadlineSeconds
	if limit == nil || *limit == math.MaxInt32 {
		removeCondition(&status, appsv1.DeploymentProgressing)
		return status, time.Time{}
	}
	r.updateProgressing(&status, stamp)
	condition := findCondition(&status, appsv1.DeploymentProgressing)
	if condition == nil || r.Spec.Paused || condition.Reason == reasonComplete || condition.Reason == reasonTimedOut {
		return status, time.Time{}
	}
	// A trial renews the deadline, though not with every sample, since that is a write.
	if r.onTrial && now.Sub(condition.LastUpdateTime.Time) > workload.Seconds(*limit)/2 {
		condition.LastUpdateTime = stamp
	}
	deadline = condition.LastUpdateTime.Add(workload.Seconds(*limit))
	if now.Before(deadline) {
		return status, deadline
	}
	setCondition(&status,
		progressing(corev1.ConditionFalse, reasonTimedOut, r.subject()+" has timed out progressing."), stamp)
	return status, time.Time{}
}

// availability is the condition of DEPLOY-8.
func (r *rollout) availability(status appsv1.DeploymentStatus) appsv1.DeploymentCondition {
	if int(status.AvailableReplicas) >= r.bounds.floor() {
		return appsv1.DeploymentCondition{
			Type: appsv1.DeploymentAvailable, Status: corev1.ConditionTrue,
			Reason: "MinimumReplicasAvailable", Message: "Deployment has minimum availability.",
		}
	}
	return appsv1.DeploymentCondition{
		Type: appsv1.DeploymentAvailable, Status: corev1.ConditionFalse,
		Reason: "MinimumReplicasUnavailable", Message: "Deployment does not have minimum availability.",
	}
}

// updateProgressing moves the Progressing condition on, short of timing out (DEPLOY-9 to 11).
func (r *rollout) updateProgressing(status *appsv1.DeploymentStatus, now metav1.Time) {
	var reason string
	if condition := findCondition(status, appsv1.DeploymentProgressing); condition != nil {
		reason = condition.Reason
	}
	set := func(state corev1.ConditionStatus, reason, message string) {
		condition := progressing(state, reason, message)
		setCondition(status, condition, now)
		findCondition(status, appsv1.DeploymentProgressing).LastUpdateTime = now
	}
	switch {
	case r.Spec.Paused:
		if reason != reasonPaused && reason != reasonTimedOut {
			set(corev1.ConditionUnknown, reasonPaused, "Deployment is paused")
		}
	case reason == reasonPaused:
		set(corev1.ConditionUnknown, reasonResumed, "Deployment is resumed")
	case r.created:
		set(corev1.ConditionTrue, reasonCreated, fmt.Sprintf("Created new replica set %q", r.current.Name))
	case reason == "" && r.current != nil:
		set(corev1.ConditionTrue, reasonFound, fmt.Sprintf("Found new replica set %q", r.current.Name))
	case r.current != nil && r.complete(*status):
		if reason != reasonComplete || r.revisionChanged() {
			set(corev1.ConditionTrue, reasonComplete, r.subject()+" has successfully progressed.")
		}
	case reason == reasonComplete && status.Replicas == status.UpdatedReplicas && !r.revisionChanged():
		// Pods that come and go after a rollout do not reopen it.
	case r.revisionChanged() || madeProgress(r.Status, *status):
		set(corev1.ConditionTrue, reasonUpdated, r.subject()+" is progressing.")
	}
}

func madeProgress(before, after appsv1.DeploymentStatus) bool {
	return after.UpdatedReplicas > before.UpdatedReplicas ||
		after.ReadyReplicas > before.ReadyReplicas ||
		after.AvailableReplicas > before.AvailableReplicas ||
		after.Replicas-after.UpdatedReplicas < before.Replicas-before.UpdatedReplicas
}

func (r *rollout) subject() string {
	if r.current == nil {
		return fmt.Sprintf("Deployment %q", r.Name)
	}
	return fmt.Sprintf("ReplicaSet %q", r.current.Name)
}

// copyReplicaFailure shows why a set cannot make pods, preferring the current set's reason.
func (r *rollout) copyReplicaFailure(status *appsv1.DeploymentStatus) {
	sets := r.sets
	if r.current != nil {
		sets = append([]*appsv1.ReplicaSet{r.current}, sets...)
	}
	for _, set := range sets {
		for _, failure := range set.Status.Conditions {
			if failure.Type == appsv1.ReplicaSetReplicaFailure {
				setCondition(status, appsv1.DeploymentCondition{
					Type:    appsv1.DeploymentReplicaFailure,
					Status:  failure.Status,
					Reason:  failure.Reason,
					Message: failure.Message,
				}, failure.LastTransitionTime)
				return
			}
		}
	}
	removeCondition(status, appsv1.DeploymentReplicaFailure)
}

func progressing(state corev1.ConditionStatus, reason, message string) appsv1.DeploymentCondition {
	return appsv1.DeploymentCondition{
		Type: appsv1.DeploymentProgressing, Status: state, Reason: reason, Message: message,
	}
}

func findCondition(status *appsv1.DeploymentStatus, kind appsv1.DeploymentConditionType) *appsv1.DeploymentCondition {
	for i := range status.Conditions {
		if status.Conditions[i].Type == kind {
			return &status.Conditions[i]
		}
	}
	return nil
}

func setCondition(status *appsv1.DeploymentStatus, condition appsv1.DeploymentCondition, now metav1.Time) {
	condition.LastUpdateTime, condition.LastTransitionTime = now, now
	if former := findCondition(status, condition.Type); former != nil && former.Status == condition.Status {
		if former.Reason == condition.Reason && former.Message == condition.Message {
			return
		}
		condition.LastTransitionTime = former.LastTransitionTime
	}
	removeCondition(status, condition.Type)
	status.Conditions = append(status.Conditions, condition)
}

func removeCondition(status *appsv1.DeploymentStatus, kind appsv1.DeploymentConditionType) {
	status.Conditions = slices.DeleteFunc(status.Conditions, func(c appsv1.DeploymentCondition) bool {
		return c.Type == kind
	})
}
