package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/moby/sys/mountinfo"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/mounts"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

var (
	unified = []*mountinfo.Info{{Root: "/", Mountpoint: "/cg", FSType: "cgroup2"}}
	hybrid  = []*mountinfo.Info{
		{Root: "/", Mountpoint: "/cg/unified", FSType: "cgroup2"},
		{Root: "/", Mountpoint: "/cg/cpu,cpuacct", FSType: "cgroup", VFSOptions: "rw,cpu,cpuacct"},
		{Root: "/box", Mountpoint: "/cg/memory", FSType: "cgroup", VFSOptions: "rw,memory"},
	}
)

func v2Group(dir, ociPath string) Group {
	return Group{
		V2:      true,
		All:     []string{dir},
		OCIPath: ociPath,
		Dirs:    map[Controller]string{CPU: dir, Memory: dir, PIDs: dir, Accounting: dir, Freezer: dir},
	}
}

func TestGroupsLieBelowTheCallers(t *testing.T) {
	for name, tt := range map[string]struct {
		membership string
		table      []*mountinfo.Info
		want       Group
	}{
		"v2":                 {"0::/app.scope\n", unified, v2Group("/cg/app.scope/c", "/app.scope/c")},
		"v2, from the leaf":  {"0::/app.scope/" + leafName + "\n", unified, v2Group("/cg/app.scope/c", "/app.scope/c")},
		"v2, in a namespace": {"0::/\n", unified, v2Group("/cg/c", "/c")},
		"hybrid": {"3:memory:/box/job\n2:cpu,cpuacct:/\n1:pids:/unmounted\n0::/\n", hybrid, Group{
			Dirs: map[Controller]string{
				Memory: "/cg/memory/job/c", CPU: "/cg/cpu,cpuacct/c", Accounting: "/cg/cpu,cpuacct/c",
			},
			All:     []string{"/cg/memory/job/c", "/cg/cpu,cpuacct/c", "/cg/unified/c"},
			OCIPath: "c",
		}},
	} {
		if got := locate(tt.membership, tt.table).Child("c"); !reflect.DeepEqual(got, tt.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, tt.want)
		}
	}
}

// The runtimes' suite covers the machine's own version. This one checks the
// files and formats of v2 on any machine.
func TestVersion2Files(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"cpu.max":          "",
		"cpu.weight":       "",
		"memory.max":       "",
		"memory.swap.max":  "",
		"memory.oom.group": "",
		"cgroup.freeze":    "0",
		"cpu.stat":         "usage_usec 1500\nuser_usec 1000\n", "memory.current": "9000\n",
		"memory.stat": "anon 1\ninactive_file 2000\n", "memory.events": "oom 3\noom_kill 1\noom_group_kill 0\n",
	} {
		testkit.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	g := v2Group(dir, "")
	if err := errors.Join(g.SetCPULimit(250), g.SetCPUWeight(500),
		g.SetMemoryLimit(1<<20), g.Freeze(true)); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"cpu.max":          "25000 100000",
		"cpu.weight":       "50",
		"memory.max":       "1048576",
		"memory.swap.max":  "0",
		"memory.oom.group": "1",
	} {
		if got, _ := read(dir, name); got != want {
			t.Errorf("%s holds %q, want %q", name, got, want)
		}
	}
	cpu, _ := g.CPUTime()
	memory, _ := g.WorkingSet()
	if cpu != 1500*time.Microsecond || memory != 7000 || !g.OOMKilled() || !g.Frozen() {
		t.Errorf("got CPU %v, memory %d, OOM %v, frozen %v", cpu, memory, g.OOMKilled(), g.Frozen())
	}
}

func FuzzLocate(f *testing.F) {
	f.Add("3:memory:/box/job\n0::/../../outside\n")
	f.Fuzz(func(t *testing.T, membership string) {
		for _, dir := range locate(membership, hybrid).All {
			if !mounts.Within(dir, "/cg") {
				t.Errorf("%q gave %q", membership, dir)
			}
		}
	})
}
