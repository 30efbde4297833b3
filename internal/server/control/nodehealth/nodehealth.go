// Package nodehealth acts on nodes that are failed, tainted or removed: it
// keeps their conditions and taints true, and takes their pods away.
package nodehealth

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/control/loop"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

// A pod that names a node which never existed waits this long for it to register.
const unknownNodeGrace = 40 * time.Second

type controller struct {
	reg    *registry.Registry
	events registry.Recorder
	queue  *loop.Queue[string]
}

// Run watches over nodes until ctx ends.
func Run(ctx context.Context, reg *registry.Registry, log *slog.Logger) {
	c := &controller{reg: reg, events: reg.Recorder("node-controller")}
	c.queue = loop.New(log, c.sync)
	defer reg.Nodes.OnChange(func(old, now *corev1.Node) { c.queue.Add(cmp.Or(now, old).Name) })()
	defer reg.Pods.OnChange(func(_, pod *corev1.Pod) {
		if pod == nil || pod.Spec.NodeName == "" {
			return
		}
		if node, ok := reg.Nodes.Get("", pod.Spec.NodeName); !ok || len(node.Spec.Taints) > 0 {
			c.queue.Add(pod.Spec.NodeName)
		}
	})()
	c.queue.Run(ctx)
}

func (c *controller) sync(name string) error {
	node, ok := c.reg.Nodes.Get("", name)
	if !ok {
		return c.removeStranded(name)
	}
	if kube.IsFailed(node) && readiness(node) != corev1.ConditionUnknown {
		c.events.Event(node, corev1.EventTypeNormal,
			"NodeNotReady", fmt.Sprintf("Node %s status is now: NodeNotReady", name))
		return workload.UpdateStatus(c.reg.Nodes, node, markUnknown)
	}
	if !equality.Semantic.DeepEqual(taintsFor(node), node.Spec.Taints) {
		_, err := workload.Update(c.reg.Nodes, node, func(node *corev1.Node) { node.Spec.Taints = taintsFor(node) })
		return err
	}
	return loop.Each(c.reg.PodsOn(name), func(pod *corev1.Pod) error { return c.syncPod(node, pod) })
}

func readiness(node *corev1.Node) corev1.ConditionStatus {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status
		}
	}
	return ""
}

func markUnknown(node *corev1.Node) {
	if !kube.IsFailed(node) {
		return
	}
	if readiness(node) == "" {
		node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{Type: corev1.NodeReady})
	}
	for i := range node.Status.Conditions {
		condition := &node.Status.Conditions[i]
		condition.Status, condition.LastTransitionTime = corev1.ConditionUnknown, metav1.Now()
		condition.Reason, condition.Message = "NodeStatusUnknown", "Kubelet stopped posting node status."
	}
}

// taintsFor returns the node's taints, with those that follow from its state added or removed.
func taintsFor(node *corev1.Node) []corev1.Taint {
	taints := slices.Clone(node.Spec.Taints)
	set := func(key string, effect corev1.TaintEffect, wanted bool) {
		i := slices.IndexFunc(taints, func(t corev1.Taint) bool { return t.Key == key && t.Effect == effect })
		switch {
		case wanted && i < 0:
			taints = append(taints, corev1.Taint{Key: key, Effect: effect})
		case !wanted && i >= 0:
			taints = slices.Delete(taints, i, i+1)
		}
	}
	set(corev1.TaintNodeUnschedulable, corev1.TaintEffectNoSchedule, node.Spec.Unschedulable)
	for _, effect := range []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute} {
		set(corev1.TaintNodeUnreachable, effect, readiness(node) == corev1.ConditionUnknown)
		set(corev1.TaintNodeNotReady, effect, readiness(node) == corev1.ConditionFalse)
	}
	// Tolerations count from this time. It is stored, so it survives a restart of the server.
	for i := range taints {
		if taints[i].Effect == corev1.TaintEffectNoExecute && taints[i].TimeAdded == nil {
			taints[i].TimeAdded = new(metav1.Now())
		}
	}
	return taints
}

