package scenario

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
)

const (
	checkEvery   = 100 * time.Millisecond
	checkTimeout = 2 * time.Second
	// listenWithin is how long a pod that is counted ready is waited for to open its port.
	listenWithin = time.Minute
)

// portWatcher records when the port of a starting or stopping pod is open, which no API reports.
// It connects and sends nothing. A pod with no Service is watched through its log.
type portWatcher struct {
	*Setup
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu   sync.Mutex
	pods map[types.UID]*watchedPod
	// reachable is set once a pod has answered. Until then, silence may be a network policy's.
	reachable bool
}

type watchedPod struct {
	checks        []diagnose.Check
	newLogLinesAt []time.Time
	busy          bool
	endHold       context.CancelFunc // nil until requests are held
	holdUntil     time.Time
	held          []load.Held
	askedEarly    bool
	earlyLosses   []load.Loss
	// openInRun is the runNumber in which the port was last seen open, or 0.
	openInRun int32
}

func (s *Setup) watchPorts(ctx context.Context) *portWatcher {
	ctx, cancel := context.WithCancel(ctx)
	w := &portWatcher{
		Setup: s, cancel: cancel, pods: map[types.UID]*watchedPod{}, reachable: s.Local && s.Service != "",
	}
	w.running.Go(func() {
		for {
			for _, pod := range pick.If(s.Follower.Pods(), s.Target.Owns) {
				w.startCheck(ctx, pod)
			}
			if sleep(ctx, checkEvery) != nil {
				return
			}
		}
	})
	return w
}

func (w *portWatcher) stop() {
	w.cancel()
	w.running.Wait()
}

// runNumber counts from 1, and grows whenever one of the pod's containers restarts.
func runNumber(pod *corev1.Pod) int32 {
	restarts := int32(1)
	for _, status := range pod.Status.ContainerStatuses {
		restarts += status.RestartCount
	}
	return restarts
}

func (w *portWatcher) startCheck(ctx context.Context, pod *corev1.Pod) {
	w.mu.Lock()
	defer w.mu.Unlock()
	seen := w.pods[pod.UID]
	if seen == nil {
		seen = &watchedPod{}
		w.pods[pod.UID] = seen
	}
	stopping := pod.DeletionTimestamp != nil
	if stopping && seen.endHold == nil && w.PodAddress != nil && pod.Status.PodIP != "" {
		holding, endHold := context.WithCancel(ctx)
		// The hold ends by itself unless time is skipped. The last request is given a second to finish.
		seen.endHold, seen.holdUntil = endHold, time.Now().Add(w.holdLimit(pod)+time.Second)
		w.running.Go(func() { w.holdRequests(holding, pod, seen) })
	}
	if seen.endHold != nil && time.Now().After(seen.holdUntil) {
		seen.endHold()
	}
	if !seen.askedEarly && w.waitsToBeAdded(pod) {
		seen.askedEarly = true
		w.running.Go(func() { w.askEarly(ctx, pod, seen) })
	}
	needsCheck := stopping || seen.openInRun != runNumber(pod)
	switch {
	case seen.busy:
	case w.Service == "" && stopping:
		seen.busy = true
		w.running.Go(func() { w.readLog(ctx, pod, seen) })
	case w.PodAddress != nil && pod.Status.PodIP != "" && needsCheck:
		seen.busy = true
		w.running.Go(func() { w.check(ctx, pod, seen) })
	}
}

func (w *portWatcher) check(ctx context.Context, pod *corev1.Pod, seen *watchedPod) {
	at := time.Now()
	reply, err := w.Source.CheckPort(ctx, w.PodAddress(pod), checkTimeout)
	w.mu.Lock()
	defer w.mu.Unlock()
	seen.busy = false
	// Without the node's records, silence is the only sign that a deleted pod's network has gone.
	silenceCounts := !w.Records && pod.DeletionTimestamp != nil
	meaningless := reply == load.Silence && !silenceCounts
	if err != nil || meaningless {
		return
	}
	open := reply == load.Accepted
	if open {
		seen.openInRun, w.reachable = runNumber(pod), true
	}
	// Keep only the first and the last of a series of equal results.
	if n := len(seen.checks); n >= 2 && seen.checks[n-1].Open == open && seen.checks[n-2].Open == open {
		seen.checks = seen.checks[:n-1]
	}
	seen.checks = append(seen.checks, diagnose.Check{Began: at, Ended: time.Now(), Open: open})
}

// readLog notes when a stopping pod logs a new kind of line. The text is not kept.
func (w *portWatcher) readLog(ctx context.Context, pod *corev1.Pod, seen *watchedPod) {
	options := &corev1.PodLogOptions{
		Container:  w.Container,
		Follow:     true,
		Timestamps: true,
		TailLines:  new(int64(100)),
		LimitBytes: new(int64(16 << 20)),
	}
	skew := w.clockSkew(pod)
	stream, err := w.Client.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).Stream(ctx)
	if err != nil {
		return // it is gone already, so it was not slow to stop
	}
	defer stream.Close()
	eachNewKindOfLine(stream, func(at time.Time) {
		w.mu.Lock()
		defer w.mu.Unlock()
		seen.newLogLinesAt = append(seen.newLogLinesAt, at.Add(skew))
	})
}

// clockSkew is this machine's clock less a real cluster's, read off a pod whose deletion has just been seen.
// The API stamps whole seconds, so it is up to a second too high.
func (w *portWatcher) clockSkew(deleted *corev1.Pod) time.Duration {
	if w.Records {
		return 0
	}
	grace := time.Duration(ptr.Deref(deleted.DeletionGracePeriodSeconds, 0)) * time.Second
	return time.Since(deleted.DeletionTimestamp.Add(-grace))
}

func (w *portWatcher) of(uid types.UID) (checks []diagnose.Check, newLogLinesAt []time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	seen := w.pods[uid]
	if seen == nil {
		return nil, nil
	}
	if w.reachable {
		checks = slices.Clone(seen.checks)
	}
	return checks, slices.Clone(seen.newLogLinesAt)
}

// silent reports whether a pod that should be reachable has not been seen to listen since it last started.
func (w *portWatcher) silent(pod *corev1.Pod) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	seen := w.pods[pod.UID]
	listens := seen != nil && seen.openInRun == runNumber(pod)
	if !w.reachable || listens {
		return false
	}
	if seen == nil || len(seen.checks) == 0 {
		return time.Since(pod.CreationTimestamp.Time) < listenWithin
	}
	return time.Since(seen.checks[max(len(seen.checks)-2, 0)].Began) < listenWithin
}
