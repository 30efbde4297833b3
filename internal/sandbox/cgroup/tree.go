// Package cgroup limits, measures and freezes containers, with cgroup v1 or v2.
// A cluster's cgroups lie below the one in which it was started.
//
// The keeper uses it, so its imports must be quick to initialise.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/mounts"
)

// Controller is something that a cgroup can do, under its v1 name.
type Controller string

// The controllers in use. In v2 every cgroup can do the last two.
const (
	CPU        Controller = "cpu"
	Memory     Controller = "memory"
	PIDs       Controller = "pids"
	Accounting Controller = "cpuacct"
	Freezer    Controller = "freezer"
)

var controllers = []Controller{CPU, Memory, PIDs, Accounting, Freezer}

// Remedy tells the user how to get the controllers that are missing.
const Remedy = "start evenkeel in a cgroup of its own: `systemd-run --user --scope -p Delegate=yes evenkeel up` (as " +
	"root, without --user)"

// Group is a cgroup: a cluster's, or a container's below that.
// The zero Group has no controllers.
type Group struct {
	V2 bool `json:"v2,omitempty"`
	// Dirs holds the directory for each controller that can be used.
	Dirs map[Controller]string `json:"dirs,omitempty"`
	// All holds the directory in every hierarchy, since runc joins them all.
	All []string `json:"all,omitempty"`
	// OCIPath is the group as an OCI runtime's cgroupsPath.
	OCIPath string `json:"ociPath,omitempty"`
}

// Has reports whether the group can use a controller.
func (g Group) Has(c Controller) bool { return g.Dirs[c] != "" }

// Child returns the group of that name below g, without creating it.
func (g Group) Child(name string) Group {
	child := Group{V2: g.V2, Dirs: map[Controller]string{}}
	for controller, dir := range g.Dirs {
		child.Dirs[controller] = filepath.Join(dir, name)
	}
	for _, dir := range g.All {
		child.All = append(child.All, filepath.Join(dir, name))
	}
	if g.OCIPath != "" {
		child.OCIPath = filepath.Join(g.OCIPath, name)
	}
	return child
}

// Plan returns the group called name below the caller's own, with the
// controllers that the caller may use there. In v2 a cgroup that holds
// processes cannot pass controllers down, so a caller that is alone in its
// cgroup is moved into a leaf.
func Plan(name string) Group {
	planning.Lock()
	defer planning.Unlock()
	own := current()
	own.All = slices.DeleteFunc(own.All, func(dir string) bool { return !writable(dir) })
	for controller, dir := range own.Dirs {
		if !writable(dir) {
			delete(own.Dirs, controller)
		}
	}
	if len(own.Dirs) == 0 {
		return Group{}
	}
	if own.V2 {
		own.delegate()
	}
	return own.Child(name)
}

// planning is held while the process may be moving between cgroups.
var planning sync.Mutex

func current() Group {
	membership, _ := os.ReadFile("/proc/self/cgroup")
	table, _ := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	return locate(string(membership), table)
}

func writable(dir string) bool { return unix.Access(dir, unix.W_OK) == nil }

// Shared returns the path of the caller's v2 cgroup, and whether the caller should leave it:
// it may not change the cgroup or is not alone in it, and leaving would undo no limit.
func Shared() (path string, leave bool) {
	own := current()
	dir := own.Dirs[Freezer]
	processes, _ := read(dir, "cgroup.procs")
	alone := processes == "" || processes == strconv.Itoa(os.Getpid())
	exclusive := alone && writable(dir)
	return own.OCIPath, own.V2 && !exclusive && !limited(dir)
}

// limited reports whether somebody has capped the v2 cgroup in dir.
func limited(dir string) bool {
	for _, file := range []string{"memory.max", "memory.high", "cpu.max"} {
		if limit, err := read(dir, file); err == nil && !strings.HasPrefix(limit, "max") {
			return true
		}
	}
	return false
}

// leafName is the v2 cgroup that evenkeel's own processes move into.
const leafName = "evenkeel.supervisor"

// locate finds the directories of a process, given its /proc/PID/cgroup.
func locate(membership string, table []*mountinfo.Info) Group {
	own := Group{Dirs: map[Controller]string{}, OCIPath: "."} // in v1, relative to the runtime's own
	var unifiedDir, unifiedPath string
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) != 3 {
			continue
		}
		names, path := strings.Split(fields[1], ","), strings.TrimSuffix(fields[2], "/"+leafName)
		path = filepath.Join("/", path)
		unified := fields[1] == ""
		i := slices.IndexFunc(table, func(m *mountinfo.Info) bool {
			matches := unified
			if m.FSType == "cgroup" {
				matches = slices.Contains(strings.Split(m.VFSOptions, ","), names[0])
			}
			return matches && mounts.Within(path, m.Root)
		})
		if i < 0 {
			continue
		}
		relative := strings.TrimPrefix(path, table[i].Root)
		dir := filepath.Join(table[i].Mountpoint, relative)
		own.All = append(own.All, dir)
		if unified {
			unifiedDir, unifiedPath = dir, filepath.Join("/", relative)
		}
		for _, name := range names {
			if slices.Contains(controllers, Controller(name)) {
				own.Dirs[Controller(name)] = dir
			}
		}
	}
	if len(own.Dirs) == 0 && unifiedDir != "" {
		own.V2, own.OCIPath = true, unifiedPath
		for _, controller := range controllers {
			own.Dirs[controller] = unifiedDir
		}
	}
	return own
}

// delegate passes the v2 controllers down, and forgets those it cannot.
func (g Group) delegate() {
	dir := g.Dirs[Freezer]
	self := strconv.Itoa(os.Getpid())
	processes, _ := read(dir, "cgroup.procs")
	if processes == self {
		leaf := filepath.Join(dir, leafName)
		if err := os.Mkdir(leaf, 0o755); err == nil || errors.Is(err, fs.ErrExist) {
			_ = write(leaf, "cgroup.procs", self) // a failure shows below
		}
	}
	// Memory goes first. It is refused while others share the cgroup, whereas
	// cpu and pids would be accepted and leave it unable to hold containers.
	for _, controller := range []Controller{Memory, CPU, PIDs} {
		err := write(dir, "cgroup.subtree_control", "+"+string(controller))
		if err != nil {
			delete(g.Dirs, controller)
		}
		if left, _ := read(dir, "cgroup.procs"); err != nil && left != "" {
			delete(g.Dirs, CPU)
			delete(g.Dirs, PIDs)
			return
		}
	}
}

// distinctDirs lists each directory in Dirs once.
func (g Group) distinctDirs() []string {
	var dirs []string
	for _, controller := range controllers {
		if dir := g.Dirs[controller]; dir != "" && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// Create makes the group's directories.
func (g Group) Create() error {
	for _, dir := range g.distinctDirs() {
		if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("create cgroup: %w", err)
		}
	}
	return nil
}

// CreateParent makes a group that will hold other groups.
func (g Group) CreateParent() error {
	if err := g.Create(); err != nil || !g.V2 {
		return err
	}
	for _, controller := range []Controller{Memory, CPU, PIDs} {
		if g.Has(controller) {
			if err := write(g.Dirs[controller], "cgroup.subtree_control", "+"+string(controller)); err != nil {
				return err
			}
		}
	}
	return nil
}

func read(dir, name string) (string, error) {
	text, err := os.ReadFile(filepath.Join(dir, name))
	return strings.TrimSpace(string(text)), err
}

func write(dir, name, value string) error {
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(value)
	return err
}
