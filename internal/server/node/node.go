// Package node runs pods. Each has one worker, which carries out the decisions
// of package lifecycle through the runtime and reports the pod's status. One
// Node serves all of a cluster's logical nodes. It knows nothing of controllers.
package node

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/node/volumes"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

// Node runs the pods that are bound to its logical nodes.
type Node struct {
	config   Config
	registry Registry
	runtime  runtime.Runtime
	logger   *slog.Logger
	files    *volumes.Root
	machine  machine
	metrics  *metrics
	guard    *guard
	meter    *meter

	// adopted is closed once every existing pod has its worker.
	adopted      chan struct{}
	nodesChanged chan struct{}
	group        sync.WaitGroup

	mu       sync.Mutex
	failed   map[string]bool // has an entry for each logical node
	workers  map[types.UID]*worker
	shutdown shutdown
}

// shutdown is how far StopPods has come.
type shutdown int

const (
	staying shutdown = iota
	stopping
	killing
)

// New prepares a Node and registers its logical nodes. No pod runs before Run.
func New(config Config) (*Node, error) {
	config.DefaultRuntime = cmp.Or(config.DefaultRuntime, runtime.OCI)
	files, err := volumes.Open(filepath.Join(config.DataDir, "node"), !config.NoMounts)
	if err != nil {
		return nil, err
	}
	n := &Node{
		config: config, registry: config.Registry, runtime: config.Runtime, files: files,
		logger:  cmp.Or(config.Logger, slog.New(slog.DiscardHandler)),
		machine: inspectMachine(config.DataDir),
		metrics: newMetrics(config.Metrics),
		guard:   newGuard(config.Registry),
		adopted: make(chan struct{}), nodesChanged: make(chan struct{}, 1),
		failed: map[string]bool{}, workers: map[types.UID]*worker{},
	}
	n.meter = newMeter(n.runtime, n.runningContainers)
	for i := range max(config.Nodes, 1) {
		n.failed[fmt.Sprintf("node-%d", i+1)] = false
	}
	if err := n.retireNodes(); err != nil {
		return nil, err
	}
	// Run tries again. A server must start on a full disk, or nothing could be deleted to make room.
	if err := n.registerNodes(); err != nil {
		n.logger.Warn("could not report the nodes' status", "error", err)
	}
	return n, nil
}

// Run adopts the containers that are running and works until ctx ends. It leaves containers running.
func (n *Node) Run(ctx context.Context) error {
	left, err := n.leftovers(ctx)
	if err != nil {
		return fmt.Errorf("find the pods that are running: %w", err)
	}
	defer n.group.Wait()
	defer n.registry.Nodes.OnChange(n.nodeChanged)()
	defer watchSources(n, n.registry.ConfigMaps)()
	defer watchSources(n, n.registry.Secrets)()
	defer watchSources(n, n.registry.Claims)()
	defer n.registry.Pods.OnChange(func(old, pod *corev1.Pod) { n.podChanged(ctx, old, pod, left) })()
	n.collect(ctx, left)
	close(n.adopted)
	n.keepNodesRegistered(ctx)
	return nil
}

// leftovers lists the pods that have files or a sandbox, and says whether that sandbox runs.
func (n *Node) leftovers(ctx context.Context) (map[types.UID]bool, error) {
	left := map[types.UID]bool{}
	uids, err := n.files.Pods()
	if err != nil {
		return nil, err
	}
	for _, uid := range uids {
		left[uid] = false
	}
	sandboxes, err := n.runtime.Sandboxes(ctx)
	for _, sandbox := range sandboxes {
		left[types.UID(sandbox.PodUID)] = sandbox.Running
	}
	return left, err
}

