// Package keeper is the small process that outlives the server. It holds the
// cluster's namespaces and listening sockets, starts and reaps processes, writes
// their logs, and starts the server again when it dies.
//
// The keeper is PID 1 of its own PID and mount namespaces, so however it ends,
// no process or mount stays behind. It is entered from init, and depends on no
// module but x/sys, so that it pays for little else in the binary.
package keeper

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"syscall"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/cgroup"
)

// protocolVersion rises when a server can no longer work with an older keeper,
// or with the helpers in that keeper's binary.
const protocolVersion = 1

var (
	// ErrAlreadyRunning means that the data directory has a keeper.
	ErrAlreadyRunning = errors.New("a cluster is already running in this data directory")
	// ErrNotRunning means that the data directory has no keeper.
	ErrNotRunning = errors.New("no cluster is running in this data directory")
	// ErrNotAnswering means that the keeper exists and is frozen or stuck.
	ErrNotAnswering = errors.New("the keeper does not answer")
	// ErrNoTask means that the keeper has no task with that ID.
	ErrNoTask = errors.New("no such task")
	// ErrTaskEnded means that the task's process is gone.
	ErrTaskEnded = errors.New("the task has ended")
)

// sentinels are the errors that keep their identity across the socket.
var sentinels = []error{ErrNoTask, ErrTaskEnded}

// SpawnError says why a task's program could not be started.
type SpawnError struct{ Message string }

func (e *SpawnError) Error() string { return e.Message }

// RunDir holds what lasts only as long as the keeper.
func RunDir(dataDir string) string { return filepath.Join(dataDir, "run") }

func socketPath(dataDir string) string { return filepath.Join(RunDir(dataDir), "keeper.sock") }

// Command describes a process for the keeper to start.
type Command struct {
	// Helper names a helper in the keeper's binary (see wire.Helper), which gets Input.
	Helper string          `json:"helper,omitempty"`
	Input  json.RawMessage `json:"input,omitempty"`

	// Launcher, in place of Helper, is a program that runs in Dir, starts the real
	// process, writes its number to PIDFile and exits. If the process has a
	// terminal, the launcher sends that to ConsoleSocket.
	Launcher      []string `json:"launcher,omitempty"`
	Dir           string   `json:"dir,omitempty"`
	PIDFile       string   `json:"pidFile,omitempty"`
	ConsoleSocket string   `json:"consoleSocket,omitempty"`

	// Unshare holds the CLONE_NEW flags of the namespaces to create.
	Unshare uintptr `json:"unshare,omitempty"`
	// PIDNamespaceOf names the task whose PID namespace to start in.
	PIDNamespaceOf string `json:"pidNamespaceOf,omitempty"`
}

// TaskSpec describes a process that the keeper holds for the server.
type TaskSpec struct {
	ID string `json:"id"`
	Command
	// Owner names a task whose removal removes this one.
	Owner string `json:"owner,omitempty"`
	// LogDir receives the output. Without it, the beginning is kept in Exit.Output.
	LogDir    string `json:"logDir,omitempty"`
	Stdin     bool   `json:"stdin,omitempty"`
	StdinOnce bool   `json:"stdinOnce,omitempty"`
	// Sweep kills, when the process ends, all others in its mount namespace.
	Sweep bool `json:"sweep,omitempty"`
	// ExitFile, if set, is a file reserved by package exitfile, which gets the exit.
	ExitFile string `json:"exitFile,omitempty"`
	// Note is kept for the server.
	Note json.RawMessage `json:"note,omitempty"`
}

// Task is the state of a process that the keeper holds.
type Task struct {
	ID string `json:"id"`
	// PID is the number that the server sees.
	PID       int             `json:"pid"`
	StartedAt time.Time       `json:"startedAt"`
	Exit      *Exit           `json:"exit,omitempty"`
	Note      json.RawMessage `json:"note,omitempty"`
}

// Exit says how a task ended.
type Exit struct {
	Code   int       `json:"code"`
	At     time.Time `json:"at"`
	Output []byte    `json:"output,omitempty"`
}

// Held is a set of descriptors that the keeper keeps open.
type Held struct {
	Name string `json:"name"`
	// Paths open them again, in the server and in helpers.
	Paths []string        `json:"paths,omitempty"`
	Note  json.RawMessage `json:"note,omitempty"`
}

