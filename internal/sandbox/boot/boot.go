// Package boot is the first process of a `process` container: it builds the
// root file system, gives up its privileges and becomes the program.
//
// It is entered from init, so its imports must be quick to initialise.
package boot

import (
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/cgroup"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/confine"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
)

// Helper is the name under which the keeper starts this package.
const Helper = "evenkeel-init"

// Input describes the container.
type Input struct {
	// Dir is an empty directory for the container's own files.
	Dir        string       `json:"dir"`
	Namespaces []string     `json:"namespaces"`
	Cgroup     cgroup.Group `json:"cgroup"`

	// SystemDirs are top-level directories of the host, shown read-only.
	SystemDirs []string `json:"systemDirs"`
	// HostMounts are the host's mount points below those.
	HostMounts []string `json:"hostMounts,omitempty"`
	// Hidden are directories of the host that SystemDirs or Binds would show.
	Hidden []string `json:"hidden,omitempty"`
	// Binds has parents first.
	Binds []Bind `json:"binds"`
	// StateDirs are created empty, for any user to write in.
	StateDirs []string `json:"stateDirs,omitempty"`

	Process confine.Process `json:"process"`
	// Program is what to execute, as a path or a name on PATH.
	Program      string `json:"program"`
	ReadOnlyRoot bool   `json:"readOnlyRoot,omitempty"`
	Privileged   bool   `json:"privileged,omitempty"`
	TTY          bool   `json:"tty,omitempty"`
}

// Bind shows a file or directory of the host in the container.
type Bind struct {
	Source      string `json:"source"`
	Destination string `json:"destination"`
	ReadOnly    bool   `json:"readOnly,omitempty"`
}

func init() {
	wire.Helper(Helper, func(keeper wire.Conn, input Input) (int, error) { return 128, input.boot(keeper) })
}

// boot runs on the main thread, to which Go locks init, and returns only on failure.
func (in Input) boot(keeper wire.Conn) error {
	namespaces, err := confine.OpenAll(in.Namespaces, unix.O_RDONLY)
	if err != nil {
		return err
	}
	cgroups, err := confine.OpenAll(in.Cgroup.JoinFiles(), unix.O_WRONLY)
	if err != nil {
		return err
	}
	if err := confine.JoinNamespaces(namespaces); err != nil {
		return err
	}
	// When the machine runs out of memory, containers should go before the server.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("500"), 0)

	unix.Umask(0)
	if err := in.enterRoot(); err != nil {
		return err
	}
	unix.Umask(0o022)
	if in.TTY {
		if err := takeTerminal(keeper, in.Process.UID); err != nil {
			return err
		}
	}
	// Joined late, so that a tight limit is spent on the program alone.
	if err := confine.JoinCgroups(cgroups); err != nil {
		return err
	}
	if err := unix.Unshare(unix.CLONE_NEWCGROUP); err != nil {
		return fmt.Errorf("create a cgroup namespace: %w", err)
	}
	path, err := in.Process.Become(in.Program)
	if err != nil {
		return err
	}
	return confine.ExecError(path, syscall.Exec(path, in.Process.Argv, in.Process.Env))
}

func takeTerminal(keeper wire.Conn, owner uint32) error {
	terminal, err := confine.OpenTerminal(keeper, owner, unix.Winsize{})
	if err != nil {
		return err
	}
	for fd := range 3 {
		if err := unix.Dup3(terminal, fd, 0); err != nil {
			return err
		}
	}
	return unix.IoctlSetInt(terminal, unix.TIOCSCTTY, 0)
}
