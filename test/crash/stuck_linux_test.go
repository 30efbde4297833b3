package crash

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

func TestRestartAndDownGetPastStoppedProcesses(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Apply(t, ledger)
	s.awaitLedger("start")

	// No command of evenkeel's runs meanwhile, so it is the server that resumes the keeper.
	check(syscall.Kill(s.processes().KeeperPID, syscall.SIGSTOP))
	check(s.exitOnce(0))

	old := s.processes().ServerPID
	check(syscall.Kill(old, syscall.SIGSTOP))
	s.Evenkeel(t, "restart")
	testenv.Eventually(t, "the stopped server to go", func() error {
		if left := testenv.Existing([]string{fmt.Sprint("/proc/", old)}); len(left) > 0 {
			return fmt.Errorf("%v is there", left)
		}
		return nil
	})
	s.awaitLedger("start")

	last := s.processes()
	check(syscall.Kill(last.ServerPID, syscall.SIGSTOP))
	check(syscall.Kill(last.KeeperPID, syscall.SIGSTOP))
	s.Down(t)
	s.Up(t)
	s.awaitLedger("start stop start")
}

func TestAKilledDrillLeavesNoSecretOnDisk(t *testing.T) {
	t.Parallel()
	temporary := t.TempDir()
	drill := exec.Command(testenv.Binary(t), "drill", "rollout", "--runtime", "process", "-f", "-")
	drill.Env = append(os.Environ(), "TMPDIR="+temporary, "EVENKEEL_IMAGE_DIR="+t.TempDir())
	drill.Stdin = strings.NewReader(web("app", 2) +
		"{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {key: made-up}}")
	check(drill.Start())
	t.Cleanup(func() {
		_ = drill.Process.Kill()
		_ = drill.Wait()
	})
	testenv.Eventually(t, "a pod to run", func() error {
		if len(must(filepath.Glob(filepath.Join(temporary, "*", "logs", "*")))) == 0 {
			return fmt.Errorf("there is no log under %s", temporary)
		}
		return nil
	})
	check(drill.Process.Kill())
	testenv.Eventually(t, "the directory to go", func() error {
		if left := must(os.ReadDir(temporary)); len(left) > 0 {
			return fmt.Errorf("%v is left", left)
		}
		return nil
	})
}
