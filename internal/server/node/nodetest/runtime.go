// Package nodetest runs a real node on a simulated runtime, in memory and under testing/synctest.
//
// A container's command line is its script, a list of words:
//
//	exit=3 after=2s     exits with that code by itself (0 by default; without after, never)
//	oom                 that exit is an OOM kill
//	term=2s term-exit=1 exits that long after the stop signal, with that code (at once and 0 by default)
//	ignore-term         does not
//	log=TEXT            logs a line
//	message=TEXT        leaves a termination message
//	cpu=250m            uses that much CPU
//	missing             cannot be started
//
// So is an exec probe's or hook's command:
//
//	sleep=3s            takes that long
//	exit=1              fails
//	up=25s              fails until the container is that old
//	missing             cannot be started
//	NAME                any other word: fails while SetFailing says so for that pod and word
package nodetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/exitfile"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

// StartTime is how long a simulated container takes to start.
const StartTime = 10 * time.Millisecond

// Runtime is a runtime.Runtime without processes. Like the keeper, it outlives the nodes that use it.
type Runtime struct {
	mu         sync.Mutex
	lastIP     netip.Addr
	sandboxes  map[string]*runtime.Sandbox
	containers map[runtime.ContainerID]*container
	failing    map[check]bool
	history    map[types.UID][]Happening
}

// Happening is something that a container noticed: "start", a signal such
// as "signal 15", "exit 3", or "exec" and a command.
type Happening struct {
	At        time.Time
	Container string
	What      string
}

type container struct {
	runtime.Container
	spec     runtime.ContainerSpec
	script   script
	ended    chan struct{}
	hooks    map[string]*execution
	frozen   bool
	milliCPU int64
}

// NewRuntime returns a runtime with nothing in it.
func NewRuntime() *Runtime {
	return &Runtime{
		lastIP:     addressing.Gateway,
		sandboxes:  map[string]*runtime.Sandbox{},
		containers: map[runtime.ContainerID]*container{},
		failing:    map[check]bool{}, history: map[types.UID][]Happening{},
	}
}

// History returns what has happened to a pod's containers, oldest first.
func (r *Runtime) History(pod types.UID) []Happening {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.history[pod])
}

// Running returns the specs of a pod's running containers.
func (r *Runtime) Running(pod types.UID) []runtime.ContainerSpec {
	r.mu.Lock()
	defer r.mu.Unlock()
	var specs []runtime.ContainerSpec
	for id, c := range r.containers {
		if id.PodUID == string(pod) && c.Exit == nil {
			specs = append(specs, c.spec)
		}
	}
	slices.SortFunc(specs, func(a, b runtime.ContainerSpec) int { return cmp.Compare(a.ID.Name, b.ID.Name) })
	return specs
}

// Crash ends a pod's running containers with that exit code.
func (r *Runtime) Crash(pod types.UID, code int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.endAll(string(pod), code)
}

func (r *Runtime) note(id runtime.ContainerID, format string, args ...any) {
	pod := types.UID(id.PodUID)
	r.history[pod] = append(r.history[pod], Happening{time.Now(), id.Name, fmt.Sprintf(format, args...)})
}

func (r *Runtime) endAll(podUID string, code int) {
	for id, c := range r.containers {
		if id.PodUID == podUID {
			r.end(c, runtime.Exit{Code: code})
		}
	}
}

func (r *Runtime) end(c *container, exit runtime.Exit) {
	if c.Exit == nil {
		exit.FinishedAt = time.Now()
		c.Exit = &exit
		r.note(c.ID, "exit %d", exit.Code)
		if c.spec.ExitFile != "" {
			// Like the keeper, this carries on without the record.
			_ = exitfile.Write(c.spec.ExitFile, exitfile.Exit{Code: exit.Code, At: exit.FinishedAt})
		}
		close(c.ended)
	}
}

func (r *Runtime) endAfter(delay time.Duration, c *container, exit runtime.Exit) {
	time.AfterFunc(delay, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.end(c, exit)
	})
}

// with calls use on a container, under the lock.
func (r *Runtime) with(id runtime.ContainerID, use func(*container) error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.containers[id]; c != nil {
		return use(c)
	}
	return runtime.ErrNotFound
}

// StartSandbox gives each sandbox an address of its own.
func (r *Runtime) StartSandbox(_ context.Context, spec runtime.SandboxSpec) (runtime.Sandbox, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.sandboxes[spec.PodUID]; s == nil || !s.Running {
		r.lastIP = r.lastIP.Next()
		r.sandboxes[spec.PodUID] = &runtime.Sandbox{
			PodUID: spec.PodUID, Running: true, IP: r.lastIP,
		}
	}
	return *r.sandboxes[spec.PodUID], nil
}

