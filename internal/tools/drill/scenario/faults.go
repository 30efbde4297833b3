package scenario

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
)

// reactionTime is the longest that a probe takes to give its verdict on a lasting fault (PROBE-3, 5).
func reactionTime(probe *corev1.Probe) time.Duration {
	if probe == nil {
		return 0
	}
	return time.Duration(probe.FailureThreshold*max(probe.PeriodSeconds, probe.TimeoutSeconds)+
		probe.TimeoutSeconds) * time.Second
}

// slowestReaction is how long a fault must last for every probe to reach its failure threshold.
func (s *Setup) slowestReaction() time.Duration {
	slowest := 2 * time.Second
	for container := range kube.Containers(&s.Target.Template.Spec) {
		slowest = max(slowest, reactionTime(container.LivenessProbe), reactionTime(container.ReadinessProbe))
	}
	return slowest + time.Second
}

// awaitLiveness waits out the liveness probes' initial delays, during which a fault would go unnoticed.
func (s *scenarioRun) awaitLiveness(ctx context.Context) error {
	_, err := s.await(ctx, "the liveness probe to begin", func() string {
		for _, pod := range s.live() {
			for container := range kube.Containers(&pod.Object.Spec) {
				if probe := container.LivenessProbe; probe != nil &&
					!s.probing(pod, container.Name, time.Duration(probe.InitialDelaySeconds)*time.Second) {
					return "it has not run in pod " + pod.Name
				}
			}
		}
		return ""
	})
	return err
}

func (s *scenarioRun) probing(pod follow.PodHistory, container string, delay time.Duration) bool {
	for _, record := range slices.Backward(pod.Records) {
		if record.Container != container {
			continue
		}
		if record.Kind == timeline.ContainerStarted {
			return !s.Records && time.Since(record.Time) > delay
		}
		if record.Reason == "liveness" && record.Kind != timeline.ContainerStopping {
			return true
		}
	}
	return true // it started longer ago than the records reach
}

func needsFreezer(s *Setup) string {
	if !s.Records {
		return "Kubernetes has no way to freeze a pod; drill the manifests with -f"
	}
	return ""
}

// setFaults gives a pod faults, to be cleared when the scenario ends.
func (s *scenarioRun) setFaults(ctx context.Context, pod *corev1.Pod, faults timeline.Faults) error {
	s.undo = append(s.undo, func(ctx context.Context) error {
		if err := follow.SetFaults(ctx, s.Client, pod.Namespace, pod.Name, timeline.Faults{}); !vanished(err) {
			return err
		}
		return nil
	})
	return follow.SetFaults(ctx, s.Client, pod.Namespace, pod.Name, faults)
}

func (s *scenarioRun) freeze(ctx context.Context, pod follow.PodHistory) error {
	s.disrupt()
	if err := s.setFaults(ctx, pod.Object, timeline.Faults{Frozen: true}); err != nil {
		return cmp.Or[error](ctx.Err(), inconclusive(fmt.Sprintf("pod %s could not be frozen: %v", pod.Name, err)))
	}
	return nil
}

// victim chooses the pod to freeze, once its probes are at work.
func (s *scenarioRun) victim(ctx context.Context) (follow.PodHistory, error) {
	if err := s.awaitLiveness(ctx); err != nil {
		return follow.PodHistory{}, err
	}
	ready := s.readyPods()
	if len(ready) == 0 {
		return follow.PodHistory{}, inconclusive("no pod stayed ready before the disruption")
	}
	return ready[0], nil
}

// since finds a record of a pod from after the disruption began.
func (s *scenarioRun) since(pod follow.PodHistory, kind timeline.Kind) (timeline.Record, bool) {
	for _, latest := range s.pods {
		if latest.UID == pod.UID {
			return latest.First(kind, s.seen.Since)
		}
	}
	return timeline.Record{}, false
}
