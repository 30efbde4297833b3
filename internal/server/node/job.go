package node

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/image"
	"github.com/evenkeel-project/evenkeel/internal/server/node/lifecycle"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

// The bounds on a termination message (EXIT-2).
const (
	messageLimit    = 4096
	podMessageLimit = 12 << 10
	logLineLimit    = 80
	logByteLimit    = 2048
)

// job is one task being done, away from the loop, with the pod as it was at the start.
type job struct {
	*shift
	lifecycle.Task
	pod *corev1.Pod
	ip  string
}

// do returns the event that ends the task, if there is one. It is ignored once ctx has ended.
func (j job) do(ctx context.Context) lifecycle.Event {
	switch j.Kind {
	case lifecycle.SetUp:
		return j.setUp(ctx)
	case lifecycle.Pull:
		return j.pull(ctx)
	case lifecycle.Start:
		return j.start(ctx)
	case lifecycle.Wait:
		return j.wait(ctx)
	case lifecycle.RunHook:
		return j.runHook(ctx)
	case lifecycle.Drain:
		if traffic := j.node.config.Traffic; traffic != nil {
			traffic.Drain(ctx, j.ref.UID)
		}
		return lifecycle.Drained{Container: j.Container, Attempt: j.Attempt}
	case lifecycle.Signal:
		j.sendSignal(ctx)
		return lifecycle.SignalSent{Container: j.Container, Attempt: j.Attempt}
	case lifecycle.Kill:
		j.sendSignal(ctx)
	}
	return nil
}

func (j job) spec() *corev1.Container { return lifecycle.Spec(j.pod, j.Container) }

func (j job) id() runtime.ContainerID { return j.containerID(j.spec().Name, j.Attempt) }

// insist repeats a call on a container until it works, the container turns out to be unknown, or ctx ends.
func (j job) insist(ctx context.Context, what string, call func() error) error {
	for {
		err := call()
		if err == nil || errors.Is(err, runtime.ErrNotFound) {
			return err
		}
		j.complain(ctx, what, err)
		select {
		case <-ctx.Done():
			return err
		case <-time.After(time.Second):
		}
	}
}

func (j job) sendSignal(ctx context.Context) {
	number, err := image.Image{StopSignal: j.Signal}.Signal()
	j.complain(ctx, "send the image's own stop signal", err)
	// If the container is unknown, its Wait task says so.
	_ = j.insist(ctx, "send "+j.Signal, func() error { return j.node.runtime.Signal(ctx, j.id(), number) })
}

func (j job) runHook(ctx context.Context) lifecycle.Event {
	ended := lifecycle.HookEnded{Container: j.Container, Attempt: j.Attempt, Kind: j.Hook}
	// The ID makes a new server wait for the hook that is running, and not run it twice.
	target := j.node.target(j.spec(), j.ip, j.id(), string(j.Hook))
	if err := target.RunHook(ctx, j.Handler(j.pod), lifecycle.PodLabel(j.pod)); err != nil {
		ended.Failure = err.Error()
	}
	return ended
}

// wait is EXIT-1.
func (j job) wait(ctx context.Context) lifecycle.Event {
	var exit runtime.Exit
	err := j.insist(ctx, "wait for a container", func() (err error) {
		exit, err = j.node.runtime.Wait(ctx, j.id())
		return err
	})
	result := lifecycle.Exit{Code: int32(exit.Code), Reason: lifecycle.Error, FinishedAt: exit.FinishedAt}
	switch {
	case err != nil:
		result = lifecycle.Exit{
			Code:       137,
			Reason:     lifecycle.StatusUnknown,
			Message:    "The container could not be located",
			FinishedAt: time.Now(),
		}
	case exit.OOMKilled && exit.Code != 0:
		result.Reason = lifecycle.OOMKilled
	case exit.Code == 0:
		result.Reason = lifecycle.Completed
	}
	if err == nil {
		result.Message = j.terminationMessage(ctx, exit.Code)
	}
	return lifecycle.ProcessExited{Container: j.Container, Attempt: j.Attempt, Exit: result}
}

// terminationMessage is EXIT-2.
func (j job) terminationMessage(ctx context.Context, code int) string {
	message := readTail(j.files.TerminationLog(j.spec().Name, j.Attempt), messageLimit)
	if len(message) == 0 && code != 0 &&
		j.spec().TerminationMessagePolicy == corev1.TerminationMessageFallbackToLogsOnError {
		tail := &tailWriter{limit: logByteLimit}
		j.complain(ctx, "read a container's last lines",
			j.node.runtime.Logs(ctx, j.id(), runtime.LogOptions{TailLines: new(int64(logLineLimit))}, tail))
		message = tail.kept
	}
	share := podMessageLimit / (len(j.pod.Spec.InitContainers) + len(j.pod.Spec.Containers))
	return string(bytes.ToValidUTF8(message[:min(len(message), share)], []byte("\uFFFD")))
}

// readTail returns the end of a file, or nothing if it cannot be read.
func readTail(path string, limit int64) []byte {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	size, _ := file.Seek(0, io.SeekEnd)
	tail, _ := io.ReadAll(io.NewSectionReader(file, max(size-limit, 0), limit))
	return tail
}

// tailWriter keeps the last bytes written to it.
type tailWriter struct {
	limit int
	kept  []byte
}

func (w *tailWriter) Write(p []byte) (int, error) {
	w.kept = append(w.kept, p...)
	w.kept = w.kept[max(len(w.kept)-w.limit, 0):]
	return len(p), nil
}
