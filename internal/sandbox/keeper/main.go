package keeper

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/cgroup"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/mounts"
)

const (
	keeperName = "evenkeel-keeper"
	serverName = "evenkeel-server"
	// dataDirVariable tells the server where its keeper is.
	dataDirVariable = "EVENKEEL_KEEPER"

	keeperLockDescriptor = 4
	serverLockDescriptor = 3
)

func init() {
	wire.Helper(keeperName, run)
	wire.Helper(shellName, enterShell)
	var err error
	switch args := os.Args; {
	case Inside():
		wire.SetProcessName(serverName)
		unix.CloseOnExec(serverLockDescriptor)
		return
	case len(args) > 2 && args[0] == awaitIDsName:
		err = awaitIDs(args[1], args[2:])
	case len(args) == 2 && args[0] == removeName:
		err = os.RemoveAll(args[1])
	default:
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		syscall.Exit(2)
	}
	syscall.Exit(0)
}

// Inside reports whether this process is a server that a keeper started.
func Inside() bool { return os.Getenv(dataDirVariable) != "" && os.Getppid() == 1 }

// settings is what the launcher tells the keeper.
type settings struct {
	DataDir         string
	ServerArgs      []string
	DieWithLauncher bool
	Throwaway       bool
	HandoverLimit   time.Duration
	Rootless        bool
	Cgroup          cgroup.Group
}

// keeper is the state of the keeper process.
type keeper struct {
	settings
	reaper  *reaper
	network *clusterNetwork
	servers *supervisor
	sockets *socketTable
	held    *heldTable
	tasks   *taskTable
}

func run(launcher wire.Conn, s settings) (int, error) {
	const failed = 2
	if os.Getpid() != 1 {
		return failed, errors.New("the keeper must have a PID namespace of its own")
	}
	unix.CloseOnExec(keeperLockDescriptor)
	closeInherited()
	unix.Umask(0o022)
	debug.SetGCPercent(50)
	raiseFileLimit()
	stop := make(chan os.Signal, 8)
	signal.Notify(stop, unix.SIGTERM, unix.SIGINT)
	// Caught, not ignored, since children would inherit that.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGPIPE,
		unix.SIGQUIT, unix.SIGTTIN, unix.SIGTTOU, unix.SIGTSTP)

	if err := isolateMounts(s.Rootless); err != nil {
		return failed, err
	}
	k := &keeper{settings: s, reaper: startReaper(), held: newHeldTable()}
	k.tasks = newTaskTable(k.reaper)
	listener, err := k.prepare()
	if err != nil {
		return failed, errors.Join(err, k.clearAway())
	}
	go k.serve(listener)
	_ = launcher.Send(wire.Report{})

	abandoned := make(chan struct{})
	if k.DieWithLauncher {
		go func() {
			_, _ = io.Copy(io.Discard, launcher)
			close(abandoned)
		}()
	}
	code, err := k.servers.run(stop, abandoned, func() { _ = launcher.Send(wire.Report{Running: true}) })

	listener.Close()
	k.reaper.killAll(k.Cgroup.Thaw)
	k.tasks.awaitLogs()
	err = errors.Join(err, k.clearAway())
	select {
	case <-abandoned:
		if k.Throwaway {
			err = errors.Join(err, mounts.RemoveAll(k.DataDir))
		}
	default:
	}
	if err != nil {
		return failed, err
	}
	return code, nil
}

// closeInherited closes what the launcher's own parent left open. A lock or a
// pipe of a user's script must not live on in the keeper and in containers.
func closeInherited() {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		if fd > 2 && err == nil && flags&unix.FD_CLOEXEC == 0 {
			wire.Close(fd)
		}
	}
}

// raiseFileLimit gives children the generous limit that containers expect.
func raiseFileLimit() {
	var limit syscall.Rlimit
	if syscall.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil {
		limit.Cur = min(limit.Max, 1<<20)
		_ = syscall.Setrlimit(unix.RLIMIT_NOFILE, &limit)
	}
}

func isolateMounts(rootless bool) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		if rootless {
			return fmt.Errorf("cannot mount in a user namespace: %w; %s", err, userNamespaceAdvice())
		}
		return fmt.Errorf("separate the cluster's mounts from the host's: %w", err)
	}
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mount /proc: %w; in a container that hides parts of /proc, evenkeel needs --privileged", err)
	}
	return nil
}

func (k *keeper) prepare() (none wire.Listener, err error) {
	if err := makeRunDir(k.DataDir, k.Cgroup); err != nil {
		return none, err
	}
	if err := k.Cgroup.CreateParent(); err != nil {
		fmt.Fprintf(os.Stderr, "evenkeel: containers will have no limits: %v; %s\n", err, cgroup.Remedy)
		k.Cgroup = cgroup.Group{}
	}
	if k.network, err = newClusterNetwork(); err != nil {
		return none, err
	}
	k.sockets = newSocketTable(k.network)
	k.servers = newSupervisor(k.settings, k.reaper, k.network)
	return wire.Listen(socketPath(k.DataDir))
}

// clearAway removes what lasts only as long as the keeper.
func (k *keeper) clearAway() error {
	err := errors.Join(k.Cgroup.Remove(), clearRunDir(k.DataDir))
	if !k.Throwaway {
		reserveRoomToStart(k.DataDir)
	}
	return err
}
