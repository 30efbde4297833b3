package runtime

import (
	"fmt"
	"io"
	"net/netip"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

// Kind says how a container is run. The values are the RuntimeClass names.
type Kind string

// The kinds of container.
const (
	Process Kind = "process"
	OCI     Kind = "oci"
)

// SandboxSpec describes what the containers of a pod share: the network, IPC
// and UTS namespaces, and /dev/shm.
type SandboxSpec struct {
	PodUID   string
	Hostname string
	// HostNetwork puts the pod in the nodes' network, at addressing.Gateway.
	HostNetwork bool
	// SharePID gives all containers one PID namespace.
	SharePID bool
	// Sysctls holds namespaced kernel settings, such as net.core.somaxconn.
	Sysctls map[string]string
}

// Sandbox is the state of a pod's sandbox.
type Sandbox struct {
	PodUID string
	// Running is false when only exited containers or logs are left.
	Running bool
	IP      netip.Addr
}

// ContainerID names one run of one container.
type ContainerID struct {
	PodUID  string
	Name    string
	Attempt int
}

// String is unique, and safe as a file name.
func (id ContainerID) String() string {
	return fmt.Sprintf("%s_%s_%d", id.PodUID, id.Name, id.Attempt)
}

// ContainerSpec is everything needed to start a container, already merged with
// its image's configuration.
type ContainerSpec struct {
	ID   ContainerID
	Kind Kind
	// Layers are the image's unpacked layers, as image.Image lists them (OCI only).
	Layers []string
	// ImageVolumes are the paths that the image declares with VOLUME (OCI only).
	ImageVolumes []string

	// Argv is the program and its arguments. For Process the program is looked up
	// on the host, and "evenkeel" is the running binary.
	Argv []string
	// Env holds NAME=value pairs. PATH, HOME, HOSTNAME and TERM are added if absent.
	Env []string
	// WorkingDir defaults to / and is created if missing.
	WorkingDir string
	// Mounts, in any order, include /etc/hosts, /etc/resolv.conf and the termination log.
	Mounts []Mount

	Security  Security
	Resources Resources

	Stdin, StdinOnce, TTY bool

	// ExitFile, if set, is a file reserved by package exitfile. It gets the exit even if no server is there to see it.
	ExitFile string

	// Labels are kept for the caller and come back in Container, also after a crash.
	Labels map[string]string
}

// Mount makes a file or directory of the host appear in a container.
type Mount struct {
	Source string
	// SubPath selects a path inside Source, and is made a directory if missing.
	// Neither it nor a symlink on the way can lead out of Source.
	SubPath     string
	Destination string
	ReadOnly    bool
}

// Security is a container's effective securityContext. A setting that cannot be
// enforced fails the start.
type Security struct {
	// UID and GID override ImageUser.
	UID, GID *int64
	// ImageUser is the image's USER: "name", "uid", "name:group" or "uid:gid".
	ImageUser string
	// Groups are the supplemental groups, fsGroup included.
	Groups []int64
	// StrictGroups leaves out the groups that /etc/group gives the user.
	StrictGroups bool
	// AddCapabilities and DropCapabilities hold names such as NET_ADMIN, or ALL.
	AddCapabilities, DropCapabilities []string
	Privileged                        bool
	ReadOnlyRoot                      bool
	NoNewPrivileges                   bool
	// Seccomp applies the RuntimeDefault profile.
	Seccomp bool
}

// Resources are a container's limits and requests; 0 means none.
type Resources struct {
	MilliCPULimit   int64
	MilliCPURequest int64
	MemoryLimit     int64 // bytes
}

// Container is the state of one run of a container.
type Container struct {
	ID        ContainerID
	Labels    map[string]string
	StartedAt time.Time
	// Exit is nil while the container runs.
	Exit *Exit
	// Warnings name the limits that this machine cannot enforce, and the way out.
	Warnings []string
}

// Exit says how a container ended. Death by signal N has code 128+N.
type Exit struct {
	Code       int
	OOMKilled  bool
	FinishedAt time.Time
	// Unsignalled is the application, if it ran below PID 1 and was never passed the stop signal.
	// Only a runtime that watches signals can tell.
	Unsignalled *timeline.Child
	// Killed is any other child of PID 1 that may have had work to finish, and still ran when PID 1 ended.
	Killed *timeline.Child
}

// Streams connects a caller to a process. Any field may be nil.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// TTY asks for a terminal, whose output all goes to Stdout.
	TTY    bool
	Resize <-chan TerminalSize
}

// TerminalSize is in characters.
type TerminalSize struct{ Width, Height uint16 }

// ExecSpec describes a command to run in a container, with that container's
// environment, user and restrictions.
type ExecSpec struct {
	Argv []string
	Streams
	// ID, for hooks, makes the command outlive the call and the server: it ends
	// only by itself or with its container. Another Exec with the same ID waits
	// for the first one's result. There is no input, and the first 10 KiB of
	// output go to Stdout once the command has ended.
	ID string
}

// LogOptions selects from a container's log.
type LogOptions struct {
	Since time.Time
	// TailLines is nil for all lines.
	TailLines *int64
	// LimitBytes is 0 for no limit.
	LimitBytes int64
	Timestamps bool
	// Follow goes on until the container ends.
	Follow bool
}

// Stats is a container's resource usage.
type Stats struct {
	At time.Time
	// CPU is the processor time used since the start.
	CPU time.Duration
	// MemoryBytes is the working set.
	MemoryBytes int64
}
