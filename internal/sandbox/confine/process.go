// Package confine gives a process a container's identity and restrictions, and
// holds the helpers that run inside containers of either kind.
//
// Its helpers are entered from init, so its imports must be quick to initialise.
package confine

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// MaskedPaths are hidden from a container that is not privileged.
var MaskedPaths = []string{
	"/proc/acpi", "/proc/asound", "/proc/kcore", "/proc/keys", "/proc/latency_stats", "/proc/sched_debug", "/proc/scsi",
	"/proc/timer_list", "/proc/timer_stats", "/sys/devices/virtual/powercap", "/sys/firmware",
}

// ReadOnlyPaths cannot be changed by a container that is not privileged.
var ReadOnlyPaths = []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"}

// Process is a program, and who it runs as.
type Process struct {
	Argv   []string `json:"argv"`
	Env    []string `json:"env"`
	Dir    string   `json:"dir"`
	UID    uint32   `json:"uid"`
	GID    uint32   `json:"gid"`
	Groups []uint32 `json:"groups"`
	// Capabilities, named as CAP_CHOWN is, bound the process. Only root holds them.
	Capabilities    []string `json:"capabilities"`
	NoNewPrivileges bool     `json:"noNewPrivileges,omitempty"`
	Seccomp         bool     `json:"seccomp,omitempty"`
}

// Getenv returns the value of a variable in Env.
func (p Process) Getenv(name string) (string, bool) {
	for _, entry := range slices.Backward(p.Env) {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value, true
		}
	}
	return "", false
}

// Become restricts the calling thread, which must be locked and inside the
// container, and returns the path of program for it to execute.
func (p Process) Become(program string) (path string, err error) {
	if err := unix.Chdir(p.Dir); err != nil {
		return "", fmt.Errorf("enter the working directory %q: %w", p.Dir, err)
	}
	if err := boundCapabilities(p.Capabilities); err != nil {
		return "", err
	}
	if p.NoNewPrivileges {
		if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
			return "", fmt.Errorf("enforce allowPrivilegeEscalation: false: %w", err)
		}
	}
	if p.Seccomp {
		if err := installSeccomp(p.Capabilities); err != nil {
			return "", fmt.Errorf("enforce the seccomp profile RuntimeDefault: %w", err)
		}
	}
	if err := p.switchUser(); err != nil {
		return "", fmt.Errorf("switch to user %d and group %d: %w", p.UID, p.GID, err)
	}
	search, _ := p.Getenv("PATH")
	if err := os.Setenv("PATH", search); err != nil {
		return "", err
	}
	path, err = exec.LookPath(program)
	if errors.Is(err, exec.ErrDot) {
		err = nil
	}
	return path, err
}

// switchUser makes raw calls, since Go's would change every thread.
func (p Process) switchUser() error {
	_, _, errno := unix.RawSyscall(unix.SYS_SETGROUPS, uintptr(len(p.Groups)),
		uintptr(unsafe.Pointer(unsafe.SliceData(p.Groups))), 0)
	// A user namespace with a single id forbids the call, and has no other group to set.
	if errno != 0 && slices.ContainsFunc(p.Groups, func(gid uint32) bool { return gid != 0 }) {
		return errno
	}
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESGID, uintptr(p.GID), uintptr(p.GID), uintptr(p.GID)); errno != 0 {
		return errno
	}
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, uintptr(p.UID), uintptr(p.UID), uintptr(p.UID)); errno != 0 {
		return errno
	}
	return nil
}

// ExecError words a failed execve for the user.
func ExecError(path string, err error) error {
	if errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("exec %s: %w (the file is there, so its interpreter or loader is missing)", path, err)
	}
	return fmt.Errorf("exec %s: %w", path, err)
}

// OpenAll opens files for a later step, for which their paths will be out of reach.
func OpenAll(paths []string, mode int) ([]int, error) {
	fds := make([]int, len(paths))
	for i, path := range paths {
		var err error
		if fds[i], err = unix.Open(path, mode|unix.O_CLOEXEC, 0); err != nil {
			return nil, &os.PathError{Op: "open", Path: path, Err: err}
		}
	}
	return fds, nil
}

// JoinNamespaces moves the calling thread into each namespace.
func JoinNamespaces(namespaces []int) error {
	for _, fd := range namespaces {
		if err := unix.Setns(fd, 0); err != nil {
			return fmt.Errorf("enter the pod's namespaces: %w", err)
		}
	}
	return nil
}

// JoinCgroups moves the calling thread into a cgroup, given its open JoinFiles.
func JoinCgroups(joinFiles []int) error {
	for _, fd := range joinFiles {
		if _, err := unix.Write(fd, []byte("0")); err != nil {
			return fmt.Errorf("enter the container's cgroup: %w", err)
		}
	}
	return nil
}

// PivotRoot makes the mount at dir the root, and lets go of the old one.
func PivotRoot(dir string) error {
	if err := unix.Chdir(dir); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("pivot_root: %w", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("detach the host's root: %w", err)
	}
	return unix.Chdir("/")
}
