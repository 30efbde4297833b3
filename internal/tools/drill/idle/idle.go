// Package idle measures how long a server keeps an idle connection, on connections straight to its pods.
// It runs beside the scenarios, and uses whichever pods they leave alone for long enough.
package idle

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

// DefaultWatch outlasts the short timeouts that servers have by default: 2, 5 and 20 s.
const DefaultWatch = 22 * time.Second

const (
	checkEvery = 50 * time.Millisecond
	// mostConnections is how many are held at once, each to another pod.
	mostConnections = 3
	// crashShows is how long a pod's status may take to show that a close was its end.
	crashShows = time.Second
)

// Result is what is known of the server's idle timeout.
type Result struct {
	// Timeout is the shortest that was advertised or seen, or 0 if none was.
	Timeout time.Duration
	// Advertised is set if Timeout is from a Keep-Alive header.
	Advertised bool
	// KeepsNone is set if the server closes each connection after its answer, and says so.
	KeepsNone bool
	// Lasted is the longest that a connection stayed open while idle.
	Lasted time.Duration
	// Header is that of one of the server's answers.
	Header http.Header
}

// Unseen reports whether the server may close a connection that a proxy keeps for poolIdle, without this having shown.
func (r Result) Unseen(poolIdle time.Duration) bool {
	return poolIdle > 0 && r.Timeout == 0 && !r.KeepsNone && r.Lasted <= poolIdle
}

// With adds what another Watcher saw of the same server.
func (r Result) With(other Result) Result {
	measuredToo := other.Timeout == r.Timeout && !other.Advertised
	r.saw(other.Timeout, other.Advertised)
	r.Advertised = r.Advertised && !measuredToo
	r.Lasted = max(r.Lasted, other.Lasted)
	if other.KeepsNone {
		r.KeepsNone = true
	}
	r.KeepsNone = r.KeepsNone && r.Lasted == 0
	if r.Header == nil {
		r.Header = other.Header
	}
	return r
}

// Watcher holds idle connections to ready pods.
type Watcher struct {
	pods    func() []*corev1.Pod
	open    func(context.Context, *corev1.Pod) (*load.IdleConn, error)
	stop    context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex
	result   Result
	watching map[types.UID]bool
}

// Watch adds to what is known, until the Watcher is closed.
func Watch(
	ctx context.Context, known Result,
	pods func() []*corev1.Pod, open func(context.Context, *corev1.Pod) (*load.IdleConn, error),
) *Watcher {
	ctx, stop := context.WithCancel(ctx)
	w := &Watcher{pods: pods, open: open, stop: stop, result: known, watching: map[types.UID]bool{}}
	w.running.Go(func() {
		for w.startWatching(ctx); pause(ctx, checkEvery); {
			w.startWatching(ctx)
		}
	})
	return w
}

// Close ends the watch.
func (w *Watcher) Close() {
	w.stop()
	w.running.Wait()
}

// Result returns what is known so far.
func (w *Watcher) Result() Result {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.result
}

// Await waits until the timeout is known, or a connection has lasted for long.
// It gives up when that could have happened on a new connection, as it cannot with no ready pod.
func (w *Watcher) Await(ctx context.Context, long time.Duration) Result {
	for giveUp := time.Now().Add(long + 2*crashShows); ; {
		result := w.Result()
		if !result.Unseen(long) || time.Now().After(giveUp) || !pause(ctx, checkEvery) {
			return result
		}
	}
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

func inService(pod *corev1.Pod) bool { return kube.IsReady(pod) && pod.DeletionTimestamp == nil }

func (w *Watcher) startWatching(ctx context.Context) {
	pods := w.pods()
	w.mu.Lock()
	defer w.mu.Unlock()
	measured := w.result.Timeout > 0 && !w.result.Advertised
	if measured || w.result.KeepsNone {
		return
	}
	// The newest pods are the last that a disruption takes.
	for _, pod := range slices.Backward(pods) {
		if len(w.watching) >= mostConnections || w.watching[pod.UID] || !inService(pod) {
			continue
		}
		w.watching[pod.UID] = true
		w.running.Go(func() {
			w.watch(ctx, pod)
			w.update(func(*Result) { delete(w.watching, pod.UID) })
		})
	}
}

func (w *Watcher) update(change func(*Result)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.result)
}

func (w *Watcher) watch(ctx context.Context, pod *corev1.Pod) {
	conn, err := w.open(ctx, pod)
	if err != nil {
		pause(ctx, time.Second) // the pod may not listen yet
		return
	}
	w.update(func(r *Result) {
		r.Header = conn.Header
		r.saw(conn.Advertised, true)
	})
	closed := !conn.Kept
	var lasted time.Duration
	for !closed && pause(ctx, checkEvery) && w.undisturbed(pod) {
		lasted = time.Since(conn.Since)
		closed = conn.Ended()
		if !closed {
			w.update(func(r *Result) { r.Lasted = max(r.Lasted, lasted) })
		}
	}
	conn.Close()
	if !closed || !pause(ctx, crashShows) || !w.undisturbed(pod) {
		return
	}
	w.update(func(r *Result) {
		if conn.Kept {
			r.saw(asConfigured(lasted), false)
		} else {
			r.KeepsNone = r.Lasted == 0
		}
	})
}

// asConfigured takes off what the measurement added. Servers are set in whole seconds, and close a little late.
func asConfigured(measured time.Duration) time.Duration {
	const early = 100 * time.Millisecond // the server's clock started before its answer arrived
	if whole := (measured + early).Truncate(time.Second); whole > 0 {
		return whole
	}
	return measured
}

func (r *Result) saw(timeout time.Duration, advertised bool) {
	shorter := r.Timeout == 0 || timeout < r.Timeout
	if timeout > 0 && shorter {
		r.Timeout, r.Advertised = timeout, advertised
	}
}

// undisturbed reports whether a pod still runs the same processes, and has not been told to stop.
func (w *Watcher) undisturbed(before *corev1.Pod) bool {
	return slices.ContainsFunc(w.pods(), func(now *corev1.Pod) bool {
		return now.UID == before.UID && inService(now) && restarts(now) == restarts(before)
	})
}

func restarts(pod *corev1.Pod) (count int32) {
	for _, status := range pod.Status.ContainerStatuses {
		count += status.RestartCount
	}
	return count
}
