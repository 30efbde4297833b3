package drill

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"k8s.io/client-go/kubernetes"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/restore"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/scenario"
)

// Leftovers are what other drills have in a real cluster.
type Leftovers struct {
	// Abandoned are those whose drills have ended, and Running are the rest.
	Abandoned, Running []restore.Leftover

	client  kubernetes.Interface
	options Options
}

// FindLeftovers looks in the options' namespace, or in all if that is empty.
func FindLeftovers(ctx context.Context, cluster Cluster, options Options) (*Leftovers, error) {
	client, err := cluster.client()
	if err != nil {
		return nil, err
	}
	found, err := restore.Find(ctx, client, options.Namespace, func() {
		options.Progress.Step("another drill has been here; watching for up to " + timeline.Brief(restore.Silence) +
			" whether it still runs")
	})
	return &Leftovers{
		Abandoned: pick.If(found, func(l restore.Leftover) bool { return !l.Running }),
		Running:   pick.If(found, func(l restore.Leftover) bool { return l.Running }),
		client:    client, options: options,
	}, err
}

// Finish undoes each abandoned change and deletes each abandoned load pod, whatever becomes of the others.
func (l *Leftovers) Finish(ctx context.Context) error {
	options := restore.Options{Wait: l.options.Wait, GiveUp: l.options.GiveUp, Step: l.options.Progress.Step}
	// Side by side, so that one workload's slow rollback does not keep another down.
	problems := make([]error, len(l.Abandoned))
	var finishing sync.WaitGroup
	for i, left := range l.Abandoned {
		finishing.Go(func() { problems[i] = l.finish(ctx, left, options) })
	}
	finishing.Wait()
	return errors.Join(problems...)
}

func (l *Leftovers) finish(ctx context.Context, left restore.Leftover, options restore.Options) error {
	return scenario.Uninterrupted(ctx, func(ctx context.Context) error {
		keptOthers, err := left.Finish(ctx, l.client, options)
		where := fmt.Sprintf("%s in namespace %s", left.Ref, left.Namespace)
		switch {
		case errors.Is(err, restore.ErrUnusable):
			return err
		case err != nil:
			return fmt.Errorf("%w: %w", scenario.ErrLeftBehind, err)
		case left.IsPod():
			options.Step("deleted " + where)
		case keptOthers:
			options.Step("restored " + where + ", and kept what someone else had changed meanwhile")
		default:
			options.Step("restored " + where)
		}
		return nil
	})
}

// InTheWay returns an error if a drill that is running has changed a workload that this one needs.
func (l *Leftovers) InTheWay(d *Drill) error {
	for _, left := range l.Running {
		isDependency := d.dependency != nil && left.Ref == d.dependency.Ref
		if left.Ref == d.target.Ref || isDependency {
			return fmt.Errorf("nothing was changed, since another drill is at work on %s; wait for it to end", left.Ref)
		}
	}
	return nil
}
