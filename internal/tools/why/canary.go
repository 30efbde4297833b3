package why

import (
	"fmt"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/canary"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
)

// rollbackIsNews is how long a rollback stays a finding, if no release follows it.
const rollbackIsNews = time.Hour

// failedCanary reports a release that is being rolled back for its errors, or has just been.
func (s *snapshot) failedCanary(d *appsv1.Deployment) []Finding {
	current, _ := strconv.Atoi(d.Annotations[revisionAnnotation])
	for _, set := range all[*appsv1.ReplicaSet](s) {
		verdict := canary.Of(set)
		if verdict.Outcome != canary.Failed || !metav1.IsControlledBy(set, d) {
			continue
		}
		judged, _ := strconv.Atoi(verdict.Revision)
		age := s.now.Sub(verdict.Time)
		var state string
		switch {
		case judged == current && !s.rollsBack(d):
			continue
		case judged == current && d.Spec.Paused:
			state = "Its pods are being removed, and the template is set back once the rollout is resumed."
		case judged == current:
			state = "It is being rolled back."
		case judged == current-1 && age < rollbackIsNews && s.returnedToEarlierSet(d):
			state = "It was rolled back."
		default:
			continue
		}
		f := newFinding(cause.ReleaseFailsRequests,
			fmt.Sprintf("Revision %d failed more requests than the pods before it. %s", judged, state))
		f.note("%s.", verdict.Message)
		return []Finding{f}
	}
	return nil
}

func (s *snapshot) rollsBack(d *appsv1.Deployment) bool {
	return s.recorded && d.Annotations["evenkeel/rollback-on-failure"] == "true"
}

// returnedToEarlierSet tells a rollback from a further release.
func (s *snapshot) returnedToEarlierSet(d *appsv1.Deployment) bool {
	set := s.currentSet(d)
	return set != nil && set.Annotations["deployment.kubernetes.io/revision-history"] != ""
}

// awaitsCanary reports whether the first new pod is ready, with no verdict on it yet.
func (s *snapshot) awaitsCanary(d *appsv1.Deployment) bool {
	set := s.currentSet(d)
	if set == nil || !s.rollsBack(d) || set.Annotations["evenkeel/completed-revision"] != "" {
		return false
	}
	return set.Status.Replicas == 1 && set.Status.ReadyReplicas == 1 && canary.Of(set).Outcome == ""
}

func (s *snapshot) currentSet(d *appsv1.Deployment) *appsv1.ReplicaSet {
	for _, set := range all[*appsv1.ReplicaSet](s) {
		if metav1.IsControlledBy(set, d) && set.Annotations[revisionAnnotation] == d.Annotations[revisionAnnotation] {
			return set
		}
	}
	return nil
}
