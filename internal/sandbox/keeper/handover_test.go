package keeper

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
)

// install puts a program at path as a package manager does: a new file takes the name.
func install(t *testing.T, path string, content []byte) {
	t.Helper()
	// Another test's fork would inherit a descriptor that is open for writing, and so keep the file busy.
	write := exec.Command("sh", "-ec", `cat >"$0.new"; chmod 755 "$0.new"; mv "$0.new" "$0"`, path)
	write.Stdin = strings.NewReader(string(content))
	must(t, write.Run())
}

func TestAHandoverEndsThoughBothServersHang(t *testing.T) {
	t.Parallel()
	c := launchWithLimit(t, t.TempDir(), time.Second)
	old, hanging := c.find(), filepath.Join(t.TempDir(), "evenkeel")
	install(t, hanging, []byte("#!/bin/sh\nexec sleep 1000\n"))
	must(t, syscall.Kill(c.serverPID(), syscall.SIGSTOP))
	if err := old.Restart(t.Context(), hanging); err == nil || !strings.Contains(err.Error(), "going back") {
		t.Errorf("a server that never gets ready gave %v", err)
	}
	eventually(t, "the old server has gone", func() bool {
		return len(existing("/proc/"+strconv.Itoa(old.ServerPID))) == 0
	})
	if got := c.ask("state"); got != "restarted=true" {
		t.Errorf("afterwards the answer is %q", got)
	}
}

func TestGoingBackFindsABinaryThatWasOverwritten(t *testing.T) {
	t.Parallel()
	c, path := launch(t, t.TempDir()), filepath.Join(t.TempDir(), "evenkeel")
	working, err := os.ReadFile(wire.Self)
	must(t, err)
	install(t, path, working)
	for range 2 {
		must(t, c.find().Restart(t.Context(), path))
	}
	if held, err := c.Held(t.Context()); err != nil || len(held) != 1 {
		t.Errorf("the keeper holds %v (%v), want one binary", held, err)
	}
	previous, err := os.Stat(path)
	must(t, err)

	install(t, path, []byte("#!/bin/sh\nexit 1\n"))
	if c.find().Restart(t.Context(), path) == nil {
		t.Fatal("a broken binary took over")
	}
	eventually(t, "the previous binary runs", func() bool {
		running, err := os.Stat("/proc/" + strconv.Itoa(c.serverPID()) + "/exe")
		return err == nil && os.SameFile(running, previous)
	})
}

func TestAStoppedKeeperIsResumedWhenItIsFound(t *testing.T) {
	t.Parallel()
	c := launch(t, t.TempDir())
	must(t, syscall.Kill(c.PID, syscall.SIGSTOP))
	if servers := c.find().Servers(); len(servers) != 1 || servers[0].Pid != c.serverPID() {
		t.Errorf("the servers are %v", servers)
	}
}

func TestKillNeedsNoAnswer(t *testing.T) {
	t.Parallel()
	c := launch(t, t.TempDir())
	must(t, syscall.Kill(c.PID, syscall.SIGSTOP))
	must(t, Kill(c.dir))
	if _, err := Find(c.dir); !errors.Is(err, ErrNotRunning) || len(existing(RunDir(c.dir))) > 0 {
		t.Errorf("Find gave %v, and %v is left", err, existing(RunDir(c.dir)))
	}
}

func TestOnlyOwnerlessThrowawayDirsAreRemoved(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	inUse, err := NewThrowawayDir()
	must(t, err)
	ownerless, err := NewThrowawayDir()
	must(t, err)
	must(t, ownerless.lock.Close())
	other, link := filepath.Join(os.TempDir(), "evenkeel-data"), filepath.Join(os.TempDir(), throwawayPrefix+"link")
	must(t, errors.Join(os.Mkdir(other, 0o700), os.Symlink(other, link)))

	next, err := NewThrowawayDir()
	must(t, err)
	must(t, next.Remove())
	if left := existing(inUse.Path, other, link); len(left) != 3 {
		t.Errorf("only %v were spared", left)
	}
	if left := existing(ownerless.Path, next.Path); len(left) > 0 {
		t.Errorf("%v are left", left)
	}
	must(t, inUse.Remove())
}
