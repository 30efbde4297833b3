package drill

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/headroom"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
)

// glance is the time between looks. Timelines cannot be watched, and their records carry their own times.
const glance = 200 * time.Millisecond

type shownRecord struct {
	pod    types.UID
	kind   timeline.Kind
	moment int64
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// look reads the workload, its pods' stories and the load's tally.
func (s *scene) look(ctx context.Context) (err error) {
	if s.current, err = workload.Get(ctx, s.client, s.target.Ref); err != nil {
		return err
	}
	stories, err := s.follower.Histories(ctx, s.began)
	if err != nil {
		return err
	}
	s.stories = keep(stories, func(story follow.PodHistory) bool { return s.target.Owns(story.Object) })
	s.hideSecrets(s.stories)
	if !s.seen.Since.IsZero() {
		s.show()
	}
	if s.loaded {
		if s.tally, err = s.source.Tally(ctx); err != nil {
			return err
		}
		s.options.Progress.Counted(&s.tally)
	}
	if s.cluster.throwaway() {
		s.noteCrowding()
	}
	return nil
}

func (s *scene) noteCrowding() {
	const least = 0.1
	before := s.cpu
	if s.cpu = headroom.Read(); !before.Time.IsZero() && s.cpu.SpareSince(before) < least {
		s.seen.Crowded = append(s.seen.Crowded, timeline.Interval{From: before.Time, To: s.cpu.Time})
	}
}

func (s *scene) show() {
	type news struct {
		pod string
		timeline.Record
	}
	var fresh []news
	for _, story := range s.stories {
		for _, record := range story.Records {
			key := (shownRecord{story.UID, record.Kind, record.Time.UnixNano()})
			if !s.shown[key] && !record.Time.Before(s.seen.Since) {
				s.shown[key] = true
				fresh = append(fresh, news{story.Name, record})
			}
		}
	}
	slices.SortStableFunc(fresh, func(a, b news) int { return a.Time.Compare(b.Time) })
	for _, item := range fresh {
		s.options.Progress.Happened(item.Time.Sub(s.seen.Since), item.pod, item.Record)
	}
}

// hold keeps looking until done, or for limit at most.
func (s *scene) hold(ctx context.Context, limit time.Duration, done func() bool) (bool, error) {
	for deadline := time.Now().Add(limit); ; {
		if err := s.look(ctx); err != nil {
			return false, err
		}
		if done() {
			return true, nil
		}
		left := time.Until(deadline)
		if left <= 0 {
			return false, nil
		}
		if err := sleep(ctx, min(glance, left)); err != nil {
			return false, err
		}
	}
}

func never() bool { return false }

// await keeps looking until pending returns "". It gives up, returning what is
// pending, when that has not changed to anything new in time or a pod is past hope.
// If subject is given, the user is told of a long wait.
func (s *scene) await(ctx context.Context, subject string, pending func() string) (waiting string, err error) {
	patience := s.options.Wait + s.grace()
	seen, progressed, told := map[string]bool{}, time.Now(), false
	const forever, noticeable = 24 * time.Hour, 2 * time.Second
	_, err = s.hold(ctx, forever, func() bool {
		if waiting = pending(); waiting == "" {
			return true
		}
		if !seen[waiting] {
			seen[waiting], progressed, told = true, time.Now(), false
		}
		hopeless := false
		for _, story := range s.live() {
			if why, final := trouble(story.Object); why != "" {
				waiting += "; " + why
				// A pod that restarted through an outage comes back when its back-off ends.
				hopeless = final && s.seen.Away.From.IsZero()
				break
			}
		}
		if subject != "" && !told && time.Since(progressed) > noticeable {
			told = true
			s.step("waiting for %s: %s", subject, waiting)
		}
		return hopeless || time.Since(progressed) > patience
	})
	return waiting, err
}

const hopelessRestarts = 2

// trouble says what keeps a pod from being ready, and whether more waiting is unlikely to help.
func trouble(pod *corev1.Pod) (why string, final bool) {
	if kube.IsReady(pod) || pod.DeletionTimestamp != nil {
		return "", false
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return fmt.Sprintf("pod %s is not scheduled: %s", pod.Name, condition.Message), false
		}
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting := status.State.Waiting
		if waiting == nil || waiting.Reason == "ContainerCreating" || waiting.Reason == "PodInitializing" {
			continue
		}
		why = fmt.Sprintf("pod %s is in %s: %s", pod.Name, waiting.Reason, waiting.Message)
		if last := status.LastTerminationState.Terminated; last != nil && waiting.Reason == "CrashLoopBackOff" {
			why = fmt.Sprintf("container %s of pod %s keeps exiting with code %d (%s)",
				status.Name, pod.Name, last.ExitCode, last.Reason)
		}
		return why, status.RestartCount >= hopelessRestarts ||
			waiting.Reason == "RunContainerError" || slices.Contains(imageFaults, waiting.Reason)
	}
	return "", false
}

var imageFaults = []string{"ErrImageNeverPull", "InvalidImageName", "ImagePullBackOff"}

