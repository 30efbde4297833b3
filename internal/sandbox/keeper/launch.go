package keeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/cgroup"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
)

// Config describes a keeper to launch.
type Config struct {
	DataDir string
	// ServerArgs are the arguments with which this binary is the server.
	ServerArgs []string
	// Stdout and Stderr, which may be nil, are the keeper's and the server's.
	Stdout, Stderr *os.File
	// DieWithLauncher ends the cluster at once when the launching process ends.
	DieWithLauncher bool
	// Throwaway, with DieWithLauncher, then also deletes DataDir.
	Throwaway bool
	// HandoverLimit is how long a handover may take; DefaultHandoverLimit if zero.
	HandoverLimit time.Duration
}

// ExitError means that the server ended the cluster with a code other than 0.
type ExitError struct{ Code int }

func (e *ExitError) Error() string { return fmt.Sprintf("the server exited with status %d", e.Code) }

// Process is a keeper that this process launched.
type Process struct {
	PID int

	process *os.Process
	ready   chan struct{}
	ended   chan struct{}
	err     error // set before ended is closed
}

// Launch starts a keeper, in a session of its own, and the keeper starts the server.
func Launch(ctx context.Context, config Config) (*Process, error) {
	if err := os.MkdirAll(config.DataDir, 0o700); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	dataDir, err := filepath.Abs(config.DataDir)
	if err != nil {
		return nil, err
	}
	lock, err := lockDataDir(ctx, dataDir)
	if err != nil {
		return nil, err
	}
	defer lock.Close()

	input := settings{
		DataDir:         dataDir,
		ServerArgs:      config.ServerArgs,
		DieWithLauncher: config.DieWithLauncher,
		Throwaway:       config.Throwaway,
		HandoverLimit:   cmp.Or(config.HandoverLimit, DefaultHandoverLimit),
		Rootless:        os.Geteuid() != 0,
		Cgroup:          cgroup.Plan(cgroupName(dataDir)),
	}
	control, childEnd, err := wire.Pair()
	if err != nil {
		return nil, err
	}
	childFile := os.NewFile(uintptr(childEnd), "control")
	cmd := &exec.Cmd{
		Args:        []string{keeperName, dataDir},
		Env:         os.Environ(),
		ExtraFiles:  []*os.File{childFile, lock},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID},
	}
	if config.Stdout != nil {
		cmd.Stdout = config.Stdout
	}
	if config.Stderr != nil {
		cmd.Stderr = config.Stderr
	}
	err = startAsRoot(cmd)
	childFile.Close()
	if err != nil {
		control.Close()
		return nil, err
	}
	p := &Process{PID: cmd.Process.Pid, process: cmd.Process, ready: make(chan struct{}), ended: make(chan struct{})}
	// Until its first report the keeper would not see a signal.
	var first wire.Report
	if err = control.Send(input); err == nil {
		_, err = control.Receive(&first)
	}
	if err == nil && first.Error != "" {
		err = errors.New(first.Error)
	}
	if err != nil {
		control.Close()
		_ = cmd.Wait()
		return nil, fmt.Errorf("start the keeper: %w", err)
	}
	go p.watch(cmd, control)
	return p, nil
}

func cgroupName(dataDir string) string {
	hash := fnv.New64a()
	hash.Write([]byte(dataDir))
	return fmt.Sprintf("evenkeel-%016x", hash.Sum64())
}

func (p *Process) watch(cmd *exec.Cmd, control wire.Conn) {
	defer close(p.ended)
	defer control.Close()
	for {
		var report wire.Report
		if _, err := control.Receive(&report); err != nil {
			break
		}
		if report.Running {
			close(p.ready)
		} else {
			p.err = errors.New(report.Error)
		}
	}
	err := cmd.Wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		err = &ExitError{exit.ExitCode()}
	} else if err != nil {
		err = fmt.Errorf("the keeper ended: %w", err)
	}
	p.err = cmp.Or(p.err, err)
}

// Ready returns once the server has called Client.Ready. If it exits first,
// the error is an *ExitError, whose code may be 0.
func (p *Process) Ready(ctx context.Context) error {
	select {
	case <-p.ready:
	case <-p.ended:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case <-p.ready:
		return nil
	default:
	}
	return cmp.Or[error](p.err, &ExitError{})
}

// Stop sends the server SIGTERM, once for each call.
func (p *Process) Stop() { _ = p.process.Signal(unix.SIGTERM) }

// Wait returns when the keeper has cleaned up and ended.
func (p *Process) Wait() error {
	<-p.ended
	return p.err
}

// lockDataDir takes the lock that a keeper and its servers hold all their lives.
func lockDataDir(ctx context.Context, dataDir string) (*os.File, error) {
	lock, err := os.OpenFile(filepath.Join(dataDir, "keeper.lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	// A holder that does not answer is just starting or just dying.
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(5 * time.Millisecond) {
		err = unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			return lock, nil
		}
		if !errors.Is(err, unix.EWOULDBLOCK) {
			break
		}
		asking, cancel := context.WithTimeout(ctx, answerLimit)
		_, _, silent := endpoint(dataDir).call(asking, request{Op: opInfo})
		cancel()
		if err = ctx.Err(); err != nil {
			break
		}
		if !errors.Is(silent, ErrNotRunning) || time.Now().After(deadline) {
			err = ErrAlreadyRunning
			break
		}
	}
	lock.Close()
	return nil, fmt.Errorf("%s: %w", dataDir, err)
}

// Clean removes the cgroups and files that a killed keeper left behind.
func Clean(dataDir string) error {
	if _, err := os.Stat(RunDir(dataDir)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	lock, err := lockDataDir(context.Background(), dataDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := removeCgroups(dataDir); err != nil {
		return err
	}
	defer reserveRoomToStart(dataDir)
	return RemoveAll(RunDir(dataDir))
}
