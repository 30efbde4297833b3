package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// BenchmarkIdleMemory reads both clusters in turn, after each has run one pod.
func BenchmarkIdleMemory(b *testing.B) {
	ours, theirs := newEvenkeel(b), newKubernetes(b)
	for _, s := range []*side{ours, theirs} {
		s.start()
		s.runPods("first", 1, sleeper)
		s.clearPods()
	}
	var ourMemory, theirMemory samples
	for range 3 {
		time.Sleep(10 * time.Second)
		ourMemory, theirMemory = append(ourMemory, ours.memory()), append(theirMemory, theirs.memory())
	}
	ours.expectEveryProcessCounted()

	heading("Measure", "evenkeel", "Kubernetes", "Times better")
	// The highest reading, since a kernel that reclaims cold pages flatters the side that idles better.
	compare("idle memory at its highest, MB", samples{slices.Max(ourMemory)}, samples{slices.Max(theirMemory)}, false)
	compare("of the last reading, not pages of files, MB",
		samples{ours.memoryOf("Pss_Anon")}, samples{theirs.memoryOf("Pss_Anon")}, false)
	row("processes", strconv.Itoa(len(ours.overhead())), strconv.Itoa(len(theirs.overhead())), "")
}

// expectEveryProcessCounted fails if a process outside the count runs the binary, and so takes a share of its pages.
func (s *side) expectEveryProcessCounted() {
	binary, counted := must(os.Stat(testenv.Binary(s.b))), s.overhead()
	for _, dir := range must(filepath.Glob("/proc/[0-9]*")) {
		pid := must(strconv.Atoi(filepath.Base(dir)))
		program, err := os.Stat(fmt.Sprintf("/proc/%d/exe", pid))
		if err == nil && os.SameFile(program, binary) && !slices.Contains(counted, pid) {
			s.b.Errorf("process %d runs evenkeel and is not counted", pid)
		}
	}
}
