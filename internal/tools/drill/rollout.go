package drill

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/manifest/apply"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

const (
	restartedAt = "evenkeel/drilled-at"
	// neverReady is a readiness gate that nothing opens.
	neverReady corev1.PodConditionType = "evenkeel/drill-bad-release"
)

func restart(w *workload.Workload) {
	metav1.SetMetaDataAnnotation(&w.Template.ObjectMeta, restartedAt, time.Now().UTC().Format(time.RFC3339Nano))
}

func (s *scene) rollout(ctx context.Context) error {
	old := s.live()
	edit := restart
	if s.release != nil {
		edit = func(w *workload.Workload) {
			same := equality.Semantic.DeepEqual(w.Template, s.release.Template)
			if w.Become(s.release); same {
				restart(w)
			}
		}
	}
	s.disrupt()
	if err := s.applyCompanions(ctx); err != nil {
		return err
	}
	if err := s.change(ctx, s.target.Ref, edit); err != nil {
		return err
	}
	if err := s.settle(ctx, s.replaced(old)); err != nil || s.seen.Unsettled != "" {
		return s.unstick(err)
	}
	if s.options.KeepRelease || s.release == nil && s.cluster.throwaway() {
		s.undo = nil
		return nil
	}
	if err := s.letWorkersStart(ctx); err != nil {
		return err
	}
	s.step("rollout: undo")
	old = s.live()
	if err := s.restore(ctx); err != nil {
		return err
	}
	return s.settle(ctx, s.replaced(old))
}

// applyCompanions applies the rest of a release, such as its ConfigMaps. On a real cluster only the target is touched.
func (s *scene) applyCompanions(ctx context.Context) error {
	if s.release == nil {
		return nil
	}
	companions := keep(s.options.Release.Documents, func(d manifest.Document) bool {
		return !describes(&d, s.target.Ref)
	})
	if len(companions) == 0 {
		return nil
	}
	if !s.cluster.throwaway() {
		s.result.Notes = append(s.result.Notes,
			fmt.Sprintf("Of the files given with --to, only %s was applied.", s.target.Ref))
		return nil
	}
	originals := keep(s.files.Documents, func(d manifest.Document) bool {
		return d.Hook == nil &&
			slices.ContainsFunc(companions, func(c manifest.Document) bool {
				return c.Name() == d.Name() && c.Namespace() == d.Namespace()
			})
	})
	s.undo = append(s.undo, func(ctx context.Context) error {
		return apply.Set(ctx, s.cluster.Config, &manifest.Set{Documents: originals}, apply.Options{})
	})
	release, err := suspendCronJobs(&manifest.Set{Documents: companions})
	if err != nil {
		return err
	}
	return apply.Set(ctx, s.cluster.Config, release, apply.Options{Waiting: s.options.Progress.Step})
}

// unstick adds to the undoing of a rollout that stalled: a StatefulSet waits for
// ever on a pod that is not ready, even when its template has been put back (STS-2).
func (s *scene) unstick(err error) error {
	if s.target.Kind != workload.StatefulSet || len(s.undo) == 0 {
		return err
	}
	s.undo = slices.Insert(s.undo, 0, func(ctx context.Context) error {
		for _, pod := range keep(s.follower.Pods(), s.target.Owns) {
			if kube.IsReady(pod) || pod.CreationTimestamp.Time.Before(s.seen.Since.Truncate(time.Second)) {
				continue
			}
			if err := s.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name,
				*metav1.NewPreconditionDeleteOptions(string(pod.UID))); !vanished(err) {
				return err
			}
		}
		return nil
	})
	return err
}

func (s *scene) badRelease(ctx context.Context) error {
	s.disrupt()
	err := s.unstick(s.change(ctx, s.target.Ref, func(w *workload.Workload) {
		w.Template.Spec.ReadinessGates = append(w.Template.Spec.ReadinessGates,
			corev1.PodReadinessGate{ConditionType: neverReady})
	}))
	if err != nil {
		return err
	}
	// The rollout has given away all that it will when nothing has come or gone for a while.
	const still = 2 * time.Second
	waiting, err := s.await(ctx, "", func() string {
		arrived := false
		for _, story := range s.stories {
			_, isNew := story.First(timeline.PodCreated, s.seen.Since)
			_, justCreated := story.First(timeline.PodCreated, time.Now().Add(-still))
			_, justDeleted := story.First(timeline.PodDeleted, time.Now().Add(-still-s.cluster.Lag))
			arrived = arrived || isNew
			if justCreated || justDeleted || !story.Gone && story.Object.DeletionTimestamp != nil {
				return "pod " + story.Name + " is coming or going"
			}
		}
		if !arrived {
			return "no pod of the new version was created"
		}
		return ""
	})
	if err == nil && waiting != "" {
		return inconclusive("the bad release did not come to rest: " + waiting)
	}
	return err
}
