package drill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
)

// awaitLiveness waits out the liveness probes' initial delays, during which a fault would go unpunished.
func (s *scene) awaitLiveness(ctx context.Context) error {
	_, err := s.await(ctx, "the liveness probe to begin", func() string {
		for _, story := range s.live() {
			for container := range kube.Containers(&story.Object.Spec) {
				if probe := container.LivenessProbe; probe != nil &&
					!s.probing(story, container.Name, time.Duration(probe.InitialDelaySeconds)*time.Second) {
					return "it has not run in pod " + story.Name
				}
			}
		}
		return ""
	})
	return err
}

func (s *scene) probing(story follow.PodHistory, container string, delay time.Duration) bool {
	for _, record := range slices.Backward(story.Records) {
		if record.Container != container {
			continue
		}
		if record.Kind == timeline.ContainerStarted {
			return !s.recorded && time.Since(record.Time) > delay
		}
		if record.Reason == "liveness" && record.Kind != timeline.ContainerStopping {
			return true
		}
	}
	return true // it started longer ago than the records reach
}

func (d *Drill) outageLength() time.Duration {
	if d.options.Outage > 0 {
		return d.options.Outage
	}
	return d.slowestReaction() + d.cluster.Lag
}

func (s *scene) outage(ctx context.Context) error {
	if err := s.awaitLiveness(ctx); err != nil {
		return err
	}
	if s.dependency.Replicas == 0 {
		return inconclusive(s.dependency.String() + " has no replicas to take away")
	}
	s.disrupt()
	s.seen.Away.From = s.seen.Since
	if err := s.change(ctx, s.dependency.Ref, workload.ScaleToZero); err != nil {
		return err
	}
	var failure error
	waiting, err := s.await(ctx, s.dependency.String(), func() (waiting string) {
		waiting, failure = s.dependencyLeaving(ctx)
		return waiting
	})
	if err != nil || failure != nil {
		return errors.Join(err, failure)
	}
	if waiting != "" {
		return inconclusive(fmt.Sprintf("%s did not go away: %s", s.dependency.Ref, waiting))
	}
	if _, err := s.hold(ctx, s.outageLength(), s.allStopped); err != nil {
		return err
	}

	s.step("outage: bring %s back", s.dependency.Ref)
	if err := s.restore(ctx); err != nil {
		return err
	}
	s.seen.Away.To = time.Now()
	waiting, err = s.await(ctx, s.dependency.String(), func() string {
		var dependency *workload.Workload
		if dependency, failure = workload.Get(ctx, s.client, s.dependency.Ref); failure != nil {
			return ""
		}
		return dependency.Pending
	})
	if err != nil || failure != nil {
		return errors.Join(err, failure)
	}
	if waiting != "" {
		return inconclusive(fmt.Sprintf("%s did not come back: %s", s.dependency.Ref, waiting))
	}
	return s.settle(ctx, s.steady)
}

func (s *scene) dependencyLeaving(ctx context.Context) (string, error) {
	pods, err := s.client.CoreV1().Pods(s.dependency.Namespace).List(ctx, metav1.ListOptions{
		LabelSelector: s.dependency.Selector.String(),
	})
	if err != nil {
		return "", err
	}
	for i := range pods.Items {
		if s.dependency.Owns(&pods.Items[i]) {
			return "pod " + pods.Items[i].Name + " is still there", nil
		}
	}
	return "", nil
}

// allStopped reports whether the outage has already done its worst.
func (s *scene) allStopped() bool {
	return s.options.Outage == 0 && !slices.ContainsFunc(s.live(), func(story follow.PodHistory) bool {
		_, stopped := story.First(timeline.ContainerStopping, s.seen.Since)
		_, exited := story.First(timeline.ContainerExited, s.seen.Since)
		return !stopped && !exited
	})
}

