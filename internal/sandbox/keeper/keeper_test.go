package keeper

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/containerlog"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

var must = testkit.Must

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// cluster is a keeper with the tests' server, and a client such as that server has.
type cluster struct {
	*Process
	*Client
	t   *testing.T
	dir string
}

func launch(t *testing.T, dir string) *cluster {
	t.Helper()
	return launchWithLimit(t, dir, DefaultHandoverLimit)
}

func launchWithLimit(t *testing.T, dir string, handoverLimit time.Duration) *cluster {
	t.Helper()
	process, err := Launch(t.Context(), Config{
		DataDir: dir, ServerArgs: []string{"serve"}, DieWithLauncher: true, HandoverLimit: handoverLimit,
	})
	must(t, err)
	t.Cleanup(func() {
		process.Stop()
		_ = process.Wait()
	})
	must(t, process.Ready(t.Context()))
	answer, _, err := endpoint(dir).call(t.Context(), request{Op: opInfo})
	must(t, err)
	return &cluster{process, &Client{endpoint: endpoint(dir), info: *answer.Info}, t, dir}
}

func (c *cluster) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(c.dir, name))
	return string(text)
}

func (c *cluster) find() *Running {
	c.t.Helper()
	running, err := Find(c.dir)
	must(c.t, err)
	return running
}

// serverPID waits for a server. Between two the number is 0, which to kill means the test's own group.
func (c *cluster) serverPID() (pid int) {
	c.t.Helper()
	eventually(c.t, "there is a server", func() bool {
		pid = c.find().ServerPID
		return pid != 0
	})
	return pid
}

// ask sends the server a command through its socket on the host.
func (c *cluster) ask(command string) string {
	c.t.Helper()
	conn, err := net.Dial("tcp", c.read("address"))
	must(c.t, err)
	return converse(c.t, conn, command)
}

func converse(t *testing.T, conn net.Conn, command string) string {
	t.Helper()
	defer conn.Close()
	fmt.Fprintln(conn, command)
	answer, err := io.ReadAll(conn)
	must(t, err)
	return string(answer)
}

func (c *cluster) spawn(id, script string) Task {
	c.t.Helper()
	task, err := c.Spawn(c.t.Context(), scriptTask(id, script, filepath.Join(c.dir, id)))
	must(c.t, err)
	return task
}

func (c *cluster) log(id string) string {
	c.t.Helper()
	var text strings.Builder
	must(c.t, containerlog.Copy(&text, filepath.Join(c.dir, id), containerlog.Options{}))
	return text.String()
}

// members returns a function that counts the live processes of the keeper's PID namespace.
func (c *cluster) members() func() int {
	namespace, err := openNamespace(c.PID, "pid") // open, so that its number is not reused
	must(c.t, err)
	c.t.Cleanup(func() { namespace.Close() })
	want, err := namespace.Stat()
	must(c.t, err)
	return func() (count int) {
		paths, _ := filepath.Glob("/proc/[0-9]*/ns/pid")
		for _, path := range paths {
			if got, err := os.Stat(path); err == nil && os.SameFile(got, want) {
				count++
			}
		}
		return count
	}
}

func existing(paths ...string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		_, err := os.Stat(path)
		return err != nil
	})
}

func TestAKilledServerLosesNothing(t *testing.T) {
	t.Parallel()
	c := launch(t, t.TempDir())
	const script = `trap 'echo last; exit 9' TERM; echo first; sleep 1000 & wait`
	before := c.spawn("task", script)
	eventually(t, "the task runs", func() bool { return c.log("task") != "" })

	for range 6 {
		old := c.serverPID()
		must(t, syscall.Kill(old, syscall.SIGKILL))
		eventually(t, "the server is gone", func() bool { return c.find().ServerPID != old })
		if got := c.ask("state"); got != "restarted=true" {
			t.Fatalf("a connection made during the restart got %q", got)
		}
	}
	if again := c.spawn("task", script); again.PID != before.PID {
		t.Errorf("the task was started again, as %d after %d", again.PID, before.PID)
	}
	must(t, c.Signal(t.Context(), "task", syscall.SIGTERM))
	exit, err := c.Client.Wait(t.Context(), "task")
	must(t, err)
	if log := c.log("task"); exit.Code != 9 || log != "first\nlast\n" {
		t.Errorf("got exit %d and log %q", exit.Code, log)
	}
}

