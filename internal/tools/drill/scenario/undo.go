package scenario

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
)

// stuckAfter is how long a StatefulSet is given to replace a broken pod by itself.
const stuckAfter = 4 * time.Second

// undoRollout does what `kubectl rollout undo` does: it puts the pod template back, and nothing else.
func (s *scenarioRun) undoRollout(ctx context.Context, before *workload.Workload) error {
	s.step("%s: undo", s.result.Name)
	release := &s.seen.Release
	s.undone = pick.If(s.live(), func(pod follow.PodHistory) bool {
		return workload.Revision(pod.Object) != release.OldRevision
	})
	release.Undone = time.Now()
	if err := s.applyRollback(ctx); err != nil {
		return err
	}
	if err := s.rollBack(ctx, before); err != nil {
		return err
	}
	if err := s.deleteStuckPod(ctx); err != nil {
		return err
	}
	rolloutStalled := s.seen.Unsettled
	err := s.settle(ctx, s.replaced(s.undone))
	if s.NewVersion != nil {
		release.UndoStalled, s.seen.Unsettled = s.seen.Unsettled, rolloutStalled
	}
	return err
}

// deleteStuckPod does by hand what an ordered StatefulSet does not: it waits for ever
// on a pod that is not ready, even when the template has been put back (STS-2).
func (s *scenarioRun) deleteStuckPod(ctx context.Context) error {
	set, isStatefulSet := s.current.Object.(*appsv1.StatefulSet)
	if !isStatefulSet {
		return nil
	}
	var stuck []follow.PodHistory
	unstuck, err := s.pollUntil(ctx, stuckAfter, func() bool {
		stuck = pick.If(s.live(), func(pod follow.PodHistory) bool {
			return includes(s.undone, pod) && !kube.IsReady(pod.Object) && pod.Object.DeletionTimestamp == nil
		})
		return len(stuck) == 0
	})
	// With parallel management it is only waiting for another pod to go first.
	if err != nil || unstuck || set.Spec.PodManagementPolicy == appsv1.ParallelPodManagement {
		return err
	}
	s.seen.Release.StuckPod = stuck[0].Name
	s.step("%s: delete pod %s, which the undo waits for", s.result.Name, stuck[0].Name)
	return s.deletePod(ctx, stuck[0].Object)
}

// deleteBrokenPodsAfterUndo must be called before the scenario's first change. Once all is restored, it deletes
// new pods that are not ready: a StatefulSet would wait for them, and the next scenario for their back-off.
// On a real cluster the undo itself sees to that.
func (s *scenarioRun) deleteBrokenPodsAfterUndo() {
	if !s.Disposable {
		return
	}
	s.undo = append(s.undo, func(ctx context.Context) error {
		for _, pod := range pick.If(s.Follower.Pods(), s.Target.Owns) {
			isNew := !pod.CreationTimestamp.Time.Before(s.seen.Since.Truncate(time.Second))
			if !isNew || kube.IsReady(pod) || pod.DeletionTimestamp != nil {
				continue
			}
			if err := s.deletePod(ctx, pod); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *scenarioRun) deletePod(ctx context.Context, pod *corev1.Pod) error {
	options := metav1.NewPreconditionDeleteOptions(string(pod.UID))
	if err := s.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *options); !vanished(err) {
		return err
	}
	return nil
}
