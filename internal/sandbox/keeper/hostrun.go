package keeper

import (
	"context"
	"errors"
	"os"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// RunOnHost runs a program in the host's network, and returns its exit code. command[0] is its path. The program
// is killed when ctx ends. The error is errors.ErrUnsupported if the keeper is too old for this.
func (c *Client) RunOnHost(ctx context.Context, command []string, stdin, stdout, stderr *os.File) (int, error) {
	defer runtime.KeepAlive([]*os.File{stdin, stdout, stderr})
	answer, _, err := c.call(ctx, request{Op: opRunOnHost, Command: command},
		int(stdin.Fd()), int(stdout.Fd()), int(stderr.Fd()))
	if err != nil && strings.Contains(err.Error(), unknownOperation) {
		return 0, errors.ErrUnsupported
	}
	if err != nil {
		return 0, err
	}
	return answer.Exit.Code, nil
}

func (k *keeper) runOnHost(ctx context.Context, x *exchange) error {
	if len(x.Command) == 0 || len(x.received) != 3 {
		return errors.New("a program on the host needs a command and three streams")
	}
	program, err := k.reaper.start(x.Command[0], x.Command, &syscall.ProcAttr{
		Env:   os.Environ(),
		Files: []uintptr{uintptr(x.received[0]), uintptr(x.received[1]), uintptr(x.received[2])},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		return err
	}
	select {
	case <-program.ended:
	case <-ctx.Done():
		k.reaper.whileAlive(program, func() { _ = unix.Kill(-program.pid, unix.SIGKILL) })
		<-program.ended
	}
	x.Exit = new(program.exit())
	return nil
}
