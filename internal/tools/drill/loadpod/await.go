package loadpod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

const (
	// autoscalerDelay is how long a node autoscaler has to say that it is adding a node.
	autoscalerDelay = 20 * time.Second
	imageAdvice     = "--load-image chooses another image, which needs sh, sleep, head and chmod"
)

// awaitRunning waits for a mesh's sidecar too, without which the first requests would be lost.
func (p *Pod) awaitRunning(ctx context.Context, available agents, options Options) error {
	why, advice := "it is pending", "allow more time with --wait"
	var unscheduledSince time.Time
	look := func(ctx context.Context) (bool, error) {
		pod, err := p.client.CoreV1().Pods(p.namespace).Get(ctx, p.name, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		trouble := workload.TroubleOf(pod)
		why = cmp.Or(trouble.Why, why)
		switch {
		case kube.IsFinished(pod):
			why, advice = "it ended: "+endOf(pod), imageAdvice
			return false, errGivenUp
		case trouble.Final, waitsFor(pod, "CreateContainerConfigError"):
			advice = imageAdvice + ", and --load-patch changes the pod"
			return false, errGivenUp
		case pod.Spec.NodeName != "" || trouble.Why == "":
			return isUp(pod), nil
		case unscheduledSince.IsZero():
			unscheduledSince, advice = time.Now(), schedulingAdvice(available)
			options.Step(why)
		case time.Since(unscheduledSince) > autoscalerDelay && !p.nodeIsComing(ctx):
			return false, errGivenUp
		}
		return false, nil
	}
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, options.Wait, true, look)
	gaveUp := errors.Is(err, errGivenUp) || wait.Interrupted(err)
	if gaveUp && ctx.Err() == nil {
		return fmt.Errorf("%s; %s", why, advice)
	}
	return err
}

var errGivenUp = errors.New("more waiting would not help")

func isUp(pod *corev1.Pod) bool {
	unready := func(status corev1.ContainerStatus) bool { return !status.Ready }
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	return pod.Status.Phase == corev1.PodRunning && !slices.ContainsFunc(statuses, unready)
}

func waitsFor(pod *corev1.Pod, reason string) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
		return status.State.Waiting != nil && status.State.Waiting.Reason == reason
	})
}

func endOf(pod *corev1.Pod) string {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if ended := status.State.Terminated; ended != nil && ended.ExitCode != 0 {
			return fmt.Sprintf("%s exited with code %d (%s)", status.Name, ended.ExitCode,
				cmp.Or(ended.Message, ended.Reason))
		}
	}
	return cmp.Or(pod.Status.Message, string(pod.Status.Phase))
}

func schedulingAdvice(available agents) string {
	advice := "--load-patch changes its nodeSelector, tolerations and resources"
	if only := available.only(); only != "" {
		other := map[string]string{amd64: arm64, arm64: amd64}[only]
		advice += fmt.Sprintf(". It needs an %s node, since drill has no agent for %s: %s",
			only, other, howToGetAgent(other))
	}
	return advice
}

// nodeIsComing looks for the events of the Cluster Autoscaler and of Karpenter. It says yes if it cannot tell.
func (p *Pod) nodeIsComing(ctx context.Context) bool {
	events, err := p.client.CoreV1().Events(p.namespace).
		List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=" + p.name})
	return err != nil || slices.ContainsFunc(events.Items, func(event corev1.Event) bool {
		return event.Reason == "TriggeredScaleUp" || event.Reason == "Nominated"
	})
}
