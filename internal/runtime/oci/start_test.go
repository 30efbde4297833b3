package oci_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/evenkeel-project/evenkeel/internal/keeper"
	"github.com/evenkeel-project/evenkeel/internal/runtime"
	"github.com/evenkeel-project/evenkeel/internal/runtime/runtimetest"
	"github.com/evenkeel-project/evenkeel/internal/testenv"
)

// BenchmarkStart compares a new sandbox and container with `runc run --detach`
// on runc's own default bundle, whose root is a ready directory. The two take turns.
func BenchmarkStart(b *testing.B) {
	testenv.NeedRoot(b)
	runc := testenv.Need(b, "runc")
	if !keeper.Inside() {
		output := runtimetest.Relaunch(b, "-test.run=^$", "-test.bench=^BenchmarkStart$", "-test.benchtime=40x")
		for line := range strings.Lines(output) {
			if words := strings.Fields(line); strings.HasPrefix(line, "BenchmarkStart") {
				for pair := range slices.Chunk(words[2:], 2) {
					value, err := strconv.ParseFloat(pair[0], 64)
					must(b, err)
					b.ReportMetric(value, pair[1])
				}
			}
		}
		return
	}

	cluster, bundle := runtimetest.Open(b, subject), b.TempDir()
	bare := func(args ...string) {
		cmd := exec.Command(runc, append([]string{"--root", filepath.Join(bundle, "state")}, args...)...)
		cmd.Dir, cmd.Stderr = bundle, os.Stderr
		must(b, cmd.Run())
	}
	bare("spec")
	var config specs.Spec
	text, err := os.ReadFile(filepath.Join(bundle, "config.json"))
	must(b, err)
	must(b, json.Unmarshal(text, &config))
	_, layers := subject.Open(b, "")
	config.Root.Path, config.Process.Terminal, config.Process.Args = layers[0], false, []string{"sleep", "1000"}
	text, err = json.Marshal(config)
	must(b, err)
	must(b, os.WriteFile(filepath.Join(bundle, "config.json"), text, 0o600))

	var ours, theirs []time.Duration
	for b.Loop() {
		began := time.Now()
		pod := cluster.NewPod(b, runtime.SandboxSpec{})
		spec := pod.Spec("")
		spec.Argv = config.Process.Args
		_, err := pod.Start(b.Context(), spec)
		must(b, err)
		ours = append(ours, time.Since(began))
		must(b, pod.RemoveSandbox(b.Context(), pod.PodUID))

		name := fmt.Sprintf("bare-%d", os.Getpid())
		began = time.Now()
		bare("run", "--detach", name)
		theirs = append(theirs, time.Since(began))
		bare("delete", "--force", name)
	}
	median := func(times []time.Duration) float64 {
		slices.Sort(times)
		return times[len(times)/2].Seconds() * 1000
	}
	b.ReportMetric(median(ours), "ms/start")
	b.ReportMetric(median(theirs), "ms/runc")
	b.ReportMetric(median(ours)/median(theirs), "x-runc")
}
