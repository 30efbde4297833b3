package confine

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
)

// ExecHelper runs a command in a container. It is started in the container's
// PID namespace and stays there as the command's parent and subreaper, because
// only then can it reap all that the command leaves: PID 1 may never do so.
const ExecHelper = "evenkeel-exec"

// Exec is ExecHelper's input.
type Exec struct {
	// PID is the container's main process.
	PID         int      `json:"pid"`
	CgroupFiles []string `json:"cgroupFiles,omitempty"`
	Process     Process  `json:"process"`
	// Terminal is the size of the terminal to make, or nil for none.
	Terminal *unix.Winsize `json:"terminal,omitempty"`
}

func init() {
	wire.Helper(ExecHelper, superviseExec)
	wire.Helper(PauseHelper, pause)
}

func superviseExec(keeper wire.Conn, input Exec) (int, error) {
	// Catching every signal lets the helper survive a `kill -TERM -1` in the container.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals)
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return 2, err
	}
	var pid int
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked: this thread alone enters the container
		var err error
		pid, err = input.start(keeper)
		started <- err
	}()
	if err := <-started; err != nil {
		return 2, err
	}
	_ = keeper.Send(wire.Report{Running: true}) // a failure is a cancellation, seen below

	cancelled := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, keeper)
		close(cancelled)
	}()
	for {
		select {
		case <-signals:
			if status, ended := reapEnded(pid); ended {
				return wire.ExitCode(status), nil
			}
		case <-cancelled:
			killDescendants(pid)
			return 128 + int(unix.SIGKILL), nil
		}
	}
}

func (e Exec) start(keeper wire.Conn) (int, error) {
	var paths []string
	for _, kind := range []string{"net", "ipc", "uts", "cgroup", "mnt"} {
		path := fmt.Sprintf("/proc/%d/ns/%s", e.PID, kind)
		// Without root, joining a host namespace fails even for a process that is already in it.
		own, _ := os.Readlink("/proc/self/ns/" + kind)
		if theirs, _ := os.Readlink(path); kind == "mnt" || theirs != own {
			paths = append(paths, path)
		}
	}
	namespaces, err := OpenAll(paths, unix.O_RDONLY)
	if err != nil {
		return 0, fmt.Errorf("the container has ended: %w", err)
	}
	cgroups, err := OpenAll(e.CgroupFiles, unix.O_WRONLY)
	if err == nil {
		err = errors.Join(JoinCgroups(cgroups), unix.Unshare(unix.CLONE_FS))
	}
	if err == nil {
		err = JoinNamespaces(namespaces)
	}
	if err != nil {
		return 0, err
	}
	attr := &syscall.ProcAttr{Env: e.Process.Env, Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Setsid: true}}
	if e.Terminal != nil {
		terminal, err := OpenTerminal(keeper, e.Process.UID, *e.Terminal)
		if err != nil {
			return 0, err
		}
		defer wire.Close(terminal)
		attr.Files, attr.Sys.Setctty = []uintptr{uintptr(terminal), uintptr(terminal), uintptr(terminal)}, true
	}
	path, err := e.Process.Become(e.Process.Argv[0])
	if err != nil {
		return 0, err
	}
	pid, err := syscall.ForkExec(path, e.Process.Argv, attr)
	if err != nil {
		return 0, ExecError(path, err)
	}
	return pid, nil
}

// reapEnded reaps every child that has ended, and reports on one of them.
func reapEnded(watched int) (status unix.WaitStatus, ended bool) {
	for {
		var other unix.WaitStatus
		pid, _ := unix.Wait4(-1, &other, unix.WNOHANG|unix.WALL, nil)
		if pid <= 0 {
			return status, ended
		} else if pid == watched {
			status, ended = other, true
		}
	}
}

// killDescendants kills and reaps one generation after another, as each is
// handed to this process by its parents' death.
func killDescendants(leader int) {
	_ = unix.Kill(-leader, unix.SIGKILL)
	for {
		killChildren()
		if _, err := unix.Wait4(-1, nil, unix.WALL, nil); errors.Is(err, unix.ECHILD) {
			return
		}
		reapEnded(0)
	}
}

// killChildren works through /proc, whose numbers are the keeper's and mean
// nothing to kill in this namespace.
func killChildren() {
	self, _ := os.Readlink("/proc/self")
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if fields := StatFields(pid); len(fields) < 2 || fields[1] != self {
			continue
		}
		if process, err := unix.Open("/proc/"+entry.Name(), unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
			_ = unix.PidfdSendSignal(process, unix.SIGKILL, nil, 0)
			wire.Close(process)
		}
	}
}

// StatFields returns the fields of /proc/PID/stat from the state on, or none.
func StatFields(pid int) []string {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	text := string(stat)
	return strings.Fields(text[strings.LastIndexByte(text, ')')+1:])
}
