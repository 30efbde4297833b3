package driver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/cgroup"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/confine"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/mounts"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/signalwatch"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

const containerPrefix = "container/"

func taskID(id runtime.ContainerID) string { return containerPrefix + id.String() }

// containerNote is what a later server needs to know of a container.
type containerNote struct {
	ID            runtime.ContainerID `json:"id"`
	Kind          runtime.Kind        `json:"kind"`
	Labels        map[string]string   `json:"labels,omitempty"`
	Warnings      []string            `json:"warnings,omitempty"`
	Process       confine.Process     `json:"process"`
	MilliCPULimit int64               `json:"milliCPULimit,omitempty"`
	StdinOnce     bool                `json:"stdinOnce,omitempty"`
}

type container struct {
	containerNote
	pid       int
	startedAt time.Time
	cgroup    cgroup.Group
	watch     atomic.Pointer[signalwatch.Watch]

	mu sync.Mutex
	// thawed is nil unless the container is frozen.
	thawed chan struct{}
}

func (c *container) state(exit *keeper.Exit) runtime.Container {
	state := runtime.Container{ID: c.ID, Labels: c.Labels, StartedAt: c.startedAt, Warnings: c.Warnings}
	if exit != nil {
		state.Exit = &runtime.Exit{
			Code: exit.Code, FinishedAt: exit.At, OOMKilled: exit.Code != 0 && c.cgroup.OOMKilled(),
		}
	}
	return state
}

func (d *Driver) container(id runtime.ContainerID) (*container, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if c, ok := d.containers[id]; ok {
		return c, nil
	}
	return nil, fmt.Errorf("container %s: %w", id.Name, runtime.ErrNotFound)
}

func (d *Driver) containersOf(podUID string) []*container {
	d.mu.Lock()
	defer d.mu.Unlock()
	var found []*container
	for id, c := range d.containers {
		if id.PodUID == podUID {
			found = append(found, c)
		}
	}
	return found
}

// translate turns the keeper's errors into the runtime's.
func translate(err error) error {
	if spawn, ok := errors.AsType[*keeper.SpawnError](err); ok {
		return &runtime.StartError{Message: spawn.Message}
	}
	switch {
	case errors.Is(err, keeper.ErrNoTask):
		return fmt.Errorf("container: %w", runtime.ErrNotFound)
	case errors.Is(err, keeper.ErrTaskEnded):
		return runtime.ErrNotRunning
	}
	return err
}

