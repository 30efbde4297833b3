package scenario

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// Rollout restarts the workload, or rolls out a new version and undoes that.
var Rollout = &Scenario{
	Scenario: diagnose.Scenario{
		Name: "rollout", Began: "the rollout began", TestsDraining: true,
		Fails: func(f diagnose.Impact) bool {
			stalledIt := f.Restart && f.Unsettled
			return f.Costly || f.BadStop || stalledIt
		},
	},
	Help:        "restart the workload, or roll out --to FILE and undo it",
	Unsupported: needsRollingUpdate,
	Describe: func(s *Setup) string {
		switch {
		case s.NewVersion != nil && s.KeepRelease:
			return "roll out the new version of " + s.Target.String()
		case s.NewVersion != nil:
			return "roll out the new version of " + s.Target.String() + ", and then the old one again"
		case s.Disposable:
			return "restart " + s.Target.String()
		}
		return "restart " + s.Target.String() + ", and again to put its template back"
	},
	run: (*scenarioRun).rollout,
}

func needsRollingUpdate(s *Setup) string {
	if s.Target.Manual != "" {
		return fmt.Sprintf("%s cannot be rolled, since %s", s.Target.Ref, s.Target.Manual)
	}
	return ""
}

const restartedAt = "evenkeel/drilled-at"

func restart(w *workload.Workload) {
	metav1.SetMetaDataAnnotation(&w.Template.ObjectMeta, restartedAt, time.Now().UTC().Format(time.RFC3339Nano))
}

func (s *scenarioRun) rollout(ctx context.Context) error {
	old := s.live()
	edit := restart
	if s.NewVersion != nil {
		edit = func(w *workload.Workload) {
			same := equality.Semantic.DeepEqual(w.Template, s.NewVersion.Template)
			w.Become(s.NewVersion)
			if same {
				restart(w)
			}
		}
	}
	s.disrupt()
	if err := s.applyCompanions(ctx); err != nil {
		return err
	}
	if err := s.change(ctx, s.Target.Ref, edit); err != nil {
		return err
	}
	if err := s.settle(ctx, s.replaced(old)); err != nil || s.seen.Unsettled != "" {
		return s.unstick(err)
	}
	onlyRestarted := s.NewVersion == nil && s.Disposable
	if s.KeepRelease || onlyRestarted {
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
func (s *scenarioRun) applyCompanions(ctx context.Context) error {
	if s.NewVersion == nil {
		return nil
	}
	companions := keep(s.Release.Documents, func(d manifest.Document) bool { return !s.Target.Names(d.Object) })
	if len(companions) == 0 {
		return nil
	}
	if !s.Disposable {
		s.result.Notes = append(s.result.Notes,
			fmt.Sprintf("Of the files given with --to, only %s was applied.", s.Target.Ref))
		return nil
	}
	originals := keep(s.Files.Documents, func(d manifest.Document) bool {
		return d.Hook == nil &&
			slices.ContainsFunc(companions, func(c manifest.Document) bool {
				return c.Name() == d.Name() && c.Namespace() == d.Namespace()
			})
	})
	s.undo = append(s.undo, func(ctx context.Context) error {
		return s.Apply(ctx, &manifest.Set{Documents: originals})
	})
	return s.Apply(ctx, &manifest.Set{Documents: companions})
}

// unstick adds to the undoing of a rollout that stalled: a StatefulSet waits for
// ever on a pod that is not ready, even when its template has been put back (STS-2).
func (s *scenarioRun) unstick(err error) error {
	if s.Target.Kind != workload.StatefulSet || len(s.undo) == 0 {
		return err
	}
	s.undo = slices.Insert(s.undo, 0, func(ctx context.Context) error {
		for _, pod := range keep(s.Follower.Pods(), s.Target.Owns) {
			if kube.IsReady(pod) || pod.CreationTimestamp.Time.Before(s.seen.Since.Truncate(time.Second)) {
				continue
			}
			if err := s.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name,
				*metav1.NewPreconditionDeleteOptions(string(pod.UID))); !vanished(err) {
				return err
			}
		}
		return nil
	})
	return err
}
