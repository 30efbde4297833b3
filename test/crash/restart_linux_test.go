package crash

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

func TestRestartChangesTheBinaryAndLosesNoRequest(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Apply(t, web("steady", 2))
	s.settle("steady")
	untouched := s.watchUntouched("steady")
	plain, http := s.address("steady", 80), s.address("steady", 81)
	clients := map[string]*traffic{
		"fresh, plain": newTraffic(plain, false),
		"fresh, HTTP":  newTraffic(http, false),
		"kept, HTTP":   newTraffic(http, true),
	}
	load := newChores(t)
	for _, client := range clients {
		load.repeat("requests", 15*time.Millisecond, client.send)
		load.repeat("requests", 15*time.Millisecond, client.send)
	}

	binary := filepath.Join(t.TempDir(), "evenkeel")
	for range 3 {
		// As a package manager does it: a new file takes the name of the one that runs.
		check(os.WriteFile(binary+".new", must(os.ReadFile(testenv.Binary(t))), 0o755))
		check(os.Rename(binary+".new", binary))
		old := fmt.Sprint("/proc/", s.processes().ServerPID)
		// Another test's fork may hold the file open for writing, for a moment.
		testenv.Eventually(t, "the new binary to run", func() error { return exec.Command(binary, "version").Run() })
		restart := exec.Command(binary, "restart")
		restart.Env = s.Env
		if out, err := restart.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		if !os.SameFile(must(os.Stat(binary)), must(os.Stat(fmt.Sprintf("/proc/%d/exe", s.processes().ServerPID)))) {
			t.Error("the server is not the new binary")
		}
		enough := load.done("requests") + 100
		testenv.Eventually(t, "the old server to end, and the new one to serve", func() error {
			if _, err := os.Stat(old); err == nil || load.done("requests") < enough {
				return fmt.Errorf("%d requests, and of the old server: %w", load.done("requests"), err)
			}
			return nil
		})
	}
	load.stop()
	for name, client := range clients {
		if err := client.failures(); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	untouched()
	// The pods of the old binary can be replaced by the new one.
	check(s.roll("steady", 1))
	t.Logf("%d requests through 3 restarts", load.done("requests"))
}
