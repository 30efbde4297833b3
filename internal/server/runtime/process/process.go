// Package process runs programs of the host as containers, with no image. It
// decides what of the host a container sees; package boot carries that out.
//
// It prevents accidental interference between programs. It is not a security boundary.
package process

import (
	"encoding/json"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/moby/sys/mountinfo"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/boot"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/confine"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/mounts"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime/driver"
)

// ownBinDir is at the end of every container's PATH. It holds evenkeel, and a
// program whose place a volume has taken.
const ownBinDir = "/.evenkeel/bin"

var systemDirs = []string{"/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix"}

// hostSecrets are files in the system directories that no program should need.
var hostSecrets = []string{"/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssl/private"}

func inSystemDir(path string) bool {
	return slices.ContainsFunc(systemDirs, func(dir string) bool { return mounts.Within(path, dir) })
}

// Backend is the driver.Backend for runtime.Process.
type Backend struct {
	dataDir    string
	hostMounts []string

	copying sync.Mutex
	copied  string
}

// New returns the backend of the cluster in dataDir.
func New(dataDir string) *Backend {
	b := &Backend{dataDir: dataDir}
	if resolved, err := filepath.EvalSymlinks(dataDir); err == nil {
		b.dataDir = resolved
	}
	table, _ := mountinfo.GetMounts(nil)
	for _, mount := range table {
		if inSystemDir(mount.Mountpoint) && !mounts.Within(mount.Mountpoint, b.dataDir) {
			b.hostMounts = append(b.hostMounts, mount.Mountpoint)
		}
	}
	return b
}

// Prepare implements driver.Backend.
func (b *Backend) Prepare(plan driver.Plan) (driver.Launch, error) {
	process, err := plan.Process("/")
	if err != nil {
		return driver.Launch{}, err
	}
	process.Dir = filepath.Join("/", process.Dir)
	self, err := b.runningBinary()
	if err != nil {
		return driver.Launch{}, fmt.Errorf("make evenkeel available to the container: %w", err)
	}
	programs := findPrograms(process, plan.Mounts, b.dataDir)
	extendPath(&process, programs.pathDirs)

	input := boot.Input{
		Dir:        plan.Dir,
		Namespaces: []string{plan.Namespaces.Net, plan.Namespaces.IPC, plan.Namespaces.UTS},
		Cgroup:     plan.Cgroup,
		SystemDirs: systemDirs,
		HostMounts: b.hostMounts,
		Binds: append(programs.binds, boot.Bind{
			Source: self, Destination: ownBinDir + "/evenkeel", ReadOnly: true,
		}),
		StateDirs: stateDirs(process.Argv),
		Process:   process,
		Program:   programs.main,

		ReadOnlyRoot: plan.Spec.Security.ReadOnlyRoot,
		Privileged:   plan.Spec.Security.Privileged,
		TTY:          plan.Spec.TTY,
	}
	for _, path := range append([]string{b.dataDir}, hostSecrets...) {
		visible := inSystemDir(path) || programs.shows(path)
		if visible && !programs.underVolume(path) {
			input.Hidden = append(input.Hidden, path)
		}
	}
	for _, mount := range plan.Mounts {
		input.Binds = append(input.Binds, boot.Bind{
			Source: mount.Source, Destination: mount.Destination, ReadOnly: mount.ReadOnly,
		})
	}
	slices.SortStableFunc(input.Binds, func(a, b boot.Bind) int {
		return strings.Compare(a.Destination, b.Destination)
	})
	encoded, err := json.Marshal(input)
	return driver.Launch{Process: process, Helper: boot.Helper, Input: encoded}, err
}

// extendPath puts dirs before the default PATH, though not before the spec's own.
func extendPath(process *confine.Process, dirs []string) {
	path, _ := process.Getenv("PATH")
	if path == driver.DefaultPath {
		path = strings.Join(append(dirs, path), ":")
	}
	process.Env = slices.DeleteFunc(process.Env, func(entry string) bool { return strings.HasPrefix(entry, "PATH=") })
	process.Env = append(process.Env, "PATH="+path+":"+ownBinDir)
}

// stateDirs lists where a packaged server named in argv expects to write:
// /var/log/nginx for nginx, if the host has that. A server with an account of its own
// name uses the name of that account's home, as postgres uses /var/lib/postgresql.
func stateDirs(argv []string) []string {
	var dirs []string
	for _, name := range commandWords(argv) {
		name = filepath.Base(name)
		if account, err := user.Lookup(name); err == nil && filepath.Dir(account.HomeDir) == "/var/lib" {
			name = filepath.Base(account.HomeDir)
		}
		if name[0] == '.' || name[0] == '/' {
			continue
		}
		for _, parent := range []string{"/var/lib/", "/var/log/", "/var/cache/"} {
			if info, err := os.Stat(parent + name); err == nil && info.IsDir() && !slices.Contains(dirs, parent+name) {
				dirs = append(dirs, parent+name, "/run/"+name)
			}
		}
	}
	return dirs
}
