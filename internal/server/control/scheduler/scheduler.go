// Package scheduler binds pods to nodes. It places all waiting pods in one
// pass, against one snapshot of the cluster, and then binds them together.
package scheduler

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/control/loop"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

type scheduler struct {
	reg    *registry.Registry
	events registry.Recorder
	queue  *loop.Queue[struct{}]
	// requests saves parsing every placed pod's quantities in every pass.
	requests map[podVersion]amounts

	mu      sync.Mutex
	waiting map[loop.Key]*corev1.Pod
	due     map[loop.Key]bool // waiting, and worth another try
}

type podVersion struct {
	uid        types.UID
	generation int64
}

// Run schedules pods until ctx ends.
func Run(ctx context.Context, reg *registry.Registry, log *slog.Logger) {
	s := &scheduler{
		reg: reg, events: reg.Recorder(corev1.DefaultSchedulerName),
		waiting: map[loop.Key]*corev1.Pod{}, due: map[loop.Key]bool{},
	}
	s.queue = loop.New(log, func(struct{}) error { return s.pass() })
	defer reg.Pods.OnChange(s.podChanged)()
	defer reg.Nodes.OnChange(func(_, _ *corev1.Node) { s.retry(anyPod) })()
	defer reg.Namespaces.OnChange(func(_, _ *corev1.Namespace) { s.retry(dependsOnOtherPods) })()
	defer reg.PersistentVolumeClaims.OnChange(func(_, _ *corev1.PersistentVolumeClaim) { s.retry(anyPod) })()
	defer reg.PersistentVolumes.OnChange(func(_, _ *corev1.PersistentVolume) { s.retry(anyPod) })()
	defer reg.StorageClasses.OnChange(func(_, _ *storagev1.StorageClass) { s.retry(anyPod) })()
	s.queue.Run(ctx)
}

func anyPod(*corev1.Pod) bool { return true }

func dependsOnOtherPods(pod *corev1.Pod) bool {
	return pod.Spec.Affinity != nil || len(pod.Spec.TopologySpreadConstraints) > 0
}

func unplaced(pod *corev1.Pod) bool {
	return pod != nil && pod.Spec.NodeName == "" && workload.Active(pod) && len(pod.Spec.SchedulingGates) == 0 &&
		cmp.Or(pod.Spec.SchedulerName, corev1.DefaultSchedulerName) == corev1.DefaultSchedulerName
}

func placed(pod *corev1.Pod) bool {
	return pod != nil && pod.Spec.NodeName != "" && !kube.IsFinished(pod)
}

func (s *scheduler) podChanged(old, now *corev1.Pod) {
	key := loop.KeyOf(cmp.Or(now, old))
	s.mu.Lock()
	if unplaced(now) {
		s.waiting[key] = now
		if !unplaced(old) || old.Generation != now.Generation || !maps.Equal(old.Labels, now.Labels) {
			s.due[key] = true
			s.queue.Add(struct{}{})
		}
	} else {
		delete(s.waiting, key)
		delete(s.due, key)
	}
	s.mu.Unlock()

	stays := placed(old) && placed(now)
	sameLabels := stays && maps.Equal(old.Labels, now.Labels)
	sameState := stays && workload.Active(old) == workload.Active(now)
	switch {
	case placed(old) && !sameLabels:
		s.retry(anyPod)
	case placed(now) && !sameState:
		s.retry(dependsOnOtherPods)
	}
}

// retry gives another try to the waiting pods that a change may have helped.
func (s *scheduler) retry(helped func(*corev1.Pod) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, pod := range s.waiting {
		if helped(pod) {
			s.due[key] = true
		}
	}
	if len(s.due) > 0 {
		s.queue.Add(struct{}{})
	}
}

// takeDue returns the pods to place, most important first.
func (s *scheduler) takeDue() []*corev1.Pod {
	s.mu.Lock()
	due := s.due
	s.due = map[loop.Key]bool{}
	s.mu.Unlock()

	var pods []*corev1.Pod
	for key := range due {
		if pod, ok := s.reg.Pods.Get(key.Namespace, key.Name); ok && unplaced(pod) {
			pods = append(pods, pod)
		}
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(
			cmp.Compare(schedulinghelper.PodPriority(b), schedulinghelper.PodPriority(a)),
			a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
			cmp.Compare(a.Name, b.Name))
	})
	return pods
}

func (s *scheduler) pass() error {
	pods := s.takeDue()
	if len(pods) == 0 {
		return nil
	}
	c := s.snapshot()
	writes := make([]func() error, len(pods))
	for i, pod := range pods {
		writes[i] = s.decide(c, pod)
	}
	err := loop.Each(writes, func(write func() error) error { return write() })
	if err != nil {
		// Room kept for a pod that was not bound may suit another.
		s.mu.Lock()
		defer s.mu.Unlock()
		for key := range s.waiting {
			s.due[key] = true
		}
	}
	return err
}

func (s *scheduler) snapshot() *cluster {
	c := &cluster{namespaceLabels: func(name string) labels.Set {
		if namespace, ok := s.reg.Namespaces.Get("", name); ok {
			return namespace.Labels
		}
		return nil
	}}
	known := make(map[podVersion]amounts, len(s.requests))
	for _, node := range s.reg.Nodes.List("") {
		h := newHost(node)
		for _, pod := range workload.Filter(s.reg.PodsOn(node.Name), placed) {
			version := podVersion{pod.UID, pod.Generation}
			requests, ok := s.requests[version]
			if !ok {
				requests = requestsOf(pod)
			}
			known[version] = requests
			h.add(pod, requests)
		}
		c.hosts = append(c.hosts, h)
	}
	s.requests = known
	return c
}

// decide places a pod in the snapshot, and returns the write that stores the decision.
func (s *scheduler) decide(c *cluster, pod *corev1.Pod) func() error {
	claims, err := s.storageOf(pod, c)
	if err != nil {
		why := c.noneAvailable(err.Error())
		return func() error { return s.markUnschedulable(pod, why) }
	}
	requests := requestsOf(pod)
	h, why := c.place(pod, requests, s.storageFilter(claims))
	if h == nil {
		return func() error { return s.markUnschedulable(pod, why) }
	}
	h.add(pod, requests)
	if len(claims.waiting) > 0 {
		return func() error { return s.selectNode(claims.waiting, h.Name) }
	}
	return func() error { return s.bind(pod, h.Name) }
}

func (s *scheduler) bind(pod *corev1.Pod, node string) error {
	if err := s.reg.Bind(pod.Namespace, pod.Name, node); err != nil {
		return err
	}
	s.events.Event(pod, corev1.EventTypeNormal,
		"Scheduled", fmt.Sprintf("Successfully assigned %s/%s to %s", pod.Namespace, pod.Name, node))
	return nil
}

func (s *scheduler) markUnschedulable(pod *corev1.Pod, why string) error {
	if former := workload.Condition(pod, corev1.PodScheduled); former != nil && former.Message == why {
		return nil
	}
	s.events.Event(pod, corev1.EventTypeWarning, "FailedScheduling", why)
	return workload.UpdateStatus(s.reg.Pods, pod, func(pod *corev1.Pod) {
		if pod.Spec.NodeName == "" {
			workload.SetCondition(pod, corev1.PodCondition{
				Type:    corev1.PodScheduled,
				Status:  corev1.ConditionFalse,
				Reason:  corev1.PodReasonUnschedulable,
				Message: why,
			})
		}
	})
}
