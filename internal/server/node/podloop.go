package node

import (
	"context"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/server/node/lifecycle"
)

// podLoop is a worker's loop while its node is up. It steps the pod's state, and
// after each step applies it to the routes, tasks, probes and status.
type podLoop struct {
	*worker
	publisher *publisher
	probes    *probes
	messages  chan message
	helpers   sync.WaitGroup
	timer     *time.Timer
	refreshes chan struct{}

	// stateMu lets others read state and faults. Only the loop writes state.
	stateMu sync.Mutex
	state   *lifecycle.State
	faults  timeline.Faults

	// The rest is the loop's own.
	seen         inbox
	tasks        map[lifecycle.Task]*runningTask
	saved        []byte
	withdrawn    *bool // nil until it is first said, since an earlier server may have left it either way
	sandboxFreed bool
	stopCauses   map[string]string
}

// message is an event for the loop; from is set if it ends a task.
type message struct {
	event lifecycle.Event
	from  *runningTask
}

type runningTask struct {
	lifecycle.Task
	cancel  context.CancelFunc
	sources int // inbox.sources at the start
}

func newPodLoop(w *worker, saved *checkpoint) *podLoop {
	pod := w.latestPod()
	l := &podLoop{
		worker: w, publisher: newPublisher(w), messages: make(chan message), refreshes: make(chan struct{}, 1),
		seen: inbox{pod: pod}, tasks: map[lifecycle.Task]*runningTask{}, stopCauses: map[string]string{},
	}
	if saved != nil {
		l.state, l.faults = saved.State, saved.Faults
	} else {
		l.state = lifecycle.FromStatus(pod, time.Now(), w.recordedRuns(pod))
		l.faults.MilliCPU, _ = strconv.ParseInt(pod.Annotations[kube.ThrottleAnnotation], 10, 64)
	}
	l.probes = newProbes(l, pod, saved == nil && pod.Status.StartTime != nil)
	return l
}

// run returns when ctx ends, the node fails, or the pod is gone and has stopped.
func (l *podLoop) run(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	l.timer = time.NewTimer(0)
	defer func() {
		cancel()
		l.helpers.Wait()
		l.timer.Stop()
		l.probes.forget()
		if l.read().nodeFailed {
			l.setWithdrawn(false)
		}
	}()
	l.helpers.Go(func() { l.publisher.run(ctx) })
	l.helpers.Go(func() { l.keepVolumesFresh(ctx) })
	if l.state.Sandbox.Ready {
		signal(l.refreshes)
	}

	for l.readInbox(ctx); !l.seen.nodeFailed; {
		if l.state.Stopped() && l.finishStoppedPod(ctx) {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-l.wake:
			l.readInbox(ctx)
		case <-l.timer.C:
			l.step(ctx, nil)
		case m := <-l.messages:
			l.receive(ctx, m)
		}
	}
}

// finishStoppedPod frees the sandbox of a pod that has stopped, and reports whether the loop is over.
func (l *podLoop) finishStoppedPod(ctx context.Context) (over bool) {
	if l.seen.removed {
		return true
	}
	if !l.sandboxFreed {
		l.sandboxFreed = true
		// The status goes first, so that the pod has left its Services before its address is used again.
		l.publisher.flush(ctx)
		l.stopSandbox(ctx)
	}
	switch {
	case l.seen.shutdown != staying:
		l.markStopped()
	case l.state.Suspended():
		// The server was killed in the middle of a shutdown, and its successor is staying.
		l.stateMu.Lock()
		l.state.Revive()
		l.stateMu.Unlock()
		l.sandboxFreed = false
		l.step(ctx, nil)
	}
	return false
}

func (l *podLoop) readInbox(ctx context.Context) {
	before, now := l.seen, l.read()
	l.seen = now
	if now.nodeFailed {
		return
	}
	wasEdited, sourcesChanged := edited(before.pod, now.pod), now.sources != before.sources
	wasDeleted := before.pod.DeletionTimestamp == nil && now.pod.DeletionTimestamp != nil
	switch {
	case now.removed && !before.removed:
		l.step(ctx, lifecycle.Removed{})
	case now.shutdown != before.shutdown:
		l.step(ctx, lifecycle.Shutdown{Now: now.shutdown == killing})
	case l.saved == nil || wasEdited || wasDeleted:
		l.step(ctx, nil)
	}
	if now.removed && now.shutdown == killing {
		l.step(ctx, lifecycle.Shutdown{Now: true})
	}
	if sourcesChanged {
		l.step(ctx, lifecycle.SourcesChanged{})
	}
	if needsRefresh := wasEdited || sourcesChanged; needsRefresh && l.state.Termination == nil {
		signal(l.refreshes)
	}
	if now.faults != before.faults {
		if skipped := l.currentFaults().SleepSkipped; skipped > 0 {
			l.step(ctx, lifecycle.SleepSkipped{Total: skipped})
		}
		l.saveCheckpoint(ctx)
	}
	if wasEdited {
		l.probes.kickUnready()
	}
	if now.pod != before.pod {
		l.publisher.recheck()
	}
}

