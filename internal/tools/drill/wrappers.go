package drill

import (
	"context"
	"io"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/fix"
)

// readWrappers reads, from a running pod of the target, the scripts that its containers' commands run.
// What cannot be read is left out, and then a fix leaves that command alone.
func (d *Drill) readWrappers(ctx context.Context) fix.Scripts {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	pods, err := d.client.CoreV1().Pods(d.target.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil
	}
	for i := range pods.Items {
		pod := &pods.Items[i]
		if d.target.Owns(pod) && kube.IsReady(pod) && pod.DeletionTimestamp == nil {
			return fix.ReadScripts(&d.target.Template.Spec, func(container, path string) (string, error) {
				return d.readFile(ctx, pod, container, path)
			})
		}
	}
	return nil
}

func (d *Drill) readFile(ctx context.Context, pod *corev1.Pod, container, path string) (string, error) {
	// The file may be a large program. A stream that is cut short would log an error on the user's terminal.
	const longestScript = 256 << 10
	command := []string{"head", "-c", strconv.Itoa(longestScript), "--", path}
	address := d.client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{
			Container: container, Command: command, Stdout: true,
		}, scheme.ParameterCodec).URL()
	executor, err := remotecommand.NewWebSocketExecutor(d.cluster.Config, "GET", address.String())
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	output, input := io.Pipe()
	defer output.Close()
	go func() {
		input.CloseWithError(executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: input}))
	}()
	text, err := io.ReadAll(io.LimitReader(output, longestScript+1)) // the spare byte lets the stream end
	if len(text) >= longestScript {
		return "", io.ErrShortBuffer
	}
	return string(text), err
}
