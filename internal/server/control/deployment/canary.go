package deployment

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/canary"
	"github.com/evenkeel-project/evenkeel/internal/server/control/loop"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

const (
	// failureShown is how long a failed canary is reported before the template is set back, so that a
	// `kubectl rollout status` that starts a moment late still exits 1. Its pods are removed at once.
	failureShown = 5 * time.Second
	answersLimit = 2 * time.Second
)

// AnswersFunc returns the proxy's counts for those of the pods that it knows.
type AnswersFunc func(ctx context.Context, pods []types.UID) (map[types.UID]route.Answers, error)

// verdict is empty unless the current set has one that still counts.
func (r *rollout) verdict() canary.Verdict {
	if r.current == nil || r.fallback() == nil {
		return canary.Verdict{}
	}
	return canary.Of(r.current)
}

func (r *rollout) rejected() bool { return r.verdict().Outcome == canary.Failed }

// overlaps reports whether the strategy lets an old and a new pod run side by side.
func (r *rollout) overlaps() bool {
	return r.Spec.Strategy.Type != appsv1.RecreateDeploymentStrategyType && r.bounds.ceiling() > 1
}

// gated reports whether the rollout must stop at its first new pod.
func (c *controller) gated(r *rollout) bool {
	return c.answers != nil && r.fallback() != nil && r.overlaps() && r.bounds.replicas > 0 && r.verdict().Outcome == ""
}

// judge compares the new pods' answers with the old ones', and records a verdict when there is one.
// After the gate has opened it goes on for as long as old pods serve, and can then only fail the rollout.
func (c *controller) judge(r *rollout) error {
	key := loop.KeyOf(r)
	if c.answers == nil || r.current == nil || r.fallback() == nil || r.rejected() {
		c.trials.Delete(key)
		return nil
	}
	undecided := r.verdict().Outcome == ""
	newPods, oldPods := workload.Controlled(c.reg.Pods, r.current), c.provenPods(r)
	serving := slices.ContainsFunc(newPods, serves)
	if !slices.ContainsFunc(oldPods, serves) {
		if !undecided || !serving {
			return nil
		}
		return c.decide(r, canary.CannotTell, fmt.Sprintf("Revision %d has no old pod beside it to be compared with, "+
			"so its answers are not judged and the rollout goes on", number(r.current, revisionAnnotation)))
	}
	t := c.trialOf(r)
	if serving {
		c.queue.AddAt(key, time.Now().Add(samplePeriod))
	}
	if err := c.sample(t, uids(newPods), uids(oldPods), serving); err != nil {
		// The gate stays shut, and the progress deadline runs.
		c.log.Warn("cannot read the proxy's counts", "key", key, "error", err)
		return nil
	}
	r.onTrial = undecided && serving && !t.mute
	outcome := t.outcome()
	isFirst := undecided && outcome != ""
	if isFirst || outcome == canary.Failed {
		return c.decide(r, outcome, t.describe(outcome))
	}
	return nil
}

func (c *controller) sample(t *trial, newPods, oldPods []types.UID, serving bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), answersLimit)
	defer cancel()
	counts, err := c.answers(ctx, slices.Concat(newPods, oldPods))
	if err == nil {
		t.sample(time.Now(), counts, newPods, oldPods, serving)
	}
	return err
}

// provenPods are the old pods that the new ones are compared with. The canary of an abandoned rollout is not one.
func (c *controller) provenPods(r *rollout) (pods []*corev1.Pod) {
	for _, set := range r.sets {
		outcome := canary.Of(set).Outcome
		proven := set == r.fallback() || outcome == canary.Passed || outcome == canary.CannotTell
		if proven && set != r.current {
			pods = append(pods, workload.Controlled(c.reg.Pods, set)...)
		}
	}
	return pods
}

func (c *controller) trialOf(r *rollout) *trial {
	revision := r.current.Annotations[revisionAnnotation]
	found, _ := c.trials.Load(loop.KeyOf(r))
	t, ok := found.(*trial)
	if !ok || t.set != r.current.UID || t.revision != revision {
		t = &trial{set: r.current.UID, revision: revision}
		c.trials.Store(loop.KeyOf(r), t)
	}
	return t
}

// decide stores a verdict before anything is done about it, so that it outlasts the server.
func (c *controller) decide(r *rollout, outcome canary.Outcome, message string) error {
	err := c.updateSet(r, r.current, func(set *appsv1.ReplicaSet) { canary.Set(set, outcome, message, time.Now()) })
	if err != nil {
		return err
	}
	kind := corev1.EventTypeNormal
	if outcome == canary.Failed {
		kind = corev1.EventTypeWarning
	}
	c.events.Event(r.Deployment, kind, string(outcome), message)
	return nil
}

func serves(pod *corev1.Pod) bool { return workload.Active(pod) && kube.IsReady(pod) }

func uids(pods []*corev1.Pod) (uids []types.UID) {
	for _, pod := range pods {
		uids = append(uids, pod.UID)
	}
	return uids
}
