package workload

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// Trouble is what keeps a pod from being ready. Why is empty if nothing is known to.
type Trouble struct {
	Why     string
	Final   bool // more waiting is unlikely to help
	NoImage bool

	pod      *corev1.Pod
	crashing string // the container that keeps exiting
}

// CannotStart reports whether the container's program never ran, so that no other workload's start can help it.
func (t Trouble) CannotStart() bool { return t.Final && t.crashing == "" }

// TroubleOf reads a pod's status.
func TroubleOf(pod *corev1.Pod) Trouble {
	if kube.IsReady(pod) || pod.DeletionTimestamp != nil {
		return Trouble{}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return Trouble{Why: fmt.Sprintf("pod %s is not scheduled: %s", pod.Name, condition.Message)}
		}
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting := status.State.Waiting
		if waiting == nil || waiting.Reason == "ContainerCreating" || waiting.Reason == "PodInitializing" {
			continue
		}
		t := Trouble{Why: fmt.Sprintf("pod %s is in %s: %s", pod.Name, waiting.Reason, waiting.Message)}
		if last := status.LastTerminationState.Terminated; last != nil && waiting.Reason == "CrashLoopBackOff" {
			t.Why = fmt.Sprintf("container %s of pod %s keeps exiting with code %d (%s)",
				status.Name, pod.Name, last.ExitCode, last.Reason)
			t.pod, t.crashing = pod, status.Name
		}
		const hopelessRestarts = 2
		t.NoImage = slices.Contains([]string{"ErrImageNeverPull", "InvalidImageName", "ImagePullBackOff"},
			waiting.Reason)
		t.NoImage = t.NoImage && !busyRegistry.MatchString(waiting.Message)
		t.Final = t.NoImage || waiting.Reason == "RunContainerError" || status.RestartCount >= hopelessRestarts
		return t
	}
	return Trouble{}
}

// Trouble is why a Deployment's pods cannot be created, as under a quota. Other kinds tell that only in events.
func (w *Workload) Trouble() Trouble {
	deployment, isDeployment := w.Object.(*appsv1.Deployment)
	if !isDeployment {
		return Trouble{}
	}
	for _, condition := range deployment.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			return Trouble{Why: condition.Message}
		}
	}
	return Trouble{}
}

// busyRegistry matches the answers that a later pull may not get.
var busyRegistry = regexp.MustCompile(
	`(?i)too ?many ?requests|\bUNAVAILABLE: |\b50\d (internal server|bad gateway|service unavailable|gateway time)`)

var errorLine = regexp.MustCompile(`(?i)^\S*(error|fatal|panic|exception)`)

// LastLine quotes the log of a container that keeps exiting, as a clause to follow Why, or returns "".
func (t Trouble) LastLine(ctx context.Context, client kubernetes.Interface, mask func(string) string) string {
	if t.crashing == "" {
		return ""
	}
	return quoteLog(ctx, client, t.pod, t.crashing, true, mask)
}
