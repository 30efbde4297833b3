package driver

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/signalwatch"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

// handlerHeadStart is how long a new program gets to set up its handler. PID 1 never sees a
// signal that comes before that, and would stay for its whole grace period. Kubernetes is
// seldom quick enough to send one so early.
const handlerHeadStart = time.Second

// Signal implements runtime.Runtime.
func (d *Driver) Signal(ctx context.Context, id runtime.ContainerID, signal syscall.Signal) error {
	c, err := d.container(id)
	if err != nil {
		return err
	}
	if signal == unix.SIGKILL {
		return d.kill(ctx, c)
	}
	for time.Since(c.startedAt) < handlerHeadStart && isDeafTo(c.pid, signal) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(5 * time.Millisecond): // the kernel announces no change of handlers
		}
	}
	if d.config.WatchSignals && c.watch.Load() == nil {
		c.watch.Store(signalwatch.Start(c.pid, signal))
	}
	return translate(d.keeper.Signal(ctx, taskID(id), signal))
}

// noteKilledChild may be called once the container has ended.
func (c *container) noteKilledChild(exit *runtime.Exit) {
	watch := c.watch.Load()
	if watch == nil {
		return
	}
	killed := watch.Killed()
	if killed == nil {
		return
	}
	child := &timeline.Child{Command: killed.Command, Parent: killed.Parent}
	if killed.Fate == signalwatch.Unsignalled {
		exit.Unsignalled = child
		return
	}
	child.Draining = killed.Fate == signalwatch.Draining
	exit.Killed = child
}

// isDeafTo reports whether a live process neither catches a signal nor blocks it to read it later.
func isDeafTo(pid int, signal syscall.Signal) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	for line := range strings.Lines(string(status)) {
		if name, value, _ := strings.Cut(line, ":"); name == "SigCgt" || name == "SigBlk" {
			if mask, _ := strconv.ParseUint(strings.TrimSpace(value), 16, 64); mask&(1<<(signal-1)) != 0 {
				return false
			}
		}
	}
	return err == nil
}

// kill thaws only after the signal, so that a frozen program does not run again.
func (d *Driver) kill(ctx context.Context, c *container) error {
	if err := d.keeper.Signal(ctx, taskID(c.ID), unix.SIGKILL); err != nil {
		return translate(err)
	}
	return c.setFrozen(false)
}
