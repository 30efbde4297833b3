package drill

import (
	"bufio"
	"context"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

const (
	checkEvery   = 100 * time.Millisecond
	checkTimeout = 2 * time.Second
	// listenWithin is how long a pod that is counted ready is waited for to open its port.
	listenWithin = time.Minute
)

// witness sees what no API reports: when a starting or stopping pod's port is open.
// It connects and sends nothing. A pod with no Service is watched through its log.
type witness struct {
	drill   *Drill
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu   sync.Mutex
	pods map[types.UID]*witnessed
	// reachable is set once a pod has answered. Until then, silence may be a network policy's.
	reachable bool
}

type witnessed struct {
	checks []diagnose.Check
	spoke  []time.Time
	busy   bool
	// openAfter is 1 more than the pod's restart count when its port was last seen open.
	openAfter int32
}

func (d *Drill) startWitness(ctx context.Context) *witness {
	ctx, cancel := context.WithCancel(ctx)
	w := &witness{
		drill:     d,
		cancel:    cancel,
		pods:      map[types.UID]*witnessed{},
		reachable: d.cluster.throwaway() && d.endpoint != nil,
	}
	w.running.Go(func() {
		for {
			for _, pod := range keep(d.follower.Pods(), d.target.Owns) {
				w.attend(ctx, pod)
			}
			if sleep(ctx, checkEvery) != nil {
				return
			}
		}
	})
	return w
}

func (w *witness) stop() {
	w.cancel()
	w.running.Wait()
}

func generation(pod *corev1.Pod) int32 {
	restarts := int32(1)
	for _, status := range pod.Status.ContainerStatuses {
		restarts += status.RestartCount
	}
	return restarts
}

func (w *witness) attend(ctx context.Context, pod *corev1.Pod) {
	w.mu.Lock()
	defer w.mu.Unlock()
	seen := w.pods[pod.UID]
	if seen == nil {
		seen = &witnessed{}
		w.pods[pod.UID] = seen
	}
	switch stopping := pod.DeletionTimestamp != nil; {
	case seen.busy:
	case w.drill.endpoint == nil && stopping:
		seen.busy = true
		w.running.Go(func() { w.readLog(ctx, pod, seen) })
	case w.drill.nearPods && pod.Status.PodIP != "" && (stopping || seen.openAfter != generation(pod)):
		seen.busy = true
		w.running.Go(func() { w.check(ctx, pod, seen) })
	}
}

func (w *witness) check(ctx context.Context, pod *corev1.Pod, seen *witnessed) {
	_, port := servedBy(&pod.Spec, w.drill.endpoint.port.TargetPort)
	at := time.Now()
	reply, err := w.drill.source.Knock(ctx, net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(int(port))), checkTimeout)
	w.mu.Lock()
	defer w.mu.Unlock()
	// Silence counts only where nothing else tells when a deleted pod's network went.
	if seen.busy = false; err != nil || reply == load.Silence && (w.drill.recorded || pod.DeletionTimestamp == nil) {
		return
	}
	open := reply == load.Accepted
	if open {
		seen.openAfter, w.reachable = generation(pod), true
	}
	// Of a run of like results, the first and the last tell all.
	if n := len(seen.checks); n >= 2 && seen.checks[n-1].Open == open && seen.checks[n-2].Open == open {
		seen.checks = seen.checks[:n-1]
	}
	seen.checks = append(seen.checks, diagnose.Check{Began: at, Ended: time.Now(), Open: open})
}

// readLog notes when a stopping pod logs a new kind of line. The text is not kept.
func (w *witness) readLog(ctx context.Context, pod *corev1.Pod, seen *witnessed) {
	options := &corev1.PodLogOptions{
		Container:  w.drill.container(),
		Follow:     true,
		Timestamps: true,
		TailLines:  new(int64(100)),
		LimitBytes: new(int64(1 << 20)),
	}
	stream, err := w.drill.client.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).Stream(ctx)
	if err != nil {
		return // it is gone already, so it was not slow to stop
	}
	defer stream.Close()
	known := map[string]bool{}
	for lines := bufio.NewScanner(stream); lines.Scan(); {
		stamp, text, _ := strings.Cut(lines.Text(), " ")
		shape := strings.Join(strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) }), " ")
		if at, err := time.Parse(time.RFC3339Nano, stamp); err == nil && !known[shape] {
			known[shape] = true
			w.mu.Lock()
			seen.spoke = append(seen.spoke, at)
			w.mu.Unlock()
		}
	}
}

func (w *witness) of(uid types.UID) (checks []diagnose.Check, spoke []time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	seen := w.pods[uid]
	if seen == nil {
		return nil, nil
	}
	if w.reachable {
		checks = slices.Clone(seen.checks)
	}
	return checks, slices.Clone(seen.spoke)
}

// silent reports whether a pod that should be reachable has not been seen to listen since it last started.
func (w *witness) silent(pod *corev1.Pod) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	seen := w.pods[pod.UID]
	if !w.reachable || seen != nil && seen.openAfter == generation(pod) {
		return false
	}
	if seen == nil || len(seen.checks) == 0 {
		return time.Since(pod.CreationTimestamp.Time) < listenWithin
	}
	return time.Since(seen.checks[max(len(seen.checks)-2, 0)].Began) < listenWithin
}
