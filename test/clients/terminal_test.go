//go:build linux

package clients

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// terminal is a program in a tmux server of its own.
type terminal struct {
	*user
	socket string
}

func (u *user) openTerminal(command ...string) *terminal {
	tmux := testenv.Need(u.t, "tmux")
	// A socket's path must be short, and a test's directory need not be.
	dir, err := os.MkdirTemp("", "tmux-")
	must(u.t, err)
	screen := &terminal{u, filepath.Join(dir, "socket")}
	u.t.Cleanup(func() {
		_ = exec.Command(tmux, "-S", screen.socket, "kill-server").Run() // it ends by itself when its program does
		os.RemoveAll(dir)
	})
	screen.tmux(append([]string{"-u", "-f", os.DevNull, "new-session", "-d", "-x", "160", "-y", "40"}, command...)...)
	return screen
}

func (s *terminal) tmux(args ...string) string {
	s.t.Helper()
	return s.run("tmux", append([]string{"-S", s.socket}, args...)...)
}

func (s *terminal) press(keys ...string) { s.tmux(append([]string{"send-keys"}, keys...)...) }

func (s *terminal) enter(line string) {
	s.press("-l", line)
	s.press("Enter")
}

func (s *terminal) text() string { return s.tmux("capture-pane", "-p") }

func (s *terminal) await(pattern string) {
	s.t.Helper()
	awaitMatch(s.t, pattern, s.text)
}

// awaitAfter enters a line again and again, for a program that gives no sign of being ready for it.
func (s *terminal) awaitAfter(line, pattern string) {
	s.t.Helper()
	awaitMatch(s.t, pattern, func() string {
		s.enter(line)
		return s.text()
	})
}

func TestK9s(t *testing.T) {
	t.Parallel()
	k9s := testenv.Need(t, "k9s")
	u := newUser(t)
	u.runPod("subject", `command: [sh, -c, 'echo said-$((6*7)); exec sleep 600']`)
	// Without this setting k9s asks GitHub for its latest release.
	config := filepath.Join(u.home, "k9s")
	must(t, os.Mkdir(config, 0o700))
	must(t, os.WriteFile(filepath.Join(config, "config.yaml"), []byte("k9s:\n  skipLatestRevCheck: true\n"), 0o600))
	u.env = append(u.env, "K9S_CONFIG_DIR="+config, "K9S_LOGS_DIR="+config)

	screen := u.openTerminal(k9s, "--splashless", "--namespace", u.namespace, "--command", "pods")
	const listed = `subject .*1/1 +Running`
	screen.await(listed)

	screen.press("l")
	screen.await("said-42")
	screen.press("Escape")
	screen.await(listed)

	screen.press("d")
	screen.await(`Service Account: +default`)
	screen.press("Escape")
	screen.await(listed)

	screen.press("s")
	screen.await("K9s-Shell")
	screen.awaitAfter("echo shell-$((6*7))", "shell-42")
	screen.enter("exit")
	screen.await(listed)

	screen.press("C-d")
	screen.await("Propagation")
	screen.press("Tab", "Enter")
	screen.await(`(?i)pods\(` + u.namespace + `\)\[0\]`)
	if left := u.run("kubectl", "get", "pods", "-o", "name"); left != "" {
		t.Errorf("k9s left %s", left)
	}
}
