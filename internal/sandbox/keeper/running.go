package keeper

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
)

// Running is a keeper that some other process may have launched.
type Running struct {
	KeeperPID int
	// ServerPID is 0 between one server and the next.
	ServerPID int

	endpoint endpoint
	pidfd    *os.File // closed when it is collected
}

// answerLimit is how long a keeper may take over a request that involves no work.
const answerLimit = 10 * time.Second

// Find returns the keeper of a data directory, or ErrNotRunning, or ErrNotAnswering.
// It resumes a keeper that has been stopped, as by SIGSTOP.
func Find(dataDir string) (*Running, error) {
	r, conn, err := locate(dataDir)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	r.signal(unix.SIGCONT)

	ctx, cancel := context.WithTimeout(context.Background(), answerLimit)
	defer cancel()
	_, fds, err := receive(ctx, conn)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("%w (process %d); `evenkeel down` kills it and its pods", ErrNotAnswering, r.KeeperPID)
	}
	if err != nil {
		return nil, err
	}
	defer wire.Close(fds...)
	if len(fds) == 1 {
		r.ServerPID = pidOf(fds[0])
	}
	return r, nil
}

// locate finds the keeper's process without its help, and asks it for the server's on conn.
func locate(dataDir string) (r *Running, conn wire.Conn, err error) {
	r = &Running{endpoint: endpoint(dataDir)}
	if conn, err = r.endpoint.open(request{Op: opServer}); err != nil {
		return nil, conn, err
	}
	var pidfd int
	if r.KeeperPID, err = conn.PeerPID(); err == nil {
		pidfd, err = unix.PidfdOpen(r.KeeperPID, 0)
	}
	if err != nil {
		conn.Close()
		if errors.Is(err, unix.ESRCH) {
			return nil, conn, ErrNotRunning
		}
		return nil, conn, fmt.Errorf("the keeper of %s runs where this process cannot see it: %w", dataDir, err)
	}
	r.pidfd = wire.Pollable(pidfd)
	return r, conn, nil
}

// Kill ends the keeper of a data directory, and with it every server and container, and clears what they leave.
func Kill(dataDir string) error {
	r, conn, err := locate(dataDir)
	if errors.Is(err, ErrNotRunning) {
		return Clean(dataDir)
	}
	if err != nil {
		return err
	}
	conn.Close()
	r.signal(unix.SIGKILL)
	ctx, cancel := context.WithTimeout(context.Background(), answerLimit)
	defer cancel()
	if err := r.Wait(ctx); err != nil {
		return fmt.Errorf("the keeper (process %d) outlives SIGKILL; a process is frozen or waits for a disk: %w",
			r.KeeperPID, err)
	}
	return Clean(dataDir)
}

// pidOf returns the number, in the caller's namespace, of the process behind a pidfd.
func pidOf(pidfd int) int {
	info, _ := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(pidfd))
	_, text, _ := strings.Cut(string(info), "\nPid:\t")
	text, _, _ = strings.Cut(text, "\n")
	pid, _ := strconv.Atoi(text)
	return max(pid, 0)
}

// Stop sends the server SIGTERM, once for each call.
func (r *Running) Stop() { r.signal(unix.SIGTERM) }

// signal does nothing if the keeper has ended.
func (r *Running) signal(signal unix.Signal) {
	_ = wire.WithDescriptor(r.pidfd, func(fd int) error { return unix.PidfdSendSignal(fd, signal, nil, 0) })
}

// Wait returns when the keeper and all its processes have ended.
func (r *Running) Wait(ctx context.Context) error {
	raw, err := r.pidfd.SyscallConn()
	if err != nil {
		return err
	}
	_ = r.pidfd.SetReadDeadline(time.Time{})
	defer context.AfterFunc(ctx, func() { _ = r.pidfd.SetReadDeadline(time.Unix(1, 0)) })()
	err = raw.Read(func(fd uintptr) bool {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		return ready > 0
	})
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// binaryPrefix begins the names under which the keeper holds servers' binaries.
const binaryPrefix = "binary/"

// Restart starts a server from executable and sends the old one SIGUSR1, on
// which that must hand over, drain and exit. It returns when the new one is ready.
//
// The keeper gets the open file and not its name. The next upgrade puts another
// binary under that name, and if that one fails, the keeper must go back to this one.
func (r *Running) Restart(ctx context.Context, executable string) error {
	binary, err := unix.Open(executable, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return &os.PathError{Op: "open", Path: executable, Err: err}
	}
	defer wire.Close(binary)
	earlier, _, err := r.endpoint.call(ctx, request{Op: opHeld})
	if err != nil {
		return err
	}
	name := binaryPrefix + strconv.FormatInt(time.Now().UnixNano(), 10)
	held, _, err := r.endpoint.call(ctx, request{Op: opHold, Name: name}, binary)
	if err != nil {
		return err
	}
	if len(held.Held) != 1 || len(held.Held[0].Paths) != 1 {
		return fmt.Errorf("give the keeper %s: %w", executable, unix.EMFILE)
	}
	if _, _, err := r.endpoint.call(ctx, request{Op: opRestart, Name: held.Held[0].Paths[0]}); err != nil {
		return err
	}
	for _, entry := range earlier.Held {
		if strings.HasPrefix(entry.Name, binaryPrefix) {
			_, _, _ = r.endpoint.call(ctx, request{Op: opDrop, Name: entry.Name}) // or else the next restart drops it
		}
	}
	return nil
}
