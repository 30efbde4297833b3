package volumes

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

var must = testkit.Must

func asItIs(string) error { return nil }

func TestFilesChangeTogether(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "volume")
	read := func(path string) string {
		data, _ := os.ReadFile(filepath.Join(dir, path))
		return string(data)
	}
	must(t, payload{"old": {[]byte("1"), 0o644}, "a/b": {[]byte("1"), 0o644}}.publish(dir, asItIs))
	must(t, os.Mkdir(filepath.Join(dir, "mount-point"), 0o755))

	next := payload{"new": {[]byte("2"), 0o400}, "a/b": {[]byte("2"), 0o666}}
	must(t, next.publish(dir, func(string) error {
		if got := read("old") + read("a/b") + read("new"); got != "11" {
			t.Errorf("with the new files written but not published, a reader sees %q", got)
		}
		return nil
	}))
	if got := read("old") + read("a/b") + read("new"); got != "22" {
		t.Errorf("afterwards a reader sees %q", got)
	}
	if info, err := os.Stat(filepath.Join(dir, "a/b")); err != nil || info.Mode() != 0o666 {
		t.Errorf("a/b is %v (%v), want mode 0666 whatever the umask", info, err)
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 5 {
		t.Errorf("want one version, ..data, a, new and mount-point; got %v", entries)
	}
	must(t, next.publish(dir, func(string) error { t.Error("unchanged files were written again"); return nil }))
}

func TestNoFileLeavesItsVolume(t *testing.T) {
	for _, path := range []string{"../../escaped", "/escaped", "..data"} {
		err := (payload{path: {}}).publish(filepath.Join(t.TempDir(), "volume"), asItIs)
		if err == nil || !strings.Contains(err.Error(), "invalid path") {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestFSGroupFollowsNoSymlink(t *testing.T) {
	dir, outside := t.TempDir(), filepath.Join(t.TempDir(), "private")
	must(t, writeFile(outside, nil, 0o600))
	must(t, writeFile(filepath.Join(dir, "file"), nil, 0o600))
	must(t, os.Symlink(outside, filepath.Join(dir, "link")))
	must(t, os.Chmod(dir, 0o700))
	pod := &corev1.Pod{
		Spec: corev1.PodSpec{SecurityContext: &corev1.PodSecurityContext{FSGroup: new(int64(os.Getgid()))}},
	}
	must(t, giveToFSGroup(pod, dir, 0o660))
	for path, want := range map[string]fs.FileMode{outside: 0o600, filepath.Join(dir,
		"file"): 0o660, dir: fs.ModeDir | fs.ModeSetgid | 0o770} {
		if info, err := os.Stat(path); err != nil || info.Mode() != want {
			t.Errorf("%s is %v (%v), want %v", path, info, err, want)
		}
	}
}

func TestHostPathTypes(t *testing.T) {
	dir := t.TempDir()
	for _, step := range []struct {
		kind       corev1.HostPathType
		name, want string
	}{
		{corev1.HostPathDirectory, "d", "is not a directory"},
		{corev1.HostPathDirectoryOrCreate, "d", ""},
		{corev1.HostPathDirectory, "d", ""},
		{corev1.HostPathFileOrCreate, "d", "is not a file"},
		{corev1.HostPathFileOrCreate, "f", ""},
		{corev1.HostPathUnset, "f", ""},
		{corev1.HostPathSocket, "f", "is not a socket file"},
	} {
		err := checkHostPath(&corev1.HostPathVolumeSource{Path: filepath.Join(dir, step.name), Type: &step.kind})
		otherError := err != nil && !strings.HasSuffix(err.Error(), step.want)
		if (err == nil) != (step.want == "") || otherError {
			t.Errorf("%+v: got %v", step, err)
		}
	}
}
