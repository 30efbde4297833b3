package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
)

// Command is the user's own deploy or drain.
type Command struct {
	// Name leaves out the arguments, which may hold a credential.
	Name string
	// Run returns when the command has ended. Drill never ends it for a reason of its own.
	Run func() error
}

const duringName = "during"

// During changes nothing, and judges what a Command does. It is not in All, since --during chooses it.
var During = &Scenario{
	Scenario: diagnose.Scenario{
		Name: duringName, Began: "the command began", TestsDraining: true, Fails: Rollout.Fails,
	},
	Flags:       []string{"max-lost"},
	Unsupported: func(*Setup) string { return "" },
	Describe: func(s *Setup) string {
		return "run " + s.Command.Name + ", and watch " + s.Target.String() + " until the workloads settle"
	},
	run: (*scenarioRun).during,
}

// lateStart is how long after a command has ended its change may still begin, as after a GitOps sync.
const lateStart = 15 * time.Second

func (s *scenarioRun) during(ctx context.Context) error {
	before, err := workload.List(ctx, s.Client, s.Target.Namespace)
	if err != nil {
		return err
	}
	old := s.current
	s.disrupt()
	failure, err := s.runCommand(ctx)
	if err != nil {
		return err
	}
	begun := func() bool { return s.stoppedAPod() || s.current.Object.GetGeneration() != old.Object.GetGeneration() }
	if failure == nil {
		if _, err := s.pollUntil(ctx, min(s.Wait, lateStart), begun); err != nil {
			return err
		}
	}
	othersPending, err := s.awaitOthers(ctx, before)
	if err != nil {
		return err
	}
	s.seen.Upgrade = !equality.Semantic.DeepEqual(old.Template, s.current.Template)
	if err := s.settle(ctx, s.steady); err != nil {
		return err
	}
	afterwards := *s.Setup
	afterwards.Target = s.current
	s.seen.Safeguards = afterwards.safeguards(ctx)
	s.seen.Safeguards.Bypassed = s.wasDeleted || s.current.Object.GetUID() != old.Object.GetUID()

	switch {
	case failure != nil:
		s.unproven = fmt.Sprintf("%s failed (%v)", s.Command.Name, failure)
	case !s.stoppedAPod() && s.seen.Upgrade:
		s.unproven = fmt.Sprintf("%s has a new pod template, and none of its old pods has stopped", s.Target.Ref)
	case !s.stoppedAPod():
		s.unproven = fmt.Sprintf("%s stopped no pod of %s; check that it works on this cluster and namespace, "+
			"and that it changes the pod template", s.Command.Name, s.Target.Ref)
	case othersPending != "":
		s.unproven = "the workloads did not settle: " + othersPending
	}
	return nil
}

// readTarget allows for a deploy that deletes the target and creates it again, as `kubectl replace --force` does.
func (s *scenarioRun) readTarget(ctx context.Context) error {
	now, err := workload.Get(ctx, s.Client, s.Target.Ref)
	commandBegan := s.result.Name == duringName && !s.seen.Since.IsZero()
	switch {
	case commandBegan && apierrors.IsNotFound(err):
		deleted := *s.current
		deleted.Pending = "it was deleted, and has not been created again"
		s.current, s.wasDeleted = &deleted, true
	case err != nil:
		return err
	case commandBegan && now.Selector.String() != s.Target.Selector.String():
		return inconclusive(s.Target.String() + " was created again with another selector, " +
			"so drill could not follow its new pods")
	default:
		s.current = now
	}
	return nil
}

// runCommand keeps the timelines going while the command runs, and waits for it even if that fails.
func (s *scenarioRun) runCommand(ctx context.Context) (failure, err error) {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		failure = s.Command.Run()
	}()
	hasEnded := func() bool {
		select {
		case <-ended:
			return true
		default:
			return false
		}
	}
	const forever = 24 * time.Hour
	inTime, err := s.pollUntil(ctx, forever, hasEnded)
	if !hasEnded() {
		s.step("waiting for %s to end", s.Command.Name)
	}
	<-ended
	if err == nil && !inTime {
		err = inconclusive(s.Command.Name + " ran for more than a day")
	}
	return failure, err
}

// stoppedAPod reports whether a pod that was there at the start has been deleted, or has had a container stop.
func (s *scenarioRun) stoppedAPod() bool {
	return slices.ContainsFunc(s.pods, func(pod follow.PodHistory) bool {
		_, isNew := pod.First(timeline.PodCreated, s.seen.Since)
		_, deleted := pod.First(timeline.PodDeleted, s.seen.Since)
		_, exited := pod.First(timeline.ContainerExited, s.seen.Since)
		stopped := deleted || exited
		return stopped && !isNew
	})
}

// awaitOthers waits for the namespace's other workloads, less those that were unsettled before and are unchanged.
func (s *scenarioRun) awaitOthers(ctx context.Context, before []*workload.Workload) (pending string, _ error) {
	var failure error
	var all []*workload.Workload
	var listed time.Time
	pending, err := s.await(ctx, "the workloads", func() string {
		if time.Since(listed) >= time.Second {
			listed = time.Now()
			all, failure = workload.List(ctx, s.Client, s.Target.Namespace)
		}
		for _, now := range all {
			wasAlready := slices.ContainsFunc(before, func(w *workload.Workload) bool {
				return w.Ref == now.Ref && w.Pending != "" && w.Object.GetGeneration() == now.Object.GetGeneration()
			})
			if now.Pending != "" && now.Ref != s.Target.Ref && !wasAlready {
				return now.String() + ": " + now.Pending
			}
		}
		return ""
	})
	return pending, errors.Join(err, failure)
}
