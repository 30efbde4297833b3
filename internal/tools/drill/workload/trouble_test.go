package workload

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestABusyRegistryIsWorthWaitingFor(t *testing.T) {
	for answer, final := range map[string]bool{
		"TOOMANYREQUESTS: You have reached your pull rate limit": false,
		"unexpected status code 429 Too Many Requests":           false,
		"unexpected status code 503 Service Unavailable":         false,
		"registry.example:503/app:429: not found":                true,
		"pull access denied":                                     true,
	} {
		waiting := &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: "ErrImagePull: " + answer}
		pod := &corev1.Pod{}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: waiting}}}
		if got := TroubleOf(pod); got.Final != final || got.Why == "" {
			t.Errorf("%s: got %+v", answer, got)
		}
	}
}