func (s *scene) freeze(ctx context.Context, pod follow.PodHistory) error {
	s.disrupt()
	s.undo = append(s.undo, func(ctx context.Context) error {
		if err := follow.SetFaults(ctx, s.client, pod.Namespace, pod.Name, timeline.Faults{}); !vanished(err) {
			return err
		}
		return nil
	})
	if err := follow.SetFaults(ctx, s.client, pod.Namespace, pod.Name, timeline.Faults{Frozen: true}); err != nil {
		return cmp.Or[error](ctx.Err(), inconclusive(fmt.Sprintf("pod %s could not be frozen: %v", pod.Name, err)))
	}
	return nil
}

// victim chooses the pod to freeze, once its probes are at work.
func (s *scene) victim(ctx context.Context) (follow.PodHistory, error) {
	if err := s.awaitLiveness(ctx); err != nil {
		return follow.PodHistory{}, err
	}
	ready := s.readyPods()
	if len(ready) == 0 {
		return follow.PodHistory{}, inconclusive("no pod stayed ready before the disruption")
	}
	return ready[0], nil
}

// nextLiveness returns when the pod's liveness probe next runs after t (PROBE-3), or t if it has none.
func nextLiveness(pod follow.PodHistory, t time.Time) time.Time {
	for _, record := range slices.Backward(pod.Records) {
		for container := range kube.Containers(&pod.Object.Spec) {
			if record.Kind == timeline.ProbePassed && record.Reason == "liveness" &&
				record.Container == container.Name && container.LivenessProbe != nil {
				period := time.Duration(container.LivenessProbe.PeriodSeconds) * time.Second
				ran := record.Time.Add(-record.Duration)
				return t.Add(period - t.Sub(ran)%period)
			}
		}
	}
	return t
}

// pause freezes a pod just before its liveness probe runs. At any other moment, a
// probe that is too tight but runs seldom would pass by luck.
func (s *scene) pause(ctx context.Context) error {
	pod, err := s.victim(ctx)
	if err != nil {
		return err
	}
	const lead, tries = 300 * time.Millisecond, 3
	for range tries {
		soonest := time.Now().Add(lead)
		probe := nextLiveness(pod, soonest)
		if err := sleep(ctx, time.Until(probe)-lead); err != nil {
			return err
		}
		if err := s.freeze(ctx, pod); err != nil {
			return err
		}
		inTime := probe.Equal(soonest) || time.Now().Before(probe)
		if _, err := s.hold(ctx, s.options.Pause, never); err != nil {
			return err
		}
		if err := s.restore(ctx); err != nil {
			return err
		}
		if _, err := s.hold(ctx, time.Second, never); err != nil {
			return err
		}
		if _, stopped := s.since(pod, timeline.ContainerStopping); inTime || stopped {
			return s.settle(ctx, s.steady)
		}
	}
	return inconclusive("this machine is too busy to time the pause against the liveness probe")
}

// since finds a record of a pod from after the disruption began.
func (s *scene) since(pod follow.PodHistory, kind timeline.Kind) (timeline.Record, bool) {
	for _, story := range s.stories {
		if story.UID == pod.UID {
			return story.First(kind, s.seen.Since)
		}
	}
	return timeline.Record{}, false
}

func (s *scene) hang(ctx context.Context) error {
	pod, err := s.victim(ctx)
	if err != nil {
		return err
	}
	if err := s.freeze(ctx, pod); err != nil {
		return err
	}
	has := func(kind timeline.Kind) func() bool {
		return func() bool { _, found := s.since(pod, kind); return found }
	}
	const margin = 2 * time.Second
	noticed, err := s.hold(ctx, s.slowestReaction()+margin, has(timeline.ContainerStopping))
	if err != nil {
		return err
	}
	if noticed {
		// A frozen process cannot obey its stop signal, so it lasts out its grace period.
		stop, _ := s.since(pod, timeline.ContainerStopping)
		exited, err := s.hold(ctx, stop.Duration+s.options.Wait, has(timeline.ContainerExited))
		if err != nil || !exited {
			return cmp.Or[error](err, inconclusive("the frozen pod was not killed at the end of its grace period"))
		}
	}
	if err := s.restore(ctx); err != nil {
		return err
	}
	return s.settle(ctx, s.steady)
}
