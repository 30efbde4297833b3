// Package loadpod sends load from a temporary pod, for a Service that cannot be reached from outside.
//
// No image of evenkeel's is needed: the pod runs any image that has a shell, and
// the Linux binary is copied into it over exec. The load then never crosses the API server.
package loadpod

import (
	"cmp"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/restore"
)

// AgentCommand is the hidden subcommand that runs in the pod.
const AgentCommand = "load-agent"

const (
	directory = "/drill"
	program   = directory + "/evenkeel"
	// lifetime ends a pod whose drill was killed before it could clean up.
	lifetime = 2 * 60 * 60
)

// Options describe the pod.
type Options struct {
	Namespace, Image string
	// Binary is a Linux build of evenkeel. It defaults to the running program.
	Binary string
	Wait   time.Duration
}

// Pod is a running source of load.
type Pod struct {
	*load.Remote
	config          *rest.Config
	client          kubernetes.Interface
	namespace, name string
	hangUp          context.CancelFunc
	release         func()
}

// Start creates the pod and attaches to an agent in it. The caller must Close it.
func Start(ctx context.Context, config *rest.Config, client kubernetes.Interface, options Options) (*Pod, error) {
	binary, architecture, err := openBinary(options.Binary)
	if err != nil {
		return nil, err
	}
	defer binary.Close()
	// The name is chosen here so that the pod can be deleted even if the reply to its creation is lost.
	p := &Pod{
		config:    config,
		client:    client,
		namespace: options.Namespace,
		name:      "evenkeel-load-" + rand.String(5),
		hangUp:    func() {},
	}
	p.release = restore.HoldPod(client, p.namespace, p.name)
	if err := p.start(ctx, options, binary, architecture); err != nil {
		cleanUp, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
		defer cancel()
		return nil, errors.Join(fmt.Errorf("the pod that sends the load: %w", err), p.Close(cleanUp))
	}
	return p, nil
}

// DryRun finds out whether Start would have its binary, and whether the cluster would admit the pod.
func DryRun(ctx context.Context, client kubernetes.Interface, options Options) error {
	binary, architecture, err := openBinary(options.Binary)
	if err != nil {
		return err
	}
	defer binary.Close()
	p := &Pod{name: "evenkeel-load-" + rand.String(5)}
	_, err = client.CoreV1().Pods(options.Namespace).
		Create(ctx, p.manifest(options.Image, architecture), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return fmt.Errorf("the cluster would refuse the pod that sends the load: %w", err)
	}
	return nil
}

func openBinary(path string) (_ *os.File, architecture string, err error) {
	if path == "" {
		if path, err = os.Executable(); err != nil {
			return nil, "", err
		}
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, "", fmt.Errorf("--load-binary: %w", err)
	}
	if header, err := elf.NewFile(file); err == nil {
		architecture = map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}[header.Machine]
	}
	if architecture == "" {
		file.Close()
		return nil,
			"", fmt.Errorf("the load must come from a pod, and %s is not a Linux program for amd64 or arm64; "+
				"give evenkeel's Linux build with --load-binary, or an address with --url", path)
	}
	return file, architecture, nil
}

func (p *Pod) start(ctx context.Context, options Options, binary *os.File, architecture string) error {
	pods := p.client.CoreV1().Pods(p.namespace)
	if _, err := pods.Create(ctx, p.manifest(options.Image, architecture), metav1.CreateOptions{}); err != nil {
		return err
	}
	state := "Pending"
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond,
		options.Wait, true, func(ctx context.Context) (bool, error) {
			pod, err := pods.Get(ctx, p.name, metav1.GetOptions{})
			if err != nil {
				return false, err
			}
			for _, status := range pod.Status.ContainerStatuses {
				if waiting := status.State.Waiting; waiting != nil {
					state = waiting.Reason + " " + waiting.Message
				} else if ended := status.State.Terminated; ended != nil {
					state = ended.Reason + " " + ended.Message
				}
			}
			if pod.Status.Phase == corev1.PodFailed || strings.HasPrefix(state, "ImagePullBackOff") {
				return false, errors.New("it cannot start")
			}
			return pod.Status.Phase == corev1.PodRunning, nil
		})
	if err != nil {
		return fmt.Errorf("%w (%s); --load-image chooses another image that has sh, sleep and head",
			err, strings.TrimSpace(state))
	}

	info, err := binary.Stat()
	if err != nil {
		return err
	}
	// Counting the bytes needs no end of input, which old exec protocols cannot signal.
	script := "head -c " + strconv.FormatInt(info.Size(), 10) + " >" + program + " && chmod +x " + program
	if err := p.exec(ctx, []string{"sh", "-c", script}, binary, io.Discard); err != nil {
		return fmt.Errorf("copy evenkeel into it: %w", err)
	}
	return p.attach(ctx)
}

