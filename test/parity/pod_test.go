//go:build linux

package parity

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testimage"
)

// Scripts for containers. Each logs "up" once its signal handler is in place.
const (
	stay = `echo up; while :; do sleep 3600 & wait; done`
	// polite exits at the stop signal, and stubborn only logs it.
	polite   = `trap 'echo TERM; exit 0' TERM; ` + stay
	stubborn = `trap 'echo TERM' TERM; ` + stay
)

// Pod creates a pod from the YAML of its spec, and returns the moment before. The pod has the label
// app=NAME. Containers without an image get busybox, and those without a command run the scripts, in order.
func (s *Space) Pod(name, spec string, scripts ...string) time.Time {
	s.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name}}}
	s.Must(yaml.UnmarshalStrict([]byte(strings.ReplaceAll(spec, "\t", "")), &pod.Spec))
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			c := &containers[i]
			if c.Image == "" {
				c.Image = testimage.BusyboxName
			}
			if c.Command == nil && len(scripts) > 0 {
				c.Command, scripts = []string{"sh", "-c", strings.ReplaceAll(scripts[0], "$", "$$")}, scripts[1:]
			}
		}
	}
	before := time.Now()
	_, err := s.Pods.Create(s.ctx, pod, metav1.CreateOptions{})
	s.Must(err)
	return before
}

// Delete deletes a pod, with its own grace period unless one is given, and returns the moment before.
func (s *Space) Delete(pod string, grace ...int64) time.Time {
	s.Helper()
	var options metav1.DeleteOptions
	if len(grace) > 0 {
		options.GracePeriodSeconds = &grace[0]
	}
	before := time.Now()
	s.Must(s.Pods.Delete(s.ctx, pod, options))
	return before
}

// started waits for a container's script to be up, and follows its log.
func (s *Space) started(pod, container string) *Log {
	s.Helper()
	log := s.Follow(pod, container)
	log.Await("^up$")
	return log
}

// ending sums up a pod that has ended, as in "Error Failed Error:137": STATUS, phase and the app containers' exits.
func ending(p Sight) string {
	parts := []string{p.Shown(), string(p.Status.Phase)}
	for _, c := range p.Status.ContainerStatuses {
		parts = append(parts, state(c.State))
	}
	return strings.Join(parts, " ")
}

func state(s corev1.ContainerState) string {
	switch {
	case s.Terminated != nil:
		return fmt.Sprintf("%s:%d", s.Terminated.Reason, s.Terminated.ExitCode)
	case s.Waiting != nil:
		return s.Waiting.Reason
	case s.Running != nil:
		return "running"
	}
	return ""
}

func isFinal(p Sight) bool {
	return slices.Contains([]corev1.PodPhase{corev1.PodSucceeded, corev1.PodFailed}, p.Status.Phase)
}

// needsLimits skips a case on an evenkeel that an ordinary user runs, which may have no cgroup.
func (s *Space) needsLimits() {
	if *kubeconfig == "" {
		testenv.NeedRoot(s)
	}
}
