// Package canary defines the verdict on a rollout's first pod, which the server writes and the tools read.
package canary

import (
	"encoding/json"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// Annotation holds a ReplicaSet's Verdict, as JSON.
	Annotation = "evenkeel/canary"

	revisionAnnotation = "deployment.kubernetes.io/revision"
)

// Outcome is also the reason of the event that announces it.
type Outcome string

// The outcomes. The rollout goes on after any but Failed.
const (
	Passed     Outcome = "CanaryPassed"
	Failed     Outcome = "CanaryFailed"
	CannotTell Outcome = "CanaryInconclusive"
)

// Verdict is how one revision's answers compared with those of the revision before.
type Verdict struct {
	Revision string    `json:"revision"`
	Outcome  Outcome   `json:"outcome"`
	Message  string    `json:"message"`
	Time     time.Time `json:"time"`
}

// Of returns the verdict on a ReplicaSet's present revision. It is empty if there is none.
func Of(set *appsv1.ReplicaSet) Verdict {
	var verdict Verdict
	err := json.Unmarshal([]byte(set.Annotations[Annotation]), &verdict)
	if err != nil || verdict.Revision != set.Annotations[revisionAnnotation] {
		return Verdict{}
	}
	return verdict
}

// Set records an outcome for a ReplicaSet's present revision.
func Set(set *appsv1.ReplicaSet, outcome Outcome, message string, now time.Time) {
	verdict := Verdict{set.Annotations[revisionAnnotation], outcome, message, now.UTC()}
	text, _ := json.Marshal(verdict) // strings and a time always marshal
	metav1.SetMetaDataAnnotation(&set.ObjectMeta, Annotation, string(text))
}
