// Package deployment rolls Deployments out by resizing their ReplicaSets.
// The plans, status.go and trial.go decide; the other files read and write.
package deployment

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/canary"
	"github.com/evenkeel-project/evenkeel/internal/server/control/loop"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

type controller struct {
	reg    *registry.Registry
	events registry.Recorder
	queue  *loop.Queue[loop.Key]
	log    *slog.Logger

	answers AnswersFunc // nil if no rollout is judged by its answers
	trials  sync.Map    // loop.Key to *trial
}

// rollout is a Deployment and its sets, as one pass found them.
type rollout struct {
	*appsv1.Deployment
	bounds  bounds
	sets    []*appsv1.ReplicaSet // oldest first
	current *appsv1.ReplicaSet   // nil if none has the template
	created bool                 // this pass made the current set
	onTrial bool                 // the canary's answers are being judged, which counts as progress
}

// Run looks after Deployments until ctx ends.
func Run(ctx context.Context, reg *registry.Registry, log *slog.Logger, stopwatch *Stopwatch, answers AnswersFunc) {
	c := &controller{reg: reg, events: reg.Recorder("deployment-controller"), log: log, answers: answers}
	c.queue = loop.New(log, c.sync)
	selectorOf := func(d *appsv1.Deployment) *metav1.LabelSelector { return d.Spec.Selector }
	defer workload.Watch(c.queue, "Deployment", reg.Deployments, selectorOf, reg.ReplicaSets)()
	defer reg.Deployments.OnChange(stopwatch.observe)()
	defer reg.Pods.OnChange(c.podChanged)()
	c.queue.Run(ctx)
}

func (c *controller) podChanged(old, now *corev1.Pod) {
	if old == nil {
		return
	}
	if now != nil && kube.IsReady(old) == kube.IsReady(now) && kube.IsFinished(old) == kube.IsFinished(now) {
		return
	}
	key, ok := workload.ControllerKey(old, "ReplicaSet")
	if !ok {
		return
	}
	if set, ok := c.reg.ReplicaSets.Get(key.Namespace, key.Name); ok {
		if key, ok := workload.ControllerKey(set, "Deployment"); ok {
			c.queue.Add(key)
		}
	}
}

func (c *controller) sync(key loop.Key) error {
	d, ok := c.reg.Deployments.Get(key.Namespace, key.Name)
	if !ok {
		c.trials.Delete(key)
		return nil
	}
	sets, err := workload.Claim(c.reg.Deployments, d, loop.Selector(d.Spec.Selector), c.reg.ReplicaSets)
	if err != nil {
		return err
	}
	r := newRollout(d, sets)
	if d.DeletionTimestamp != nil {
		return c.report(r)
	}
	if target := r.rollbackTarget(); target != nil {
		return c.rollBack(r, target)
	}
	if err := c.refreshCurrent(r); err != nil {
		return err
	}
	if err := c.judge(r); err != nil {
		return err
	}
	if err := c.advance(r); err != nil {
		return err
	}
	// Recorded before it is reported, so whoever sees a rollout complete can return to it.
	if r.current != nil && r.complete(r.count()) && !r.rejected() {
		if err := c.markCompleted(r); err != nil {
			return err
		}
	}
	if err := c.report(r); err != nil {
		return err
	}
	return c.pruneHistory(r)
}

// advance takes the rollout one step further.
func (c *controller) advance(r *rollout) error {
	shares, settled := c.measure(r)
	if !settled {
		return nil // the set's status will wake us
	}
	recreate := r.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType
	scaling, gated := r.Spec.Paused || r.rescaled(), c.gated(r)
	switch {
	case r.rejected() && !recreate:
		return c.resize(r, planRetreat(r.bounds, shares, slices.Index(r.sets, r.fallback())))
	case scaling && gated:
		return c.resize(r, keepOneCanary(shares, planScaling(r.bounds, shares)))
	case scaling:
		return c.resize(r, planScaling(r.bounds, shares))
	case recreate:
		gone := c.oldPodsGone(r)
		if gone && r.current == nil {
			return c.createCurrent(r, r.bounds.replicas)
		}
		return c.resize(r, planRecreate(r.bounds, shares, gone))
	case r.current == nil:
		_, total := shares.sizes()
		size := min(r.bounds.replicas, max(r.bounds.ceiling()-total, 0))
		if gated {
			size = min(size, 1)
		}
		return c.createCurrent(r, size)
	case gated:
		return c.resize(r, planCanary(r.bounds, shares))
	}
	return c.resize(r, planRolling(r.bounds, shares))
}

// measure reads availability from the pods themselves, since a set's status
// may be a moment behind. The sets are settled when each has acted on its
// latest size; resizing before that could overshoot the surge.
func (c *controller) measure(r *rollout) (measured shares, settled bool) {
	settled = true
	now := time.Now()
	for _, set := range r.sets {
		size := int(*set.Spec.Replicas)
		active := workload.Filter(workload.Controlled(c.reg.Pods, set), workload.Active)
		availability := workload.Availability{MinReadySeconds: set.Spec.MinReadySeconds, Now: now}
		measured = append(measured, share{
			size:      size,
			available: min(size, int(workload.Count(active, availability.Of))),
			current:   set == r.current,
			ceiling:   number(set, maxReplicasAnnotation),
		})
		if set.DeletionTimestamp == nil && set.Status.ObservedGeneration < set.Generation {
			settled = false
		}
	}
	return measured, settled
}

func (c *controller) oldPodsGone(r *rollout) bool {
	running := func(pod *corev1.Pod) bool { return !kube.IsFinished(pod) }
	return !slices.ContainsFunc(r.sets, func(set *appsv1.ReplicaSet) bool {
		if set == r.current {
			return false
		}
		return *set.Spec.Replicas > 0 || slices.ContainsFunc(workload.Controlled(c.reg.Pods, set), running)
	})
}

// resize applies a plan. While spec.replicas is unchanged a plan either grows or shrinks,
// so the order of its writes does not matter.
func (c *controller) resize(r *rollout, sizes []int) error {
	for i, set := range r.sets {
		from, to := int(*set.Spec.Replicas), sizes[i]
		annotated := to == 0 || r.sizedFor(set)
		if from == to && annotated {
			continue
		}
		err := c.updateSet(r, set, func(set *appsv1.ReplicaSet) { r.setSize(set, to) })
		if err != nil {
			return err
		}
		c.recordScaling(r, set.Name, from, to)
	}
	return nil
}

func (c *controller) recordScaling(r *rollout, set string, from, to int) {
	if from == to {
		return
	}
	direction := "up"
	if to < from {
		direction = "down"
	}
	c.events.Event(r.Deployment, corev1.EventTypeNormal, "ScalingReplicaSet",
		fmt.Sprintf("Scaled %s replica set %s from %d to %d", direction, set, from, to))
}

// report publishes the status, and the current revision with it.
func (c *controller) report(r *rollout) error {
	status, deadline := r.status(time.Now())
	c.queue.AddAt(loop.KeyOf(r), deadline)
	if !r.revisionChanged() && equality.Semantic.DeepEqual(status, r.Status) {
		return nil
	}
	return workload.UpdateStatus(c.reg.Deployments, r.Deployment, func(d *appsv1.Deployment) {
		d.Status = status
		if r.revisionChanged() {
			metav1.SetMetaDataAnnotation(&d.ObjectMeta, revisionAnnotation, r.current.Annotations[revisionAnnotation])
			// `kubectl rollout undo` copies these from the set.
			delete(d.Annotations, completedAnnotation)
			delete(d.Annotations, canary.Annotation)
		}
	})
}
