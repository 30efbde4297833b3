//go:build linux

// Package images tests images end to end: a real cluster, runc, and a registry on loopback.
package images

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

var shared = testenv.Shared()

func TestMain(m *testing.M) { testenv.Main(m, shared) }

// space is one test's namespace.
type space struct {
	*testenv.Cluster
	t         *testing.T
	namespace string
}

func newSpace(t *testing.T) space {
	t.Parallel()
	testenv.Need(t, "runc")
	return spaceIn(t, shared.Get(t))
}

func spaceIn(t *testing.T, c *testenv.Cluster) space { return space{c, t, c.Namespace(t)} }

var must = testenv.Must

// create makes a pod that never restarts, with one container.
func (s space) create(name string, container corev1.Container, pullSecrets ...string) {
	s.t.Helper()
	container.Name = "app"
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{container}},
	}
	for _, secret := range pullSecrets {
		pod.Spec.ImagePullSecrets = append(pod.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: secret})
	}
	testenv.Eventually(s.t, "the pod to be accepted", func() error {
		_, err := s.Client.CoreV1().Pods(s.namespace).Create(s.t.Context(), pod, metav1.CreateOptions{})
		return err
	})
}

// await waits until the container is Ready, or waiting or terminated for one of the reasons.
func (s space) await(pod string, reasons ...string) (status corev1.ContainerStatus) {
	s.t.Helper()
	testenv.Eventually(s.t, fmt.Sprintf("%s to be %v", pod, reasons), func() error {
		got, err := s.Client.CoreV1().Pods(s.namespace).Get(s.t.Context(), pod, metav1.GetOptions{})
		if err != nil || len(got.Status.ContainerStatuses) == 0 {
			return errors.Join(err, errors.New("no status"))
		}
		status = got.Status.ContainerStatuses[0]
		waiting, terminated := status.State.Waiting, status.State.Terminated
		for _, reason := range reasons {
			switch {
			case waiting != nil && waiting.Reason == reason,
				terminated != nil && terminated.Reason == reason,
				status.Ready && reason == "Ready":
				return nil
			}
		}
		return fmt.Errorf("it is %s", &status.State)
	})
	return status
}

// event waits for an event of the pod whose message holds all the parts.
func (s space) event(pod, reason string, parts ...string) {
	s.t.Helper()
	testenv.Eventually(s.t, fmt.Sprintf("a %s event with %q", reason, parts), func() error {
		events, err := s.Client.CoreV1().Events(s.namespace).List(s.t.Context(), metav1.ListOptions{
			FieldSelector: "involvedObject.name=" + pod,
		})
		if err != nil {
			return err
		}
		var seen []string
		for _, event := range events.Items {
			matches := event.Reason == reason
			for _, part := range parts {
				matches = matches && strings.Contains(event.Message, part)
			}
			if matches {
				return nil
			}
			seen = append(seen, event.Reason+": "+event.Message)
		}
		return fmt.Errorf("there are only %q", seen)
	})
}

// prints waits for the pod to complete, and checks its log.
func (s space) prints(pod, want string) corev1.ContainerStatus {
	s.t.Helper()
	status := s.await(pod, "Completed", "Error", "StartError")
	log, err := s.Client.CoreV1().Pods(s.namespace).GetLogs(pod, &corev1.PodLogOptions{}).DoRaw(s.t.Context())
	if string(log) != want || status.State.Terminated.ExitCode != 0 {
		s.t.Errorf("%s printed %q (%v) and is %s, want %q", pod, log, err, &status.State, want)
	}
	return status
}
