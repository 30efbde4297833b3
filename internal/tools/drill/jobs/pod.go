package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/klog/v2"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/throwaway"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/restore"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

const (
	commandTimeout = 30 * time.Second
	maxOutputBytes = 4 << 20
	maxErrorBytes  = 4 << 10
	// lifetime, in seconds, ends a pod whose drill was killed before it could delete it.
	lifetime = 2 * 60 * 60
)

// Place is where the commands can run.
type Place struct {
	Config *rest.Config
	Client kubernetes.Interface
	Worker *workload.Workload
	// Wait is how long a pod may take to be ready.
	Wait time.Duration
	Mask func(string) string
}

// podShell runs every command in one pod, which the drill does not disrupt.
type podShell struct {
	Place
	pod       *corev1.Pod
	container string
	temporary bool
	// release ends the heartbeat of a temporary pod.
	release func()
}

// CheckPlace refuses to run the commands in the pods that the drill stops.
func (p *Plan) CheckPlace(worker workload.Ref) error {
	sameNamespace := cmp.Or(p.In.Namespace, worker.Namespace) == worker.Namespace
	if sameNamespace && p.In.Kind == worker.Kind && p.In.Name == worker.Name {
		return fmt.Errorf("jobs.in is %s, whose pods the drill stops; name the queue's workload, "+
			"or leave jobs.in out to get a separate pod like the worker's", worker)
	}
	return nil
}

// Open finds or starts the pod that runs a plan's commands. The caller must Close the Shell.
func Open(ctx context.Context, plan *Plan, place Place) (Shell, error) {
	if err := errors.Join(plan.Validate(), plan.CheckPlace(place.Worker.Ref)); err != nil {
		return nil, err
	}
	s := &podShell{Place: place, temporary: plan.In.Name == ""}
	host, err := s.findHost(ctx, plan.In)
	if err != nil {
		return nil, fmt.Errorf("jobs.in: %w", err)
	}
	containers := host.Template.Spec.Containers
	s.container = cmp.Or(plan.Container, containers[0].Name)
	if !slices.ContainsFunc(containers, func(c corev1.Container) bool { return c.Name == s.container }) {
		return nil, fmt.Errorf("jobs.container: %s has no container %q", host.Ref, s.container)
	}
	if !s.temporary {
		if err := s.awaitPod(ctx, host.Namespace, host.Selector.String(), host.Owns); err != nil {
			return nil, fmt.Errorf("jobs.in: %s has no ready pod: %w", host.Ref, err)
		}
		return s, nil
	}
	s.pod = podLike(host, s.container)
	name := s.pod.Name
	s.release = restore.HoldPod(s.Client, host.Namespace, name)
	_, err = s.Client.CoreV1().Pods(host.Namespace).Create(ctx, s.pod, metav1.CreateOptions{})
	if err == nil {
		err = s.awaitPod(ctx, host.Namespace, roleLabel+"=jobs", func(pod *corev1.Pod) bool { return pod.Name == name })
	}
	if err != nil {
		cleanUp, cancel := context.WithTimeout(context.WithoutCancel(ctx), commandTimeout)
		defer cancel()
		return nil, errors.Join(fmt.Errorf("the pod for the job commands did not start: %w; it needs `sleep` in the "+
			"worker's image, or else name a workload to run them in with jobs.in", err), s.Close(cleanUp))
	}
	return s, nil
}

// findHost looks in the worker's namespace first.
func (s *podShell) findHost(ctx context.Context, in workload.Ref) (*workload.Workload, error) {
	if s.temporary {
		return s.Worker, nil
	}
	anywhere := in.Namespace == ""
	in.Namespace = cmp.Or(in.Namespace, s.Worker.Namespace)
	host, err := workload.Get(ctx, s.Client, in)
	if !anywhere || !apierrors.IsNotFound(err) {
		return host, err
	}
	all, _ := workload.List(ctx, s.Client, "") // without the right to, the first error stands
	all = slices.DeleteFunc(all, func(w *workload.Workload) bool { return w.Kind != in.Kind || w.Name != in.Name })
	if len(all) != 1 {
		return nil, err
	}
	return all[0], nil
}

func (s *podShell) awaitPod(ctx context.Context, namespace, selector string, wanted func(*corev1.Pod) bool) error {
	why := "it was not ready in " + s.Wait.String()
	err := wait.PollUntilContextTimeout(ctx, pollInterval/2, s.Wait, true, func(ctx context.Context) (bool, error) {
		pods, err := s.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			return false, err
		}
		for i := range pods.Items {
			pod := &pods.Items[i]
			if !wanted(pod) || pod.DeletionTimestamp != nil {
				continue
			}
			if kube.IsReady(pod) {
				s.pod = pod
				return true, nil
			}
			trouble := workload.TroubleOf(pod)
			why = cmp.Or(trouble.Why, why)
			hopeless := trouble.Final || kube.IsFinished(pod)
			if s.temporary && hopeless {
				return false, errors.New(cmp.Or(trouble.Why, "it exited"))
			}
		}
		return false, nil
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return errors.New(why)
	}
	return err
}

