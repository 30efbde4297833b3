package workload

import (
	"context"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// quoteLog gives the end of a container's log as a clause, or "" if there is none.
func quoteLog(
	ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, container string, previous bool,
	mask func(string) string,
) string {
	options := &corev1.PodLogOptions{
		Container: container, Previous: previous, TailLines: new(int64(40)), LimitBytes: new(int64(1 << 20)),
	}
	log, err := client.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx)
	if err != nil {
		return "" // the trouble itself is what matters
	}
	return quoteLines(string(log), mask)
}

func quoteLines(log string, mask func(string) string) string {
	lines := slices.DeleteFunc(strings.Split(strings.ReplaceAll(log, "\r", ""), "\n"), func(line string) bool {
		return strings.TrimSpace(line) == ""
	})
	if len(lines) == 0 {
		return ""
	}
	brief := func(line string) string { return fmt.Sprintf("%.300s", mask(strings.TrimSpace(line))) }
	last := len(lines) - 1
	quoted := "; its last line was: " + brief(lines[last])
	// A stack trace or a version often follows the line that matters.
	at := slices.IndexFunc(lines, errorLine.MatchString)
	if at >= 0 && !errorLine.MatchString(lines[last]) {
		return quoted + "; an earlier one: " + brief(lines[at])
	}
	const most = 4
	var before []string
	for _, line := range lines[max(0, last-most):last] {
		before = append(before, brief(line))
	}
	if len(before) > 0 {
		quoted += "; before that: " + strings.Join(before, " | ")
	}
	return quoted
}

// Explain says, as a clause, what the first container that failed or is not ready wrote last. It may return "".
func Explain(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, mask func(string) string) string {
	if trouble := TroubleOf(pod); trouble.Why != "" {
		return "; " + trouble.Why + trouble.LastLine(ctx, client, mask)
	}
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	for _, status := range statuses {
		if ended := status.State.Terminated; ended != nil && ended.ExitCode != 0 {
			return fmt.Sprintf("; container %s of pod %s exited with code %d", status.Name, pod.Name, ended.ExitCode) +
				quoteLog(ctx, client, pod, status.Name, false, mask)
		}
	}
	// A Job's container counts as ready while it runs.
	runsToAnEnd := pod.Spec.RestartPolicy != corev1.RestartPolicyAlways
	for _, status := range statuses {
		well := status.Ready && !runsToAnEnd
		if status.State.Running == nil || well {
			continue
		}
		if quoted := quoteLog(ctx, client, pod, status.Name, false, mask); quoted != "" {
			return fmt.Sprintf("; container %s of pod %s is running", status.Name, pod.Name) + quoted
		}
	}
	return ""
}

// ExplainRun is Explain for a Pod, or for the newest pod of a Job that has something to say.
func ExplainRun(
	ctx context.Context, client kubernetes.Interface, kind, namespace, name string, mask func(string) string,
) string {
	options := metav1.ListOptions{FieldSelector: "metadata.name=" + name}
	if kind == "Job" {
		options = metav1.ListOptions{LabelSelector: batchv1.JobNameLabel + "=" + name}
	}
	pods, err := client.CoreV1().Pods(namespace).List(ctx, options)
	if err != nil {
		return ""
	}
	slices.SortFunc(pods.Items, func(a, b corev1.Pod) int {
		return b.CreationTimestamp.Compare(a.CreationTimestamp.Time)
	})
	for i := range pods.Items {
		if clause := Explain(ctx, client, &pods.Items[i], mask); clause != "" {
			return clause
		}
	}
	return ""
}
