package scenario

import (
	"context"
	"slices"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/manifest/apply"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
)

// applyRollback does what `helm rollback` does beyond the pod template: it puts back every object of the
// earlier release, between that release's rollback hooks.
func (s *scenarioRun) applyRollback(ctx context.Context) error {
	if s.Rollback == nil {
		return nil
	}
	s.seen.Release.ByHelm = true
	before := pick.If(s.Rollback.Documents, func(d manifest.Document) bool { return d.Hook != nil && !d.Hook.Post })
	after := pick.If(s.Rollback.Documents, func(d manifest.Document) bool { return d.Hook != nil && d.Hook.Post })
	// The objects are those that this cluster was given, which a drill may have adapted.
	objects := pick.If(s.Files.Documents, func(d manifest.Document) bool { return d.Hook == nil })
	err := s.Apply(ctx, &manifest.Set{Documents: slices.Concat(before, objects, after)},
		apply.Options{Waiting: s.Progress.Step})
	if err != nil && ctx.Err() == nil {
		return inconclusive("the previous release could not be put back: " + s.Mask(err.Error()))
	}
	return err
}