const roleLabel = "evenkeel/role"

// podLike has the image, environment and files of a worker's container, and does no work. It has none of
// the worker's labels, so that no Service, budget or controller counts it.
func podLike(worker *workload.Workload, container string) *corev1.Pod {
	spec := *worker.Template.Spec.DeepCopy()
	spec.Containers = slices.DeleteFunc(spec.Containers, func(c corev1.Container) bool { return c.Name != container })
	c := &spec.Containers[0]
	c.Command, c.Args = []string{"sleep", strconv.Itoa(lifetime)}, nil
	c.StartupProbe, c.ReadinessProbe, c.LivenessProbe = nil, nil, nil
	c.Lifecycle, c.Ports = nil, nil
	spec.RestartPolicy, spec.ReadinessGates, spec.TopologySpreadConstraints = corev1.RestartPolicyNever, nil, nil
	spec.ActiveDeadlineSeconds, spec.TerminationGracePeriodSeconds = new(int64(lifetime)), new(int64(0))
	if spec.Affinity != nil {
		spec.Affinity.PodAntiAffinity = nil
	}
	// A StatefulSet's claims are mounted and are not among its template's volumes.
	for c := range kube.Containers(&spec) {
		for _, mount := range c.VolumeMounts {
			if !slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name }) {
				spec.Volumes = append(spec.Volumes, corev1.Volume{
					Name: mount.Name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}},
				})
			}
		}
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: worker.Namespace, Name: "evenkeel-jobs-" + rand.String(5),
			Labels: map[string]string{roleLabel: "jobs", throwaway.BeyondPoliciesLabel: "true"},
		},
		Spec: spec,
	}
}

// capped keeps the start of a stream and drops the rest, since a stream that is cut short logs an error.
type capped struct {
	text    strings.Builder
	limit   int
	overran bool
}

func (c *capped) Write(data []byte) (int, error) {
	room := c.limit - c.text.Len()
	c.overran = c.overran || len(data) > room
	c.text.Write(data[:min(len(data), room)])
	return len(data), nil
}

func (s *podShell) Run(ctx context.Context, command []string) (string, error) {
	executor, err := s.executor(command)
	if err != nil {
		return "", err
	}
	running, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	stdout, stderr := &capped{limit: maxOutputBytes}, &capped{limit: maxErrorBytes}
	running = klog.NewContext(running, klog.Logger{}) // client-go would print an error for each stream that is cut
	err = executor.StreamWithContext(running, remotecommand.StreamOptions{Stdout: stdout, Stderr: stderr})
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case running.Err() != nil:
		return "", fmt.Errorf("it did not end within %s in pod %s", commandTimeout, s.pod.Name)
	case err != nil:
		said := s.Mask(cmp.Or(stderr.text.String(), stdout.text.String()[:min(stdout.text.Len(), maxErrorBytes)]))
		return "", fmt.Errorf("in pod %s: %s; it printed %s", s.pod.Name, s.Mask(err.Error()), excerpt(said))
	case stdout.overran:
		return "", fmt.Errorf("it printed more than %d MiB; list only the ids that begin with %q",
			maxOutputBytes>>20, idPrefix)
	}
	return stdout.text.String(), nil
}

func (s *podShell) Hide(text string) string { return s.Mask(text) }

func (s *podShell) executor(command []string) (remotecommand.Executor, error) {
	options := &corev1.PodExecOptions{Container: s.container, Command: command, Stdout: true, Stderr: true}
	address := s.Client.CoreV1().RESTClient().Post().Namespace(s.pod.Namespace).Resource("pods").Name(s.pod.Name).
		SubResource("exec").VersionedParams(options, scheme.ParameterCodec).URL()
	modern, err := remotecommand.NewWebSocketExecutor(s.Config, "GET", address.String())
	if err != nil {
		return nil, err
	}
	legacy, err := remotecommand.NewSPDYExecutor(s.Config, "POST", address)
	if err != nil {
		return nil, err
	}
	return remotecommand.NewFallbackExecutor(modern, legacy, httpstream.IsUpgradeFailure)
}

func restarts(pod *corev1.Pod) (n int32) {
	for _, status := range pod.Status.ContainerStatuses {
		n += status.RestartCount
	}
	return n
}

func (s *podShell) Undisturbed(ctx context.Context) error {
	now, err := s.Client.CoreV1().Pods(s.pod.Namespace).Get(ctx, s.pod.Name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if err != nil || now.UID != s.pod.UID || now.DeletionTimestamp != nil || restarts(now) != restarts(s.pod) {
		return fmt.Errorf("pod %s, which runs the job commands, was stopped or restarted during the scenario",
			s.pod.Name)
	}
	return nil
}

func (s *podShell) Close(ctx context.Context) error {
	if !s.temporary {
		return nil
	}
	s.release()
	err := s.Client.CoreV1().Pods(s.pod.Namespace).Delete(ctx, s.pod.Name, metav1.DeleteOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete pod %s: %w", s.pod.Name, err)
	}
	return nil
}