// StopSandbox kills the pod's containers.
func (r *Runtime) StopSandbox(_ context.Context, podUID string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.endAll(podUID, 137)
	if s := r.sandboxes[podUID]; s != nil {
		s.Running = false
	}
	return nil
}

// RemoveSandbox kills the pod's containers and forgets all but their history.
func (r *Runtime) RemoveSandbox(_ context.Context, podUID string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.endAll(podUID, 137)
	delete(r.sandboxes, podUID)
	for id := range r.containers {
		if id.PodUID == podUID {
			delete(r.containers, id)
		}
	}
	return nil
}

// Sandboxes lists the sandboxes.
func (r *Runtime) Sandboxes(context.Context) (all []runtime.Sandbox, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.sandboxes {
		all = append(all, *s)
	}
	return all, nil
}

// Start runs the script in spec.Argv.
func (r *Runtime) Start(_ context.Context, spec runtime.ContainerSpec) (runtime.Container, error) {
	time.Sleep(StartTime)
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.containers[spec.ID]; c != nil {
		return c.Container, nil
	}
	if s := r.sandboxes[spec.ID.PodUID]; s == nil || !s.Running {
		return runtime.Container{}, runtime.ErrNotFound
	}
	c := &container{
		Container: runtime.Container{ID: spec.ID, Labels: spec.Labels, StartedAt: time.Now()},
		spec:      spec, script: spec.Argv, ended: make(chan struct{}), hooks: map[string]*execution{},
	}
	if err := errors.Join(c.script.startError(), c.leaveMessage()); err != nil {
		return runtime.Container{}, err
	}
	r.containers[spec.ID] = c
	r.note(spec.ID, "start")
	if c.script.has("after") {
		r.endAfter(c.script.duration("after"), c, runtime.Exit{
			Code: c.script.number("exit"), OOMKilled: c.script.has("oom"),
		})
	}
	return c.Container, nil
}

func (c *container) leaveMessage() error {
	for _, mount := range c.spec.Mounts {
		if mount.Destination == "/dev/termination-log" && c.script.has("message") {
			return os.WriteFile(mount.Source, []byte(c.script.value("message")), 0o666)
		}
	}
	return nil
}

// Containers lists running and exited containers.
func (r *Runtime) Containers(context.Context) (all []runtime.Container, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.containers {
		all = append(all, c.Container)
	}
	return all, nil
}

// Wait returns the container's exit.
func (r *Runtime) Wait(ctx context.Context, id runtime.ContainerID) (runtime.Exit, error) {
	var found *container
	if err := r.with(id, func(c *container) error { found = c; return nil }); err != nil {
		return runtime.Exit{}, err
	}
	select {
	case <-found.ended:
		return *found.Exit, nil
	case <-ctx.Done():
		return runtime.Exit{}, ctx.Err()
	}
}

// Signal takes any signal but SIGKILL as the stop signal.
func (r *Runtime) Signal(_ context.Context, id runtime.ContainerID, signal syscall.Signal) error {
	return r.with(id, func(c *container) error {
		if c.Exit != nil {
			return nil
		}
		r.note(id, "signal %d", signal)
		if signal == syscall.SIGKILL {
			r.end(c, runtime.Exit{Code: 137})
		} else if !c.frozen && !c.script.has("ignore-term") {
			r.endAfter(c.script.duration("term"), c, runtime.Exit{Code: c.script.number("term-exit")})
		}
		return nil
	})
}

// Remove kills the container and forgets it.
func (r *Runtime) Remove(_ context.Context, id runtime.ContainerID) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.containers[id]; c != nil {
		r.end(c, runtime.Exit{Code: 137})
		delete(r.containers, id)
	}
	return nil
}

// script is a command line.
type script []string

func (s script) find(key string) int {
	return slices.IndexFunc(s, func(word string) bool { return word == key || strings.HasPrefix(word, key+"=") })
}

func (s script) has(key string) bool { return s.find(key) >= 0 }

func (s script) value(key string) (value string) {
	if i := s.find(key); i >= 0 {
		_, value, _ = strings.Cut(s[i], "=")
	}
	return value
}

func (s script) duration(key string) time.Duration {
	d, _ := time.ParseDuration(s.value(key))
	return d
}

func (s script) number(key string) int {
	n, _ := strconv.Atoi(strings.TrimSuffix(s.value(key), "m"))
	return n
}

func (s script) startError() error {
	if s.has("missing") {
		return &runtime.StartError{Message: `exec: "missing": executable file not found in $PATH`}
	}
	return nil
}
