package keeper

import (
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
)

// child is a process that the keeper will reap.
type child struct {
	pid   int
	ended chan struct{}
	// These are set before ended is closed.
	status  unix.WaitStatus
	endedAt time.Time
}

// reaper is the only caller of wait, since PID 1 also inherits every orphan.
type reaper struct {
	// reaping is held to reap, and held for reading to fork or signal, so that a
	// number cannot be reaped before it is known or reused while it is signalled.
	reaping sync.RWMutex
	closed  bool

	mu       sync.Mutex
	children map[int]*child
	// orphans holds unknown processes that ended while an adoption was expected.
	orphans  map[int]*child
	expected int
}

func startReaper() *reaper {
	r := &reaper{children: map[int]*child{}, orphans: map[int]*child{}}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, unix.SIGCHLD)
	go func() {
		for range exits {
			r.reaping.Lock()
			r.reap(unix.WNOHANG)
			r.reaping.Unlock()
		}
	}()
	return r
}

func (r *reaper) reap(options int) {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, options, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if pid <= 0 {
			return
		}
		r.mu.Lock()
		c, known := r.children[pid]
		if !known {
			c = &child{pid: pid, ended: make(chan struct{})}
			if r.expected > 0 {
				r.orphans[pid] = c
			}
		}
		delete(r.children, pid)
		c.status, c.endedAt = status, time.Now()
		close(c.ended)
		r.mu.Unlock()
	}
}

func (r *reaper) start(path string, args []string, attr *syscall.ProcAttr) (*child, error) {
	r.reaping.RLock()
	defer r.reaping.RUnlock()
	if r.closed {
		return nil, errors.New("the cluster is stopping")
	}
	pid, err := syscall.ForkExec(path, args, attr)
	if err != nil {
		return nil, &os.PathError{Op: "start", Path: args[0], Err: err}
	}
	c := &child{pid: pid, ended: make(chan struct{})}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.children[pid] = c
	return c, nil
}

// expectAdoption keeps the exits of unknown processes until done is called.
func (r *reaper) expectAdoption() (done func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.expected++
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.expected--; r.expected == 0 {
			clear(r.orphans)
		}
	}
}

// adopt takes on the process that a launcher left. It may have ended already.
func (r *reaper) adopt(pid int) (*child, error) {
	r.reaping.RLock()
	defer r.reaping.RUnlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	if c, ok := r.orphans[pid]; ok {
		return c, nil
	}
	// It need not be our child yet: crun exits a moment before the helper that is its parent.
	if pid > 1 && !errors.Is(unix.Kill(pid, 0), unix.ESRCH) {
		r.children[pid] = &child{pid: pid, ended: make(chan struct{})}
		return r.children[pid], nil
	}
	return nil, errors.New("the launcher left no process")
}

// whileAlive calls use unless c has been reaped, and reports whether it did.
func (r *reaper) whileAlive(c *child, use func()) bool {
	r.reaping.RLock()
	defer r.reaping.RUnlock()
	select {
	case <-c.ended:
		return false
	default:
		use()
		return true
	}
}

func (r *reaper) signal(c *child, sig syscall.Signal) (err error) {
	r.whileAlive(c, func() { err = unix.Kill(c.pid, sig) })
	return err
}

// killAll kills and reaps every other process in the keeper's PID namespace.
func (r *reaper) killAll(thaw func()) {
	r.reaping.Lock()
	defer r.reaping.Unlock()
	r.closed = true
	_ = unix.Kill(-1, unix.SIGKILL)
	thaw()
	r.reap(0)
}

func (c *child) exit() Exit { return Exit{Code: wire.ExitCode(c.status), At: c.endedAt} }
