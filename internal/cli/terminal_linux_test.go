package cli

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/testkit"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
)

// onTerminal returns what print writes to a terminal.
func onTerminal(t *testing.T, print func(io.Writer)) string {
	t.Helper()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	testkit.Must(t, err)
	defer screen.Close()
	fd := int(screen.Fd())
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	if err != nil || unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0) != nil ||
		unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 80}) != nil {
		t.Fatal("cannot set up a terminal:", err)
	}
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	testkit.Must(t, err)
	print(terminal)
	terminal.Close()
	shown, _ := io.ReadAll(screen) // it ends with EIO
	return string(shown)
}

func TestColourOnlyOnATerminalThatWantsIt(t *testing.T) {
	for name, value := range map[string]string{
		"TERM": "xterm-256color", "CI": "", "NO_COLOR": "", "CLICOLOR": "", "CLICOLOR_FORCE": "",
	} {
		t.Setenv(name, value)
	}
	print := func(out io.Writer) {
		testkit.Must(t, report.WriteDiff(out, "-old\n+new\n"))
	}
	check := func(where, shown string, coloured bool) {
		if !strings.Contains(shown, "+new") || strings.Contains(shown, "\x1b") != coloured {
			t.Errorf("%s: got %q, want colour: %v", where, shown, coloured)
		}
	}
	var piped bytes.Buffer
	print(&piped)
	check("in a pipe", piped.String(), false)
	check("on a terminal", onTerminal(t, print), true)
	t.Setenv("NO_COLOR", "1")
	check("with NO_COLOR", onTerminal(t, print), false)
}

func TestCompletion(t *testing.T) {
	for line, want := range map[string]string{
		"__complete dr":               "drill\t",
		"__complete up --traffic k":   "kubernetes\n",
		"__complete lint --fail-on w": "warning\n",
		"__complete status -o j":      "json\n",
		"completion zsh":              "#compdef evenkeel",
	} {
		var out strings.Builder
		root := newRoot()
		root.SetArgs(strings.Fields(line))
		root.SetOut(&out)
		root.SetErr(io.Discard)
		if err := root.Execute(); err != nil || !strings.Contains(out.String(), want) {
			t.Errorf("evenkeel %s: got %q, %v; want %q in it", line, &out, err, want)
		}
	}
}

func TestMistypedCommandsFail(t *testing.T) {
	for _, line := range []string{"dril", "node fial", "image lod", "completion csh", "version --json"} {
		if code := Main(strings.Fields(line)); code != exitFailed {
			t.Errorf("evenkeel %s exited with %d", line, code)
		}
	}
}
