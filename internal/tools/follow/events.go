package follow

import (
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

var (
	probeEvent = regexp.MustCompile(`(?s)^(Startup|Readiness|Liveness) probe (failed|warning|errored)[^:]*:? ?(.*)$`)
	// A container's name has no space, so it cannot pass for these words.
	stopWords = []struct{ words, reason string }{
		{" failed liveness probe", timeline.StopLiveness},
		{" failed startup probe", timeline.StopStartup},
		{" definition changed", timeline.StopChanged},
		{"FailedPostStartHook", timeline.StopPostStart}, {"Stopping container ", timeline.StopDeleted},
	}
	probeKinds = map[string]timeline.Kind{
		"failed": timeline.ProbeFailed, "warning": timeline.ProbePassed, "errored": timeline.ProbeErrored,
	}
)

// FromEvent reads a node's event about a container as a record, dated when it last happened.
func FromEvent(event *corev1.Event) (record timeline.Record, ok bool) {
	_, container, _ := strings.Cut(strings.TrimSuffix(event.InvolvedObject.FieldPath, "}"), "{")
	message := strings.TrimPrefix(event.Message, "(combined from similar events): ")
	record = timeline.Record{Time: event.LastTimestamp.Time, Container: container, Inferred: true}
	switch event.Reason {
	case "Started":
		record.Kind = timeline.ContainerStarted
	case "Unhealthy", "ProbeWarning":
		if match := probeEvent.FindStringSubmatch(message); match != nil {
			record.Kind, record.Reason, record.Message = probeKinds[match[2]], strings.ToLower(match[1]), match[3]
		}
	case "FailedPreStopHook":
		record.Kind, record.Reason, record.Message = timeline.HookFailed, "preStop", message
	case "FailedPostStartHook":
		record.Kind, record.Reason, record.Message = timeline.HookFailed, "postStart", message
	case "Killing":
		for _, stop := range stopWords {
			if strings.Contains(message, stop.words) {
				record.Kind, record.Reason = timeline.ContainerStopping, stop.reason
			}
		}
	}
	return record, record.Kind != ""
}

// AttributeStop corrects the reason of a stop that FromEvent took for a deletion. The event
// reads the same when a probe has ended the last container of a pod that never restarts (PROBE-9).
func AttributeStop(stop timeline.Record, pod *corev1.Pod, others []timeline.Record) timeline.Record {
	if stop.Kind != timeline.ContainerStopping || stop.Reason != timeline.StopDeleted ||
		pod.DeletionTimestamp != nil || pod.Spec.RestartPolicy != corev1.RestartPolicyNever || pod.Status.Reason != "" {
		return stop
	}
	for _, r := range others {
		if r.Kind == timeline.ProbeFailed && r.Container == stop.Container && isProbeStop(r.Reason) {
			stop.Reason = r.Reason
		}
	}
	return stop
}

func isProbeStop(reason string) bool {
	return reason == timeline.StopLiveness || reason == timeline.StopStartup
}