func TestARepeatedStopSignalArrivesOnce(t *testing.T) {
	t.Parallel()
	c := launch(t, t.TempDir())
	c.spawn("app", `trap 'echo term' TERM; trap 'echo over; exit' XCPU; echo up; while :; do sleep 1000 & wait; done`)
	eventually(t, "it handles signals", func() bool { return c.log("app") == "up\n" })
	must(t, c.Signal(t.Context(), "app", syscall.SIGTERM))
	eventually(t, "the first arrives", func() bool { return c.log("app") == "up\nterm\n" })
	must(t, errors.Join(c.Signal(t.Context(), "app", syscall.SIGTERM), c.Signal(t.Context(), "app", syscall.SIGXCPU)))
	eventually(t, "it ends", func() bool { return strings.HasSuffix(c.log("app"), "over\n") })
	if got := c.log("app"); got != "up\nterm\nover\n" {
		t.Errorf("the log is %q", got)
	}
}

func TestStoppingLeavesNothing(t *testing.T) {
	t.Parallel()
	c := launch(t, t.TempDir())
	members := c.members()
	c.spawn("task", "setsid sleep 1000 & printf unfinished; echo up >&2; exec sleep 1000")
	eventually(t, "the task runs", func() bool { return c.log("task") != "" })

	running := c.find()
	running.Stop()
	must(t, running.Wait(t.Context()))
	must(t, c.Process.Wait())
	if got := c.read("signal"); got != "terminated" {
		t.Errorf("the server got the signal %q", got)
	}
	if left := existing(append(c.info.Cgroup.All, RunDir(c.dir))...); len(left) > 0 || members() > 0 {
		t.Errorf("%v and %d processes are left", left, members())
	}
	if got := c.log("task"); got != "up\nunfinished" {
		t.Errorf("the log is %q", got)
	}
	if _, err := Find(c.dir); !errors.Is(err, ErrNotRunning) {
		t.Errorf("Find gave %v", err)
	}
}

func TestAKilledKeeperIsClearedAway(t *testing.T) {
	t.Parallel()
	for name, clear := range map[string]func(*testing.T, string){
		"by the next launch": func(t *testing.T, dir string) { launch(t, dir) },
		"by Clean":           func(t *testing.T, dir string) { must(t, Clean(dir)) },
	} {
		t.Run(name, func(t *testing.T) {
			c := launch(t, t.TempDir())
			members := c.members()
			c.spawn("task", "exec sleep 1000")
			group, file := c.info.Cgroup.Child("container"), filepath.Join(RunDir(c.dir), "file")
			must(t, errors.Join(group.Create(), os.WriteFile(file, nil, 0o600)))

			must(t, syscall.Kill(c.PID, syscall.SIGKILL))
			clear(t, c.dir)
			if left := existing(append(group.All, file)...); len(left) > 0 {
				t.Errorf("%v are left", left)
			}
			if c.Process.Wait() == nil || members() > 0 {
				t.Errorf("the keeper ended with %v and left %d processes", c.Process.Wait(), members())
			}
		})
	}
}

func TestOneKeeperForADirectory(t *testing.T) {
	t.Parallel()
	c := launch(t, t.TempDir())
	if _, err := Launch(t.Context(), Config{DataDir: c.dir, ServerArgs: []string{"serve"}}); !errors.Is(err,
		ErrAlreadyRunning) {
		t.Errorf("a second launch gave %v", err)
	}
	if err := Clean(c.dir); !errors.Is(err, ErrAlreadyRunning) {
		t.Errorf("Clean gave %v", err)
	}
}

func TestAServerThatRefusesToStartEndsTheKeeper(t *testing.T) {
	t.Parallel()
	process, err := Launch(t.Context(), Config{DataDir: t.TempDir(), ServerArgs: []string{"3"}})
	must(t, err)
	if exit, ok := errors.AsType[*ExitError](process.Ready(t.Context())); !ok || exit.Code != 3 {
		t.Errorf("got %v, want status 3", process.Wait())
	}
}

