package image_test

import (
	"archive/tar"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/image"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testimage"
)

// A store on overlayfs merges layers, so the same tables are run there, in a mount namespace of their own.
func TestStoreOnOverlay(t *testing.T) {
	testenv.NeedRoot(t)
	const script = `cd "$1" && mount -t tmpfs tmpfs . && cd "$1" && mkdir lower upper work merged &&
		mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay merged &&
		TMPDIR=$1/merged exec "$2" -test.v -test.run='^Test(LayersStack|LayersStayInside|UnpackedSizeIsBounded)$'`
	self, err := os.Executable()
	must(t, err)
	command := exec.CommandContext(t.Context(), "sh", "-c", script, "sh", t.TempDir(), self)
	command.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS}
	output, err := command.CombinedOutput()
	if err != nil || !strings.Contains(string(output), "--- PASS: TestLayersStack ") {
		t.Errorf("%v\n%s", err, output)
	}
}

func TestLayersStack(t *testing.T) {
	base := layer{
		file("etc/a", 0o644, "a"), file("etc/b", 0o644, "b"), file("usr/lib/c", 0o644, "c"), symlink("lib", "/usr/lib"),
	}
	for name, tt := range map[string]struct {
		top  layer
		want map[string]string
	}{
		"a whiteout hides one file": {
			layer{file("etc/.wh.a", 0, "")}, map[string]string{"/etc/a": "", "/etc/b": "b", "/etc/.wh.a": ""},
		},
		"a whiteout hides a tree": {
			layer{file(".wh.usr", 0, "")}, map[string]string{"/usr/lib/c": "", "/lib/c": ""},
		},
		"a whiteout spares its own layer": {
			layer{file("etc/a", 0o644, "new"), file("etc/.wh.a", 0, "")}, map[string]string{"/etc/a": "new"},
		},
		"an opaque directory": {
			layer{file("etc/c", 0o644, "c"), file("etc/.wh..wh..opq", 0, "")},
			map[string]string{"/etc/a": "", "/etc/c": "c"},
		},
		"an opaque root": {
			layer{file("etc/c", 0o644, "c"), file(".wh..wh..opq", 0, "")},
			map[string]string{"/etc/a": "", "/usr/lib/c": "", "/etc/c": "c"},
		},
		"a directory made again": {
			layer{file(".wh.etc", 0, ""), file("etc/c", 0o644, "c")}, map[string]string{"/etc/a": "", "/etc/c": "c"},
		},
		"a file in place of a directory": {
			layer{file("etc", 0o644, "flat")}, map[string]string{"/etc": "flat", "/etc/a": ""},
		},
		"a parent that is a lower link": {
			layer{file("lib/d", 0o644, "d")}, map[string]string{"/usr/lib/d": "d", "/lib/c": "c"},
		},
		"a hard link to a lower layer": {layer{hardLink("z", "etc/a")}, map[string]string{"/z": "a", "/etc/a": "a"}},
		"the later of two entries": {
			layer{file("x/y", 0o644, "1"), file("x", 0o644, "2")}, map[string]string{"/x": "2"},
		},
		"a read-only directory": {
			layer{dir("ro", 0o555), file("ro/f", 0o444, "f")}, map[string]string{"/ro/f": "f"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			img := load(t, newStore(t, ""), "app:1", base, tt.top)
			for name, want := range tt.want {
				if got := content(img, name); got != want {
					t.Errorf("%s holds %q, want %q", name, got, want)
				}
			}
		})
	}
}

func TestAttributesSurvive(t *testing.T) {
	program := file("bin/su", 0o4755, "x").OwnedBy(7, 8)
	marked := dir("marked", 0o755)
	marked.PAXRecords = map[string]string{
		"SCHILY.xattr.user.note":              "kept",
		"SCHILY.xattr.user.overlay.opaque":    "y",
		"SCHILY.xattr.trusted.overlay.opaque": "y",
	}
	device := testimage.Entry{Header: tar.Header{Typeflag: tar.TypeBlock, Name: "disk", Devmajor: 8, Mode: 0o666}}
	img := load(t, newStore(t, ""), "app:1",
		layer{dir("tmp", 0o1777), file("marked/old", 0o644, "old")},
		layer{program, hardLink("bin/sudo", "bin/su"), file("tmp/f", 0o644, ""), marked, device})
	top := img.Layers[1]

	su, err := os.Stat(top + "/bin/su")
	must(t, err)
	if sudo, err := os.Stat(top + "/bin/sudo"); err != nil || !os.SameFile(su, sudo) {
		t.Errorf("the hard link is another file (%v)", err)
	}
	if su.Mode() != fs.ModeSetuid|0o755 {
		t.Errorf("bin/su has mode %v", su.Mode())
	}
	if stat := su.Sys().(*syscall.Stat_t); os.Geteuid() == 0 && [2]uint32{stat.Uid, stat.Gid} != [2]uint32{7, 8} {
		t.Errorf("bin/su belongs to %d:%d", stat.Uid, stat.Gid)
	}
	if tmp, err := os.Stat(top + "/tmp"); err != nil || tmp.Mode() != fs.ModeDir|fs.ModeSticky|0o777 {
		t.Errorf("tmp, which the layer does not list, lost its mode: %v %v", tmp, err)
	}
	if n, err := unix.Getxattr(top+"/marked", "user.note", nil); err != nil || n != len("kept") {
		t.Errorf("user.note: %d, %v", n, err)
	}
	if content(img, "/marked/old") != "old" {
		t.Error("the archive set an attribute of overlay's")
	}
	if _, err := os.Lstat(top + "/disk"); err == nil {
		t.Error("the archive made a device")
	}
}

