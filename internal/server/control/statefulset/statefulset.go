// Package statefulset runs StatefulSets: pods with fixed names, made and
// replaced in order, each with its own PersistentVolumeClaims.
package statefulset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/control/loop"
	"github.com/evenkeel-project/evenkeel/internal/server/control/revision"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

const revisionHashLabel = "controller.kubernetes.io/hash"

type controller struct {
	reg    *registry.Registry
	events registry.Recorder
	queue  *loop.Queue[loop.Key]
}

// Run looks after StatefulSets until ctx ends.
func Run(ctx context.Context, reg *registry.Registry, log *slog.Logger) {
	c := &controller{reg: reg, events: reg.Recorder("statefulset-controller")}
	c.queue = loop.New(log, c.sync)
	selectorOf := func(set *appsv1.StatefulSet) *metav1.LabelSelector { return set.Spec.Selector }
	defer workload.Watch(c.queue, "StatefulSet", reg.StatefulSets, selectorOf, reg.Pods)()
	defer reg.PersistentVolumeClaims.OnChange(func(old, now *corev1.PersistentVolumeClaim) {
		if now == nil {
			for _, set := range reg.StatefulSets.List(old.Namespace) {
				c.queue.Add(loop.KeyOf(set))
			}
		}
	})()
	c.queue.Run(ctx)
}

func (c *controller) sync(key loop.Key) error {
	set, ok := c.reg.StatefulSets.Get(key.Namespace, key.Name)
	if !ok || set.DeletionTimestamp != nil || workload.Closing(c.reg, set.Namespace) {
		return nil
	}
	selector := loop.Selector(set.Spec.Selector)
	isMember := func(pod *corev1.Pod) bool {
		return selector.Matches(labels.Set(pod.Labels)) && len(membersOf(set, []*corev1.Pod{pod})) == 1
	}
	claimed, err := workload.ClaimIf(c.reg.StatefulSets, set, selector, c.reg.Pods, isMember)
	if err != nil {
		return err
	}
	revisions, err := workload.Claim(c.reg.StatefulSets, set, selector, c.reg.ControllerRevisions)
	if err != nil {
		return err
	}
	source := revision.Source{
		Owner:      set,
		Template:   &set.Spec.Template,
		HashLabel:  revisionHashLabel,
		Collisions: ptr.Deref(set.Status.CollisionCount, 0),
	}
	history, err := revision.Record(c.reg, &source, revisions)
	if err != nil {
		return err
	}
	latest := history.Latest()
	current := latest
	i := slices.IndexFunc(history, func(r *appsv1.ControllerRevision) bool {
		return r.Name == set.Status.CurrentRevision
	})
	if i >= 0 {
		current = history[i]
	}

	pods := membersOf(set, claimed)
	availability := workload.Availability{MinReadySeconds: set.Spec.MinReadySeconds, Now: time.Now()}
	err = c.apply(set, plan(set, pods, latest.Name, availability.Of), pods, current, latest)

	claimed = slices.Collect(maps.Values(membersOf(set, workload.Controlled(c.reg.Pods, set))))
	status := count(set, claimed, current.Name, latest.Name, &availability)
	status.CollisionCount = &source.Collisions
	c.queue.AddAt(key, availability.Next)
	if !equality.Semantic.DeepEqual(status, set.Status) {
		err = errors.Join(err,
			workload.UpdateStatus(c.reg.StatefulSets, set, func(set *appsv1.StatefulSet) { set.Status = status }))
	}
	return errors.Join(err,
		history.Prune(c.reg, set.Spec.RevisionHistoryLimit, func(r *appsv1.ControllerRevision) bool {
			return r == current ||
				slices.ContainsFunc(claimed, func(pod *corev1.Pod) bool { return revisionOf(pod) == r.Name })
		}))
}

// apply carries out a step. Claims come first: their owners must be right before a pod goes.
func (c *controller) apply(
	set *appsv1.StatefulSet, s step, pods members, current, latest *appsv1.ControllerRevision,
) error {
	if len(set.Spec.VolumeClaimTemplates) > 0 {
		ordinals := slices.AppendSeq(slices.Clone(s.create), maps.Keys(pods))
		err := loop.Each(ordinals, func(ordinal int) error { return c.syncClaims(set, ordinal, pods[ordinal]) })
		if err != nil {
			return err
		}
	}
	created := loop.Each(s.create, func(ordinal int) error {
		from := latest
		if ordinal < partition(set) {
			from = current
		}
		pod, err := newPod(set, ordinal, from)
		if err == nil {
			_, err = c.reg.Pods.Create(pod)
		}
		return c.recordEvent(set, "Create", "create Pod "+podName(set, ordinal), err)
	})
	return cmp.Or(created, loop.Each(s.remove, func(ordinal int) error {
		err := workload.Delete(c.reg.Pods, pods[ordinal])
		return c.recordEvent(set, "Delete", "delete Pod "+podName(set, ordinal), err)
	}))
}

func (c *controller) recordEvent(set *appsv1.StatefulSet, verb, action string, err error) error {
	if err != nil {
		c.events.Event(set, corev1.EventTypeWarning, "Failed"+verb,
			fmt.Sprintf("%s in StatefulSet %s failed error: %v", action, set.Name, err))
	} else {
		c.events.Event(set, corev1.EventTypeNormal, "Successful"+verb,
			fmt.Sprintf("%s in StatefulSet %s successful", action, set.Name))
	}
	return err
}

func newPod(set *appsv1.StatefulSet, ordinal int, from *appsv1.ControllerRevision) (*corev1.Pod, error) {
	template, err := revision.Template(from)
	if err != nil {
		return nil, err
	}
	pod := workload.NewPod(set, template)
	pod.Name = podName(set, ordinal)
	pod.Spec.Hostname, pod.Spec.Subdomain = pod.Name, set.Spec.ServiceName
	pod.Labels = labels.Merge(pod.Labels, labels.Set{
		appsv1.ControllerRevisionHashLabelKey: from.Name,
		appsv1.StatefulSetPodNameLabel:        pod.Name,
		appsv1.PodIndexLabel:                  strconv.Itoa(ordinal),
	})
	mountClaims(set, pod)
	return pod, nil
}

func count(
	set *appsv1.StatefulSet, pods []*corev1.Pod, current, latest string, availability *workload.Availability,
) appsv1.StatefulSetStatus {
	at := func(name string) int32 {
		return workload.Count(pods, func(pod *corev1.Pod) bool {
			return pod.DeletionTimestamp == nil && revisionOf(pod) == name
		})
	}
	status := appsv1.StatefulSetStatus{
		ObservedGeneration: set.Generation,
		Replicas:           int32(len(pods)),
		ReadyReplicas:      workload.Count(pods, kube.IsReady),
		AvailableReplicas:  workload.Count(pods, availability.Of),
		UpdateRevision:     latest,
		UpdatedReplicas:    at(latest),
		CurrentRevision:    current,
		Conditions:         set.Status.Conditions,
	}
	wanted := *set.Spec.Replicas
	if status.Replicas == wanted && status.UpdatedReplicas == wanted && status.ReadyReplicas == wanted {
		status.CurrentRevision = latest
	}
	status.CurrentReplicas = at(status.CurrentRevision)
	return status
}