// collect deals with what is left of pods whose objects are gone. A stop that was under way is finished.
func (n *Node) collect(ctx context.Context, left map[types.UID]bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for uid, running := range left {
		if n.workers[uid] != nil {
			continue
		}
		files := n.files.Of(uid)
		saved, err := loadCheckpoint(files)
		if err != nil {
			n.logger.Warn("could not read the saved state of a deleted pod", "uid", uid, "error", err)
		}
		if running && saved != nil && saved.RemovedPod != nil {
			n.startWorker(ctx, inbox{pod: saved.RemovedPod, removed: true}, true)
		} else {
			n.group.Go(func() { n.removePod(ctx, uid, files) })
		}
	}
}

func (n *Node) removePod(ctx context.Context, uid types.UID, files *volumes.Set) {
	err := n.runtime.RemoveSandbox(ctx, string(uid))
	if err == nil {
		err = files.Remove()
	}
	if err != nil && ctx.Err() == nil {
		n.logger.Warn("could not clear away a pod; the next start will try again", "uid", uid, "error", err)
	}
}

func (n *Node) podChanged(ctx context.Context, old, pod *corev1.Pod, left map[types.UID]bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if pod == nil {
		if w := n.workers[old.UID]; w != nil {
			w.post(func(in *inbox) { in.pod, in.removed = old, true })
		}
		return
	}
	if w := n.workers[pod.UID]; w != nil {
		w.post(func(in *inbox) { in.pod = pod })
	} else if _, ours := n.failed[pod.Spec.NodeName]; ours {
		n.startWorker(ctx, inbox{pod: pod}, left[pod.UID])
	}
}

// startWorker needs n.mu.
func (n *Node) startWorker(ctx context.Context, in inbox, sandboxRuns bool) {
	in.nodeFailed, in.shutdown = n.failed[in.pod.Spec.NodeName], n.shutdown
	w := newWorker(n, in)
	n.workers[w.ref.UID] = w
	n.group.Go(func() {
		w.run(ctx, sandboxRuns)
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.workers, w.ref.UID)
	})
}

// watchSources tells the pods that use an object when it changes.
func watchSources[T interface {
	comparable
	metav1.Object
}](n *Node, kind Watchable[T]) (cancel func()) {
	return kind.OnChange(func(old, changed T) {
		object := cmp.Or(changed, old)
		for _, w := range n.allWorkers() {
			if w.ref.Namespace == object.GetNamespace() && uses(w.latestPod(), object.GetName()) {
				w.post(func(in *inbox) { in.sources++ })
			}
		}
	})
}

func uses(pod *corev1.Pod, name string) bool {
	var names []string
	for container := range kube.Containers(&pod.Spec) {
		for _, from := range container.EnvFrom {
			names = append(names, orZero(from.ConfigMapRef).Name, orZero(from.SecretRef).Name)
		}
		for _, v := range container.Env {
			from := orZero(v.ValueFrom)
			names = append(names, orZero(from.ConfigMapKeyRef).Name, orZero(from.SecretKeyRef).Name)
		}
	}
	return slices.Contains(names, name) || volumes.Uses(pod, name)
}

func orZero[T any](pointer *T) T { return *cmp.Or(pointer, new(T)) }

func (n *Node) allWorkers() []*worker {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Values(n.workers))
}

// StopPods stops every pod gracefully and keeps its object. The next Node runs again what the restart
// policies allow. When ctx ends, what is left is killed. Run must be running, and no pod starts afterwards.
func (n *Node) StopPods(ctx context.Context) {
	select {
	case <-n.adopted:
	case <-ctx.Done():
	}
	workers := n.announceShutdown(stopping)
	defer context.AfterFunc(ctx, func() { n.announceShutdown(killing) })()
	for _, w := range workers {
		<-w.stopped
	}
}

func (n *Node) announceShutdown(stage shutdown) []*worker {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.shutdown = max(n.shutdown, stage)
	for _, w := range n.workers {
		w.post(func(in *inbox) { in.shutdown = n.shutdown })
	}
	return slices.Collect(maps.Values(n.workers))
}

// signal wakes whoever waits on a channel with room for one, and never blocks.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
