package scenario

import (
	"context"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/restore"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// guarded is a workload of a real cluster that only the scenario may change while it runs.
type guarded struct {
	expected *workload.Workload
	// change is nil until the scenario has changed it.
	change *restore.Change
}

// guard makes the scenario inconclusive if anyone else changes a workload's spec from now on.
func (s *scenarioRun) guard(w *workload.Workload) {
	if !s.Disposable {
		s.guarded[w.Ref] = &guarded{expected: w}
	}
}

func (g *guarded) check(now *workload.Workload) error {
	if g.expected == nil {
		return nil
	}
	if change := workload.DescribeChange(g.expected, now); change != "" {
		return inconclusive(change + " during the scenario, so what was seen need not be the drill's doing")
	}
	return nil
}

// checkGuarded is part of a refresh, which has just read the target.
func (s *scenarioRun) checkGuarded(ctx context.Context) (err error) {
	for ref, g := range s.guarded {
		now := s.current
		if ref != s.Target.Ref {
			now, err = workload.Get(ctx, s.Client, ref)
		}
		if err == nil {
			err = g.check(now)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// changeForReal writes the way back with the change, so that it can be undone whatever becomes of this process.
func (s *scenarioRun) changeForReal(ctx context.Context, ref workload.Ref, edit func(*workload.Workload)) error {
	if s.guarded[ref] == nil {
		s.guarded[ref] = &guarded{}
	}
	g := s.guarded[ref]
	if g.change == nil {
		g.change = restore.NewChange(s.Client, ref)
		s.undo = append(s.undo, func(ctx context.Context) error {
			delete(s.guarded, ref)
			keptOthers, err := g.change.Undo(ctx,
				restore.Options{Wait: s.Wait, GiveUp: s.GiveUp, Step: s.Progress.Step})
			if keptOthers {
				s.step("kept what someone else had changed in %s meanwhile", ref)
			}
			return err
		})
	}
	written, err := g.change.Edit(ctx, func(now *workload.Workload) error {
		if err := g.check(now); err != nil {
			return err
		}
		edit(now)
		return nil
	})
	if err == nil {
		g.expected = written
	}
	return err
}

// rollBack gives the target the pod template that it had before.
func (s *scenarioRun) rollBack(ctx context.Context, before *workload.Workload) error {
	return Uninterrupted(ctx, func(ctx context.Context) error {
		if s.Disposable {
			return workload.RollBack(ctx, s.Client, before, s.current)
		}
		return s.changeForReal(ctx, s.Target.Ref, func(w *workload.Workload) { *w.Template = *before.Template })
	})
}
