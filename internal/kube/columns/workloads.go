package columns

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

func init() {
	type deployment = *appsv1.Deployment
	define(withTemplate(func(d deployment) *metav1.LabelSelector { return d.Spec.Selector },
		text("Ready", func(d deployment) string { return ratio(d.Status.ReadyReplicas, *d.Spec.Replicas) }),
		number("Up-to-date", func(d deployment) int32 { return d.Status.UpdatedReplicas }),
		number("Available", func(d deployment) int32 { return d.Status.AvailableReplicas }),
	)...)

	type replicaSet = *appsv1.ReplicaSet
	define(withTemplate(func(s replicaSet) *metav1.LabelSelector { return s.Spec.Selector },
		number("Desired", func(s replicaSet) int32 { return *s.Spec.Replicas }),
		number("Current", func(s replicaSet) int32 { return s.Status.Replicas }),
		number("Ready", func(s replicaSet) int32 { return s.Status.ReadyReplicas }),
	)...)

	type statefulSet = *appsv1.StatefulSet
	withSelector := withTemplate(func(s statefulSet) *metav1.LabelSelector { return s.Spec.Selector },
		text("Ready", func(s statefulSet) string { return ratio(s.Status.ReadyReplicas, *s.Spec.Replicas) }),
	)
	define(withSelector[:len(withSelector)-1]...)

	type daemonSet = *appsv1.DaemonSet
	define(withTemplate(func(s daemonSet) *metav1.LabelSelector { return s.Spec.Selector },
		number("Desired", func(s daemonSet) int32 { return s.Status.DesiredNumberScheduled }),
		number("Current", func(s daemonSet) int32 { return s.Status.CurrentNumberScheduled }),
		number("Ready", func(s daemonSet) int32 { return s.Status.NumberReady }),
		number("Up-to-date", func(s daemonSet) int32 { return s.Status.UpdatedNumberScheduled }),
		number("Available", func(s daemonSet) int32 { return s.Status.NumberAvailable }),
		text("Node Selector", func(s daemonSet) string {
			return labels.FormatLabels(s.Spec.Template.Spec.NodeSelector)
		}),
	)...)

	type job = *batchv1.Job
	define(withTemplate(func(j job) *metav1.LabelSelector { return j.Spec.Selector },
		text("Status", jobStatus), text("Completions", jobCompletions), text("Duration", jobDuration),
	)...)

	type cronJob = *batchv1.CronJob
	define(withTemplate(func(c cronJob) *metav1.LabelSelector { return c.Spec.JobTemplate.Spec.Selector },
		text("Schedule", func(c cronJob) string { return c.Spec.Schedule }),
		text("Timezone", func(c cronJob) string { return ptr.Deref(c.Spec.TimeZone, none) }),
		text("Suspend", func(c cronJob) string {
			if ptr.Deref(c.Spec.Suspend, false) {
				return "True"
			}
			return "False"
		}),
		number("Active", func(c cronJob) int { return len(c.Status.Active) }),
		text("Last Schedule", func(c cronJob) string {
			if c.Status.LastScheduleTime == nil {
				return none
			}
			return since(c.Status.LastScheduleTime.Time)
		}),
	)...)

	type revision = *appsv1.ControllerRevision
	define(
		text("Controller", func(r revision) string {
			if owner := metav1.GetControllerOf(r); owner != nil {
				group, _, _ := strings.Cut(owner.APIVersion, "/")
				return strings.ToLower(owner.Kind) + "." + group + "/" + owner.Name
			}
			return none
		}),
		number("Revision", func(r revision) int64 { return r.Revision }),
		age[revision](),
	)

	type budget = *policyv1.PodDisruptionBudget
	notApplicable := intstr.FromString("N/A")
	define(
		text("Min Available", func(b budget) string { return cmp.Or(b.Spec.MinAvailable, &notApplicable).String() }),
		text("Max Unavailable", func(b budget) string {
			return cmp.Or(b.Spec.MaxUnavailable, &notApplicable).String()
		}),
		number("Allowed Disruptions", func(b budget) int32 { return b.Status.DisruptionsAllowed }),
		age[budget](),
	)

	type autoscaler = *autoscalingv2.HorizontalPodAutoscaler
	define(
		text("Reference", func(a autoscaler) string {
			return a.Spec.ScaleTargetRef.Kind + "/" + a.Spec.ScaleTargetRef.Name
		}),
		text("Targets", autoscalerTargets),
		text("MinPods", func(a autoscaler) string { return strconv.Itoa(int(ptr.Deref(a.Spec.MinReplicas, 1))) }),
		number("MaxPods", func(a autoscaler) int32 { return a.Spec.MaxReplicas }),
		number("Replicas", func(a autoscaler) int32 { return a.Status.CurrentReplicas }),
		age[autoscaler](),
	)
}

