package nodetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

// check is one word of the commands that are run in one pod.
type check struct {
	pod  types.UID
	word string
}

// execution is a command whose result is known from the start.
type execution struct {
	code int
	ends time.Time
}

// SetFailing makes the pod's exec probes and hooks that contain word fail, or pass again.
func (r *Runtime) SetFailing(pod types.UID, word string, failing bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failing[check{pod, word}] = failing
}

// Exec runs the script in spec.Argv.
func (r *Runtime) Exec(ctx context.Context, id runtime.ContainerID, spec runtime.ExecSpec) (int, error) {
	var run *execution
	var ended chan struct{}
	err := r.with(id, func(c *container) (err error) {
		run, ended = c.hooks[spec.ID], c.ended
		if run == nil {
			run, err = r.execute(c, spec.Argv)
		}
		if spec.ID != "" {
			c.hooks[spec.ID] = run
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	if wait := time.Until(run.ends); wait > 0 {
		select {
		case <-time.After(wait):
		case <-ended:
			return 137, nil
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
	return run.code, nil
}

func (r *Runtime) execute(c *container, command script) (*execution, error) {
	if c.Exit != nil {
		return nil, runtime.ErrNotRunning
	}
	r.note(c.ID, "exec %s", strings.Join(command, " "))
	run := &execution{code: command.number("exit"), ends: time.Now().Add(command.duration("sleep"))}
	switchedOff := slices.ContainsFunc(command, func(word string) bool {
		return r.failing[check{types.UID(c.ID.PodUID), word}]
	})
	if switchedOff || time.Since(c.StartedAt) < command.duration("up") {
		run.code = 1
	}
	if c.frozen {
		run.ends = run.ends.AddDate(1, 0, 0)
	}
	return run, command.startError()
}

// Logs writes the script's line, and the attempt that logged it.
func (r *Runtime) Logs(_ context.Context, id runtime.ContainerID, _ runtime.LogOptions, w io.Writer) error {
	var line string
	if err := r.with(id, func(c *container) error { line = c.script.value("log"); return nil }); err != nil ||
		line == "" {
		return err
	}
	_, err := fmt.Fprintf(w, "%s %d\n", line, id.Attempt)
	return err
}

// Attach is not simulated.
func (*Runtime) Attach(context.Context, runtime.ContainerID, runtime.Streams) error {
	return errors.ErrUnsupported
}

// DialPod is not simulated.
func (*Runtime) DialPod(context.Context, string, int) (net.Conn, error) {
	return nil, errors.ErrUnsupported
}

// Stats reports the script's CPU use, up to any throttle, and one MiB of memory.
func (r *Runtime) Stats(_ context.Context, id runtime.ContainerID) (stats runtime.Stats, err error) {
	err = r.with(id, func(c *container) error {
		use := int64(c.script.number("cpu"))
		use = min(use, cmp.Or(c.milliCPU, use))
		stats = runtime.Stats{
			At: time.Now(), CPU: time.Since(c.StartedAt) / 1000 * time.Duration(use), MemoryBytes: 1 << 20,
		}
		return nil
	})
	return stats, err
}

// Freeze makes commands hang and the stop signal do nothing.
func (r *Runtime) Freeze(_ context.Context, id runtime.ContainerID, frozen bool) error {
	return r.with(id, func(c *container) error { c.frozen = frozen; return nil })
}

// Throttle caps what Stats reports.
func (r *Runtime) Throttle(_ context.Context, id runtime.ContainerID, milliCPU int64) error {
	return r.with(id, func(c *container) error { c.milliCPU = milliCPU; return nil })
}