func (l *podLoop) receive(ctx context.Context, m message) {
	if m.from == nil {
		l.step(ctx, m.event)
		return
	}
	if l.tasks[m.from.Task] != m.from {
		return // it was cancelled
	}
	m.from.cancel()
	delete(l.tasks, m.from.Task)
	l.step(ctx, m.event)
	if m.from.sources != l.seen.sources {
		// What the task found missing may have appeared while it ran.
		l.step(ctx, lifecycle.SourcesChanged{})
	}
	if _, ready := m.event.(lifecycle.SandboxReady); ready {
		signal(l.refreshes)
	}
}

// send hands the loop a message, unless ctx has ended.
func (l *podLoop) send(ctx context.Context, m message) bool {
	if ctx.Err() != nil {
		return false
	}
	select {
	case l.messages <- m:
		return true
	case <-ctx.Done():
		return false
	}
}

// step saves the new state before anything is done about it, so that a crash can only repeat work.
func (l *podLoop) step(ctx context.Context, event lifecycle.Event) {
	l.stateMu.Lock()
	outcome := l.state.Step(l.seen.pod, time.Now(), event)
	l.stateMu.Unlock()
	saved := l.saveCheckpoint(ctx)

	l.timer.Stop()
	untilWake := time.Until(outcome.Wake)
	switch {
	case !outcome.Wake.IsZero() && !saved:
		l.timer.Reset(min(untilWake, retryWrite))
	case !outcome.Wake.IsZero():
		l.timer.Reset(untilWake)
	case !saved:
		l.timer.Reset(retryWrite)
	}
	for _, r := range outcome.Records {
		l.record(r)
		l.countRestart(r)
	}
	l.setWithdrawn(l.state.RoutesWithdrawn())
	l.runTasks(ctx, saved)
	l.probes.update(ctx)
	l.publisher.offer(l.state.Report())
	for _, notice := range outcome.Notices {
		l.event(notice.Container, notice.Type, notice.Reason, notice.Message)
	}
}

func (l *podLoop) setWithdrawn(withdrawn bool) {
	traffic := l.node.config.Traffic
	switch {
	case traffic == nil:
	case l.withdrawn != nil && *l.withdrawn == withdrawn:
	case withdrawn:
		traffic.Withdraw(l.ref.UID)
	default:
		traffic.Restore(l.ref.UID)
	}
	l.withdrawn = &withdrawn
}

// runTasks starts the tasks that the state asks for, and cancels the others.
func (l *podLoop) runTasks(ctx context.Context, saved bool) {
	wanted := map[lifecycle.Task]bool{}
	for _, task := range l.state.Tasks(l.seen.pod) {
		wanted[task] = true
		if l.tasks[task] != nil {
			continue
		}
		// The next server would not know of a container that started while the state was unsaved.
		// In a pod that is being stopped the start goes ahead, because the stop waits for it.
		if task.Kind == lifecycle.Start && !saved && l.state.Termination == nil {
			continue
		}
		ctx, cancel := context.WithCancel(ctx)
		running := &runningTask{Task: task, cancel: cancel, sources: l.seen.sources}
		l.tasks[task] = running
		t := taskRun{podLoop: l, Task: task, pod: l.seen.pod, ip: l.state.Sandbox.IP}
		l.helpers.Go(func() {
			if event := t.do(ctx); event != nil {
				l.send(ctx, message{event, running})
			}
		})
	}
	for task, running := range l.tasks {
		if !wanted[task] {
			running.cancel()
			delete(l.tasks, task)
		}
	}
}

// keepVolumesFresh rewrites projected files when asked to, and renews tokens in time.
func (l *podLoop) keepVolumesFresh(ctx context.Context) {
	const retry = time.Minute
	var renew <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.refreshes:
		case <-renew:
		}
		renew = nil
		l.stateMu.Lock()
		sandbox := l.state.Sandbox
		l.stateMu.Unlock()
		if !sandbox.Ready {
			continue
		}
		if err := l.files.Refresh(l.node.podWithSources(l.latestPod(), sandbox.IP)); err != nil {
			l.event(lifecycle.WholePod, corev1.EventTypeWarning, "FailedMount", err.Error())
			renew = time.After(retry)
		} else if next := l.files.NextRefresh(); !next.IsZero() {
			renew = time.After(time.Until(next))
		}
	}
}
