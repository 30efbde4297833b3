package probe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/server/node/env"
)

// ErrNoProgram marks an ExecFunc's error as "the container has no such program".
var ErrNoProgram = errors.New("no such program")

// checkExec runs a command in the container, which must exit 0 in time (EXEC-1, EXEC-2).
func (t *Target) checkExec(ctx context.Context, action *corev1.ExecAction, timeout time.Duration) Result {
	command, err := env.ExpandLiterals(action.Command, t.Spec.Env)
	if err != nil {
		return Result{Outcome: NotRun, Output: err.Error(), CannotRun: err.Error()}
	}
	code, stdout, stderr, err := t.Exec(ctx, command)
	switch {
	case err != nil && ctx.Err() != nil:
		return Result{
			Outcome: Failed,
			Output:  fmt.Sprintf("command timed out: %q timed out after %s", strings.Join(command, " "), timeout),
		}
	case errors.Is(err, ErrNoProgram):
		return Result{Outcome: NotRun, Output: err.Error(), CannotRun: missingProgram(t.Spec.Name, command[0])}
	case err != nil:
		return Result{Outcome: NotRun, Output: err.Error()}
	case code != 0:
		output := slices.Concat(stdout, stderr)
		return Result{Outcome: Failed, Output: string(output[:min(len(output), outputLimit)])}
	}
	return Result{Outcome: Passed}
}

func missingProgram(container, program string) string {
	remedy := "add it, or probe with httpGet, tcpSocket or grpc"
	if strings.ContainsAny(program, " |&;") {
		remedy = `no shell reads the command, so write it as [sh, -c, "..."]`
	}
	return fmt.Sprintf("container %s has no program %q; %s", container, program, remedy)
}

// Output keeps as much of what is written to it as a probe may report. It is safe for concurrent use.
type Output struct {
	mu   sync.Mutex
	kept []byte
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.kept = append(o.kept, p[:min(len(p), outputLimit-len(o.kept))]...)
	return len(p), nil
}

// Bytes returns what was kept.
func (o *Output) Bytes() []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clip(o.kept)
}
