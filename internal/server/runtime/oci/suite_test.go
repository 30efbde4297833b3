package oci_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/image"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime/driver"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime/oci"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime/runtimetest"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testimage"
)

var file = testimage.File

var subject = runtimetest.Subject{
	Kind: runtime.OCI,
	Open: func(t testing.TB, _ string) (driver.Backend, []string) {
		return oci.New(), testimage.Load(t, t.TempDir(), "box:1", testimage.Busybox(t)).Layers
	},
	Cases: map[string]func(*testing.T, *runtimetest.Pod){
		"layers stack as the image says": func(t *testing.T, p *runtimetest.Pod) {
			spec := p.Spec(`cd /d; find . | sort | xargs; stat -c %h a; echo changed >a`)
			spec.Layers = layers(t, t.TempDir(),
				[]testimage.Entry{
					file("d/gone", 0o644, ""), file("d/opaque/old", 0o644, ""),
					file("d/a", 0o644, "a\n"), testimage.HardLink("d/b", "d/a"),
				},
				[]testimage.Entry{
					file("d/.wh.gone", 0, ""), file("d/opaque/.wh..wh..opq", 0, ""), file("d/opaque/new", 0o644, ""),
				})
			p.Expect(spec, ". ./a ./b ./opaque ./opaque/new\n2\n")
			next := p.Spec("cat /d/a; rm -r /d; mkdir /d; ls /d")
			next.Layers = spec.Layers
			p.Expect(next, "a\n")
		},

		"an image's volumes are writable under a read-only root": func(t *testing.T, p *runtimetest.Pod) {
			spec := p.Spec(`cat /data/seed; touch /data/x /absent/x /link/x && echo written; touch /x 2>&-; echo $?`)
			spec.Layers = layers(t, t.TempDir(), []testimage.Entry{
				file("data/seed", 0o644, "seed\n"), file("var/real/keep", 0o644, ""),
				testimage.Symlink("link", "/var/real"),
			})
			spec.ImageVolumes, spec.Security.ReadOnlyRoot = []string{"/", "/data", "/link", "absent/"}, true
			p.Expect(spec, "seed\nwritten\n1\n")
		},

		"an image may have as many layers as the store accepts": func(t *testing.T, p *runtimetest.Pod) {
			spec := p.Spec("ls /many | wc -l")
			spec.Layers = slices.Clone(spec.Layers)
			root := t.TempDir()
			for i := range 199 {
				layer := filepath.Join(root, strconv.Itoa(i), "fs")
				must(t, os.MkdirAll(filepath.Join(layer, "many", strconv.Itoa(i)), 0o755))
				spec.Layers = append(spec.Layers, layer)
			}
			p.Expect(spec, "199\n")
		},

		"users and groups are the image's": func(t *testing.T, p *runtimetest.Pod) {
			if !p.HasOtherUsers() {
				testkit.Skip(t, "subordinate ids")
			}
			spec := p.Spec(`id; echo $HOME; cat /private; stat -c %u:%g /private`)
			spec.Security.ImageUser = "app"
			spec.Layers = layers(t, t.TempDir(), []testimage.Entry{
				file("etc/passwd", 0o644, "app:x:7:8::/home/app:/bin/sh\n"),
				file("etc/group", 0o644, "app:x:8:\nextra:x:9:app\n"),
				file("private", 0o600, "mine\n").OwnedBy(7, 8),
			})
			p.Expect(spec, "uid=7(app) gid=8(app) groups=8(app),9(extra)\n/home/app\nmine\n7:8\n")
		},

		"a container keeps its layers in the store": func(t *testing.T, p *runtimetest.Pod) {
			dir := t.TempDir()
			spec := p.Spec("true")
			spec.Layers = layers(t, dir, []testimage.Entry{file("f", 0o644, "")})
			p.Expect(spec, "")
			store, err := image.Open(dir, image.Options{})
			must(t, err)
			if removed, err := store.Remove(t.Context(), []string{"box:2"}, true); err != nil || removed.Bytes != 0 {
				t.Errorf("removed %+v from under a container (%v)", removed, err)
			}
			must(t, p.Remove(t.Context(), spec.ID))
			testenv.Eventually(t, "the layers to be let go", func() error {
				_, err := store.Prune(t.Context(), false)
				if _, gone := os.Stat(spec.Layers[0]); err == nil && gone == nil {
					return os.ErrExist
				}
				return err
			})
		},

		"a command that cannot run says why": func(t *testing.T, p *runtimetest.Pod) {
			for program, want := range map[string]string{
				"absent":      "the image has no such program",
				"/bin/absent": "the image has no such program",
				"sleep 1":     "no shell splits a command",
				"/etc/passwd": "must be executable",
			} {
				spec := p.Spec("")
				spec.Argv = []string{program}
				if _, err := p.Start(t.Context(), spec); err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("%s: got %v, want %q", program, err, want)
				}
			}
		},
	},
}

