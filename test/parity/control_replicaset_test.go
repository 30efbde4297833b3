//go:build linux

package parity

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

const (
	webSet   = "replicasets/web"
	ownerRef = "{.metadata.ownerReferences[*].name} {.metadata.ownerReferences[*].controller} " +
		"{.metadata.ownerReferences[*].blockOwnerDeletion}"
)

func lacksInOrder(got []string, want ...string) error {
	if !holdsInOrder(got, want) {
		return fmt.Errorf("got %q, want %q among them", slices.Compact(got), want)
	}
	return nil
}

// shrinksInOrder gives a set the pods, takes one replica away at a time, and checks which pod goes.
func (s *Space) shrinksInOrder(pods ...string) {
	s.Helper()
	s.workload("ReplicaSet", "web", fmt.Sprint("replicas: ", len(pods)), puppetSpec)
	s.settlesAt(webSet, "{.status.replicas}", fmt.Sprint(len(pods)))
	for pods = pods[1:]; len(pods) > 0; pods = pods[1:] {
		s.resize(webSet, len(pods))
		Equal(s, "the pods that are left", s.activePods("app=web", len(pods)), slices.Sorted(slices.Values(pods)))
	}
}

var _ = group("replicasets",
	Case{Name: "a deleted pod is replaced before it is gone", Covers: "RS-1", Run: func(s *Space) {
		s.workload("ReplicaSet", "web", "", puppetSpec)
		first := s.activePods("app=web", 1)[0]
		s.AwaitEvent("web", "^Normal SuccessfulCreate: Created pod: "+first+"$")
		defer s.hold("pods/" + first)()
		s.Delete(first)
		s.activePods("app=web", 1)
		s.reaches(webSet, "{.status.replicas}", "1")
		s.get("pods/" + first)
	}},
	Case{Name: "a failed pod is replaced and kept", Covers: "RS-1", Run: func(s *Space) {
		s.workload("ReplicaSet", "web", "", puppetSpec)
		first := s.activePods("app=web", 1)[0]
		s.poseUnready(corev1.PodFailed, first)
		s.activePods("app=web", 1)
		s.settlesAt("pods/"+first, "{.status.phase}", "Failed")
	}},
	Case{Name: "a stray pod is adopted", Covers: "RS-2", Run: func(s *Space) {
		s.puppet("stray", "web")
		linger()
		s.workload("ReplicaSet", "web", "replicas: 2", puppetSpec)
		s.reaches("pods/stray", ownerRef, "web true true")
		s.activePods("app=web", 2)
	}},
	Case{Name: "a relabelled pod is released and replaced", Covers: "RS-2", Run: func(s *Space) {
		s.workload("ReplicaSet", "web", "", puppetSpec)
		first := "pods/" + s.activePods("app=web", 1)[0]
		s.merge(first, `{metadata: {labels: {app: quarantined}}}`)
		s.activePods("app=web", 1)
		s.settlesAt(first, "{.metadata.ownerReferences}{.metadata.deletionTimestamp}", "")
	}},
	Case{Name: "scaling down takes pending, then unready, then cheap pods", Covers: "RS-3", Run: func(s *Space) {
		order := []string{"pending", "unknown", "unready", "cheap", "dear"}
		for i, pod := range order {
			s.puppet(pod, "web")
			// But for the last two, the cost argues for the opposite order.
			s.merge("pods/"+pod,
				fmt.Sprintf(`{metadata: {annotations: {controller.kubernetes.io/pod-deletion-cost: "%d"}}}`,
					[]int{9, 8, 7, -1, 1}[i]))
		}
		s.poseUnready(corev1.PodUnknown, "unknown")
		s.poseUnready(corev1.PodRunning, "unready")
		s.poseReady("cheap", "dear")
		linger()
		s.shrinksInOrder(order...)
	}},
	Case{Name: "scaling down takes the pod that is ready for less time", Covers: "RS-3", Run: func(s *Space) {
		for pod, year := range map[string]string{"veteran": "1990", "novice": "2024"} {
			s.puppet(pod, "web")
			s.merge("pods/"+pod+"/status",
				`{status: {phase: Running, conditions: [{type: Ready, status: "True", lastTransitionTime: "`+year+`-01-01T00:00:00Z"}]}}`)
		}
		s.puppet("newcomer", "web")
		s.poseReady("newcomer")
		linger()
		s.shrinksInOrder("newcomer", "novice", "veteran")
	}},
)
