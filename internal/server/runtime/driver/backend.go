package driver

import (
	"encoding/json"
	"os"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/cgroup"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/confine"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

// Backend is all that differs between the kinds of container: how the root file
// system is made and the first process started.
type Backend interface {
	// Prepare sets up what it needs under plan.Dir. The driver later unmounts and
	// deletes all of that. An error is shown to the user as a StartError.
	Prepare(plan Plan) (Launch, error)
}

// Names, in Plan.Dir, for a launcher's use.
const (
	PIDFile       = "pid"
	ConsoleSocket = "console.sock"
)

// Plan is a container as a backend needs to know it.
type Plan struct {
	Spec runtime.ContainerSpec
	// Dir is empty and the container's alone.
	Dir        string
	Hostname   string
	Namespaces Namespaces
	// Mounts replaces Spec.Mounts: parents come first, there are no subpaths, and
	// /dev/shm and /etc/hostname are there.
	Mounts []runtime.Mount
	// SharedMemory is the source of the pod's own /dev/shm, if that is among them.
	SharedMemory string
	// Cgroup exists and has its limits. Its OCIPath is empty if the cluster has no cgroups.
	Cgroup   cgroup.Group
	Rootless bool
}

// Namespaces holds the paths of the namespaces to join.
type Namespaces struct {
	Net, IPC, UTS string
	// PID is empty if the container gets its own.
	PID string
}

// Launch says how the keeper starts a container: by Command or by Helper.
type Launch struct {
	// Process is the result of Plan.Process, and the model for execs.
	Process confine.Process

	// Command runs in Plan.Dir on the container's standard streams. It writes
	// PIDFile, sends a terminal to ConsoleSocket if one is asked for, and exits.
	Command []string
	// Root, if set, is a mount that only Command needs. The driver then detaches it,
	// since every later launcher would pay to read it and to copy it.
	Root string
	// Explain, if set, rewords what a failed Command wrote to standard error.
	Explain func(stderr string) string

	// Helper (see wire.Helper) gets Input, and starts in the container's PID
	// namespace and a new mount namespace.
	Helper string
	Input  json.RawMessage

	// Warnings are added to the container's.
	Warnings []string

	// Hold, if set, stays open in the keeper until the container is removed.
	// The driver closes this copy.
	Hold *os.File
}