func (p *Pod) attach(ctx context.Context) (err error) {
	agentIn, requests := io.Pipe()
	replies, agentOut := io.Pipe()
	session, hangUp := context.WithCancel(ctx)
	p.hangUp = hangUp
	go func() {
		ended := cmp.Or(p.exec(session, []string{program, AgentCommand}, agentIn, agentOut), io.ErrUnexpectedEOF)
		agentIn.CloseWithError(ended)
		agentOut.CloseWithError(ended)
	}()
	p.Remote, err = load.Attach(ctx, struct {
		io.Reader
		io.WriteCloser
	}{replies, requests})
	if err != nil {
		return fmt.Errorf("%w; the binary must be built with CGO_ENABLED=0, or --load-image must have its C library",
			err)
	}
	return nil
}

func (p *Pod) exec(ctx context.Context, command []string, stdin io.Reader, stdout io.Writer) error {
	address := p.client.CoreV1().RESTClient().Post().Namespace(p.namespace).Resource("pods").Name(p.name).
		SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{
			Container: "load", Command: command, Stdin: true, Stdout: true, Stderr: true,
		}, scheme.ParameterCodec).URL()
	modern, err := remotecommand.NewWebSocketExecutor(p.config, "GET", address.String())
	if err != nil {
		return err
	}
	legacy, err := remotecommand.NewSPDYExecutor(p.config, "POST", address)
	if err != nil {
		return err
	}
	executor, err := remotecommand.NewFallbackExecutor(modern, legacy, httpstream.IsUpgradeFailure)
	if err != nil {
		return err
	}
	var stderr strings.Builder
	err = executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: &stderr})
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%w %s", err, strings.TrimSpace(stderr.String()))
	}
	return err
}

// manifest meets the restricted Pod Security Standard, and has no label that a Service would select.
func (p *Pod) manifest(image, architecture string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: p.name, Labels: labelsOf(p.name)},
		Spec: corev1.PodSpec{
			RestartPolicy:                 corev1.RestartPolicyNever,
			ActiveDeadlineSeconds:         new(int64(lifetime)),
			TerminationGracePeriodSeconds: new(int64(0)),
			AutomountServiceAccountToken:  new(false),
			NodeSelector: map[string]string{
				corev1.LabelOSStable: "linux", corev1.LabelArchStable: architecture,
			},
			Volumes: []corev1.Volume{
				{Name: "program", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
			},
			Containers: []corev1.Container{{
				Name: "load", Image: image, Command: []string{"sleep", strconv.Itoa(lifetime)},
				VolumeMounts: []corev1.VolumeMount{{Name: "program", MountPath: directory}},
				Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
					corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("128Mi"),
				}},
				SecurityContext: &corev1.SecurityContext{
					RunAsNonRoot: new(true), RunAsUser: new(int64(65534)), AllowPrivilegeEscalation: new(false),
					Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
					SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
				},
			}},
		},
	}
}

// Close deletes the pod.
func (p *Pod) Close(ctx context.Context) error {
	if p.Remote != nil {
		_ = p.Remote.Close() // the pod goes in any case
	}
	p.hangUp()
	p.release()
	err := p.client.CoreV1().Pods(p.namespace).Delete(ctx, p.name, metav1.DeleteOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete pod %s: %w", p.name, err)
	}
	return nil
}
