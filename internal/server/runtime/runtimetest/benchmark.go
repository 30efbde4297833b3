package runtimetest

import (
	"flag"
	"os/exec"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

// Benchmark prints the median time of each step in a pod's life, beside that of
// running the same program with no container.
func Benchmark(b *testing.B, subject Subject) {
	if !keeper.Inside() {
		b.Skip(Relaunch(b, "-test.run=^$", "-test.bench=^"+regexp.QuoteMeta(b.Name())+"$",
			"-test.benchtime="+flag.Lookup("test.benchtime").Value.String()))
	}
	cluster := Open(b, subject)
	times := map[string][]time.Duration{}
	timed := func(step string, do func() error) {
		start := time.Now()
		must(b, do())
		times[step] = append(times[step], time.Since(start))
	}
	for b.Loop() {
		var pod *Pod
		timed("bare", exec.Command("busybox", "true").Run)
		timed("sandbox", func() error {
			pod = cluster.NewPod(b, runtime.SandboxSpec{})
			return nil
		})
		spec := pod.Spec(idle)
		timed("start", func() error {
			_, err := pod.Start(b.Context(), spec)
			return err
		})
		timed("exec", func() error {
			_, err := pod.Exec(b.Context(), spec.ID, runtime.ExecSpec{Argv: []string{"busybox", "true"}})
			return err
		})
		timed("remove", func() error { return pod.RemoveSandbox(b.Context(), pod.PodUID) })
	}
	for step, all := range times {
		slices.Sort(all)
		b.ReportMetric(all[len(all)/2].Seconds()*1000, step+"-ms")
	}
}
