package node

import (
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/server/node/env"
	"github.com/evenkeel-project/evenkeel/internal/server/node/lifecycle"
)

// guard makes the replicas of a workload restart one at a time when most of
// them fail liveness together. It knows only those that are failing.
type guard struct {
	registry Registry

	mu      sync.Mutex
	failing map[replica]*failure
}

// replica is one container of one pod.
type replica struct {
	pod       types.UID
	container string
}

// failure lasts from a replica's first failed liveness probe until one passes.
type failure struct {
	workload types.UID
	// restarting is set from the verdict on this attempt until the next instance has been probed.
	restarting bool
	attempt    int32
	// heldSince is zero unless the replica is waiting for its turn.
	heldSince time.Time
}

func newGuard(registry Registry) *guard {
	return &guard{registry: registry, failing: map[replica]*failure{}}
}

// failed notes a failed liveness probe. For a verdict it says whether the
// container may be restarted now, and explains if the guard affected that.
func (g *guard) failed(pod *corev1.Pod, r replica, attempt int32, verdict bool) (restart bool, explanation string) {
	workload, guarded := g.workloadOf(pod)
	if !guarded {
		g.release(r)
		return true, ""
	}
	replicas := 0
	if verdict {
		replicas = g.countReplicas(pod.Namespace, workload.UID)
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	own := g.failing[r]
	if own == nil {
		own = &failure{workload: workload.UID}
		g.failing[r] = own
	}
	if !verdict {
		return false, ""
	}
	wasHeld := !own.heldSince.IsZero()
	failing, othersFirst := g.survey(r, own)
	shared := failing > 1 && 2*failing > replicas
	if shared {
		explanation = fmt.Sprintf("%d of the %d replicas of %s %s are failing their liveness probe, "+
			"so the cause is probably shared and restarts go one at a time",
			failing, replicas, workload.Kind, workload.Name)
	}
	switch {
	case !shared || !othersFirst:
		*own = failure{workload: workload.UID, restarting: true, attempt: attempt}
		if shared {
			explanation += "; it is this one's turn"
		}
		return true, explanation
	case wasHeld:
		return false, ""
	}
	own.restarting, own.heldSince = false, time.Now()
	return false, explanation + "; this one waits"
}

// survey counts the failing replicas, r included, and says whether one is restarting or has waited longer.
func (g *guard) survey(r replica, own *failure) (failing int, othersFirst bool) {
	for other, f := range g.failing {
		if f.workload != own.workload || other.container != r.container {
			continue
		}
		failing++
		heldEarlier := own.heldSince.IsZero() || f.heldSince.Before(own.heldSince)
		waitedLonger := !f.heldSince.IsZero() && heldEarlier
		if other != r {
			othersFirst = othersFirst || f.restarting || waitedLonger
		}
	}
	return failing, othersFirst
}

// follow keeps a replica from holding the others up while its liveness probe is not running.
func (g *guard) follow(r replica, c *lifecycle.Container, podStopping bool) {
	if podStopping || c.Stage == lifecycle.Finished {
		g.release(r)
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if f := g.failing[r]; f != nil && c.Exit != nil {
		f.heldSince = time.Time{}
		f.restarting = f.restarting && c.Attempt() == f.attempt
	}
}

func (g *guard) release(r replica) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.failing, r)
}

// workloadOf returns the pod's topmost controller, and whether the pod or a controller asks for the guard.
func (g *guard) workloadOf(pod *corev1.Pod) (workload metav1.OwnerReference, guarded bool) {
	// A pod has at most a ReplicaSet and a Deployment above it.
	var object metav1.Object = pod
	for depth := 0; object != nil && depth <= 2; depth++ {
		guarded = guarded || object.GetAnnotations()[GuardAnnotation] == "true"
		owner := metav1.GetControllerOfNoCopy(object)
		if owner == nil {
			break
		}
		workload, object = *owner, g.find(pod.Namespace, owner)
	}
	return workload, guarded && workload.UID != ""
}

func (g *guard) find(namespace string, owner *metav1.OwnerReference) metav1.Object {
	switch owner.Kind {
	case "ReplicaSet":
		return find(g.registry.ReplicaSets, namespace, owner.Name)
	case "Deployment":
		return find(g.registry.Deployments, namespace, owner.Name)
	case "StatefulSet":
		return find(g.registry.StatefulSets, namespace, owner.Name)
	case "DaemonSet":
		return find(g.registry.DaemonSets, namespace, owner.Name)
	}
	return nil
}

func find[T metav1.Object](kind env.Getter[T], namespace, name string) metav1.Object {
	if object, found := kind.Get(namespace, name); found {
		return object
	}
	return nil
}

func (g *guard) countReplicas(namespace string, workload types.UID) (count int) {
	for _, pod := range g.registry.Pods.List(namespace) {
		if pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodRunning {
			continue
		}
		if owner, _ := g.workloadOf(pod); owner.UID == workload {
			count++
		}
	}
	return count
}
