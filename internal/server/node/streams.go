package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/remotecommand"

	"github.com/evenkeel-project/evenkeel/internal/server/node/lifecycle"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

// Logs opens the log of options.Container. Reading ends when ctx does.
func (n *Node) Logs(ctx context.Context, pod *corev1.Pod, options *corev1.PodLogOptions) (io.ReadCloser, error) {
	attempt, err := attemptToRead(pod, options.Container, options.Previous)
	if err != nil {
		return nil, err
	}
	id := runtime.ContainerID{PodUID: string(pod.UID), Name: options.Container, Attempt: attempt}
	selection := runtime.LogOptions{
		TailLines: options.TailLines, Timestamps: options.Timestamps, Follow: options.Follow,
	}
	if options.SinceTime != nil {
		selection.Since = options.SinceTime.Time
	} else if options.SinceSeconds != nil {
		selection.Since = time.Now().Add(-time.Duration(*options.SinceSeconds) * time.Second)
	}
	reader, writer := io.Pipe()
	go func() {
		defer context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })()
		err := n.runtime.Logs(ctx, id, selection, writer)
		if errors.Is(err, runtime.ErrNotFound) {
			err = nil // a program that never started wrote nothing
		}
		writer.CloseWithError(err)
	}()
	return reader, nil
}

// attemptToRead picks the instance that the user sees in the pod's status.
func attemptToRead(pod *corev1.Pod, container string, previous bool) (int, error) {
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	i := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == container })
	if i < 0 {
		return 0, fmt.Errorf("container %q in pod %q is waiting to start: %s",
			container, pod.Name, lifecycle.ContainerCreating)
	}
	status := statuses[i]
	last := status.LastTerminationState.Terminated
	switch {
	case previous && last == nil:
		return 0, fmt.Errorf("previous terminated container %q in pod %q not found", container, pod.Name)
	case previous, status.State.Waiting != nil && last != nil:
		return strconv.Atoi(last.ContainerID[strings.LastIndex(last.ContainerID, "_")+1:])
	case status.State.Waiting != nil:
		reason := cmp.Or(map[string]string{
			lifecycle.ErrImagePull:     "image can't be pulled",
			lifecycle.ImagePullBackOff: "trying and failing to pull image",
		}[status.State.Waiting.Reason], status.State.Waiting.Reason)
		return 0, fmt.Errorf("container %q in pod %q is waiting to start: %s", container, pod.Name, reason)
	case status.ContainerID == "":
		return 0, fmt.Errorf("container %q in pod %q is terminated", container, pod.Name)
	}
	return int(status.RestartCount), nil
}

// Exec runs a command in a container and returns its exit code.
func (n *Node) Exec(
	ctx context.Context, pod *corev1.Pod, container string, command []string, streams remotecommand.StreamOptions,
) (int, error) {
	id, err := n.runningContainer(pod, container)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return n.runtime.Exec(ctx, id, runtime.ExecSpec{Argv: command, Streams: adaptStreams(ctx, streams)})
}

// Attach joins a container's own streams until it exits or ctx ends.
func (n *Node) Attach(
	ctx context.Context, pod *corev1.Pod, container string, streams remotecommand.StreamOptions,
) error {
	id, err := n.runningContainer(pod, container)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return n.runtime.Attach(ctx, id, adaptStreams(ctx, streams))
}

// DialPod connects to a TCP port on the pod's own loopback address.
func (n *Node) DialPod(ctx context.Context, pod *corev1.Pod, port int32) (net.Conn, error) {
	return n.runtime.DialPod(ctx, string(pod.UID), int(port))
}

func adaptStreams(ctx context.Context, options remotecommand.StreamOptions) runtime.Streams {
	streams := runtime.Streams{Stdin: options.Stdin, Stdout: options.Stdout, Stderr: options.Stderr, TTY: options.Tty}
	if options.TerminalSizeQueue == nil {
		return streams
	}
	sizes := make(chan runtime.TerminalSize)
	streams.Resize = sizes
	go func() {
		for size := options.TerminalSizeQueue.Next(); size != nil; size = options.TerminalSizeQueue.Next() {
			select {
			case sizes <- runtime.TerminalSize{Width: size.Width, Height: size.Height}:
			case <-ctx.Done():
				return
			}
		}
	}()
	return streams
}

func (n *Node) runningContainer(pod *corev1.Pod, name string) (runtime.ContainerID, error) {
	if l := n.loopOf(pod.UID); l != nil {
		for _, c := range l.running() {
			if c.ID.Name == name {
				return c.ID, nil
			}
		}
	}
	return runtime.ContainerID{}, fmt.Errorf("container not found (%q): it is not running", name)
}

// running lists the pod's containers that have a process.
func (l *podLoop) running() []runtime.Container {
	l.stateMu.Lock()
	defer l.stateMu.Unlock()
	var running []runtime.Container
	for i := range l.state.Containers {
		if c := &l.state.Containers[i]; c.Alive() {
			running = append(running, runtime.Container{
				ID: l.containerID(c.Name, c.Attempt()), StartedAt: c.Instance.StartedAt,
			})
		}
	}
	return running
}