func (s *scene) grace() time.Duration {
	return time.Duration(ptr.Deref(s.target.Template.Spec.TerminationGracePeriodSeconds, 0)) * time.Second
}

// live returns the stories of the pods that exist and have not finished.
func (s *scene) live() []follow.PodHistory {
	return keep(s.stories, func(story follow.PodHistory) bool {
		return !story.Gone && !kube.IsFinished(story.Object)
	})
}

func (s *scene) readyPods() []follow.PodHistory {
	return keep(s.live(), func(story follow.PodHistory) bool {
		return kube.IsReady(story.Object) && story.Object.DeletionTimestamp == nil
	})
}

// steady is a condition for await: every replica is up, and nothing is on its way in or out.
func (s *scene) steady() string {
	if s.current.Pending != "" {
		return s.current.Pending
	}
	if ready := len(s.readyPods()); ready < s.current.Replicas {
		return fmt.Sprintf("%d of %d replicas are ready", ready, s.current.Replicas)
	}
	for _, story := range s.stories {
		if why := s.unsteady(story); why != "" {
			return "pod " + story.Name + " " + why
		}
	}
	return ""
}

func (s *scene) unsteady(story follow.PodHistory) string {
	routed := false
	if s.endpoint != nil {
		routes := story.Routes(s.endpoint.service.Name)
		routed = len(routes) > 0 && routes[len(routes)-1].To.IsZero()
	}
	switch {
	case story.Gone && routed:
		return "is gone but still routed to"
	case story.Gone || story.Object.Status.Phase == corev1.PodFailed && story.Object.DeletionTimestamp == nil:
		return ""
	case story.Object.DeletionTimestamp != nil:
		return "is terminating"
	case restarting(story):
		return "is being restarted"
	case s.endpoint != nil && !routed:
		return "is not routed to yet"
	case s.witness.silent(story.Object):
		return "does not listen on its Service's target port"
	default:
		return ""
	}
}

func restarting(story follow.PodHistory) bool {
	stopping := map[string]bool{}
	for _, record := range story.Records {
		switch record.Kind {
		case timeline.ContainerStopping:
			stopping[record.Container] = true
		case timeline.ContainerStarted:
			delete(stopping, record.Container)
		}
	}
	return len(stopping) > 0
}

// replaced is steady, once none of the given pods is left.
func (s *scene) replaced(old []follow.PodHistory) func() string {
	return func() string {
		left := keep(s.live(), func(now follow.PodHistory) bool {
			return slices.ContainsFunc(old, func(then follow.PodHistory) bool { return then.UID == now.UID })
		})
		if waiting := s.steady(); waiting != "" || len(left) == 0 {
			return waiting
		}
		return fmt.Sprintf("%d old pods are left", len(left))
	}
}

// settle waits for a condition, and then keeps the load on while the disruption can still cost requests.
func (s *scene) settle(ctx context.Context, pending func() string) (err error) {
	if s.seen.Unsettled, err = s.await(ctx, "", pending); err != nil || s.seen.Unsettled != "" || !s.loaded {
		return err
	}
	return s.coolDown(ctx)
}

func (s *scene) coolDown(ctx context.Context) error {
	// Long enough for each pod, and each kept connection, to have had several requests.
	calm := max(500*time.Millisecond, time.Duration(float64(3*s.plan.Connections)/s.plan.Rate*float64(time.Second)))
	calm = min(calm, 3*time.Second)
	from := time.Now()
	for _, story := range s.stories {
		deleted, ok := story.First(timeline.PodDeleted, s.seen.Since)
		if ok && !s.recorded && deleted.Time.Add(s.cluster.Lag).After(from) {
			from = deleted.Time.Add(s.cluster.Lag)
		}
	}
	calmed, err := s.hold(ctx, time.Until(from)+warmUp, func() bool {
		now := time.Now()
		return now.Sub(from) >= calm && s.tally.Between(now.Add(-calm-load.SliceWidth), now).Lost == 0
	})
	if err == nil && !calmed && len(s.tally.Losses) > 0 {
		recent := s.tally.Between(time.Now().Add(-calm), time.Now())
		if recent.Lost*3*s.current.Replicas >= recent.Sent {
			s.seen.Unsettled = fmt.Sprintf("its pods are counted ready, but requests still fail (%s)",
				s.tally.Losses[len(s.tally.Losses)-1].Detail)
		}
	}
	return err
}

// killedAtStart returns when the first pod was created that a probe killed before it was ever up.
func (s *scene) killedAtStart() (time.Time, bool) {
	for _, story := range s.live() {
		stop, stopped := story.First(timeline.ContainerStopping, time.Time{})
		if !stopped || stop.Reason != timeline.StopLiveness && stop.Reason != timeline.StopStartup ||
			!s.cluster.throwaway() {
			continue
		}
		wasUp := slices.ContainsFunc(story.Records, func(r timeline.Record) bool {
			return r.Kind == timeline.ProbePassed && r.Reason == stop.Reason &&
				r.Container == stop.Container && r.Time.Before(stop.Time)
		})
		if !wasUp {
			return story.Records[0].Time, true
		}
	}
	return time.Time{}, false
}
