// Package replicaset keeps each ReplicaSet at its number of pods.
package replicaset

import (
	"context"
	"errors"
	"log/slog"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/control/loop"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

type controller struct {
	reg   *registry.Registry
	pods  workload.PodWriter
	queue *loop.Queue[loop.Key]
}

// Run looks after ReplicaSets until ctx ends.
func Run(ctx context.Context, reg *registry.Registry, log *slog.Logger) {
	c := &controller{reg: reg, pods: workload.PodWriter{Registry: reg, Events: reg.Recorder("replicaset-controller")}}
	c.queue = loop.New(log, c.sync)
	selectorOf := func(set *appsv1.ReplicaSet) *metav1.LabelSelector { return set.Spec.Selector }
	defer workload.Watch(c.queue, "ReplicaSet", reg.ReplicaSets, selectorOf, reg.Pods)()
	c.queue.Run(ctx)
}

func (c *controller) sync(key loop.Key) error {
	set, ok := c.reg.ReplicaSets.Get(key.Namespace, key.Name)
	if !ok {
		return nil
	}
	pods, err := workload.Claim(c.reg.ReplicaSets, set, loop.Selector(set.Spec.Selector), c.reg.Pods)
	if err != nil {
		return err
	}
	active := workload.Filter(pods, workload.Active)
	availability := workload.Availability{MinReadySeconds: set.Spec.MinReadySeconds, Now: time.Now()}

	var failure string
	switch missing := int(*set.Spec.Replicas) - len(active); {
	case set.DeletionTimestamp != nil:
	case missing > 0 && !holdOff(set, pods, availability.Now).IsZero():
		c.queue.AddAt(key, holdOff(set, pods, availability.Now))
	case missing > 0:
		failure, err = "FailedCreate", c.grow(set, missing)
	case missing < 0:
		failure = "FailedDelete"
		err = c.pods.Delete(set, workload.Surplus(active, -missing, c.crowding(set), availability))
	}

	status := count(set, workload.Controlled(c.reg.Pods, set), &availability)
	status.Conditions = failureConditions(set, failure, err)
	c.queue.AddAt(key, availability.Next)
	if equality.Semantic.DeepEqual(status, set.Status) {
		return err
	}
	return errors.Join(err,
		workload.UpdateStatus(c.reg.ReplicaSets, set, func(set *appsv1.ReplicaSet) { set.Status = status }))
}

// holdOff returns when to go on making pods, if they are failing as fast as
// they are made. Failed pods are kept, so a tight loop would fill the store.
func holdOff(set *appsv1.ReplicaSet, pods []*corev1.Pod, now time.Time) (until time.Time) {
	const window = 10 * time.Second
	var failures int32
	for _, pod := range pods {
		end := pod.CreationTimestamp.Add(window)
		if kube.IsFinished(pod) && pod.DeletionTimestamp == nil && end.After(now) {
			failures, until = failures+1, loop.Sooner(until, end)
		}
	}
	if failures <= *set.Spec.Replicas {
		return time.Time{}
	}
	return until
}

func (c *controller) grow(set *appsv1.ReplicaSet, missing int) error {
	pods := make([]*corev1.Pod, min(missing, workload.MaxBurst))
	for i := range pods {
		pods[i] = workload.NewPod(set, &set.Spec.Template)
	}
	return c.pods.Create(set, pods)
}

// crowding counts, by node, the active pods of the set and of its siblings under one Deployment.
func (c *controller) crowding(set *appsv1.ReplicaSet) map[string]int {
	family := []*appsv1.ReplicaSet{set}
	if owner := metav1.GetControllerOfNoCopy(set); owner != nil {
		family = c.reg.ReplicaSets.OwnedBy(owner.UID)
	}
	crowding := map[string]int{}
	for _, member := range family {
		for _, pod := range c.reg.Pods.OwnedBy(member.UID) {
			if workload.Active(pod) {
				crowding[pod.Spec.NodeName]++
			}
		}
	}
	return crowding
}

func count(set *appsv1.ReplicaSet, pods []*corev1.Pod, availability *workload.Availability) appsv1.ReplicaSetStatus {
	active := workload.Filter(pods, workload.Active)
	templateLabels := labels.ValidatedSetSelector(set.Spec.Template.Labels)
	return appsv1.ReplicaSetStatus{
		ObservedGeneration: set.Generation,
		Replicas:           int32(len(active)),
		FullyLabeledReplicas: workload.Count(active, func(pod *corev1.Pod) bool {
			return templateLabels.Matches(labels.Set(pod.Labels))
		}),
		ReadyReplicas:     workload.Count(active, kube.IsReady),
		AvailableReplicas: workload.Count(active, availability.Of),
	}
}

func failureConditions(set *appsv1.ReplicaSet, reason string, err error) []appsv1.ReplicaSetCondition {
	if err == nil {
		return nil
	}
	// The first message is kept: each names another generated pod, and a
	// status that changed on every failure would defeat the retry's back-off.
	for _, condition := range set.Status.Conditions {
		if condition.Type == appsv1.ReplicaSetReplicaFailure && condition.Reason == reason {
			return set.Status.Conditions
		}
	}
	return []appsv1.ReplicaSetCondition{{
		Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue,
		LastTransitionTime: metav1.Now(), Reason: reason, Message: err.Error(),
	}}
}
