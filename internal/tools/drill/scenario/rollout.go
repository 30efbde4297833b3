package scenario

import (
	"context"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/manifest/apply"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// Rollout restarts the workload, or rolls out a new version and undoes that.
var Rollout = &Scenario{
	Scenario: diagnose.Scenario{
		Name: "rollout", Began: "the rollout began", TestsDraining: true,
		Fails: func(f diagnose.Impact) bool {
			stalledIt := f.Restart && f.Unsettled
			releaseFault := f.ID == diagnose.RollbackBroken || f.ID == diagnose.VolumeBlocksRollout
			return f.Costly || f.BadStop || stalledIt || releaseFault
		},
	},
	Help:        "restart the workload, or roll out a release (--to, --from) and undo it",
	Flags:       []string{"to", "max-lost"},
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
	before, old := s.current, s.live()
	s.disrupt()
	s.deleteBrokenPodsAfterUndo()
	if err := s.release(ctx); err != nil {
		return err
	}
	if err := s.settle(ctx, s.replaced(old)); err != nil {
		return err
	}
	if err := s.checkClaims(ctx, old); err != nil {
		return err
	}
	if err := s.checkRestOfRelease(ctx); err != nil {
		return err
	}
	onlyRestarted, stalled := s.NewVersion == nil, s.seen.Unsettled != ""
	switch {
	case onlyRestarted && stalled:
		return nil
	case s.KeepRelease, onlyRestarted && s.Disposable:
		s.undo = nil
		return nil
	}
	if err := s.letWorkersStart(ctx); err != nil {
		return err
	}
	return s.undoRollout(ctx, before)
}

// checkRestOfRelease keeps a release from passing if it breaks a store or a Job, which no drill disrupts.
func (s *scenarioRun) checkRestOfRelease(ctx context.Context) error {
	if s.NewVersion == nil || !s.Disposable || s.seen.Unsettled != "" {
		return nil
	}
	if err := s.AwaitOthers(ctx); err != nil {
		s.unproven = "the rest of the new release did not come up: " + s.Mask(err.Error())
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return s.refresh(ctx)
}

// release restarts the target, or applies the new version. On a real cluster only the target is touched.
func (s *scenarioRun) release(ctx context.Context) error {
	if s.NewVersion == nil {
		return s.change(ctx, s.Target.Ref, restart)
	}
	var err error
	if s.Disposable {
		s.seen.Release.Service = s.serviceChange()
		err = s.applyRelease(ctx)
	} else {
		if len(s.Release.Documents) > 1 {
			s.note("Of the files given with --to, only %s was applied.", s.Target.Ref)
		}
		err = s.change(ctx, s.Target.Ref, func(w *workload.Workload) { w.Become(s.NewVersion) })
	}
	if err != nil {
		return err
	}
	applied, err := workload.Get(ctx, s.Client, s.Target.Ref)
	if err != nil || !equality.Semantic.DeepEqual(applied.Template, s.current.Template) {
		return err
	}
	s.note("The release's files leave the pod template as it is, so an apply replaces no pod. " +
		"Drill restarted them as well.")
	return s.change(ctx, s.Target.Ref, restart)
}

// applyRelease applies all the files, and waits for their hooks. The next scenario gets the first files back.
func (s *scenarioRun) applyRelease(ctx context.Context) error {
	originals := pick.If(s.Files.Documents, func(d manifest.Document) bool {
		return d.Hook == nil && slices.ContainsFunc(s.Release.Documents, func(next manifest.Document) bool {
			return next.Name() == d.Name() && next.Namespace() == d.Namespace()
		})
	})
	s.undo = append(s.undo, func(ctx context.Context) error {
		return s.Apply(ctx, &manifest.Set{Documents: originals}, apply.Options{})
	})
	err := s.Apply(ctx, s.Release, apply.Options{
		Warn:    func(message string) { s.step("warning: %s", message) },
		Waiting: s.Progress.Step,
		Applied: s.noteChange,
	})
	if err != nil && ctx.Err() == nil {
		return inconclusive("the release's files could not be applied: " + s.Mask(err.Error()))
	}
	return err
}

func (s *scenarioRun) noteChange(document *manifest.Document, outcome string) {
	if outcome == "unchanged" || s.Target.Names(document.Object) {
		return
	}
	change := diagnose.Change{Time: time.Now(), Name: document.Name()}
	switch document.Object.(type) {
	case *batchv1.Job, *corev1.Pod:
		change.Outlasts = true
	case *corev1.ConfigMap, *corev1.Secret:
		// One with a new name is not read by the old template.
		change.Outlasts = outcome == "configured" || document.Hook != nil
		change.HelmRestores = document.Hook == nil
	}
	if document.Hook != nil {
		change.Name = "the hook " + change.Name
	}
	s.seen.Release.Changes = append(s.seen.Release.Changes, change)
}
