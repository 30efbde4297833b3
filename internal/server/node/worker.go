package node

import (
	"context"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/server/node/lifecycle"
	"github.com/evenkeel-project/evenkeel/internal/server/node/volumes"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

// inbox holds the latest inputs from the rest of the node to a worker.
type inbox struct {
	pod        *corev1.Pod
	removed    bool // the pod's object is gone
	nodeFailed bool
	shutdown   shutdown
	sources    int // counts changes of the objects that the pod uses
	faults     int // counts changes of the faults
}

// worker owns one pod, from its binding until its object and its containers are gone.
type worker struct {
	node  *Node
	ref   timeline.PodRef
	files *volumes.Set
	wake  chan struct{}
	// stopped is closed when the worker has nothing running and will start nothing.
	stopped     chan struct{}
	markStopped func()

	mu      sync.Mutex
	inbox   inbox
	podLoop *podLoop // nil while the pod's node is failed
}

func newWorker(n *Node, in inbox) *worker {
	w := &worker{
		node: n, ref: timeline.PodRef{Namespace: in.pod.Namespace, Name: in.pod.Name, UID: in.pod.UID},
		files: n.files.Of(in.pod.UID), wake: make(chan struct{}, 1), stopped: make(chan struct{}), inbox: in,
	}
	w.markStopped = sync.OnceFunc(func() { close(w.stopped) })
	return w
}

// post changes the inbox and never blocks.
func (w *worker) post(change func(*inbox)) {
	w.mu.Lock()
	change(&w.inbox)
	w.mu.Unlock()
	signal(w.wake)
}

func (w *worker) read() inbox {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.inbox
}

func (w *worker) latestPod() *corev1.Pod { return w.read().pod }

func (w *worker) setLoop(l *podLoop) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.podLoop = l
}

func (n *Node) loopOf(uid types.UID) *podLoop {
	n.mu.Lock()
	w := n.workers[uid]
	n.mu.Unlock()
	if w == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.podLoop
}

// run runs one podLoop for each stretch of time in which the pod's node is up.
func (w *worker) run(ctx context.Context, sandboxRuns bool) {
	defer w.markStopped()
	saved := w.resume(ctx, sandboxRuns)
	if w.latestPod().Status.StartTime == nil && saved == nil {
		w.record(timeline.Record{Kind: timeline.PodCreated})
	}
	for {
		if !w.read().nodeFailed {
			l := newPodLoop(w, saved)
			w.setLoop(l)
			l.run(ctx)
			w.setLoop(nil)
		}
		if ctx.Err() != nil || !w.waitForNodeRecovery(ctx) {
			return
		}
		if w.read().removed {
			w.node.removePod(ctx, w.ref.UID, w.files)
			return
		}
		saved = nil
	}
}

// waitForNodeRecovery kills the pod's containers, and reports nothing until the node
// recovers or the pod's object goes. It returns false if ctx ends first.
func (w *worker) waitForNodeRecovery(ctx context.Context) bool {
	if w.read().removed {
		return true
	}
	w.stopSandbox(ctx)
	removeCheckpoint(w.files)
	for {
		in := w.read()
		if in.removed || !in.nodeFailed {
			return true
		}
		if in.shutdown != staying {
			w.markStopped()
		}
		select {
		case <-ctx.Done():
			return false
		case <-w.wake:
		}
	}
}

func (w *worker) stopSandbox(ctx context.Context) {
	w.logFailure(ctx, "stop the sandbox", w.node.runtime.StopSandbox(ctx, string(w.ref.UID)))
}

func (w *worker) containerID(name string, attempt int32) runtime.ContainerID {
	return runtime.ContainerID{PodUID: string(w.ref.UID), Name: name, Attempt: int(attempt)}
}

func (w *worker) record(r timeline.Record) {
	if r.Time.IsZero() {
		r.Time = time.Now()
	}
	if recorder := w.node.config.Timeline; recorder != nil {
		recorder.Record(w.ref, r)
	}
}

// event emits an event about container i, or about the pod (EVENT-1).
func (w *worker) event(i int, eventType, reason, message string) {
	pod := w.latestPod()
	var fieldPath string
	switch {
	case i >= len(pod.Spec.InitContainers):
		fieldPath = "spec.containers{" + lifecycle.Spec(pod, i).Name + "}"
	case i != lifecycle.WholePod:
		fieldPath = "spec.initContainers{" + lifecycle.Spec(pod, i).Name + "}"
	}
	w.node.registry.Event(pod, fieldPath, eventType, reason, message)
}

// logFailure logs an error that has no caller to return to.
func (w *worker) logFailure(ctx context.Context, what string, err error) {
	if err != nil && ctx.Err() == nil {
		w.node.logger.Warn("could not "+what, "pod", w.ref.Namespace+"/"+w.ref.Name, "error", err)
	}
}

// edited reports whether someone changed the pod, other than in its status.
func edited(before, after *corev1.Pod) bool {
	return before.Generation != after.Generation || !maps.Equal(before.Labels, after.Labels) ||
		!maps.Equal(before.Annotations, after.Annotations)
}
