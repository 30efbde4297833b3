package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// overhead returns the cluster's processes, less the workloads'. Pause containers and shims stay in.
func (s *side) overhead() []int {
	return slices.DeleteFunc(testenv.Family(s.root), func(pid int) bool {
		command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		return strings.HasPrefix(string(command), "witness\x00") || strings.HasPrefix(string(command), "sleep\x00"+nap)
	})
}

// memory is the overhead's proportional set size, in MB.
func (s *side) memory() float64 { return s.memoryOf("Pss") }

// memoryOf adds up a field of the overhead's smaps_rollup, in MB.
func (s *side) memoryOf(field string) (total float64) {
	for _, pid := range s.overhead() {
		total += float64(testenv.ProcValue(pid, "smaps_rollup", field)) * 1024 / 1e6
	}
	return total
}

// cpuTime adds up the overhead's threads, in the scheduler's nanoseconds: ticks are too coarse for an idle cluster.
func (s *side) cpuTime() (total time.Duration) {
	for _, pid := range s.overhead() {
		for _, path := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))) {
			if text, err := os.ReadFile(path); err == nil {
				total += time.Duration(must(strconv.ParseInt(strings.Fields(string(text))[0], 10, 64)))
			}
		}
	}
	return total
}

// cpuShare is the percentage of a core that the overhead takes over a window.
func (s *side) cpuShare(window time.Duration) float64 {
	before := s.cpuTime()
	time.Sleep(window)
	return 100 * float64(s.cpuTime()-before) / float64(window)
}
