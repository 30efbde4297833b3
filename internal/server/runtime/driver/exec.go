package driver

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/confine"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

const (
	// killPatience is how long a cancelled exec waits for its processes to go.
	// They take longer only if they were frozen meanwhile.
	killPatience = 2 * time.Second
	// sizePatience is how long a terminal's first size is waited for, so that the
	// program starts with it.
	sizePatience = 250 * time.Millisecond
	// detachDelay leaves time for the answer to an attached client's last input.
	detachDelay = 250 * time.Millisecond
)

// Exec implements runtime.Runtime.
func (d *Driver) Exec(ctx context.Context, id runtime.ContainerID, spec runtime.ExecSpec) (int, error) {
	c, err := d.container(id)
	if err != nil {
		return 0, err
	}
	if len(spec.Argv) == 0 {
		return 0, &runtime.StartError{Message: "no command specified"}
	}
	if err := c.awaitThaw(ctx); err != nil {
		return 0, err
	}
	input := confine.Exec{PID: c.pid, CgroupFiles: c.cgroup.JoinFiles(), Process: c.Process}
	input.Process.Argv = spec.Argv
	if spec.TTY {
		input.Terminal = firstSize(spec.Resize)
		setDefault(&input.Process, "TERM", "xterm")
	}
	command := keeper.Command{Helper: confine.ExecHelper, Input: encode(input), PIDNamespaceOf: taskID(id)}
	if spec.ID != "" {
		return d.execLasting(ctx, id, command, spec)
	}

	streams, err := connect(spec.Streams, spec.Stdin != nil && !spec.TTY)
	if err != nil {
		return 0, err
	}
	defer streams.finish()
	session, err := d.keeper.Run(ctx, command, streams.theirs)
	streams.closeTheirs()
	if err != nil {
		return 0, translate(err)
	}
	defer session.Close()
	if session.Terminal {
		streams.useInput(session, nil)
		streams.copyOutput(spec.Stdout, session.Input)
	}

	patience, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer context.AfterFunc(ctx, func() {
		session.Cancel()
		time.AfterFunc(killPatience, giveUp)
	})()
	exit, err := session.Next(patience)
	if err != nil || ctx.Err() != nil {
		return 0, cmp.Or(ctx.Err(), translate(err))
	}
	return exit.Code, nil
}

func firstSize(resize <-chan runtime.TerminalSize) *unix.Winsize {
	var size runtime.TerminalSize
	if resize != nil {
		select {
		case size = <-resize:
		case <-time.After(sizePatience):
		}
	}
	return &unix.Winsize{Row: size.Height, Col: size.Width}
}

// execLasting runs a command as a task, which the keeper holds with its container.
func (d *Driver) execLasting(
	ctx context.Context, id runtime.ContainerID, command keeper.Command, spec runtime.ExecSpec,
) (int, error) {
	task, err := d.keeper.Spawn(ctx, keeper.TaskSpec{
		ID: "exec/" + id.String() + "/" + spec.ID, Owner: taskID(id), Command: command,
	})
	if err != nil {
		return 0, translate(err)
	}
	exit, err := d.keeper.Wait(ctx, task.ID)
	if err != nil {
		return 0, translate(err)
	}
	if spec.Stdout != nil {
		_, err = spec.Stdout.Write(exit.Output)
	}
	return exit.Code, err
}

// Attach implements runtime.Runtime.
func (d *Driver) Attach(ctx context.Context, id runtime.ContainerID, requested runtime.Streams) error {
	c, err := d.running(ctx, id)
	if err != nil {
		return err
	}
	streams, err := connect(requested, false)
	if err != nil {
		return err
	}
	defer streams.finish()
	session, err := d.keeper.Attach(ctx, taskID(id), requested.Stdin != nil, streams.theirs[1], streams.theirs[2])
	streams.closeTheirs()
	if err != nil {
		return translate(err)
	}
	defer session.Close()

	attached, detach := context.WithCancel(ctx)
	defer detach()
	if session.Input != nil {
		streams.useInput(session, func() {
			// With stdinOnce the program has now seen the end of its input, and will finish.
			if !c.StdinOnce || session.Terminal {
				time.AfterFunc(detachDelay, detach)
			}
		})
	}
	_, err = session.Next(attached)
	if attached.Err() != nil {
		return ctx.Err()
	}
	return translate(err)
}
