package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/remotecommand"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

// fakeNode stands in for the node, and shows what it was asked.
type fakeNode struct {
	faults    chan timeline.Faults
	cancelled chan struct{}
}

func newFakeNode() *fakeNode {
	return &fakeNode{faults: make(chan timeline.Faults, 1), cancelled: make(chan struct{}, 1)}
}

func (*fakeNode) Logs(_ context.Context, _ *corev1.Pod, options *corev1.PodLogOptions) (io.ReadCloser, error) {
	if options.Previous {
		return nil, errors.New("no previous container")
	}
	text, err := json.Marshal(options)
	return io.NopCloser(strings.NewReader(string(text))), err
}

func (n *fakeNode) Exec(
	ctx context.Context, _ *corev1.Pod, _ string, command []string, streams remotecommand.StreamOptions,
) (int, error) {
	switch command[0] {
	case "cat":
		_, err := io.Copy(streams.Stdout, streams.Stdin)
		return 0, err
	case "fail":
		fmt.Fprint(streams.Stderr, "oops")
		return 3, nil
	case "size":
		fmt.Fprint(streams.Stdout, *streams.TerminalSizeQueue.Next())
		return 0, nil
	case "flood":
		for ctx.Err() == nil {
			if _, err := streams.Stdout.Write(make([]byte, 32<<10)); err != nil {
				break
			}
		}
		return 0, nil
	case "hang":
		fmt.Fprint(streams.Stdout, "started")
		<-ctx.Done()
		n.cancelled <- struct{}{}
		return 0, ctx.Err()
	}
	return 0, errors.New("no such program")
}

func (*fakeNode) Attach(_ context.Context, _ *corev1.Pod, container string, streams remotecommand.StreamOptions) error {
	_, err := fmt.Fprint(streams.Stdout, "attached to ", container)
	return err
}

// DialPod reaches an echo server on port 7, and nothing else.
func (*fakeNode) DialPod(_ context.Context, _ *corev1.Pod, port int32) (net.Conn, error) {
	if port != 7 {
		return nil, errors.New("connection refused")
	}
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		_, _ = io.Copy(far, far)
	}()
	return near, nil
}

func (n *fakeNode) SetFaults(_ context.Context, _ *corev1.Pod, faults timeline.Faults) error {
	n.faults <- faults
	return nil
}

func (*fakeNode) Usage(pod *corev1.Pod) (metricsv1beta1.PodMetrics, bool) {
	return metricsv1beta1.PodMetrics{Containers: []metricsv1beta1.ContainerMetrics{{Name: "app"}}},
		pod.Spec.NodeName != ""
}

func (*fakeNode) NodeUsage(string) (metricsv1beta1.NodeMetrics, bool) {
	return metricsv1beta1.NodeMetrics{}, true
}

func (*fakeNode) Timeline(_, name string, _ types.UID) (timeline.Pod, bool) {
	return timeline.Pod{Records: []timeline.Record{{Kind: timeline.PodFinished}}}, name == "gone"
}
