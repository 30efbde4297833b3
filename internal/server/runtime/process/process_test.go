package process_test

import (
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime/driver"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime/process"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime/runtimetest"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

var subject = runtimetest.Subject{
	Kind: runtime.Process,
	Open: func(_ testing.TB, dataDir string) (driver.Backend, []string) { return process.New(dataDir), nil },
	Cases: map[string]func(*testing.T, *runtimetest.Pod){
		"system directories are read-only": func(t *testing.T, p *runtimetest.Pod) {
			p.Expect(p.Spec(`awk '$2 ~ /^.(usr|etc|dev.null)$/ { print $2, substr($4, 1, 2) }' /proc/mounts | sort; cat /etc/shadow 2>/dev/null; true`),
				"/dev/null ro\n/etc ro\n/usr ro\n")
		},

		"evenkeel is the running binary": func(t *testing.T, p *runtimetest.Pod) {
			spec := p.Spec("evenkeel -test.list=TestSuite$")
			spec.Env = []string{"PATH=" + os.Getenv("PATH")}
			p.Expect(spec, "TestSuite\n")
			spec = p.Spec("")
			spec.Argv = []string{"evenkeel", "-test.list=TestSuite$"}
			p.Expect(spec, "TestSuite\n")
		},

		"a program brings its installation and no more": func(t *testing.T, p *runtimetest.Pod) {
			prefix, links := t.TempDir(), t.TempDir()
			write(t, prefix+"/bin/tool", "#!/bin/sh\ncd "+prefix+"; cat lib/data; ls\n")
			write(t, prefix+"/lib/data", "library\n")
			write(t, prefix+"/credentials", "secret")
			testenv.Must(t, os.Symlink(prefix+"/bin/tool", links+"/tool"))
			spec := p.Spec("")
			spec.Argv = []string{links + "/tool"}
			p.Expect(spec, "library\nbin\nlib\n")
		},

		"a program runs though a volume covers its place": func(t *testing.T, p *runtimetest.Pod) {
			dir := t.TempDir()
			write(t, dir+"/server", "#!/bin/sh\necho served\n")
			spec := p.Spec("")
			spec.Argv, spec.Mounts = []string{dir + "/server"}, []runtime.Mount{{Source: t.TempDir(), Destination: dir}}
			p.Expect(spec, "served\n")
		},

		"a server gets its own state directory, named as its account's home is": func(
			t *testing.T, p *runtimetest.Pod,
		) {
			account, err := user.Lookup("postgres")
			if err != nil {
				testenv.Missing(t, "postgresql")
			}
			spec := p.Spec("")
			spec.Argv = []string{"sh", "-c", ": postgres; cd " + account.HomeDir + " && touch own && ls"}
			p.Expect(spec, "own\n")
		},

		"a program can come from a volume": func(t *testing.T, p *runtimetest.Pod) {
			dir := t.TempDir()
			write(t, dir+"/start", "#!/bin/sh\necho started\n")
			spec := p.Spec("")
			spec.Argv, spec.Mounts = []string{"/scripts/start"}, []runtime.Mount{{Source: dir, Destination: "/scripts"}}
			p.Expect(spec, "started\n")
		},
	},
}

func write(t *testing.T, path, content string) {
	t.Helper()
	testenv.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	testenv.Must(t, os.WriteFile(path, []byte(content), 0o755))
}

func TestSuite(t *testing.T) {
	testenv.Need(t, "busybox")
	runtimetest.Run(t, subject)
}

// The user has no subordinate ids and no cgroup, and cannot reach the test
// binary by its path, as happens after `go run`.
func TestSuiteAsNobody(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("TestSuite has run without root")
	}
	const nobody = 65534
	busybox, err := os.ReadFile(testenv.Need(t, "busybox"))
	testenv.Must(t, err)
	home, err := os.MkdirTemp("/tmp", "nobody")
	testenv.Must(t, err)
	defer os.RemoveAll(home)
	write(t, home+"/programs/busybox", string(busybox))
	testenv.Must(t, os.Chown(home, nobody, nobody))
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^TestSuite$")
	cmd.Dir, cmd.Env = home, []string{"TMPDIR=" + home, "PATH=" + driver.DefaultPath + ":" + home + "/programs"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	output, err := cmd.CombinedOutput()
	if strings.Contains(string(output), keeper.UserNamespaceRemedy) {
		testkit.Skip(t, "user namespaces")
	} else if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func BenchmarkPod(b *testing.B) {
	testenv.Need(b, "busybox")
	runtimetest.Benchmark(b, subject)
}
