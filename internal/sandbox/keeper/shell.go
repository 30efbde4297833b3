package keeper

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
)

const shellName = "evenkeel-shell"

// ShellCommand is a host program to run in a cluster's network.
type ShellCommand struct {
	Path       string
	Args       []string
	ResolvConf string
}

// StartShell starts a program in the cluster's network, with this process's
// terminal, environment and view of the file system.
func StartShell(ctx context.Context, dataDir string, command ShellCommand) (*os.Process, error) {
	_, namespaces, err := endpoint(dataDir).call(ctx, request{Op: opNamespaces})
	if err != nil {
		return nil, err
	}
	defer wire.Close(namespaces...)
	if len(namespaces) != 2 {
		return nil, unix.EMFILE
	}
	network, user := namespaces[0], namespaces[1]
	if os.Geteuid() == 0 {
		user = -1
	}
	control, childEnd, err := wire.Pair()
	if err != nil {
		return nil, err
	}
	defer control.Close()
	pid, err := forkIntoNamespaces(user, network, childEnd)
	wire.Close(childEnd)
	if err != nil {
		return nil, fmt.Errorf("start a process: %w", err)
	}
	process, err := os.FindProcess(pid)
	if err != nil {
		return nil, err
	}
	var report wire.Report
	if err = control.Send(command); err == nil {
		_, err = control.Receive(&report)
	}
	if errors.Is(err, io.EOF) {
		return process, nil
	}
	_, _ = process.Wait()
	if err == nil {
		return nil, errors.New(report.Error)
	}
	return nil, errors.New("cannot enter the cluster's network; run this as the user who started the cluster")
}

// forkIntoNamespaces starts the shell helper. Only a process with one thread
// can join a user namespace, and os/exec offers no step between fork and exec.
func forkIntoNamespaces(user, network, control int) (int, error) {
	path, err := syscall.BytePtrFromString(wire.Self)
	if err != nil {
		return 0, err
	}
	argv, err := syscall.SlicePtrFromStrings([]string{shellName})
	if err != nil {
		return 0, err
	}
	env, err := syscall.SlicePtrFromStrings(os.Environ())
	if err != nil {
		return 0, err
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	syscall.ForkLock.Lock()
	defer syscall.ForkLock.Unlock()
	var all, previous unix.Sigset_t
	all.Val[0] = ^all.Val[0]
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &all, &previous); err != nil {
		return 0, err
	}
	pid, errno := rawFork(user, network, control, path, &argv[0], &env[0], &previous)
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &previous, nil)
	if errno != 0 {
		return 0, errno
	}
	return int(pid), nil
}

// rawFork's child has no Go runtime, so it must not allocate or grow its stack.
//
//go:nosplit
//go:norace
//go:nocheckptr
func rawFork(
	user, network, control int, path *byte, argv, env **byte, signals *unix.Sigset_t,
) (uintptr, syscall.Errno) {
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if errno != 0 || pid != 0 {
		return pid, errno
	}
	if user >= 0 {
		_, _, errno = syscall.RawSyscall6(unix.SYS_SETNS, uintptr(user), unix.CLONE_NEWUSER, 0, 0, 0, 0)
	}
	if errno == 0 {
		_, _, errno = syscall.RawSyscall6(unix.SYS_SETNS, uintptr(network), unix.CLONE_NEWNET, 0, 0, 0, 0)
	}
	if errno == 0 {
		const target, sigsetSize = 3, 8
		_, _, _ = syscall.RawSyscall6(unix.SYS_DUP3, uintptr(control), target, 0, 0, 0, 0)
		_, _, _ = syscall.RawSyscall6(unix.SYS_FCNTL, target, unix.F_SETFD, 0, 0, 0, 0)
		_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK,
			unix.SIG_SETMASK, uintptr(unsafe.Pointer(signals)), 0, sigsetSize, 0, 0)
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXECVE, uintptr(unsafe.Pointer(path)),
			uintptr(unsafe.Pointer(argv)), uintptr(unsafe.Pointer(env)), 0, 0, 0)
	}
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 2, 0, 0, 0, 0, 0)
	}
}

// enterShell gives the program the cluster's DNS, in mounts of its own.
func enterShell(_ wire.Conn, command ShellCommand) (int, error) {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return 2, fmt.Errorf("create a mount namespace: %w", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return 2, fmt.Errorf("separate the shell's mounts from the host's: %w", err)
	}
	if err := replaceResolvConf(command.ResolvConf); err != nil {
		return 2, fmt.Errorf("point /etc/resolv.conf at the cluster's DNS: %w", err)
	}
	// These daemons would resolve names on the program's behalf, in the host's network.
	for _, socket := range []string{"/run/systemd/resolve/io.systemd.Resolve", "/run/nscd/socket"} {
		_ = unix.Mount(os.DevNull, socket, "", unix.MS_BIND, "")
	}
	err := syscall.Exec(command.Path, command.Args, os.Environ())
	return 2, &os.PathError{Op: "run", Path: command.Path, Err: err}
}

func replaceResolvConf(text string) error {
	file, err := os.CreateTemp("", "evenkeel-resolv")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(text)
	if err := errors.Join(err, file.Chmod(0o644), file.Close()); err != nil {
		return err
	}
	return unix.Mount(file.Name(), "/etc/resolv.conf", "", unix.MS_BIND, "")
}
