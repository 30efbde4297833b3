package keeper

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
)

// launchTimeout is how long a helper or launcher may take to start its program.
const launchTimeout = 2 * time.Minute

// spawned is a process whose program has started.
type spawned struct {
	*child
	// terminal is the master side of the process's terminal, or nil.
	terminal *os.File
	// control stays open to a helper that supervises its program.
	control wire.Conn
	// mountNamespace is open, so that its number is not reused, or nil.
	mountNamespace *os.File
}

func (s *spawned) close() { wire.CloseFiles(s.control.File, s.terminal, s.mountNamespace) }

func openNamespace(pid int, kind string) (*os.File, error) {
	return os.Open(fmt.Sprintf("/proc/%d/ns/%s", pid, kind))
}

// fork starts a process, in the PID namespace of another task if the command says so.
func (t *taskTable) fork(c Command, path string, args, env []string, fds ...int) (*child, error) {
	attr := &syscall.ProcAttr{Dir: c.Dir, Env: env, Sys: &syscall.SysProcAttr{Setsid: true, Cloneflags: c.Unshare}}
	for _, fd := range fds {
		attr.Files = append(attr.Files, uintptr(fd))
	}
	if c.PIDNamespaceOf == "" {
		return t.reaper.start(path, args, attr)
	}
	host, err := t.get(c.PIDNamespaceOf)
	if err != nil {
		return nil, err
	}
	var namespace *os.File
	if !t.reaper.whileAlive(host.child, func() { namespace, err = openNamespace(host.pid, "pid") }) || err != nil {
		return nil, ErrTaskEnded
	}
	defer namespace.Close()

	var started *child
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the changed thread is discarded
		err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWPID)
		if err == nil {
			started, err = t.reaper.start(path, args, attr)
		}
		done <- err
	}()
	if err = <-done; errors.Is(err, unix.ENOMEM) { // the namespace has lost its PID 1
		err = ErrTaskEnded
	}
	return started, err
}

// startHelper starts a helper and waits for it to start its program.
func (t *taskTable) startHelper(c Command, stdio [3]int) (*spawned, error) {
	control, childEnd, err := wire.Pair()
	if err != nil {
		return nil, err
	}
	// One processor spares a helper threads that it has no use for.
	process, err := t.fork(c, wire.Self, []string{c.Helper},
		[]string{"GOMAXPROCS=1"}, stdio[0], stdio[1], stdio[2], childEnd)
	wire.Close(childEnd)
	if err != nil {
		control.Close()
		return nil, err
	}
	s := &spawned{child: process, control: control}
	if c.Unshare&unix.CLONE_NEWNS != 0 {
		s.mountNamespace, _ = openNamespace(s.pid, "mnt")
	}
	if err := s.handshake(c.Input); err != nil {
		_ = t.reaper.signal(process, unix.SIGKILL)
		<-process.ended
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *spawned) handshake(input json.RawMessage) error {
	_ = s.control.SetDeadline(time.Now().Add(launchTimeout))
	if err := s.control.Send(input); err != nil {
		return err
	}
	for {
		var report wire.Report
		fds, err := s.control.Receive(&report)
		if len(fds) > 0 {
			s.terminal = wire.Pollable(fds[0])
		}
		switch {
		case errors.Is(err, io.EOF):
			s.control.Close()
			return nil
		case err != nil:
			return err
		case report.Error != "":
			return &SpawnError{report.Error}
		case report.Running:
			return nil
		}
	}
}

// startLauncher runs a launcher and adopts the process that it leaves.
func (t *taskTable) startLauncher(c Command, stdio [3]int, stderr *os.File) (*spawned, error) {
	s := &spawned{}
	terminal := func() (*os.File, error) { return nil, nil }
	if c.ConsoleSocket != "" {
		listener, err := wire.Listen(filepath.Join(c.Dir, c.ConsoleSocket))
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		terminal = func() (*os.File, error) {
			_ = listener.SetDeadline(time.Now().Add(launchTimeout))
			conn, err := listener.Accept()
			if err != nil {
				return nil, err
			}
			defer conn.Close()
			_, fds, err := conn.ReadWithDescriptors(make([]byte, unix.PathMax))
			if len(fds) != 1 {
				wire.Close(fds...)
				return nil, errors.Join(errors.New("the launcher sent no terminal"), err)
			}
			return wire.Pollable(fds[0]), nil
		}
	}

	defer t.reaper.expectAdoption()()
	// runc is a Go program that lives for milliseconds, and gains nothing from more threads or a collector.
	env := []string{"PATH=" + os.Getenv("PATH"), "GOMAXPROCS=1", "GOGC=off"}
	launcher, err := t.fork(c, c.Launcher[0], c.Launcher, env, stdio[:]...)
	if err != nil {
		return nil, err
	}
	overdue := time.AfterFunc(launchTimeout, func() { _ = t.reaper.signal(launcher, unix.SIGKILL) })
	<-launcher.ended
	overdue.Stop()
	if code := launcher.exit().Code; code != 0 {
		return nil, launcherError(c.Launcher[0], code, stderr)
	}
	text, err := os.ReadFile(filepath.Join(c.Dir, c.PIDFile))
	if err != nil {
		return nil, err
	}
	pid, err := strconv.Atoi(string(bytes.TrimSpace(text)))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", c.PIDFile, err)
	}
	if s.child, err = t.reaper.adopt(pid); err != nil {
		return nil, err
	}
	if s.terminal, err = terminal(); err != nil {
		_ = t.reaper.signal(s.child, unix.SIGKILL)
		return nil, err
	}
	s.mountNamespace, _ = openNamespace(pid, "mnt")
	return s, nil
}

func launcherError(program string, code int, stderr *os.File) error {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	var said capture
	_ = wire.Pump(ended, &said, stderr)
	if message := bytes.TrimSpace(said.bytes()); len(message) > 0 {
		return &SpawnError{string(message)}
	}
	return &SpawnError{fmt.Sprintf("%s exited with status %d", filepath.Base(program), code)}
}
