package driver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/cgroup"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/confine"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

// MaxProcesses is how many processes and threads a container may have.
const MaxProcesses = 4096

func (d *Driver) cgroupOf(id runtime.ContainerID) cgroup.Group {
	return d.info.Cgroup.Child(id.String())
}

func noController(what string, controller cgroup.Controller) string {
	return fmt.Sprintf("%s: evenkeel has no %s cgroup; %s", what, controller, cgroup.Remedy)
}

// applyLimits creates a container's cgroup, and warns of limits that it cannot set.
func applyLimits(group cgroup.Group, resources runtime.Resources) (warnings []string, err error) {
	if err := group.Create(); err != nil {
		return nil, err
	}
	var errs []error
	if group.Has(cgroup.PIDs) {
		errs = append(errs, group.SetProcessLimit(MaxProcesses))
	}
	if group.Has(cgroup.CPU) {
		errs = append(errs, group.SetCPUWeight(resources.MilliCPURequest))
	}
	limit := func(controller cgroup.Controller, value int64, set func(int64) error) {
		switch {
		case value == 0:
		case group.Has(controller):
			errs = append(errs, set(value))
		default:
			warnings = append(warnings,
				noController(fmt.Sprintf("resources.limits.%s is not enforced", controller), controller))
		}
	}
	limit(cgroup.CPU, resources.MilliCPULimit, group.SetCPULimit)
	limit(cgroup.Memory, resources.MemoryLimit, group.SetMemoryLimit)
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("set the container's limits: %w", err)
	}
	return warnings, nil
}

// running returns a container that has not ended.
func (d *Driver) running(ctx context.Context, id runtime.ContainerID) (*container, error) {
	c, err := d.container(id)
	if err != nil {
		return nil, err
	}
	task, err := d.keeper.Task(ctx, taskID(id))
	if err == nil && task.Exit != nil {
		err = runtime.ErrNotRunning
	}
	return c, translate(err)
}

// processes finds a container's processes where there is no cgroup to ask.
func (c *container) processes() []int {
	namespace, err := os.Stat(fmt.Sprintf("/proc/%d/ns/mnt", c.pid))
	if own, ownErr := os.Stat("/proc/self/ns/mnt"); err != nil || ownErr != nil || os.SameFile(own, namespace) {
		return nil
	}
	return keeper.ProcessesIn(namespace)
}

// Stats implements runtime.Runtime.
func (d *Driver) Stats(ctx context.Context, id runtime.ContainerID) (runtime.Stats, error) {
	c, err := d.running(ctx, id)
	if err != nil {
		return runtime.Stats{}, err
	}
	stats := runtime.Stats{At: time.Now()}
	if !c.cgroup.Has(cgroup.Accounting) || !c.cgroup.Has(cgroup.Memory) {
		stats.CPU, stats.MemoryBytes = sumUsage(c.processes())
	}
	if c.cgroup.Has(cgroup.Accounting) {
		stats.CPU, err = c.cgroup.CPUTime()
	}
	if c.cgroup.Has(cgroup.Memory) && err == nil {
		stats.MemoryBytes, err = c.cgroup.WorkingSet()
	}
	return stats, err
}

// sumUsage adds up the time of processes and of the children that they have
// reaped, and their resident memory.
func sumUsage(pids []int) (cpu time.Duration, memory int64) {
	const (
		firstTime, lastTime, residentPages = 11, 14, 21 // in confine.StatFields
		tick                               = 10 * time.Millisecond
	)
	for _, pid := range pids {
		fields := confine.StatFields(pid)
		if len(fields) <= residentPages {
			continue
		}
		for _, field := range fields[firstTime : lastTime+1] {
			ticks, _ := strconv.ParseInt(field, 10, 64)
			cpu += time.Duration(ticks) * tick
		}
		pages, _ := strconv.ParseInt(fields[residentPages], 10, 64)
		memory += pages * int64(os.Getpagesize())
	}
	return cpu, memory
}

// Throttle implements runtime.Runtime.
func (d *Driver) Throttle(ctx context.Context, id runtime.ContainerID, milliCPU int64) error {
	c, err := d.running(ctx, id)
	switch {
	case err != nil:
		return err
	case !c.cgroup.Has(cgroup.CPU) && milliCPU == 0:
		return nil
	case !c.cgroup.Has(cgroup.CPU):
		return errors.New(noController("cannot throttle", cgroup.CPU))
	case milliCPU == 0, c.MilliCPULimit > 0 && milliCPU > c.MilliCPULimit:
		milliCPU = c.MilliCPULimit
	}
	return c.cgroup.SetCPULimit(milliCPU)
}

// Freeze implements runtime.Runtime.
func (d *Driver) Freeze(ctx context.Context, id runtime.ContainerID, frozen bool) error {
	c, err := d.running(ctx, id)
	if err != nil {
		return err
	}
	return c.setFrozen(frozen)
}

func (c *container) setFrozen(frozen bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if frozen == (c.thawed != nil) {
		return nil
	}
	switch {
	case c.cgroup.Has(cgroup.Freezer):
		if err := c.cgroup.Freeze(frozen); err != nil {
			return err
		}
	case frozen:
		keeper.SignalAll(c.processes, unix.SIGSTOP)
	default:
		for _, pid := range c.processes() {
			_ = unix.Kill(pid, unix.SIGCONT)
		}
	}
	if frozen {
		c.thawed = make(chan struct{})
	} else {
		close(c.thawed)
		c.thawed = nil
	}
	return nil
}

// adoptFreeze notices that an earlier server froze the container.
func (c *container) adoptFreeze() {
	fields := confine.StatFields(c.pid)
	frozenBySignal := !c.cgroup.Has(cgroup.Freezer) && len(fields) > 0 && fields[0] == "T"
	if c.cgroup.Frozen() || frozenBySignal {
		c.thawed = make(chan struct{})
	}
}

// awaitThaw makes an exec in a frozen container hang like the rest of it,
// without piling up processes that could not be killed.
func (c *container) awaitThaw(ctx context.Context) error {
	c.mu.Lock()
	thawed := c.thawed
	c.mu.Unlock()
	if thawed != nil {
		select {
		case <-thawed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