// Start implements runtime.Runtime.
func (d *Driver) Start(ctx context.Context, spec runtime.ContainerSpec) (runtime.Container, error) {
	if err := checkNames(spec.ID.PodUID, spec.ID.Name); err != nil {
		return runtime.Container{}, err
	}
	defer d.lockPod(spec.ID.PodUID)()
	if c, err := d.container(spec.ID); err == nil {
		task, err := d.keeper.Task(ctx, taskID(spec.ID))
		return c.state(task.Exit), translate(err)
	}
	s, err := d.sandbox(spec.ID.PodUID)
	if err != nil {
		return runtime.Container{}, err
	}
	// Giving up half way would leave a container that nobody knows of.
	ctx = context.WithoutCancel(ctx)
	if _, err := os.Stat(d.containerDir(spec.ID)); err == nil {
		if err := d.removeFiles(ctx, spec.ID); err != nil {
			return runtime.Container{}, err
		}
	}
	c, err := d.launch(ctx, s, spec)
	if err != nil {
		if err := d.removeFiles(ctx, spec.ID); err != nil && d.config.Logger != nil {
			d.config.Logger.Warn("cleaning up after a failed start", "container", spec.ID.String(), "error", err)
		}
		return runtime.Container{}, &runtime.StartError{Message: err.Error()}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.containers[spec.ID] = c
	return c.state(nil), nil
}

func (d *Driver) launch(ctx context.Context, s *sandbox, spec runtime.ContainerSpec) (*container, error) {
	backend, ok := d.config.Backends[spec.Kind]
	if !ok {
		return nil, fmt.Errorf("this cluster has no %q runtime", spec.Kind)
	}
	endTurn := d.turns.take()
	defer endTurn()
	c := &container{cgroup: d.cgroupOf(spec.ID), containerNote: containerNote{
		ID:            spec.ID,
		Kind:          spec.Kind,
		Labels:        spec.Labels,
		MilliCPULimit: spec.Resources.MilliCPULimit,
		StdinOnce:     spec.StdinOnce,
	}}
	plan := Plan{
		Spec: spec, Dir: d.containerDir(spec.ID), Hostname: s.Hostname, Namespaces: s.namespaces,
		Cgroup: c.cgroup, Rootless: d.info.Rootless, SharedMemory: d.sharedMemoryDir(s.PodUID),
	}
	err := os.MkdirAll(plan.Dir, 0o700)
	if err != nil {
		return nil, err
	}
	if plan.Mounts, err = finalMounts(spec.Mounts, d.podDir(s.PodUID), plan.Dir); err != nil {
		return nil, err
	}
	if c.Warnings, err = applyLimits(c.cgroup, spec.Resources); err != nil {
		return nil, err
	}
	var pause keeper.Task
	if s.SharePID {
		if pause, err = d.sharedPIDNamespace(ctx, s); err != nil {
			return nil, fmt.Errorf("create the pod's PID namespace: %w", err)
		}
		plan.Namespaces.PID = fmt.Sprintf("/proc/%d/ns/pid", pause.PID)
	}

	hideSharedMemory, err := d.showSharedMemory(s)
	if err != nil {
		return nil, err
	}
	defer hideSharedMemory()
	launch, err := backend.Prepare(plan)
	if err != nil {
		return nil, err
	}
	if launch.Hold != nil {
		defer launch.Hold.Close()
		if _, err := d.keeper.Hold(ctx, taskID(spec.ID), nil, launch.Hold); err != nil {
			return nil, err
		}
	}
	c.Process, c.Warnings = launch.Process, append(c.Warnings, launch.Warnings...)
	task, err := d.keeper.Spawn(ctx, keeper.TaskSpec{
		ID: taskID(spec.ID), Command: launch.command(plan, pause.ID), LogDir: d.logDir(spec.ID),
		Stdin: spec.Stdin, StdinOnce: spec.StdinOnce, Sweep: s.SharePID, Note: encode(c.containerNote),
		ExitFile: spec.ExitFile,
	})
	if err != nil {
		return nil, launch.explain(err, c.cgroup.OOMKilled())
	}
	if launch.Root != "" {
		_ = unix.Unmount(launch.Root, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) // or else it goes with the container
	}
	c.pid, c.startedAt = task.PID, task.StartedAt
	return c, nil
}

// command starts in the PID namespace of the task pauseID, unless that is empty.
func (l Launch) command(plan Plan, pauseID string) keeper.Command {
	if l.Helper == "" {
		command := keeper.Command{Launcher: l.Command, Dir: plan.Dir, PIDFile: PIDFile}
		if plan.Spec.TTY {
			command.ConsoleSocket = ConsoleSocket
		}
		return command
	}
	command := keeper.Command{Helper: l.Helper, Input: l.Input, Unshare: unix.CLONE_NEWNS, PIDNamespaceOf: pauseID}
	if pauseID == "" {
		command.Unshare |= unix.CLONE_NEWPID
	}
	return command
}

func (l Launch) explain(err error, oomKilled bool) error {
	if oomKilled {
		return errors.New("the container ran out of memory before its program started; raise resources.limits.memory")
	}
	if spawn, ok := errors.AsType[*keeper.SpawnError](err); ok && l.Explain != nil {
		return errors.New(l.Explain(spawn.Message))
	}
	return err
}

// Containers implements runtime.Runtime.
func (d *Driver) Containers(ctx context.Context) ([]runtime.Container, error) {
	tasks, err := d.keeper.Tasks(ctx)
	if err != nil {
		return nil, err
	}
	known := map[string]*container{}
	d.mu.Lock()
	for id, c := range d.containers {
		known[taskID(id)] = c
	}
	d.mu.Unlock()
	var list []runtime.Container
	for _, task := range tasks {
		if c, ok := known[task.ID]; ok {
			list = append(list, c.state(task.Exit))
		}
	}
	return list, nil
}

// Wait implements runtime.Runtime.
func (d *Driver) Wait(ctx context.Context, id runtime.ContainerID) (runtime.Exit, error) {
	c, err := d.container(id)
	if err != nil {
		return runtime.Exit{}, err
	}
	exit, err := d.keeper.Wait(ctx, taskID(id))
	if err != nil {
		return runtime.Exit{}, translate(err)
	}
	ended := *c.state(&exit).Exit
	c.noteKilledChild(&ended)
	return ended, nil
}

// Remove implements runtime.Runtime.
func (d *Driver) Remove(ctx context.Context, id runtime.ContainerID) error {
	if err := checkNames(id.PodUID, id.Name); err != nil {
		return err
	}
	defer d.lockPod(id.PodUID)()
	if c, err := d.container(id); err == nil {
		if err := d.forget(ctx, c); err != nil {
			return err
		}
	}
	return d.removeFiles(ctx, id)
}

// forget ends a container and drops its record.
func (d *Driver) forget(ctx context.Context, c *container) error {
	if err := d.kill(ctx, c); err != nil && !errors.Is(err, runtime.ErrNotFound) {
		return err
	}
	if err := d.keeper.Remove(ctx, taskID(c.ID)); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.containers, c.ID)
	return nil
}

// removeFiles deletes the container's directory last: while that is there, a
// later server knows that there is something to remove.
func (d *Driver) removeFiles(ctx context.Context, id runtime.ContainerID) error {
	if err := errors.Join(d.releaseResources(ctx, id.String()), os.RemoveAll(d.logDir(id))); err != nil {
		return err
	}
	return mounts.RemoveAll(d.containerDir(id))
}

// releaseResources gives up what a container has outside the data directory.
func (d *Driver) releaseResources(ctx context.Context, name string) error {
	return errors.Join(d.keeper.Drop(ctx, containerPrefix+name), d.info.Cgroup.Child(name).Remove())
}
