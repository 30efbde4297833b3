package testenv

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// Nobody returns a command prefix that runs the rest as the ordinary user nobody, with or without
// subordinate ids. The named programs stay on PATH even if they are installed in root's home.
// The machine is not changed: all this is arranged in a mount namespace of the command's own.
func Nobody(t testing.TB, subordinateIDs bool, programs ...string) []string {
	t.Helper()
	NeedRoot(t)
	home, err := os.MkdirTemp("", "evenkeel-nobody-")
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(home) })
	ranges := ""
	if subordinateIDs {
		Need(t, "newuidmap")
		ranges = "65534:1900000000:65536\n"
	}
	Must(t, os.WriteFile(filepath.Join(home, "ids"), []byte(ranges), 0o644))
	Must(t, os.Chmod(home, 0o777))

	binds := []string{home + "/ids", "/etc/subuid", home + "/ids", "/etc/subgid"}
	var path, returns []string
	for i, program := range programs {
		file, err := filepath.EvalSymlinks(Need(t, program))
		Must(t, err)
		// The whole installation comes along, since libraries may lie beside bin.
		bin, place := filepath.Dir(file), filepath.Join(home, strconv.Itoa(i))
		Must(t, os.Mkdir(place, 0o755))
		binds = append(binds, filepath.Dir(bin), place)
		path = append(path, filepath.Join(place, filepath.Base(bin)))
		// A program may name those libraries by their full path, so that must lead to them too.
		if closed := closedAncestor(filepath.Dir(bin)); closed != "" {
			open := filepath.Join(home, "open", closed)
			Must(t, os.MkdirAll(filepath.Join(home, "open", filepath.Dir(bin)), 0o755))
			binds = append(binds, place, filepath.Join(home, "open", filepath.Dir(bin)))
			returns = append(returns, open, closed)
		}
	}
	binds = append(binds, returns...)
	const bindThenRun = `while [ "$1" != -- ]; do [ ! -e "$2" ] || mount --rbind "$1" "$2"; shift 2; done; shift; cd /; exec "$@"`
	prefix := append([]string{Need(t, "unshare"), "--mount", "sh", "-ec", bindThenRun, "sh"}, binds...)
	return append(prefix, "--", Need(t, "setpriv"), "--reuid=65534",
		"--regid=65534", "--clear-groups", "--pdeathsig=keep",
		"env", "HOME="+home, "TMPDIR="+home, "PATH="+strings.Join(append(path, "/usr/sbin:/usr/bin:/sbin:/bin"), ":"))
}

// closedAncestor returns the topmost directory of a path that other users cannot enter, or "".
func closedAncestor(dir string) (closed string) {
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil && info.Mode()&0o001 == 0 {
			closed = dir
		}
	}
	return closed
}

// NeedRoot skips a test that only root can set up.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Missing(t, "root")
	}
}
