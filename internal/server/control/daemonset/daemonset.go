// Package daemonset keeps one pod of each DaemonSet on every eligible node.
package daemonset

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/control/loop"
	"github.com/evenkeel-project/evenkeel/internal/server/control/revision"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

// A pod that has finished stays until it is this old, so that one its node refuses is not remade in a tight loop.
const minPodAge = 10 * time.Second

type controller struct {
	reg   *registry.Registry
	pods  workload.PodWriter
	queue *loop.Queue[loop.Key]
}

// Run looks after DaemonSets until ctx ends.
func Run(ctx context.Context, reg *registry.Registry, log *slog.Logger) {
	c := &controller{reg: reg, pods: workload.PodWriter{Registry: reg, Events: reg.Recorder("daemonset-controller")}}
	c.queue = loop.New(log, c.sync)
	selectorOf := func(set *appsv1.DaemonSet) *metav1.LabelSelector { return set.Spec.Selector }
	defer workload.Watch(c.queue, "DaemonSet", reg.DaemonSets, selectorOf, reg.Pods)()
	defer reg.Nodes.OnChange(func(_, _ *corev1.Node) {
		for _, set := range reg.DaemonSets.List("") {
			c.queue.Add(loop.KeyOf(set))
		}
	})()
	c.queue.Run(ctx)
}

func (c *controller) sync(key loop.Key) error {
	set, ok := c.reg.DaemonSets.Get(key.Namespace, key.Name)
	if !ok || set.DeletionTimestamp != nil || workload.Closing(c.reg, set.Namespace) {
		return nil
	}
	selector := loop.Selector(set.Spec.Selector)
	pods, err := workload.Claim(c.reg.DaemonSets, set, selector, c.reg.Pods)
	if err != nil {
		return err
	}
	revisions, err := workload.Claim(c.reg.DaemonSets, set, selector, c.reg.ControllerRevisions)
	if err != nil {
		return err
	}
	const hashLabel = appsv1.DefaultDaemonSetUniqueLabelKey
	source := revision.Source{
		Owner:      set,
		Template:   &set.Spec.Template,
		HashLabel:  hashLabel,
		Collisions: ptr.Deref(set.Status.CollisionCount, 0),
	}
	history, err := revision.Record(c.reg, &source, revisions)
	if err != nil {
		return err
	}

	availability := workload.Availability{MinReadySeconds: set.Spec.MinReadySeconds, Now: time.Now()}
	states := nodeStates(set, c.reg.Nodes.List(""), pods)
	p := newPlanner(set, states, history.Latest().Labels[hashLabel], availability.Of)
	err = c.apply(set, p.plan(states), p.hash)

	status := p.count(states)
	status.ObservedGeneration, status.Conditions = set.Generation, set.Status.Conditions
	if source.Collisions > 0 {
		status.CollisionCount = &source.Collisions
	}
	c.queue.AddAt(key, availability.Next)
	if !equality.Semantic.DeepEqual(status, set.Status) {
		err = errors.Join(err,
			workload.UpdateStatus(c.reg.DaemonSets, set, func(set *appsv1.DaemonSet) { set.Status = status }))
	}
	return errors.Join(err,
		history.Prune(c.reg, set.Spec.RevisionHistoryLimit, func(r *appsv1.ControllerRevision) bool {
			return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
				return pod.Labels[hashLabel] == r.Labels[hashLabel]
			})
		}))
}

func (c *controller) apply(set *appsv1.DaemonSet, s step, hash string) error {
	var created []*corev1.Pod
	for _, node := range s.create {
		pod := newPod(set)
		pin(pod, node)
		metav1.SetMetaDataLabel(&pod.ObjectMeta, appsv1.DefaultDaemonSetUniqueLabelKey, hash)
		if generation, ok := set.Annotations[appsv1.DeprecatedTemplateGeneration]; ok {
			pod.Labels["pod-template-generation"] = generation
		}
		created = append(created, pod)
	}
	removed := slices.DeleteFunc(s.remove, func(pod *corev1.Pod) bool {
		due := pod.CreationTimestamp.Add(minPodAge)
		early := kube.IsFinished(pod) && due.After(time.Now())
		if early {
			c.queue.AddAt(loop.KeyOf(set), due)
		}
		return early
	})
	return errors.Join(c.pods.Create(set, created), c.pods.Delete(set, removed))
}

func nodeStates(set *appsv1.DaemonSet, nodes []*corev1.Node, pods []*corev1.Pod) []nodeState {
	slices.SortStableFunc(pods, func(a, b *corev1.Pod) int {
		return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	})
	byNode := map[string][]*corev1.Pod{}
	for _, pod := range pods {
		// A pod that is deleted and finished does not count, even if a finalizer keeps it.
		if pod.DeletionTimestamp == nil || !kube.IsFinished(pod) {
			byNode[nodeOf(pod)] = append(byNode[nodeOf(pod)], pod)
		}
	}
	sample := newPod(set)
	matches := workload.NodeMatcher(sample)
	var states []nodeState
	for _, node := range nodes {
		selected := matches(node) && cmp.Or(sample.Spec.NodeName, node.Name) == node.Name
		states = append(states, nodeState{
			node:    node.Name,
			wanted:  selected && !workload.Repels(node, sample),
			allowed: selected && len(workload.Untolerated(sample, node.Spec.Taints, corev1.TaintEffectNoExecute)) == 0,
			pods:    byNode[node.Name],
		})
		delete(byNode, node.Name)
	}
	for _, removed := range slices.Sorted(maps.Keys(byNode)) {
		states = append(states, nodeState{node: removed, pods: byNode[removed]})
	}
	return states
}

// newPod returns a pod that stays through a cordon and a node's troubles.
func newPod(set *appsv1.DaemonSet) *corev1.Pod {
	pod := workload.NewPod(set, &set.Spec.Template)
	tolerate := func(effect corev1.TaintEffect, keys ...string) {
		for _, key := range keys {
			toleration := corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect}
			others := slices.DeleteFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
				return t.MatchToleration(&toleration)
			})
			pod.Spec.Tolerations = append(others, toleration)
		}
	}
	tolerate(corev1.TaintEffectNoExecute, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable)
	tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeDiskPressure,
		corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeUnschedulable)
	if pod.Spec.HostNetwork {
		tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeNetworkUnavailable)
	}
	return pod
}

// pin leaves the scheduler one choice, so that the pod still has to fit.
func pin(pod *corev1.Pod, node string) {
	if pod.Spec.Affinity == nil {
		pod.Spec.Affinity = &corev1.Affinity{}
	}
	if pod.Spec.Affinity.NodeAffinity == nil {
		pod.Spec.Affinity.NodeAffinity = &corev1.NodeAffinity{}
	}
	pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{
			{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}},
		}}},
	}
}

// nodeOf returns the node that a pod is on or is pinned to.
func nodeOf(pod *corev1.Pod) string {
	affinity := pod.Spec.Affinity
	if pod.Spec.NodeName != "" || affinity == nil || affinity.NodeAffinity == nil {
		return pod.Spec.NodeName
	}
	for _, term := range ptr.Deref(affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution,
		corev1.NodeSelector{}).NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}
