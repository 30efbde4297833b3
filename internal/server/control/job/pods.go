package job

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
)

const indexVariable = "JOB_COMPLETION_INDEX"

func indexed(job *batchv1.Job) bool {
	return ptr.Deref(job.Spec.CompletionMode, "") == batchv1.IndexedCompletion
}

// tracked reports whether the pod is held until its outcome has been counted.
func tracked(pod *corev1.Pod) bool {
	return slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer)
}

// indexOf returns a pod's completion index, or -1 if it has none that the Job needs.
func indexOf(job *batchv1.Job, pod *corev1.Pod) int {
	index, err := strconv.Atoi(pod.Annotations[batchv1.JobCompletionIndexAnnotation])
	if err != nil || index < 0 || index >= int(ptr.Deref(job.Spec.Completions, 0)) {
		return -1
	}
	return index
}

// earlierFailures is how often the pod's index had failed when the pod was made.
func earlierFailures(pod *corev1.Pod) int {
	n, _ := strconv.Atoi(pod.Annotations[batchv1.JobIndexFailureCountAnnotation])
	return n
}

// replacesEarly reports whether a deleted pod is given up before it has stopped.
func replacesEarly(job *batchv1.Job) bool {
	return job.Spec.PodFailurePolicy == nil && ptr.Deref(job.Spec.PodReplacementPolicy, "") != batchv1.Failed
}

func hasFailed(job *batchv1.Job, pod *corev1.Pod) bool {
	if pod.Status.Phase == corev1.PodFailed {
		return true
	}
	// No node will ever give a final phase to a pod that has none, or that was deleted by force.
	abandoned := ptr.Deref(pod.DeletionGracePeriodSeconds, 0) == 0
	givenUp := abandoned || replacesEarly(job)
	return givenUp && workload.Terminating(pod)
}

func stopping(pod *corev1.Pod) bool {
	return workload.Terminating(pod) && ptr.Deref(pod.DeletionGracePeriodSeconds, 0) > 0
}

func finishTime(pod *corev1.Pod) time.Time {
	if workload.Terminating(pod) {
		return pod.DeletionTimestamp.Add(-workload.Seconds(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)))
	}
	last := pod.CreationTimestamp.Time
	for _, status := range containerStatuses(pod) {
		if exit := status.State.Terminated; exit != nil && exit.FinishedAt.After(last) {
			last = exit.FinishedAt.Time
		}
	}
	return last
}

func containerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses)
}

// matchFailurePolicy applies the first rule of the pod failure policy that matches, and says what matched.
func matchFailurePolicy(job *batchv1.Job, pod *corev1.Pod) (batchv1.PodFailurePolicyAction, string) {
	for i, rule := range ptr.Deref(job.Spec.PodFailurePolicy, batchv1.PodFailurePolicy{}).Rules {
		matching := fmt.Sprintf("matching %s rule at index %d", rule.Action, i)
		if codes := rule.OnExitCodes; codes != nil {
			for _, status := range containerStatuses(pod) {
				exit := status.State.Terminated
				named := ptr.Deref(codes.ContainerName, status.Name) == status.Name
				listed := codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn
				if named && exit != nil && exit.ExitCode != 0 && slices.Contains(codes.Values, exit.ExitCode) == listed {
					return rule.Action, fmt.Sprintf("Container %s for pod %s/%s failed with exit code %d %s",
						status.Name, pod.Namespace, pod.Name, exit.ExitCode, matching)
				}
			}
		}
		for _, pattern := range rule.OnPodConditions {
			condition := workload.Condition(pod, pattern.Type)
			if condition != nil && condition.Status == pattern.Status {
				return rule.Action, fmt.Sprintf("Pod %s/%s has condition %s %s",
					pod.Namespace, pod.Name, pattern.Type, matching)
			}
		}
	}
	return batchv1.PodFailurePolicyActionCount, ""
}

func newPod(job *batchv1.Job) *corev1.Pod {
	pod := workload.NewPod(job, &job.Spec.Template)
	pod.Finalizers = append(pod.Finalizers, batchv1.JobTrackingFinalizer)
	return pod
}

func newIndexedPod(job *batchv1.Job, index, failures int) *corev1.Pod {
	const longestStem = 58 // of a generated name
	pod, number := newPod(job), strconv.Itoa(index)
	pod.GenerateName = job.Name[:min(len(job.Name), longestStem-len(number)-2)] + "-" + number + "-"
	pod.Spec.Hostname = job.Name + "-" + number
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, batchv1.JobCompletionIndexAnnotation, number)
	metav1.SetMetaDataLabel(&pod.ObjectMeta, batchv1.JobCompletionIndexAnnotation, number)
	if job.Spec.BackoffLimitPerIndex != nil {
		pod.Annotations[batchv1.JobIndexFailureCountAnnotation] = strconv.Itoa(failures)
	}
	for container := range kube.Containers(&pod.Spec) {
		if !slices.ContainsFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == indexVariable }) {
			container.Env = append(container.Env, corev1.EnvVar{Name: indexVariable, ValueFrom: &corev1.EnvVarSource{
				FieldRef: &corev1.ObjectFieldSelector{
					FieldPath: "metadata.labels['" + batchv1.JobCompletionIndexAnnotation + "']",
				},
			}})
		}
	}
	return pod
}
