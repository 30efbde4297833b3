package dashboard

import (
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/canary"
)

const (
	revisionAnnotation  = "deployment.kubernetes.io/revision"
	reusedAnnotation    = "deployment.kubernetes.io/revision-history"
	rollbackAnnotation  = "evenkeel/rollback-on-failure"
	completedAnnotation = "evenkeel/completed-revision"

	// rollbackIsNews is how long a rollback is shown, if no release follows it.
	rollbackIsNews = time.Hour
)

// describeRelease tells of a Deployment's canary, and of a rollback that evenkeel made.
func (m *moment) describeRelease(c *card, d *appsv1.Deployment) {
	if !m.onEvenkeel || d.Annotations[rollbackAnnotation] != "true" {
		return
	}
	revision, _ := strconv.Atoi(d.Annotations[revisionAnnotation])
	sets := map[int]*appsv1.ReplicaSet{}
	for _, set := range all[*appsv1.ReplicaSet](m) {
		if metav1.IsControlledBy(set, d) {
			number, _ := strconv.Atoi(set.Annotations[revisionAnnotation])
			sets[number] = set
		}
	}
	current := sets[revision]
	if current == nil {
		return
	}
	verdict, rolling := canary.Of(current), d.Status.UpdatedReplicas < d.Status.Replicas
	onePodReady := current.Status.Replicas == 1 && current.Status.ReadyReplicas == 1
	switch {
	case verdict.Outcome == canary.Failed:
		c.say(bad, "Its canary failed, and the release is being rolled back. %s.", verdict.Message)
	case rolling && verdict.Outcome == canary.Passed:
		c.say(good, "Its canary passed. %s.", verdict.Message)
	case rolling && verdict.Outcome == canary.CannotTell:
		c.say(busy, "Its canary was inconclusive, and the rollout goes on. %s.", verdict.Message)
	case rolling && onePodReady && current.Annotations[completedAnnotation] == "":
		c.say(busy, "The first pod of revision %d is a canary: its answers are being compared with the old pods'.",
			revision)
	case current.Annotations[reusedAnnotation] != "" && sets[revision-1] != nil:
		m.describeRollback(c, d, sets[revision-1])
	}
}

func (m *moment) describeRollback(c *card, d *appsv1.Deployment, left *appsv1.ReplicaSet) {
	verdict := canary.Of(left)
	if verdict.Outcome == canary.Failed && m.at.Sub(verdict.Time) < rollbackIsNews {
		c.say(busy, "A release was rolled back, since its canary failed at %s. %s.",
			clock(verdict.Time), verdict.Message)
		return
	}
	event := m.lastEvent(d, "RolledBack")
	if event == nil || event.LastTimestamp.Before(&left.CreationTimestamp) {
		return
	}
	if at := event.LastTimestamp.Time; m.at.Sub(at) < rollbackIsNews {
		c.say(busy, "A release was rolled back at %s. %s.", clock(at), event.Message)
	}
}
