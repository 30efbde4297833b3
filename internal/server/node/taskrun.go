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
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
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

// taskRun is one task being done, away from the loop, with the pod as it was at the start.
type taskRun struct {
	*podLoop
	lifecycle.Task
	pod *corev1.Pod
	ip  string
}

// do returns the event that ends the task, if there is one. It is ignored once ctx has ended.
func (t taskRun) do(ctx context.Context) lifecycle.Event {
	switch t.Kind {
	case lifecycle.SetUp:
		return t.setUp(ctx)
	case lifecycle.Pull:
		return t.pull(ctx)
	case lifecycle.Start:
		return t.start(ctx)
	case lifecycle.Wait:
		return t.wait(ctx)
	case lifecycle.RunHook:
		return t.runHook(ctx)
	case lifecycle.Drain:
		if traffic := t.node.config.Traffic; traffic != nil {
			traffic.Drain(ctx, t.ref.UID)
		}
		return lifecycle.Drained{Container: t.Container, Attempt: t.Attempt}
	case lifecycle.Signal:
		t.sendSignal(ctx)
		return lifecycle.SignalSent{Container: t.Container, Attempt: t.Attempt}
	case lifecycle.Kill:
		t.sendSignal(ctx)
	}
	return nil
}

func (t taskRun) spec() *corev1.Container { return lifecycle.Spec(t.pod, t.Container) }

func (t taskRun) id() runtime.ContainerID { return t.containerID(t.spec().Name, t.Attempt) }

// retry repeats a call on a container until it works, the container turns out to be unknown, or ctx ends.
func (t taskRun) retry(ctx context.Context, what string, call func() error) error {
	for {
		err := call()
		if err == nil || errors.Is(err, runtime.ErrNotFound) {
			return err
		}
		t.logFailure(ctx, what, err)
		select {
		case <-ctx.Done():
			return err
		case <-time.After(time.Second):
		}
	}
}

func (t taskRun) sendSignal(ctx context.Context) {
	number, err := image.Image{StopSignal: t.Signal}.Signal()
	t.logFailure(ctx, "send the image's own stop signal", err)
	// If the container is unknown, its Wait task says so.
	_ = t.retry(ctx, "send "+t.Signal, func() error { return t.node.runtime.Signal(ctx, t.id(), number) })
}

func (t taskRun) runHook(ctx context.Context) lifecycle.Event {
	ended := lifecycle.HookEnded{Container: t.Container, Attempt: t.Attempt, Kind: t.Hook}
	// The ID makes a new server wait for the hook that is running, and not run it twice.
	target := t.node.target(t.spec(), t.ip, t.id(), string(t.Hook))
	if err := target.RunHook(ctx, t.Handler(t.pod), lifecycle.PodLabel(t.pod)); err != nil {
		ended.Failure = err.Error()
	}
	return ended
}

// wait returns the container's exit, with the reason and message that Kubernetes gives it (EXIT-1).
func (t taskRun) wait(ctx context.Context) lifecycle.Event {
	var exit runtime.Exit
	err := t.retry(ctx, "wait for a container", func() (err error) {
		exit, err = t.node.runtime.Wait(ctx, t.id())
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
	if exit.Unsignalled != nil {
		t.record(timeline.Record{
			Time: exit.FinishedAt, Kind: timeline.ChildNotSignalled,
			Container: t.spec().Name, Attempt: t.Attempt, Child: exit.Unsignalled,
		})
	}
	if exit.Killed != nil {
		t.record(timeline.Record{
			Time: exit.FinishedAt, Kind: timeline.ChildKilled,
			Container: t.spec().Name, Attempt: t.Attempt, Child: exit.Killed,
		})
	}
	if err == nil {
		result.Message = t.terminationMessage(ctx, exit.Code)
	}
	return lifecycle.ProcessExited{Container: t.Container, Attempt: t.Attempt, Exit: result}
}

// terminationMessage reads the termination log, or falls back to the container's last lines (EXIT-2).
func (t taskRun) terminationMessage(ctx context.Context, code int) string {
	message := readTail(t.files.TerminationLog(t.spec().Name, t.Attempt), messageLimit)
	if len(message) == 0 && code != 0 &&
		t.spec().TerminationMessagePolicy == corev1.TerminationMessageFallbackToLogsOnError {
		tail := &tailWriter{limit: logByteLimit}
		t.logFailure(ctx, "read a container's last lines",
			t.node.runtime.Logs(ctx, t.id(), runtime.LogOptions{TailLines: new(int64(logLineLimit))}, tail))
		message = tail.kept
	}
	return fitMessage(t.pod, message)
}

// fitMessage cuts a termination message to one container's share of the pod's limit.
func fitMessage(pod *corev1.Pod, message []byte) string {
	share := podMessageLimit / (len(pod.Spec.InitContainers) + len(pod.Spec.Containers))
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
