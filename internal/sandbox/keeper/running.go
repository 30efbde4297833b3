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

// Find returns the keeper of a data directory, or ErrNotRunning.
func Find(dataDir string) (*Running, error) {
	r := &Running{endpoint: endpoint(dataDir)}
	conn, err := r.endpoint.open(request{Op: opServer})
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if r.KeeperPID, err = conn.PeerPID(); err != nil {
		return nil, err
	}
	pidfd, err := unix.PidfdOpen(r.KeeperPID, 0)
	if errors.Is(err, unix.ESRCH) {
		return nil, ErrNotRunning
	} else if err != nil {
		return nil, fmt.Errorf("the keeper of %s runs where this process cannot see it: %w", dataDir, err)
	}
	r.pidfd = wire.Pollable(pidfd)

	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	_, fds, err := receive(ctx, conn)
	if err != nil {
		return nil, err
	}
	defer wire.Close(fds...)
	if len(fds) == 1 {
		r.ServerPID = pidOf(fds[0])
	}
	return r, nil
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
func (r *Running) Stop() {
	_ = wire.WithDescriptor(r.pidfd, func(fd int) error { return unix.PidfdSendSignal(fd, unix.SIGTERM, nil, 0) })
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

// Restart starts a server from executable and sends the old one SIGUSR1, on
// which that must hand over, drain and exit. It returns when the new one is ready.
func (r *Running) Restart(ctx context.Context, executable string) error {
	_, _, err := r.endpoint.call(ctx, request{Op: opRestart, Name: executable})
	return err
}
