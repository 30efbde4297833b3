package job

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
)

// progress is the status that one pass computes for a Job. It reads and writes nothing.
//
// A pod's outcome is counted exactly once, whenever the server is killed:
// its UID is first listed as uncounted, then its finalizer is removed, and
// only then does the UID turn into a number.
type progress struct {
	job    *batchv1.Job
	pods   []*corev1.Pod
	active []*corev1.Pod
	now    time.Time

	status            batchv1.JobStatus
	completed, failed indexes
	// release are the pods to let go of once status is stored.
	release []*corev1.Pod
	// fatal says which pod failure, by the policy, fails the whole Job.
	fatal string
}

func computeProgress(job *batchv1.Job, pods []*corev1.Pod, now time.Time) *progress {
	p := &progress{
		job: job, pods: pods, active: workload.Filter(pods, workload.Active), now: now, status: *job.Status.DeepCopy(),
	}
	limit := int(ptr.Deref(job.Spec.Completions, 0))
	p.completed = parseIndexes(p.status.CompletedIndexes, limit)
	p.failed = parseIndexes(ptr.Deref(p.status.FailedIndexes, ""), limit)
	p.status.Active = int32(len(p.active))
	p.status.Ready = new(workload.Count(p.active, kube.IsReady))
	p.status.Terminating = new(workload.Count(pods, stopping))
	p.followSuspension()
	p.countOutcomes()
	p.updateConditions()
	return p
}

func (p *progress) suspended() bool { return ptr.Deref(p.job.Spec.Suspend, false) }

func (p *progress) followSuspension() {
	switch was := trueCondition(&p.status, batchv1.JobSuspended) != nil; {
	case p.verdict() != nil:
	case p.suspended() && !was:
		p.setCondition(batchv1.JobSuspended, corev1.ConditionTrue, "JobSuspended", "Job suspended")
	case !p.suspended() && was:
		p.setCondition(batchv1.JobSuspended, corev1.ConditionFalse, "JobResumed", "Job resumed")
		fallthrough
	case !p.suspended() && p.status.StartTime == nil:
		p.status.StartTime = new(metav1.NewTime(p.now))
	}
}

func (p *progress) countOutcomes() {
	held := map[types.UID]bool{}
	for _, pod := range p.pods {
		held[pod.UID] = tracked(pod)
	}
	listed := map[types.UID]bool{}
	settle := func(uids []types.UID, counter *int32) []types.UID {
		return workload.Filter(uids, func(uid types.UID) bool {
			listed[uid] = true
			if !held[uid] {
				*counter++
			}
			return held[uid]
		})
	}
	before := ptr.Deref(p.status.UncountedTerminatedPods, batchv1.UncountedTerminatedPods{})
	p.status.UncountedTerminatedPods = &batchv1.UncountedTerminatedPods{
		Succeeded: settle(before.Succeeded, &p.status.Succeeded),
		Failed:    settle(before.Failed, &p.status.Failed),
	}
	for _, pod := range workload.Filter(p.pods, tracked) {
		if listed[pod.UID] || p.record(pod) {
			p.release = append(p.release, pod)
		}
	}
	if indexed(p.job) {
		p.status.Succeeded, p.status.CompletedIndexes = int32(len(p.completed)), p.completed.String()
	}
	if p.job.Spec.BackoffLimitPerIndex != nil {
		p.status.FailedIndexes = new(p.failed.String())
	}
}

// record notes a pod's outcome, and reports whether the pod is needed no more.
func (p *progress) record(pod *corev1.Pod) bool {
	uncounted, index := p.status.UncountedTerminatedPods, indexOf(p.job, pod)
	switch {
	case pod.Status.Phase == corev1.PodSucceeded && !indexed(p.job):
		uncounted.Succeeded = append(uncounted.Succeeded, pod.UID)
		return true
	case pod.Status.Phase == corev1.PodSucceeded:
		if index >= 0 && !p.failed[index] {
			p.completed[index] = true
		}
		return true
	case !hasFailed(p.job, pod):
		return false
	}

	action, why := matchFailurePolicy(p.job, pod)
	if action == batchv1.PodFailurePolicyActionFailJob {
		p.fatal = cmp.Or(p.fatal, why)
	}
	if limit := p.job.Spec.BackoffLimitPerIndex; limit != nil && index >= 0 && !p.completed[index] {
		if action == batchv1.PodFailurePolicyActionFailIndex || p.failuresAfter(pod) > int(*limit) {
			p.failed[index] = true
		} else if p.verdict() == nil && !p.failed[index] && !p.isReplaced(pod) {
			return false // the pod stores its index's failure count until it is replaced
		}
	}
	if action != batchv1.PodFailurePolicyActionIgnore {
		uncounted.Failed = append(uncounted.Failed, pod.UID)
	}
	return true
}

// failuresAfter is how often an index has failed, this failed pod included.
func (p *progress) failuresAfter(pod *corev1.Pod) int {
	if action, _ := matchFailurePolicy(p.job, pod); action == batchv1.PodFailurePolicyActionIgnore {
		return earlierFailures(pod)
	}
	return earlierFailures(pod) + 1
}

// isReplaced reports whether a later pod has taken over the pod's index.
func (p *progress) isReplaced(pod *corev1.Pod) bool {
	index := indexOf(p.job, pod)
	return slices.ContainsFunc(p.pods, func(other *corev1.Pod) bool {
		later := workload.Active(other) || other.CreationTimestamp.After(pod.CreationTimestamp.Time)
		return later && other != pod && indexOf(p.job, other) == index
	})
}

