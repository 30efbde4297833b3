package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// crowd is how many pods start at once.
const crowd = 50

// BenchmarkCrowd takes turns at starting pods and as many containers with runc alone, both from 16 clients.
func BenchmarkCrowd(b *testing.B) {
	s, bare := newEvenkeel(b), newBundle(b)
	s.start()
	s.runPods("first", 1, sleeper)
	s.clearPods()
	bare.start(1)

	const settle = 2 * time.Second // the kernel frees namespaces and cgroups in the background
	var ours, theirs samples
	for i := range 5 {
		time.Sleep(settle)
		ours = append(ours, s.runPods(fmt.Sprint("crowd", i), crowd, sleeper))
		s.clearPods()
		time.Sleep(settle)
		theirs = append(theirs, bare.start(crowd))
	}
	heading("Measure", "evenkeel", "Bare runc", "Times as long")
	row("50 pods created until all are Ready, ms",
		ours.String(), theirs.String(), figure(ours.median()/theirs.median()))
}

func bareRunc(b *testing.B) samples {
	bare := newBundle(b)
	return repeat(21, func(int) float64 {
		time.Sleep(200 * time.Millisecond)
		return bare.start(1)
	})
}

// bundle is the directory of runc's own default bundle, whose root is a ready directory and which has no network.
type bundle string

func newBundle(b *testing.B) bundle {
	dir := b.TempDir()
	run(b, "sh", "-ec", `mkdir "$1/rootfs"; tar -xOf "$2" layer.tar | tar -xC "$1/rootfs"`,
		"sh", dir, filepath.Join(referenceHome(b), "images", "busybox.tar"))
	bundle(dir).runc("spec")
	var config specs.Spec
	path := filepath.Join(dir, "config.json")
	check(json.Unmarshal(must(os.ReadFile(path)), &config))
	config.Process.Terminal, config.Process.Args = false, []string{"sleep", nap}
	check(os.WriteFile(path, must(json.Marshal(config)), 0o600))
	return bundle(dir)
}

func (dir bundle) runc(args ...string) {
	command := exec.Command("runc", append([]string{"--root", filepath.Join(string(dir), "state")}, args...)...)
	// The container inherits its output, so that cannot be a pipe.
	command.Dir, command.Stderr = string(dir), os.Stderr
	check(command.Run())
}

// start returns the milliseconds until count containers run, and removes them.
func (dir bundle) start(count int) float64 {
	name := func(i int) string { return fmt.Sprintf("bare-%d-%d", os.Getpid(), i) }
	defer inParallel(count, func(i int) { dir.runc("delete", "--force", name(i)) })
	return timed(func() {
		inParallel(count, func(i int) { dir.runc("run", "--detach", name(i)) })
	})
}
