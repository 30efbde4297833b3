package keeper

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/exitfile"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
)

// task is a process that is held, with its exit, until the server removes it.
type task struct {
	spec TaskSpec

	started   chan struct{} // closed once the next group of fields is set
	err       error
	startedAt time.Time
	*spawned
	stdin  *os.File
	output *output

	lastSignal atomic.Int32

	finished chan struct{} // closed once the log is complete and result is set
	result   Exit
}

func (t *task) state() Task {
	state := Task{ID: t.spec.ID, PID: t.pid, StartedAt: t.startedAt, Note: t.spec.Note}
	select {
	case <-t.finished:
		state.Exit = &t.result
	default:
	}
	return state
}

type taskTable struct {
	reaper *reaper

	mu    sync.Mutex
	tasks map[string]*task
}

func newTaskTable(r *reaper) *taskTable { return &taskTable{reaper: r, tasks: map[string]*task{}} }

// get returns a task, waiting for it if it is being started.
func (t *taskTable) get(id string) (*task, error) {
	t.mu.Lock()
	found, ok := t.tasks[id]
	t.mu.Unlock()
	if ok {
		<-found.started
	}
	if !ok || found.err != nil {
		return nil, fmt.Errorf("%w: %s", ErrNoTask, id)
	}
	return found, nil
}

// matching returns the tasks that pass the test, once each has started.
func (t *taskTable) matching(test func(*task) bool) []*task {
	t.mu.Lock()
	all := slices.Collect(maps.Values(t.tasks))
	t.mu.Unlock()
	return slices.DeleteFunc(all, func(found *task) bool {
		if !test(found) {
			return true
		}
		<-found.started
		return found.err != nil
	})
}

func (t *taskTable) all() []*task { return t.matching(func(*task) bool { return true }) }

// spawn starts a task, or returns the one that has its ID.
func (t *taskTable) spawn(spec TaskSpec) (*task, error) {
	t.mu.Lock()
	found, exists := t.tasks[spec.ID]
	if !exists {
		found = &task{spec: spec, started: make(chan struct{}), finished: make(chan struct{})}
		t.tasks[spec.ID] = found
	}
	t.mu.Unlock()
	if !exists {
		found.err = t.start(found)
		if found.err != nil {
			t.forget(found)
		}
		close(found.started)
	}
	<-found.started
	return found, found.err
}

func (t *taskTable) forget(gone *task) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.tasks[gone.spec.ID] == gone {
		delete(t.tasks, gone.spec.ID)
	}
}

func (t *taskTable) start(fresh *task) (err error) {
	spec := fresh.spec
	if fresh.output, err = newOutput(spec.LogDir); err != nil {
		return &SpawnError{fmt.Sprintf("create the log: %v", err)}
	}
	ours, theirs, err := wire.Stdio(spec.Stdin)
	stdin, stdout, stderr := ours[0], ours[1], ours[2]
	closeStreams := func() {
		wire.CloseFiles(ours[:]...)
		fresh.output.close()
	}
	switch {
	case err != nil:
	case len(spec.Launcher) > 0:
		fresh.spawned, err = t.startLauncher(spec.Command, theirs, stderr)
	default:
		fresh.spawned, err = t.startHelper(spec.Command, theirs)
	}
	wire.Close(theirs[:]...)
	if err != nil {
		closeStreams()
		return err
	}
	fresh.stdin, fresh.startedAt = stdin, time.Now()
	go func() {
		fresh.collect([2]*os.File{cmp.Or(fresh.terminal, stdout), stderr})
		closeStreams()
		fresh.spawned.close()
		close(fresh.finished)
	}()
	return nil
}

// collect copies the task's output until it has ended, and notes its exit.
func (t *task) collect(sources [2]*os.File) {
	ended, end := context.WithCancel(context.Background())
	var pumps sync.WaitGroup
	for stream, source := range sources {
		pumps.Go(func() { t.output.pump(ended, stream, source) })
	}
	<-t.ended
	t.recordExit()
	if t.spec.Sweep {
		t.sweep()
	}
	end()
	pumps.Wait()
	t.result = t.exit()
	t.result.Output = t.output.captured.bytes()
	if t.result.At.Before(t.startedAt) {
		t.result.At = t.startedAt
	}
}

// recordExit does not wait for the server, which may be frozen, or unable to store a status.
func (t *task) recordExit() {
	if t.spec.ExitFile == "" {
		return
	}
	exit := t.exit()
	if err := exitfile.Write(t.spec.ExitFile, exitfile.Exit{Code: exit.Code, At: exit.At}); err != nil {
		fmt.Fprintf(os.Stderr, "evenkeel: could not record the exit of %s: %v\n", t.spec.ID, err)
	}
}

// remove kills and forgets a task and those that it owns.
func (t *taskTable) remove(id string) {
	if found, err := t.get(id); err == nil {
		_ = t.reaper.signal(found.child, unix.SIGKILL)
		<-found.finished
		t.forget(found)
	}
	for _, owned := range t.matching(func(other *task) bool { return other.spec.Owner == id }) {
		t.remove(owned.spec.ID)
	}
}

// awaitLogs returns once the output of all tasks, which have ended, is stored.
func (t *taskTable) awaitLogs() {
	for _, found := range t.all() {
		<-found.finished
	}
}

// cancelTimeout is how long a supervising helper gets to kill and reap its processes.
const cancelTimeout = 5 * time.Second

// run starts a helper on the caller's streams, and cancels it when ctx ends.
func (t *taskTable) run(ctx context.Context, c Command, stdio [3]int, started func(terminal *os.File)) (Exit, error) {
	s, err := t.startHelper(c, stdio)
	wire.Close(stdio[:]...)
	if err != nil {
		return Exit{}, err
	}
	defer s.close()
	started(s.terminal)
	select {
	case <-s.ended:
	case <-ctx.Done():
		s.control.Close()
		_ = t.reaper.signal(s.child, unix.SIGCONT)
		overdue := time.AfterFunc(cancelTimeout, func() { _ = t.reaper.signal(s.child, unix.SIGKILL) })
		defer overdue.Stop()
		<-s.ended
	}
	return s.exit(), nil
}
