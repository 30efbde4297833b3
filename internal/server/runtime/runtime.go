// Package runtime is the interface through which the node runs containers.
// Package driver implements it for both kinds of container.
//
// Containers belong to the keeper and outlive the server, so every call may be
// repeated after a crash: it finds what the earlier call made.
package runtime

import (
	"context"
	"errors"
	"io"
	"net"
	"syscall"
)

// Runtime runs pods' sandboxes and containers. It is safe for concurrent use.
type Runtime interface {
	// StartSandbox makes a pod's namespaces and network, or returns those it has.
	StartSandbox(ctx context.Context, spec SandboxSpec) (Sandbox, error)
	// StopSandbox kills the pod's containers and gives up its namespaces and
	// address. Exit codes stay until the keeper ends; logs stay beyond that.
	StopSandbox(ctx context.Context, podUID string) error
	// RemoveSandbox stops the sandbox and removes its containers and logs.
	RemoveSandbox(ctx context.Context, podUID string) error
	// Sandboxes lists the pods of which anything is left, if only logs.
	Sandboxes(ctx context.Context) ([]Sandbox, error)

	// Start returns once the container's program runs, or returns the container
	// that has this ID already. After a *StartError nothing of it is left.
	Start(ctx context.Context, spec ContainerSpec) (Container, error)
	// Containers lists running and exited containers.
	Containers(ctx context.Context) ([]Container, error)
	// Wait returns once the container has ended and its log is complete.
	Wait(ctx context.Context, id ContainerID) (Exit, error)
	// Signal signals the main process. SIGKILL also ends a frozen container.
	// It is no error if the container has ended.
	Signal(ctx context.Context, id ContainerID, signal syscall.Signal) error
	// Remove kills the container and deletes its files and log, if there are any.
	Remove(ctx context.Context, id ContainerID) error

	// Exec runs a command in a container and returns its exit code. A command
	// that cannot be started gives a *StartError. When ctx ends, the command and
	// its descendants are killed (but see ExecSpec.ID) and ctx's error is returned.
	Exec(ctx context.Context, id ContainerID, spec ExecSpec) (int, error)
	// Attach connects streams to the main process until it or ctx ends.
	Attach(ctx context.Context, id ContainerID, streams Streams) error
	// Logs writes the container's output to w.
	Logs(ctx context.Context, id ContainerID, options LogOptions, w io.Writer) error
	// DialPod connects to a TCP port on the pod's own loopback address.
	DialPod(ctx context.Context, podUID string, port int) (net.Conn, error)

	// Stats measures a running container.
	Stats(ctx context.Context, id ContainerID) (Stats, error)
	// Freeze suspends or resumes every process of a container.
	Freeze(ctx context.Context, id ContainerID, frozen bool) error
	// Throttle caps a container's CPU; 0 restores the limit in its spec.
	Throttle(ctx context.Context, id ContainerID, milliCPU int64) error
}

var (
	// ErrNotFound means that there is no such sandbox, container or log.
	ErrNotFound = errors.New("not found")
	// ErrNotRunning means that the container has ended.
	ErrNotRunning = errors.New("container is not running")
)

// StartError says why a program could not be started, in words for the user.
type StartError struct{ Message string }

func (e *StartError) Error() string { return e.Message }