// withTemplate appends the columns that all workloads end with.
func withTemplate[T kube.Object](selectorOf func(T) *metav1.LabelSelector, first ...column[T]) []column[T] {
	containers := func(title string, show func(corev1.Container) string) column[T] {
		return text(title, func(object T) string {
			pod, _ := kube.PodSpec(object)
			return joined(pod.Containers, show)
		}).wide()
	}
	return append(first, age[T](),
		containers("Containers", func(c corev1.Container) string { return c.Name }),
		containers("Images", func(c corev1.Container) string { return c.Image }),
		text("Selector", func(object T) string { return metav1.FormatLabelSelector(selectorOf(object)) }).wide())
}

func jobStatus(job *batchv1.Job) string {
	firstOf := func(names ...batchv1.JobConditionType) string {
		for _, name := range names {
			if slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
				return c.Type == name && c.Status == corev1.ConditionTrue
			}) {
				return string(name)
			}
		}
		return ""
	}
	underWay := cmp.Or(firstOf(batchv1.JobSuspended, batchv1.JobFailureTarget, batchv1.JobSuccessCriteriaMet),
		"Running")
	return cmp.Or(firstOf(batchv1.JobComplete, batchv1.JobFailed), unlessTerminating(job, underWay))
}

func jobCompletions(job *batchv1.Job) string {
	done := ratio(job.Status.Succeeded, ptr.Deref(job.Spec.Completions, 1))
	if parallelism := ptr.Deref(job.Spec.Parallelism, 0); job.Spec.Completions == nil && parallelism > 1 {
		return fmt.Sprintf("%s of %d", done, parallelism)
	}
	return done
}

func jobDuration(job *batchv1.Job) string {
	if job.Status.StartTime == nil {
		return ""
	}
	end := ptr.Deref(job.Status.CompletionTime, metav1.NewTime(time.Now()))
	return duration.HumanDuration(end.Sub(job.Status.StartTime.Time))
}

func autoscalerTargets(autoscaler *autoscalingv2.HorizontalPodAutoscaler) string {
	var targets []string
	for i, metric := range autoscaler.Spec.Metrics {
		var status autoscalingv2.MetricStatus
		if i < len(autoscaler.Status.CurrentMetrics) {
			status = autoscaler.Status.CurrentMetrics[i]
		}
		switch {
		case metric.Resource != nil:
			current := ptr.Deref(status.Resource, autoscalingv2.ResourceMetricStatus{}).Current
			targets = append(targets, string(metric.Resource.Name)+": "+progress(current, metric.Resource.Target))
		case metric.ContainerResource != nil:
			current := ptr.Deref(status.ContainerResource, autoscalingv2.ContainerResourceMetricStatus{}).Current
			targets = append(targets,
				string(metric.ContainerResource.Name)+": "+progress(current, metric.ContainerResource.Target))
		default:
			targets = append(targets, "<unknown>")
		}
	}
	return cmp.Or(strings.Join(targets, ", "), none)
}

func progress(current autoscalingv2.MetricValueStatus, target autoscalingv2.MetricTarget) string {
	measured := "<unknown>"
	if target.AverageValue != nil {
		if current.AverageValue != nil {
			measured = current.AverageValue.String()
		}
		return measured + "/" + target.AverageValue.String()
	}
	if current.AverageUtilization != nil {
		measured = fmt.Sprintf("%d%%", *current.AverageUtilization)
	}
	return fmt.Sprintf("%s/%d%%", measured, ptr.Deref(target.AverageUtilization, 0))
}
