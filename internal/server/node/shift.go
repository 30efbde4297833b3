package node

import (
	"context"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/server/node/lifecycle"
)

// shift is a worker's loop while its node is up. It steps the pod's state, and
// after each step makes the world match: routes, tasks, probes and status.
type shift struct {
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
	withdrawn    bool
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

func newShift(w *worker, saved *checkpoint, loss lifecycle.Loss) *shift {
	pod := w.latestPod()
	s := &shift{
		worker: w, publisher: newPublisher(w), messages: make(chan message), refreshes: make(chan struct{}, 1),
		seen: inbox{pod: pod}, tasks: map[lifecycle.Task]*runningTask{}, stopCauses: map[string]string{},
	}
	if saved != nil {
		s.state, s.faults = saved.State, saved.Faults
	} else {
		s.state = lifecycle.FromStatus(pod, time.Now(), loss)
		s.faults.MilliCPU, _ = strconv.ParseInt(pod.Annotations[ThrottleAnnotation], 10, 64)
	}
	s.probes = newProbes(s, pod, saved == nil && pod.Status.StartTime != nil)
	return s
}

// run returns when ctx ends, the node fails, or the pod is gone and has stopped.
func (s *shift) run(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	s.timer = time.NewTimer(0)
	defer func() {
		cancel()
		s.helpers.Wait()
		s.timer.Stop()
		s.probes.forget()
		if s.read().nodeFailed {
			s.setWithdrawn(false)
		}
	}()
	s.helpers.Go(func() { s.publisher.run(ctx) })
	s.helpers.Go(func() { s.keepVolumesFresh(ctx) })
	if s.state.Sandbox.Ready {
		signal(s.refreshes)
	}

	for s.readInbox(ctx); !s.seen.nodeFailed; {
		if s.state.Stopped() && s.windDown(ctx) {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
			s.readInbox(ctx)
		case <-s.timer.C:
			s.step(ctx, nil)
		case m := <-s.messages:
			s.receive(ctx, m)
		}
	}
}

// windDown frees the sandbox of a pod that has stopped, and reports whether the shift is over.
func (s *shift) windDown(ctx context.Context) (over bool) {
	if s.seen.removed {
		return true
	}
	if !s.sandboxFreed {
		s.sandboxFreed = true
		// The status goes first, so that the pod has left its Services before its address is used again.
		s.publisher.flush(ctx)
		s.stopSandbox(ctx)
	}
	switch {
	case s.seen.shutdown != staying:
		s.markStopped()
	case s.state.Suspended():
		// The server was killed in the middle of a shutdown, and its successor is staying.
		s.stateMu.Lock()
		s.state.Revive()
		s.stateMu.Unlock()
		s.sandboxFreed = false
		s.step(ctx, nil)
	}
	return false
}

func (s *shift) readInbox(ctx context.Context) {
	before, now := s.seen, s.read()
	s.seen = now
	if now.nodeFailed {
		return
	}
	wasEdited := edited(before.pod, now.pod)
	switch {
	case now.removed && !before.removed:
		s.step(ctx, lifecycle.Removed{})
	case now.shutdown != before.shutdown:
		s.step(ctx, lifecycle.Shutdown{Now: now.shutdown == killing})
	case s.saved == nil || wasEdited || before.pod.DeletionTimestamp == nil && now.pod.DeletionTimestamp != nil:
		s.step(ctx, nil)
	}
	if now.removed && now.shutdown == killing {
		s.step(ctx, lifecycle.Shutdown{Now: true})
	}
	if now.sources != before.sources {
		s.step(ctx, lifecycle.SourcesChanged{})
	}
	if (wasEdited || now.sources != before.sources) && s.state.Termination == nil {
		signal(s.refreshes)
	}
	if now.faults != before.faults {
		s.saveCheckpoint(ctx)
	}
	if wasEdited {
		s.probes.kickUnready()
	}
	if now.pod != before.pod {
		s.publisher.recheck()
	}
}

func (s *shift) receive(ctx context.Context, m message) {
	if m.from == nil {
		s.step(ctx, m.event)
		return
	}
	if s.tasks[m.from.Task] != m.from {
		return // it was cancelled
	}
	m.from.cancel()
	delete(s.tasks, m.from.Task)
	s.step(ctx, m.event)
	if m.from.sources != s.seen.sources {
		// What the task found missing may have appeared while it ran.
		s.step(ctx, lifecycle.SourcesChanged{})
	}
	if _, ready := m.event.(lifecycle.SandboxReady); ready {
		signal(s.refreshes)
	}
}

// send hands the loop a message, unless ctx has ended.
func (s *shift) send(ctx context.Context, m message) bool {
	if ctx.Err() != nil {
		return false
	}
	select {
	case s.messages <- m:
		return true
	case <-ctx.Done():
		return false
	}
}

// step saves the new state before anything is done about it, so that a crash can only repeat work.
func (s *shift) step(ctx context.Context, event lifecycle.Event) {
	s.stateMu.Lock()
	outcome := s.state.Step(s.seen.pod, time.Now(), event)
	s.stateMu.Unlock()
	s.saveCheckpoint(ctx)

	if s.timer.Stop(); !outcome.Wake.IsZero() {
		s.timer.Reset(time.Until(outcome.Wake))
	}
	for _, r := range outcome.Records {
		s.record(r)
		s.countRestart(r)
	}
	s.setWithdrawn(s.state.RoutesWithdrawn())
	s.runTasks(ctx)
	s.probes.aim(ctx)
	s.publisher.offer(s.state.Report())
	for _, notice := range outcome.Notices {
		s.event(notice.Container, notice.Type, notice.Reason, notice.Message)
	}
}

func (s *shift) setWithdrawn(withdrawn bool) {
	traffic := s.node.config.Traffic
	switch {
	case traffic == nil || withdrawn == s.withdrawn:
	case withdrawn:
		traffic.Withdraw(s.ref.UID)
	default:
		traffic.Restore(s.ref.UID)
	}
	s.withdrawn = withdrawn
}

// runTasks starts the tasks that the state asks for, and cancels the others.
func (s *shift) runTasks(ctx context.Context) {
	wanted := map[lifecycle.Task]bool{}
	for _, task := range s.state.Tasks(s.seen.pod) {
		wanted[task] = true
		if s.tasks[task] != nil {
			continue
		}
		ctx, cancel := context.WithCancel(ctx)
		running := &runningTask{Task: task, cancel: cancel, sources: s.seen.sources}
		s.tasks[task] = running
		j := job{shift: s, Task: task, pod: s.seen.pod, ip: s.state.Sandbox.IP}
		s.helpers.Go(func() {
			if event := j.do(ctx); event != nil {
				s.send(ctx, message{event, running})
			}
		})
	}
	for task, running := range s.tasks {
		if !wanted[task] {
			running.cancel()
			delete(s.tasks, task)
		}
	}
}

// keepVolumesFresh rewrites projected files when asked to, and renews tokens in time.
func (s *shift) keepVolumesFresh(ctx context.Context) {
	const retry = time.Minute
	var renew <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.refreshes:
		case <-renew:
		}
		s.stateMu.Lock()
		sandbox := s.state.Sandbox
		s.stateMu.Unlock()
		if renew = nil; !sandbox.Ready {
			continue
		}
		if err := s.files.Refresh(s.node.surroundings(s.latestPod(), sandbox.IP)); err != nil {
			s.event(lifecycle.WholePod, corev1.EventTypeWarning, "FailedMount", err.Error())
			renew = time.After(retry)
		} else if next := s.files.NextRefresh(); !next.IsZero() {
			renew = time.After(time.Until(next))
		}
	}
}