func TestLayersStayInside(t *testing.T) {
	outside := t.TempDir()
	victim := filepath.Join(outside, "victim")
	must(t, os.WriteFile(victim, []byte("safe"), 0o600))
	before, err := os.Stat(outside)
	must(t, err)
	climb := strings.Repeat("../", 20) + outside
	for name, tt := range map[string]struct {
		layers  []layer
		refusal string
	}{
		"dots in a name":           {[]layer{{file(climb+"/victim", 0o644, "x")}}, "leads out of the image"},
		"an absolute name":         {[]layer{{file(victim, 0o644, "x")}}, ""},
		"through an absolute link": {[]layer{{symlink("l", outside), file("l/victim", 0o644, "x")}}, ""},
		"through a climbing link":  {[]layer{{symlink("l", climb), file("l/victim", 0o644, "x")}}, ""},
		"through a lower link":     {[]layer{{symlink("l", outside)}, {file("l/victim", 0o644, "x")}}, ""},
		"over a link":              {[]layer{{symlink("l", victim), file("l", 0o644, "x")}}, ""},
		"a directory turned link": {
			[]layer{{dir("d", 0o777), file("d/a", 0o644, ""), symlink("d", outside), file("d/victim", 0o644, "x")}}, "",
		},
		"a whiteout through a link": {[]layer{{symlink("l", outside), file("l/.wh.victim", 0, "")}}, ""},
		"a whiteout of dots":        {[]layer{{file(".wh...", 0, "")}}, "names no file"},
		"a hard link out":           {[]layer{{hardLink("h", climb+"/victim")}}, "not a file of the image"},
		"a hard link through a link": {
			[]layer{{symlink("l", outside), hardLink("h", "l/victim")}}, "not a file of the image",
		},
		"a loop of links": {[]layer{{symlink("l", "l"), file("l/f", 0o644, "")}}, "too many levels"},
	} {
		t.Run(name, func(t *testing.T) {
			store := newStore(t, "")
			_, err := tryLoad(t, store, "app:1", build(t, tt.layers...))
			if tt.refusal == "" {
				must(t, err)
			} else {
				wantError(t, err, tt.refusal)
				wantEmpty(t, store)
			}
			entries, _ := os.ReadDir(outside)
			data, _ := os.ReadFile(victim)
			after, _ := os.Stat(outside)
			if len(entries) != 1 || string(data) != "safe" || after.Mode() != before.Mode() {
				t.Fatalf("the layer reached outside: %v, %q, %v", entries, data, after.Mode())
			}
		})
	}
}

func TestUnpackedSizeIsBounded(t *testing.T) {
	store := newStore(t, "maxImageSize: 1Mi")
	half := strings.Repeat("\x00", 600<<10)
	_, err := tryLoad(t, store, "big:1", build(t, layer{file("a", 0o644, half)}, layer{file("b", 0o644, half)}))
	wantError(t, err, "larger than the limit of 1048576 bytes", "raise maxImageSize in")
}

func TestHasProgram(t *testing.T) {
	img := load(t, newStore(t, ""), "app:1",
		layer{file("usr/bin/box", 0o755, "x"), symlink("bin", "usr/bin"),
			symlink("usr/bin/sh", "/bin/box"), file("usr/bin/curl", 0o755, "x"),
			file("usr/bin/data", 0o644, "x"), file("app/run", 0o755, "x"), symlink("usr/bin/host", "/proc/self/exe")},
		layer{file("usr/bin/.wh.curl", 0, "")})
	for _, tt := range []struct {
		program, path, workingDir string
		want                      bool
	}{
		{"sh", image.DefaultPath, "", true},
		{"/bin/sh", "", "", true},
		{"curl", image.DefaultPath, "", false},
		{"data", image.DefaultPath, "", false},
		{"host", image.DefaultPath, "", false},
		{"/usr", "", "", false},
		{"run", image.DefaultPath, "/app", false},
		{"run", "/app", "", true},
		{"./run", "", "/app", true},
		{"/app/run/x", "", "", false},
	} {
		got, err := img.HasProgram(tt.program, []string{"PATH=" + tt.path}, tt.workingDir)
		if got != tt.want || err != nil {
			t.Errorf("%+v: got %v, %v", tt, got, err)
		}
	}
}
