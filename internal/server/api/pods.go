package api

import (
	"context"
	"io"
	"net"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/remotecommand"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

// Pods is what the API needs from the node. The API has already checked that
// the pod is scheduled and that the container is one of its own. An error that
// is a StatusError reaches the client as it is; any other becomes a 400.
type Pods interface {
	// Logs opens the log of options.Container. Reading ends when ctx does.
	// The API itself applies options.LimitBytes.
	Logs(ctx context.Context, pod *corev1.Pod, options *corev1.PodLogOptions) (io.ReadCloser, error)
	// Exec runs a command to its end; ctx ends when the client goes away. Streams
	// that were not asked for are nil, and the size queue returns nil at its end.
	Exec(
		ctx context.Context, pod *corev1.Pod, container string, command []string, streams remotecommand.StreamOptions,
	) (exitCode int, err error)
	// Attach joins a container's own streams until it exits or ctx ends.
	Attach(ctx context.Context, pod *corev1.Pod, container string, streams remotecommand.StreamOptions) error
	// DialPod connects to a TCP port on the pod's own loopback.
	DialPod(ctx context.Context, pod *corev1.Pod, port int32) (net.Conn, error)
	// SetFaults replaces the pod's faults.
	SetFaults(ctx context.Context, pod *corev1.Pod, faults timeline.Faults) error
	// Usage and NodeUsage report false when nothing has been measured. The API fills in the metadata.
	Usage(pod *corev1.Pod) (metricsv1beta1.PodMetrics, bool)
	NodeUsage(name string) (metricsv1beta1.NodeMetrics, bool)
}

// Timelines finds a pod's records. An empty uid means the latest pod of that name.
type Timelines interface {
	Timeline(namespace, name string, uid types.UID) (timeline.Pod, bool)
}
