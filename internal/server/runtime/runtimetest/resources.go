package runtimetest

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/cgroup"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

var resourceCases = map[string]func(*testing.T, *Pod){
	"EXIT-1 a memory limit kills or is warned of": func(t *testing.T, p *Pod) {
		spec := p.Spec(`text=x; for i in $(seq 27); do text=$text$text; done`)
		spec.Resources.MemoryLimit = 32 << 20
		if !p.Info.Cgroup.Has(cgroup.Memory) {
			spec.Argv = shell("true")
			container, err := p.Start(limited(t), spec)
			must(t, err)
			contains(t, "warnings", strings.Join(container.Warnings, "\n"), "resources.limits.memory is not enforced")
			return
		}
		_, exit := p.Run(spec)
		equal(t, "exit", exit, runtime.Exit{Code: 137, OOMKilled: true, FinishedAt: exit.FinishedAt})
	},

	"limits are set and a throttle is undone": func(t *testing.T, p *Pod) {
		spec := p.Spec(idle)
		spec.Resources.MilliCPULimit = 500
		id := p.launch(spec)
		if !p.Info.Cgroup.Has(cgroup.CPU) {
			if err := p.Throttle(t.Context(), id, 100); err == nil {
				t.Error("throttling succeeded without a cgroup")
			}
			return
		}
		quota := func() string {
			return strings.Fields(p.exec(id,
				"cd /sys/fs/cgroup; cat cpu.max cpu/cpu.cfs_quota_us 2>/dev/null; echo none"))[0]
		}
		equal(t, "quota", quota(), "50000")
		must(t, p.Throttle(t.Context(), id, 200))
		equal(t, "throttled", quota(), "20000")
		must(t, p.successor(t).Throttle(t.Context(), id, 0))
		equal(t, "restored", quota(), "50000")
		if p.Info.Cgroup.Has(cgroup.PIDs) {
			equal(t, "process limit", p.exec(id, "cd /sys/fs/cgroup; cat pids.max pids/pids.max 2>/dev/null"), "4096\n")
		}
	},

	"usage is measured": func(t *testing.T, p *Pod) {
		id := p.launch(p.Spec(`text=x; for i in $(seq 23); do text=$text$text; done; echo up; while :; do :; done`))
		eventually(t, "the loop's time and the text's 8 MiB show", func() bool {
			stats, err := p.Stats(t.Context(), id)
			must(t, err)
			return stats.CPU > 200*time.Millisecond && stats.MemoryBytes > 8<<20
		})
	},

	"a frozen container stands still and can be killed": func(t *testing.T, p *Pod) {
		dir := volume(t, nil)
		spec := p.Spec("echo up; while :; do echo >>/data/beats; sleep 0.01; done")
		spec.Mounts = []runtime.Mount{{Source: dir, Destination: "/data"}}
		id := p.launch(spec)
		beats := func() int {
			text, _ := os.ReadFile(filepath.Join(dir, "beats"))
			return len(text)
		}
		must(t, p.Freeze(t.Context(), id, true))
		before := beats()
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		_, err := p.Exec(ctx, id, runtime.ExecSpec{Argv: shell("true")})
		equal(t, "an exec meanwhile", err, context.DeadlineExceeded)
		if after := beats(); after > before+1 { // one write may have been under way
			t.Errorf("it went from %d to %d beats while frozen", before, after)
		}
		must(t, p.Freeze(t.Context(), id, false))
		eventually(t, "it goes on", func() bool { return beats() > before+1 })

		must(t, p.Freeze(t.Context(), id, true))
		must(t, p.successor(t).Signal(t.Context(), id, syscall.SIGKILL))
		equal(t, "exit", p.wait(id).Code, 137)
	},
}