// Socket names a listening socket.
type Socket struct {
	Network string `json:"network"`
	Address string `json:"address"`
	OnHost  bool   `json:"onHost,omitempty"`
}

// Info describes a keeper.
type Info struct {
	Rootless bool `json:"rootless,omitempty"`
	// Cgroup is the parent of the containers' cgroups.
	Cgroup cgroup.Group `json:"cgroup"`
	// Restarted is true if a server was ready before the present one.
	Restarted bool `json:"restarted,omitempty"`
}

type operation string

const (
	opInfo       operation = "info"
	opReady      operation = "ready"
	opServer     operation = "server"
	opRestart    operation = "restart"
	opNamespaces operation = "namespaces"

	opListen    operation = "listen"
	opUnlisten  operation = "unlisten"
	opListening operation = "listening"
	opSockets   operation = "sockets"
	opLookup    operation = "lookup"
	opRunOnHost operation = "run-on-host"

	opHold operation = "hold"
	opDrop operation = "drop"
	opHeld operation = "held"

	opSpawn  operation = "spawn"
	opRun    operation = "run"
	opTask   operation = "task"
	opTasks  operation = "tasks"
	opWait   operation = "wait"
	opSignal operation = "signal"
	opRemove operation = "remove"
	opAttach operation = "attach"
	opFollow operation = "follow"
)

// unknownOperation is how a keeper of any version begins to refuse one.
const unknownOperation = "the running keeper does not know"

// request opens a connection. Each has one request, and closing it cancels that.
type request struct {
	Version int             `json:"version"`
	Op      operation       `json:"op"`
	Name    string          `json:"name,omitempty"`
	Note    json.RawMessage `json:"note,omitempty"`
	Signal  syscall.Signal  `json:"signal,omitempty"`
	Stdin   bool            `json:"stdin,omitempty"`
	Socket  Socket          `json:"socket,omitzero"`
	Batch   socketKind      `json:"batch,omitzero"`
	Task    *TaskSpec       `json:"task,omitempty"`
	Command []string        `json:"command,omitempty"`
}

// socketKind describes an unconnected socket.
type socketKind struct {
	Family int  `json:"family"`
	Type   int  `json:"type"`
	OnHost bool `json:"onHost,omitempty"`
}

type response struct {
	Error     *remoteError `json:"error,omitempty"`
	Info      *Info        `json:"info,omitempty"`
	Tasks     []Task       `json:"tasks,omitempty"`
	Exit      *Exit        `json:"exit,omitempty"`
	Held      []Held       `json:"held,omitempty"`
	Sockets   []Socket     `json:"sockets,omitempty"`
	Addresses []netip.Addr `json:"addresses,omitempty"`
	Terminal  bool         `json:"terminal,omitempty"`
}

// remoteError is an error of the keeper's, as its client sees it.
type remoteError struct {
	Message  string        `json:"message"`
	Errno    syscall.Errno `json:"errno,omitempty"`
	Sentinel string        `json:"sentinel,omitempty"`
	Spawn    bool          `json:"spawn,omitempty"`
}

func toRemote(err error) *remoteError {
	remote := &remoteError{Message: err.Error()}
	remote.Errno, _ = errors.AsType[syscall.Errno](err)
	_, remote.Spawn = errors.AsType[*SpawnError](err)
	for _, sentinel := range sentinels {
		if errors.Is(err, sentinel) {
			remote.Sentinel = sentinel.Error()
		}
	}
	return remote
}

func (e *remoteError) Error() string { return e.Message }

func (e *remoteError) Unwrap() error {
	for _, sentinel := range sentinels {
		if e.Sentinel == sentinel.Error() {
			return sentinel
		}
	}
	switch {
	case e.Spawn:
		return &SpawnError{e.Message}
	case e.Errno != 0:
		return e.Errno
	}
	return nil
}

func versionError(clientVersion int) error {
	return fmt.Errorf("the running keeper speaks protocol %d and this evenkeel speaks %d; "+
		"run `evenkeel down` and `evenkeel up` to change versions",
		protocolVersion, clientVersion)
}