func TestDieWithLauncher(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	launcher := exec.CommandContext(t.Context(), wire.Self)
	launcher.Env = append(os.Environ(), launchVariable+"="+dir)
	_, err := launcher.StdinPipe()
	must(t, err)
	said, err := launcher.StdoutPipe()
	must(t, errors.Join(err, launcher.Start()))
	_, err = bufio.NewReader(said).ReadString('\n')
	must(t, err)
	running, err := Find(dir)
	must(t, errors.Join(err, launcher.Process.Kill()))
	_ = launcher.Wait()
	must(t, running.Wait(t.Context()))
	if left := existing(RunDir(dir)); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

func TestRestartHandsOverAndFallsBack(t *testing.T) {
	t.Parallel()
	c := launch(t, t.TempDir())
	old := c.find()
	must(t, old.Restart(t.Context(), wire.Self))
	eventually(t, "the old server has gone", func() bool {
		return len(existing("/proc/"+strconv.Itoa(old.ServerPID))) == 0
	})
	if got := c.read("signal"); got != syscall.SIGUSR1.String() || c.ask("state") != "restarted=true" {
		t.Errorf("the old server got %q, and the new one says %q", got, c.ask("state"))
	}

	second := c.find()
	if err := second.Restart(t.Context(), "/bin/false"); err == nil || !strings.Contains(err.Error(), "going back") {
		t.Errorf("a broken binary gave %v", err)
	}
	eventually(t, "the second server has gone", func() bool {
		return len(existing("/proc/"+strconv.Itoa(second.ServerPID))) == 0
	})
	if got := c.ask("state"); got != "restarted=true" {
		t.Errorf("after the failure the answer is %q", got)
	}
}

func TestDialingAcrossNetworks(t *testing.T) {
	t.Parallel()
	c := launch(t, t.TempDir())
	dialer := DialCluster(c.dir)
	defer dialer.Close()
	for range 2 * socketBatch {
		conn, err := dialer.DialContext(t.Context(), "tcp", clusterAddress)
		must(t, err)
		if got := converse(t, conn, "state"); got != "restarted=false" {
			t.Fatalf("the cluster answered %q", got)
		}
	}

	host, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer host.Close()
	go func() {
		if conn, err := host.Accept(); err == nil {
			fmt.Fprint(conn, "the host")
			conn.Close()
		}
	}()
	if got := c.ask(fmt.Sprint("dial localhost:", host.Addr().(*net.TCPAddr).Port)); got != "the host" {
		t.Errorf("the server reached %q", got)
	}
	if _, err := c.Listen(t.Context(), "tcp", host.Addr().String(), true); !errors.Is(err, syscall.EADDRINUSE) {
		t.Errorf("listening on a port in use gave %v", err)
	}
	must(t, c.Release(t.Context(), "tcp", clusterAddress, false))
	if held, err := c.Listening(t.Context()); err != nil || len(held) != 1 || !held[0].OnHost {
		t.Errorf("after a release the keeper holds %v (%v)", held, err)
	}
}

func TestShellIsInTheClustersNetwork(t *testing.T) {
	t.Parallel()
	c := launch(t, t.TempDir())
	script := `{ readlink /proc/self/ns/net; cat /etc/resolv.conf; } >"$0"; exit 5`
	shell, err := StartShell(t.Context(), c.dir, ShellCommand{
		Path:       "/bin/sh",
		Args:       []string{"sh", "-c", script, filepath.Join(c.dir, "seen")},
		ResolvConf: "search example\n",
	})
	must(t, err)
	state, err := shell.Wait()
	must(t, err)
	network, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", c.find().ServerPID))
	must(t, err)
	if want := network + "\nsearch example\n"; c.read("seen") != want || state.ExitCode() != 5 {
		t.Errorf("the shell saw %q and ended with %v, want %q and 5", c.read("seen"), state, want)
	}
}

func TestAFloodIsBoundedOnDisk(t *testing.T) {
	t.Parallel()
	c := launch(t, t.TempDir())
	c.spawn("flood", "head -c 45000000 /dev/zero; echo; echo the end")
	_, err := c.Client.Wait(t.Context(), "flood")
	must(t, err)
	const limit = containerlog.MaxFiles * containerlog.MaxFileSize
	if log := c.log("flood"); len(log) > limit || !strings.HasSuffix(log, "\nthe end\n") {
		t.Errorf("the log has %d bytes and ends in %q", len(log), log[len(log)-20:])
	}
}

func TestAnotherProtocolVersionIsRefusedButCanStopTheKeeper(t *testing.T) {
	t.Parallel()
	c := launch(t, t.TempDir())
	for op, refused := range map[operation]bool{opTasks: true, opServer: false} {
		conn, err := wire.Dial(socketPath(c.dir))
		must(t, err)
		must(t, conn.Send(request{Version: protocolVersion + 1, Op: op}))
		_, fds, err := receive(t.Context(), conn)
		wire.Close(fds...)
		conn.Close()
		unexplained := err != nil && !strings.Contains(err.Error(), "evenkeel down")
		if (err != nil) != refused || unexplained {
			t.Errorf("%s gave %v", op, err)
		}
	}
}

func FuzzFindRange(f *testing.F) {
	f.Add("root:1:1\nann:100000:65536\n", "ann")
	f.Add("1000:-5:x\n", "bob")
	f.Fuzz(func(t *testing.T, text, name string) {
		if ids := findRange(text, name, "1000"); ids != (IDRange{}) && min(ids.First, ids.Count) < 1 {
			t.Errorf("got the range %v", ids)
		}
	})
}