func (c *controller) syncPod(node *corev1.Node, pod *corev1.Pod) error {
	if kube.IsFailed(node) && kube.IsReady(pod) {
		c.events.Event(pod, corev1.EventTypeWarning, "NodeNotReady", "Node is not ready")
		err := workload.UpdateStatus(c.reg.Pods, pod, func(pod *corev1.Pod) {
			if node, ok := c.reg.Nodes.Get("", node.Name); ok && kube.IsFailed(node) {
				workload.SetCondition(pod, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse})
			}
		})
		if err != nil {
			return err
		}
	}
	if pod.DeletionTimestamp != nil {
		outOfService := slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
			return t.Key == corev1.TaintNodeOutOfService
		})
		if outOfService && kube.IsFailed(node) {
			return c.forceDelete(pod, "PodGC: node is out of service")
		}
		return nil
	}
	deadline := evictionTime(pod, node.Spec.Taints)
	if deadline.IsZero() || deadline.After(time.Now()) {
		c.queue.AddAt(node.Name, deadline)
		return nil
	}
	c.reg.Recorder("taint-eviction-controller").Event(pod, corev1.EventTypeNormal,
		"TaintManagerEviction", fmt.Sprintf("Marking for deletion Pod %s/%s", pod.Namespace, pod.Name))
	err := workload.UpdateStatus(c.reg.Pods, pod, func(pod *corev1.Pod) {
		markDisrupted(pod, "DeletionByTaintManager", "Taint manager: deleting due to NoExecute taint")
	})
	if err != nil {
		return err
	}
	return workload.Delete(c.reg.Pods, pod)
}

// evictionTime is when the pod must leave a node with these taints, or zero if it may stay.
func evictionTime(pod *corev1.Pod, taints []corev1.Taint) time.Time {
	var earliest time.Time
	for _, taint := range taints {
		if taint.Effect != corev1.TaintEffectNoExecute {
			continue
		}
		from := taint.TimeAdded.Time
		if pod.CreationTimestamp.After(from) {
			// A controller that names this node would otherwise remake its pod in a tight loop.
			from = pod.CreationTimestamp.Add(time.Second)
		}
		i := slices.IndexFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
			return workload.Tolerates(t, taint)
		})
		if i < 0 {
			earliest = loop.Sooner(earliest, from)
		} else if seconds := pod.Spec.Tolerations[i].TolerationSeconds; seconds != nil {
			earliest = loop.Sooner(earliest, from.Add(workload.Seconds(*seconds)))
		}
	}
	return earliest
}

func markDisrupted(pod *corev1.Pod, reason, message string) {
	workload.SetCondition(pod, corev1.PodCondition{
		Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason, Message: message,
	})
}

// removeStranded removes the pods of a node that does not exist, since nothing else ever will.
func (c *controller) removeStranded(node string) error {
	return loop.Each(c.reg.PodsOn(node), func(pod *corev1.Pod) error {
		neverRan := pod.Status.StartTime == nil && pod.DeletionTimestamp == nil &&
			workload.Condition(pod, corev1.PodScheduled) == nil
		if deadline := pod.CreationTimestamp.Add(unknownNodeGrace); neverRan && deadline.After(time.Now()) {
			c.queue.AddAt(node, deadline)
			return nil
		}
		return c.forceDelete(pod, "PodGC: node no longer exists")
	})
}

func (c *controller) forceDelete(pod *corev1.Pod, why string) error {
	err := workload.UpdateStatus(c.reg.Pods, pod, func(pod *corev1.Pod) {
		if !kube.IsFinished(pod) {
			pod.Status.Phase = corev1.PodFailed
			markDisrupted(pod, "DeletionByPodGC", why)
		}
	})
	if err != nil {
		return err
	}
	return workload.Delete(c.reg.Pods, pod) // a finished pod has no grace period
}
