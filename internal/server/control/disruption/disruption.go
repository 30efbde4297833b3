// Package disruption publishes the status of PodDisruptionBudgets. The
// registry computes it, because each eviction needs the same count.
package disruption

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-project/evenkeel/internal/server/control/loop"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

type controller struct {
	reg       *registry.Registry
	events    registry.Recorder
	queue     *loop.Queue[loop.Key]
	selectors loop.Selectors
}

// Run keeps PodDisruptionBudgets' statuses current until ctx ends.
func Run(ctx context.Context, reg *registry.Registry, log *slog.Logger) {
	c := &controller{reg: reg, events: reg.Recorder("controllermanager")}
	c.queue = loop.New(log, c.sync)
	defer reg.PodDisruptionBudgets.OnChange(func(old, now *policyv1.PodDisruptionBudget) {
		var selector labels.Selector
		if now != nil {
			selector = loop.Selector(now.Spec.Selector)
		}
		key := loop.KeyOf(cmp.Or(now, old))
		c.selectors.Set(key, selector)
		c.queue.Add(key)
	})()
	defer reg.Pods.OnChange(loop.BothSides(c.podChanged))()
	defer reg.Deployments.OnChange(resized[*appsv1.Deployment](c))()
	defer reg.ReplicaSets.OnChange(resized[*appsv1.ReplicaSet](c))()
	defer reg.StatefulSets.OnChange(resized[*appsv1.StatefulSet](c))()
	c.queue.Run(ctx)
}

func (c *controller) podChanged(pod *corev1.Pod) { c.selectors.Matching(pod, c.queue.Add) }

// resized follows the replica counts that expectedPods is made of.
func resized[T loop.Object](c *controller) func(old, now T) {
	return func(old, now T) {
		var absent T
		sameSpec := old != absent && now != absent && old.GetGeneration() == now.GetGeneration()
		if old == absent || sameSpec {
			return
		}
		owners := []metav1.Object{old}
		for _, set := range c.reg.ReplicaSets.OwnedBy(old.GetUID()) {
			owners = append(owners, set)
		}
		for _, owner := range owners {
			for _, pod := range c.reg.Pods.OwnedBy(owner.GetUID()) {
				c.podChanged(pod)
			}
		}
	}
}

func (c *controller) sync(key loop.Key) error {
	budget, ok := c.reg.PodDisruptionBudgets.Get(key.Namespace, key.Name)
	if !ok {
		return nil
	}
	count := c.reg.BudgetStatus(budget)
	if equality.Semantic.DeepEqual(count.Status, budget.Status) {
		return nil
	}
	switch {
	case count.Err != nil:
		c.events.Event(budget, corev1.EventTypeWarning,
			"CalculateExpectedPodCountFailed", "Failed to calculate the number of expected pods: "+count.Err.Error())
	case count.Selected == 0:
		c.events.Event(budget, corev1.EventTypeNormal, "NoPods", "No matching pods found")
	case len(count.Unmanaged) > 0:
		c.events.Event(budget, corev1.EventTypeWarning, "UnmanagedPods", fmt.Sprintf(
			"%d of the selected pods, such as %s, have no controller and add nothing to expectedPods; "+
				"only a whole number in minAvailable protects such pods",
			len(count.Unmanaged), count.Unmanaged[0]))
	}
	return workload.UpdateStatus(c.reg.PodDisruptionBudgets, budget, func(budget *policyv1.PodDisruptionBudget) {
		budget.Status = count.Status
	})
}
