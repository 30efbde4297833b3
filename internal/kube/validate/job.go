package validate

import (
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // so that a time zone's validity does not depend on the host

	"github.com/robfig/cron/v3"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

func (c *checker) job(job, old *batchv1.Job) {
	spec := &job.Spec
	c.jobSpec(specPath, spec)
	count := ptr.Deref(spec.Completions, 0)
	if count > 0 && ptr.Deref(spec.CompletionMode, "") == batchv1.IndexedCompletion {
		if hostname := fmt.Sprintf("%s-%d", job.Name, count-1); len(dnsLabel(hostname)) > 0 {
			c.invalid(metadataPath.Child("name"), job.Name,
				"will not able to create pod with invalid DNS label: "+hostname)
		}
	}
	manual := ptr.Deref(spec.ManualSelector, false)
	switch selector, err := metav1.LabelSelectorAsSelector(spec.Selector); {
	case spec.Selector == nil && manual:
		c.required(selectorPath, "")
	case spec.Selector == nil:
		// Not admitted yet. The Job's name will become a label of its pods.
		c.match(templatePath.Child("labels"), job.Name, content.IsLabelValue)
	case err != nil:
		c.selector(selectorPath, spec.Selector)
	case !selector.Matches(labels.Set(spec.Template.Labels)):
		c.invalid(templatePath.Child("metadata", "labels"), spec.Template.Labels, selectorMismatch)
	case !manual && old == nil && !selector.Matches(generatedJobLabels(job)):
		c.invalid(selectorPath, spec.Selector, "`selector` not auto-generated")
	}
	if old == nil {
		return
	}
	was := &old.Spec
	if ptr.Deref(spec.CompletionMode, "") != batchv1.IndexedCompletion {
		c.immutable(specPath.Child("completions"), spec.Completions, was.Completions)
	} else if !ptr.Equal(spec.Completions, was.Completions) && !ptr.Equal(spec.Completions, spec.Parallelism) {
		c.invalid(specPath.Child("completions"), spec.Completions,
			"can only be modified in tandem with spec.parallelism")
	}
	c.immutable(selectorPath, spec.Selector, was.Selector)
	template := spec.Template
	if ptr.Deref(was.Suspend, false) && old.Status.StartTime == nil { // a Job that has never run may still be steered
		now, before := &template.Spec, &was.Template.Spec
		template.ObjectMeta = was.Template.ObjectMeta
		now.NodeSelector = before.NodeSelector
		now.Affinity = before.Affinity
		now.Tolerations = before.Tolerations
		now.SchedulingGates = before.SchedulingGates
	}
	c.immutable(templatePath, template, was.Template)
	c.immutable(specPath.Child("completionMode"), spec.CompletionMode, was.CompletionMode)
	c.immutable(specPath.Child("podFailurePolicy"), spec.PodFailurePolicy, was.PodFailurePolicy)
	c.immutable(specPath.Child("backoffLimitPerIndex"), spec.BackoffLimitPerIndex, was.BackoffLimitPerIndex)
	c.immutable(specPath.Child("managedBy"), spec.ManagedBy, was.ManagedBy)
	c.immutable(specPath.Child("successPolicy"), spec.SuccessPolicy, was.SuccessPolicy)
}

func generatedJobLabels(job *batchv1.Job) labels.Set {
	uid := string(job.UID)
	return labels.Set{
		batchv1.JobNameLabel: job.Name, "job-name": job.Name, batchv1.ControllerUidLabel: uid, "controller-uid": uid,
	}
}

func (c *checker) jobSpec(at *field.Path, spec *batchv1.JobSpec) {
	nonNegativeIfSet(c, at.Child("parallelism"), spec.Parallelism)
	nonNegativeIfSet(c, at.Child("completions"), spec.Completions)
	nonNegativeIfSet(c, at.Child("activeDeadlineSeconds"), spec.ActiveDeadlineSeconds)
	nonNegativeIfSet(c, at.Child("backoffLimit"), spec.BackoffLimit)
	nonNegativeIfSet(c, at.Child("ttlSecondsAfterFinished"), spec.TTLSecondsAfterFinished)
	nonNegativeIfSet(c, at.Child("backoffLimitPerIndex"), spec.BackoffLimitPerIndex)
	nonNegativeIfSet(c, at.Child("maxFailedIndexes"), spec.MaxFailedIndexes)
	if spec.MaxFailedIndexes != nil && spec.BackoffLimitPerIndex == nil {
		c.required(at.Child("backoffLimitPerIndex"), "when maxFailedIndexes is specified")
	}
	oneOfIfSet(c, at.Child("completionMode"), spec.CompletionMode,
		batchv1.NonIndexedCompletion, batchv1.IndexedCompletion)
	if ptr.Deref(spec.CompletionMode, "") == batchv1.IndexedCompletion {
		if spec.Completions == nil {
			c.required(at.Child("completions"), "when completion mode is Indexed")
		} else if ptr.Deref(spec.MaxFailedIndexes, 0) > max(*spec.Completions, 0) {
			c.invalid(at.Child("maxFailedIndexes"), *spec.MaxFailedIndexes, "must be less than or equal to completions")
		}
		if parallelism := ptr.Deref(spec.Parallelism, 0); parallelism > 100_000 {
			c.invalid(at.Child("parallelism"), parallelism,
				"must be less than or equal to 100000 when completion mode is Indexed")
		}
	} else if ptr.Deref(spec.CompletionMode, batchv1.NonIndexedCompletion) == batchv1.NonIndexedCompletion {
		const indexedOnly = "requires indexed completion mode"
		if spec.BackoffLimitPerIndex != nil {
			c.invalid(at.Child("backoffLimitPerIndex"), *spec.BackoffLimitPerIndex, indexedOnly)
		}
		if spec.MaxFailedIndexes != nil {
			c.invalid(at.Child("maxFailedIndexes"), *spec.MaxFailedIndexes, indexedOnly)
		}
		if spec.SuccessPolicy != nil {
			c.invalid(at.Child("successPolicy"), spec.SuccessPolicy, indexedOnly)
		}
	}
	if spec.PodFailurePolicy != nil {
		for i, rule := range spec.PodFailurePolicy.Rules {
			c.failureRule(at.Child("podFailurePolicy", "rules").Index(i), rule, spec)
		}
		oneOfIfSet(c, at.Child("podReplacementPolicy"), spec.PodReplacementPolicy, batchv1.Failed)
	} else {
		oneOfIfSet(c, at.Child("podReplacementPolicy"), spec.PodReplacementPolicy,
			batchv1.Failed, batchv1.TerminatingOrFailed)
	}
	c.podTemplate(at.Child("template"), &spec.Template)
	switch policyAt, policy := at.Child("template", "spec", "restartPolicy"), spec.Template.Spec.RestartPolicy; {
	case policy == corev1.RestartPolicyAlways: // VALID-9
		c.required(policyAt, `valid values: "OnFailure", "Never"`)
	case policy == corev1.RestartPolicyOnFailure && spec.PodFailurePolicy != nil:
		c.invalid(policyAt, policy, `only "Never" is supported when podFailurePolicy is specified`)
	default:
		oneOf(c, policyAt, policy, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever)
	}
}

func (c *checker) failureRule(at *field.Path, rule batchv1.PodFailurePolicyRule, job *batchv1.JobSpec) {
	if rule.Action == batchv1.PodFailurePolicyActionFailIndex && job.BackoffLimitPerIndex == nil {
		c.invalid(at.Child("action"), rule.Action, "requires the backoffLimitPerIndex to be set")
	}
	mustBeOneOf(c, at.Child("action"), rule.Action, "Count", "FailIndex", "FailJob", "Ignore")
	if codes := rule.OnExitCodes; codes != nil {
		at := at.Child("onExitCodes")
		mustBeOneOf(c, at.Child("operator"), codes.Operator, "In", "NotIn")
		name := codes.ContainerName
		if name != nil &&
			!slices.ContainsFunc(slices.Collect(kube.Containers(&job.Template.Spec)),
				func(container *corev1.Container) bool { return container.Name == *name }) {
			c.invalid(at.Child("containerName"), *name,
				"must be one of the container or initContainer names in the pod template")
		}
		if len(codes.Values) == 0 {
			c.invalid(at.Child("values"), codes.Values, "at least one value is required")
		}
		seen := map[int32]bool{}
		for i, code := range codes.Values {
			if code == 0 && codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn {
				c.invalid(at.Child("values").Index(i), code, "must not be 0 for the In operator")
			}
			unique(c, at.Child("values").Index(i), seen, code)
		}
		if !slices.IsSorted(codes.Values) {
			c.invalid(at.Child("values"), codes.Values, "must be ordered")
		}
	}
	for i, condition := range rule.OnPodConditions {
		at := at.Child("onPodConditions").Index(i)
		c.match(at.Child("type"), string(condition.Type), labelKey)
		mustBeOneOf(c, at.Child("status"), condition.Status,
			corev1.ConditionFalse, corev1.ConditionTrue, corev1.ConditionUnknown)
	}
	switch countTrue(rule.OnExitCodes != nil, len(rule.OnPodConditions) > 0) {
	case 0:
		c.invalid(at, field.OmitValueType{}, "specifying one of OnExitCodes and OnPodConditions is required")
	case 2:
		c.invalid(at, field.OmitValueType{}, "specifying both OnExitCodes and OnPodConditions is not supported")
	}
}

func (c *checker) cronJob(job *batchv1.CronJob) {
	spec := &job.Spec
	switch at := specPath.Child("schedule"); {
	case !c.present(at, spec.Schedule):
	case strings.Contains(spec.Schedule, "TZ"): // before parsing, which panics on a bare TZ=
		c.invalid(at, spec.Schedule, "cannot use TZ or CRON_TZ in schedule, use timeZone field instead")
	default:
		if _, err := cron.ParseStandard(spec.Schedule); err != nil {
			c.invalid(at, spec.Schedule, err.Error())
		}
	}
	nonNegativeIfSet(c, specPath.Child("startingDeadlineSeconds"), spec.StartingDeadlineSeconds)
	if spec.TimeZone != nil {
		c.match(specPath.Child("timeZone"), *spec.TimeZone, timeZone)
	}
	mustBeOneOf(c, specPath.Child("concurrencyPolicy"), spec.ConcurrencyPolicy,
		batchv1.AllowConcurrent, batchv1.ForbidConcurrent, batchv1.ReplaceConcurrent)
	at, template := specPath.Child("jobTemplate", "spec"), &spec.JobTemplate.Spec
	c.jobSpec(at, template)
	if template.Selector != nil {
		c.invalid(at.Child("selector"), template.Selector, "`selector` will be auto-generated")
	}
	if ptr.Deref(template.ManualSelector, false) {
		c.add(field.NotSupported(at.Child("manualSelector"), true, []string{"nil", "false"}))
	}
	nonNegativeIfSet(c, specPath.Child("successfulJobsHistoryLimit"), spec.SuccessfulJobsHistoryLimit)
	nonNegativeIfSet(c, specPath.Child("failedJobsHistoryLimit"), spec.FailedJobsHistoryLimit)
	if len(job.Name) > 52 { // its Jobs add 11 characters, and must fit a label
		c.invalid(metadataPath.Child("name"), job.Name, "must be no more than 52 characters")
	}
}

func timeZone(name string) []string {
	switch _, err := time.LoadLocation(name); {
	case name == "":
		return []string{"timeZone must be nil or non-empty string"}
	case strings.EqualFold(name, "Local"):
		return []string{"timeZone must be an explicit time zone as defined in https://www.iana.org/time-zones"}
	case err != nil:
		return []string{fmt.Sprintf("unknown time zone %s", name)}
	}
	return nil
}