func (p *progress) succeeded() int32 {
	return p.status.Succeeded + int32(len(p.status.UncountedTerminatedPods.Succeeded))
}

// deadline is when the Job runs out of time, or zero.
func (p *progress) deadline() time.Time {
	seconds := p.job.Spec.ActiveDeadlineSeconds
	if seconds != nil && p.status.StartTime != nil && !p.suspended() && p.verdict() == nil {
		return p.status.StartTime.Add(workload.Seconds(*seconds))
	}
	return time.Time{}
}

// verdict is the condition that announces how the Job will end, or nil.
func (p *progress) verdict() *batchv1.JobCondition {
	return cmp.Or(trueCondition(&p.status, batchv1.JobFailureTarget),
		trueCondition(&p.status, batchv1.JobSuccessCriteriaMet))
}

// updateConditions reaches a verdict, and makes it final once no pod runs and all are counted (JOB-2).
func (p *progress) updateConditions() {
	verdict := p.verdict()
	if verdict == nil {
		if reason, message := p.failure(); reason != "" {
			p.setCondition(batchv1.JobFailureTarget, corev1.ConditionTrue, reason, message)
		} else if reason, message := p.success(); reason != "" {
			p.setCondition(batchv1.JobSuccessCriteriaMet, corev1.ConditionTrue, reason, message)
		}
		return
	}
	if len(p.active) > 0 || *p.status.Terminating > 0 || slices.ContainsFunc(p.pods, tracked) {
		return
	}
	if verdict.Type == batchv1.JobFailureTarget {
		p.setCondition(batchv1.JobFailed, corev1.ConditionTrue, verdict.Reason, verdict.Message)
		return
	}
	p.setCondition(batchv1.JobComplete, corev1.ConditionTrue, verdict.Reason, verdict.Message)
	p.status.CompletionTime = new(metav1.NewTime(p.now))
}

func (p *progress) failure() (reason, message string) {
	spec := &p.job.Spec
	switch deadline := p.deadline(); {
	case p.fatal != "":
		return batchv1.JobReasonPodFailurePolicy, p.fatal
	case p.pastBackoffLimit():
		return batchv1.JobReasonBackoffLimitExceeded, "Job has reached the specified backoff limit"
	case !deadline.IsZero() && !p.now.Before(deadline):
		return batchv1.JobReasonDeadlineExceeded, "Job was active longer than specified deadline"
	case spec.MaxFailedIndexes != nil && len(p.failed) > int(*spec.MaxFailedIndexes):
		return batchv1.JobReasonMaxFailedIndexesExceeded,
			"Job has exceeded the specified maximal number of failed indexes"
	case len(p.failed) > 0 && len(p.failed)+len(p.completed) >= int(*spec.Completions):
		return batchv1.JobReasonFailedIndexes, "Job has failed indexes"
	}
	return "", ""
}

// pastBackoffLimit applies JOB-1.
func (p *progress) pastBackoffLimit() bool {
	limit := *p.job.Spec.BackoffLimit
	var restarts int32
	if p.job.Spec.Template.Spec.RestartPolicy == corev1.RestartPolicyOnFailure {
		for _, pod := range p.active {
			for _, status := range containerStatuses(pod) {
				restarts += status.RestartCount
			}
		}
	}
	return p.status.Failed+int32(len(p.status.UncountedTerminatedPods.Failed)) > limit || restarts >= max(limit, 1)
}

func (p *progress) success() (reason, message string) {
	spec := &p.job.Spec
	for i, rule := range ptr.Deref(spec.SuccessPolicy, batchv1.SuccessPolicy{}).Rules {
		among := p.completed
		if rule.SucceededIndexes != nil {
			among = parseIndexes(*rule.SucceededIndexes, int(*spec.Completions))
		}
		var done int32
		for index := range among {
			if p.completed[index] {
				done++
			}
		}
		if done > 0 && done >= ptr.Deref(rule.SucceededCount, int32(len(among))) {
			return batchv1.JobReasonSuccessPolicy, fmt.Sprintf("Matched rules at index %d", i)
		}
	}
	if len(p.active) == 0 && p.succeeded() >= ptr.Deref(spec.Completions, 1) {
		return batchv1.JobReasonCompletionsReached, "Reached expected number of succeeded pods"
	}
	return "", ""
}

func (p *progress) setCondition(kind batchv1.JobConditionType, status corev1.ConditionStatus, reason, message string) {
	now := metav1.NewTime(p.now)
	others := slices.DeleteFunc(p.status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == kind })
	p.status.Conditions = append(others, batchv1.JobCondition{
		Type: kind, Status: status, LastProbeTime: now, LastTransitionTime: now, Reason: reason, Message: message,
	})
}

// trueCondition returns a condition if it is True.
func trueCondition(status *batchv1.JobStatus, kind batchv1.JobConditionType) *batchv1.JobCondition {
	for i, condition := range status.Conditions {
		if condition.Type == kind && condition.Status == corev1.ConditionTrue {
			return &status.Conditions[i]
		}
	}
	return nil
}

// Outcome returns a Job's Complete or Failed condition, or nil while it has not ended.
func Outcome(job *batchv1.Job) *batchv1.JobCondition {
	return cmp.Or(trueCondition(&job.Status, batchv1.JobComplete), trueCondition(&job.Status, batchv1.JobFailed))
}
