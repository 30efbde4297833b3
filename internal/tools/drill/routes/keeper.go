// Package routes plays the controller of a proxy or load balancer. It follows a Service's pods, tells a model of
// the proxy about them as late as the real one hears, and opens the vendor's readiness gate.
package routes

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/balancer"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

// Config says what a Keeper follows, and whom it tells.
type Config struct {
	Path    trafficpath.Path
	Client  kubernetes.Interface
	Service *corev1.Service
	// Address is where a pod serves the Service's port.
	Address     func(*corev1.Pod) string
	SetBackends func([]balancer.Backend)
	// Admits reports whether a pod has passed the path's own check, without which its gate stays shut.
	Admits func(types.UID) bool
}

// Keeper keeps one path's routes. It follows the pods at once until SetLagging is called.
type Keeper struct {
	config  Config
	wake    chan struct{}
	stop    context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	table table
}

// Start begins to follow the Service's pods, which need not exist yet. The caller must Close the Keeper.
func Start(ctx context.Context, config Config) (*Keeper, error) {
	ctx, stop := context.WithCancel(ctx)
	k := &Keeper{
		config: config, wake: make(chan struct{}, 1), stop: stop,
		table: table{path: config.Path, service: config.Service, address: config.Address},
	}
	source := follow.Source{
		API: config.Client.CoreV1().RESTClient(), Resource: "pods", Namespace: config.Service.Namespace,
		Filter: metav1.ListOptions{LabelSelector: labels.Set(config.Service.Spec.Selector).String()},
	}
	_, err := follow.Watch(ctx, &k.running, source, &corev1.Pod{}, func(pod *corev1.Pod, observed follow.Observed) {
		k.change(func(t *table) { t.saw(pod, observed.Gone, time.Now()) })
	})
	if err != nil {
		k.Close()
		return nil, err
	}
	k.running.Go(func() { k.run(ctx) })
	return k, nil
}

// Close stops following.
func (k *Keeper) Close() {
	k.stop()
	k.running.Wait()
}

func (k *Keeper) change(edit func(*table)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	edit(&k.table)
	k.config.SetBackends(k.table.update(time.Now()))
	select {
	case k.wake <- struct{}{}:
	default:
	}
}

// run makes the changes that come with time alone.
func (k *Keeper) run(ctx context.Context) {
	// A gate that could not be opened is tried again after this long.
	const retry = 500 * time.Millisecond
	const awaitCheck = 50 * time.Millisecond
	for {
		k.mu.Lock()
		now := time.Now()
		k.config.SetBackends(k.table.update(now))
		next, gated := k.table.next(now), k.table.gatesToOpen()
		k.mu.Unlock()
		pause := retry
		for _, pod := range gated {
			if k.config.Admits(pod.UID) {
				_ = k.openGate(ctx, pod)
			} else {
				pause = awaitCheck
			}
		}
		if !next.IsZero() {
			pause = min(pause, time.Until(next))
		}
		select {
		case <-ctx.Done():
			return
		case <-k.wake:
		case <-time.After(pause):
		}
	}
}

func (k *Keeper) openGate(ctx context.Context, pod *corev1.Pod) error {
	// With the UID, the patch cannot reach a StatefulSet's next pod of the same name.
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"status":{"conditions":[{"type":%q,"status":"True"}]}}`,
		pod.UID, k.config.Path.Gate.Condition)
	_, err := k.config.Client.CoreV1().Pods(pod.Namespace).
		Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}

// SetLagging turns the path's lags on for a disruption, or off to reach a steady state at once.
func (k *Keeper) SetLagging(lagging bool) { k.change(func(t *table) { t.lagging = lagging }) }

// Next returns when the path next changes by itself, or zero if nothing is pending.
func (k *Keeper) Next() time.Time {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.table.next(time.Now())
}

// Skip moves the pending changes forward. It refuses if a pod or a route has changed since quietSince.
func (k *Keeper) Skip(by time.Duration, quietSince time.Time) (skipped bool) {
	k.change(func(t *table) {
		skipped = !t.changed.After(quietSince) && !t.sidecarIsDue(quietSince)
		if skipped {
			t.skip(by)
		}
	})
	return skipped
}

// Reroute returns a pod's records with the path's routes in place of the Service's.
func (k *Keeper) Reroute(pod timeline.Pod) timeline.Pod {
	pod.Records = slices.DeleteFunc(slices.Clone(pod.Records), func(r timeline.Record) bool {
		isRoute := r.Kind == timeline.RouteAdded || r.Kind == timeline.RouteRemoved
		return isRoute && r.Reason == k.config.Service.Name
	})
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, e := range k.table.pods {
		if e.pod.UID == pod.UID {
			pod.Records = append(pod.Records, e.records...)
		}
	}
	slices.SortStableFunc(pod.Records, func(a, b timeline.Record) int { return a.Time.Compare(b.Time) })
	return pod
}