var must = testenv.Must

// layers stores busybox with more layers on top, as box:2.
func layers(t *testing.T, dir string, more ...[]testimage.Entry) []string {
	img := testimage.Busybox(t)
	for _, entries := range more {
		img = testimage.WithLayer(t, img, entries...)
	}
	return testimage.Load(t, dir, "box:2", img).Layers
}

func TestSuite(t *testing.T) {
	testenv.Need(t, "busybox")
	if _, err := oci.FindLauncher(); err != nil {
		testenv.Missing(t, "runc or crun: "+err.Error())
	}
	runtimetest.Run(t, subject)
}

// suiteUnder runs TestSuite through a command prefix.
func suiteUnder(t *testing.T, prefix ...string) {
	self, err := os.Open("/proc/self/exe")
	must(t, err)
	defer self.Close()
	// By descriptor, since another user cannot reach the test binary's directory.
	cmd := exec.CommandContext(t.Context(), prefix[0],
		append(prefix[1:], "/proc/self/fd/3", "-test.run=^TestSuite$")...)
	cmd.ExtraFiles, cmd.Env = []*os.File{self}, append(os.Environ(), "CI=true") // so that it cannot pass by skipping
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestSuiteRootless(t *testing.T) {
	suiteUnder(t, testenv.Nobody(t, true, "runc", "busybox")...)
}

func TestSuiteRootlessWithOneID(t *testing.T) {
	suiteUnder(t, testenv.Nobody(t, false, "runc", "busybox")...)
}

// onCgroupV2 shows a command only the unified hierarchy.
// On a v1 machine that has no controllers, so limits go untested there.
func onCgroupV2(t *testing.T) []string {
	testenv.NeedRoot(t)
	testenv.Need(t, "busybox")
	const script = `[ -e /sys/fs/cgroup/cgroup.procs ] || { umount -l /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup; }; exec "$@"`
	return []string{testenv.Need(t, "unshare"), "--mount", "sh", "-ec", script, "sh"}
}

func TestSuiteOnCgroupV2(t *testing.T) {
	testenv.Need(t, "runc")
	suiteUnder(t, onCgroupV2(t)...)
}

// It is rootless because crun, run by root, needs CAP_SYS_RESOURCE, which root in a container may lack.
func TestSuiteWithCrun(t *testing.T) {
	const withoutRunc = `only=$(mktemp -d); for p in crun busybox ldd newuidmap newgidmap; do ln -s "$(command -v $p)" "$only"; done; PATH=$only exec "$@"`
	suiteUnder(t, slices.Concat(onCgroupV2(t), testenv.Nobody(t, true, "crun", "busybox"),
		[]string{"sh", "-ec", withoutRunc, "sh"})...)
}

func TestNoLauncher(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := oci.New().Prepare(driver.Plan{})
	if err == nil ||
		!strings.Contains(err.Error(), "runc is not on PATH, and crun is not on PATH; install the package runc") {
		t.Errorf("got %v", err)
	}
}
