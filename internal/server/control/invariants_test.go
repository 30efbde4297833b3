package control_test

import (
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

// limit is a whole number of pods, or a percentage.
type limit struct {
	value   int
	percent bool
}

func (l limit) of(replicas int, roundUp bool) int {
	switch {
	case !l.percent:
		return l.value
	case roundUp:
		return (l.value*replicas + 99) / 100
	}
	return l.value * replicas / 100
}

// promises are what the Deployment web and its budget ask for.
type promises struct {
	surge, unavailable, budgetUnavailable limit
	minReady                              time.Duration
}

// referee checks the promises at every write. It keeps its own picture of the
// cluster from the ordered changes, and does its own arithmetic.
type referee struct {
	t *testing.T
	promises
	routes *route.Table

	mu       sync.Mutex
	replicas int
	pods     map[types.UID]*corev1.Pod
	// lost holds when a fault last took an available pod.
	lost map[types.UID]time.Time
	// excused are the pods that the test itself deletes.
	excused map[types.UID]bool
	// checks counts how often each promise was put to the test.
	checks map[string]int
}

func (r *referee) observe(_ *kube.Kind, before, after kube.Object) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if d, ok := after.(*appsv1.Deployment); ok {
		r.replicas = int(*d.Spec.Replicas)
	}
	old, _ := before.(*corev1.Pod)
	now, _ := after.(*corev1.Pod)
	if old != nil {
		delete(r.pods, old.UID)
	}
	if now != nil {
		r.pods[now.UID] = now
	}
	switch {
	case old == nil && now != nil:
		r.checkSurge(now)
	case old == nil || now == nil || !healthy(old) || healthy(now):
	case now.DeletionTimestamp == nil || r.excused[now.UID]:
		r.lost[now.UID] = time.Now()
	case workload.Condition(now, corev1.DisruptionTarget) != nil:
		r.lost[now.UID] = time.Now()
		r.checkBudget(now)
	default:
		r.checkFloor(old)
	}
	r.checkRoutes()
}

func healthy(pod *corev1.Pod) bool { return workload.Active(pod) && kube.IsReady(pod) }

func availableSince(pod *corev1.Pod, minReady time.Duration) time.Time {
	return workload.Condition(pod, corev1.PodReady).LastTransitionTime.Add(minReady)
}

func (r *referee) count(match func(*corev1.Pod) bool) (n int) {
	for _, pod := range r.pods {
		if match(pod) {
			n++
		}
	}
	return n
}

func (r *referee) checkSurge(created *corev1.Pod) {
	r.checks["surge"]++
	if active, ceiling := r.count(workload.Active), r.replicas+r.surge.of(r.replicas, true); active > ceiling {
		r.t.Errorf("creating %s made %d pods, above the surge's %d", created.Name, active, ceiling)
	}
}

// checkFloor judges a controller's deletion of a ready pod. What changed in
// the very instant of the deletion may have come after the decision, so it is
// not held against it.
func (r *referee) checkFloor(deleted *corev1.Pod) {
	now := time.Now()
	if !availableSince(deleted, r.minReady).Before(now) {
		return
	}
	r.checks["floor"]++
	unavailable := r.unavailable.of(r.replicas, false)
	if unavailable == 0 && r.surge.of(r.replicas, true) == 0 {
		unavailable = 1
	}
	available := r.count(func(pod *corev1.Pod) bool {
		isAvailable := healthy(pod) && !availableSince(pod, r.minReady).After(now)
		return isAvailable || r.lost[pod.UID].Equal(now)
	})
	if floor := r.replicas - unavailable; available < floor {
		r.t.Errorf("deleting %s left %d pods available, below the floor of %d", deleted.Name, available, floor)
	}
}

func (r *referee) checkBudget(evicted *corev1.Pod) {
	r.checks["budget"]++
	if left, needed := r.count(healthy), r.replicas-r.budgetUnavailable.of(r.replicas, true); left < needed {
		r.t.Errorf("evicting %s left %d healthy pods, and the budget needs %d", evicted.Name, left, needed)
	}
}

func (r *referee) checkRoutes() {
	unready := func(uid types.UID) bool { return r.pods[uid] == nil || !kube.IsReady(r.pods[uid]) }
	for _, uid := range r.routes.Backends(ns, "web", "") {
		r.checks["route"]++
		if unready(uid) {
			r.t.Errorf("pod %s has a route and is not ready", uid)
		}
	}
	r.checks["route on request"] += int(workload.Count(r.routes.Backends(ns, "everyone", ""), unready))
}

func (r *referee) excuse(pod *corev1.Pod) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.excused[pod.UID] = true
}
