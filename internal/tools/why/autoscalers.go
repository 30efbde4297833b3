package why

import (
	"fmt"
	"slices"
	"strings"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

const (
	rescaleIsNews = time.Hour
	// youngPod is the age up to which a pod's CPU may still be that of its start.
	youngPod = 2 * time.Minute
	// metricsArrive is how long a new autoscaler or pod may be without metrics.
	metricsArrive = 2 * time.Minute
)

func scaleTargetOf(hpa *autoscalingv2.HorizontalPodAutoscaler) Target {
	return Target{hpa.Spec.ScaleTargetRef.Kind, hpa.Spec.ScaleTargetRef.Name}
}

func (s *snapshot) diagnoseAutoscaler(
	hpa *autoscalingv2.HorizontalPodAutoscaler, sub *subject,
) (state string, found []Finding) {
	state = fmt.Sprintf("keeps %s at %d to %s, and last saw %d", scaleTargetOf(hpa),
		ptr.Deref(hpa.Spec.MinReplicas, 1), text.Count(hpa.Spec.MaxReplicas, "pod"), hpa.Status.CurrentReplicas)
	if len(hpa.Status.Conditions) == 0 {
		return "has no status", []Finding{
			newFinding(cause.CannotTell, "No controller has looked at the autoscaler yet.").
				withRemedy("If it is new, ask again. Otherwise check that the controller manager is running."),
		}
	}
	return state, append(s.faultsOfAutoscaler(hpa, !sub.listed), s.lastRescale(hpa, sub.livePods())...)
}

// scalingOf gives what a workload's autoscaler has lately done, or has long failed to do.
func (s *snapshot) scalingOf(workload kube.Object, pods []*pod) (found []Finding) {
	for _, hpa := range all[*autoscalingv2.HorizontalPodAutoscaler](s) {
		if scaleTargetOf(hpa) == targetOf(workload) {
			found = slices.Concat(found, s.faultsOfAutoscaler(hpa, false), s.lastRescale(hpa, pods))
		}
	}
	return found
}

// faultsOfAutoscaler leaves out what may pass or be meant, unless the question is about the autoscaler itself.
func (s *snapshot) faultsOfAutoscaler(hpa *autoscalingv2.HorizontalPodAutoscaler, asked bool) []Finding {
	for _, condition := range hpa.Status.Conditions {
		age := s.now.Sub(condition.LastTransitionTime.Time)
		lacksRequest := strings.Contains(condition.Message, "missing request for") // no wait mends that
		mayPass := age < metricsArrive && !lacksRequest
		var f Finding
		switch limited := condition.Type == autoscalingv2.ScalingLimited; {
		case !asked && mayPass && condition.Type != autoscalingv2.AbleToScale:
			continue
		case condition.Reason == "ScalingDisabled":
			if !asked { // a workload that is scaled to 0 is as its owner wants it
				continue
			}
			f = newFinding(cause.ScaledToZero,
				fmt.Sprintf("%s is scaled to 0, which turns autoscaler %s off.", scaleTargetOf(hpa), hpa.Name))
		case !limited && condition.Status == corev1.ConditionFalse:
			f = newFinding(cause.AutoscalerCannotScale,
				fmt.Sprintf("Autoscaler %s cannot scale%s.", hpa.Name, inBrackets(condition.Reason)))
			if mayPass && strings.HasSuffix(condition.Reason, "Metric") {
				f.Remedy = "If its pods are new, their first metrics may still come. " + f.Remedy
			}
		case limited && condition.Status == corev1.ConditionTrue && condition.Reason == "TooManyReplicas":
			f = newFinding(cause.AutoscalerAtMaximum,
				fmt.Sprintf("Autoscaler %s wants more than its maximum of %s.",
					hpa.Name, text.Count(hpa.Spec.MaxReplicas, "pod")))
		default:
			continue
		}
		f.note("Since %s ago, it says: %s", span(age), condition.Message)
		return []Finding{f}
	}
	return nil
}

func (s *snapshot) lastRescale(hpa *autoscalingv2.HorizontalPodAutoscaler, pods []*pod) []Finding {
	last := hpa.Status.LastScaleTime
	if last == nil || s.now.Sub(last.Time) > rescaleIsNews {
		return nil
	}
	f := newFinding(cause.Rescaled, fmt.Sprintf("Autoscaler %s scaled %s to %s, %s ago.", hpa.Name,
		scaleTargetOf(hpa), text.Count(hpa.Status.DesiredReplicas, "pod"), span(s.now.Sub(last.Time))))
	f.Past = true
	event := s.lastEvent(hpa.UID, "SuccessfulRescale")
	if event == nil {
		return []Finding{f}
	}
	f.note("It says: %s", event.Message)
	if !strings.Contains(event.Message, "cpu") || !strings.Contains(event.Message, "above target") {
		return []Finding{f}
	}
	measured := slices.DeleteFunc(slices.Clone(pods), func(p *pod) bool { return !p.CreationTimestamp.Before(last) })
	old := func(p *pod) bool { return last.Sub(p.CreationTimestamp.Time) > youngPod }
	if len(measured) == 0 || slices.ContainsFunc(measured, old) {
		return []Finding{f}
	}
	f.note("Every pod that it measured was less than %s old.", span(youngPod))
	if slices.ContainsFunc(measured, func(p *pod) bool { return !p.recorded || p.connections > 0 }) {
		f.note("I cannot tell whether that CPU went to requests or to starting up.")
		f.Remedy = "Nothing, if the load rose at that time. If not: " + cause.ScaledOnStartup.Remedy
		return []Finding{f}
	}
	f.ID, f.Remedy = cause.ScaledOnStartup.Why, cause.ScaledOnStartup.Remedy
	f.Cause += " Most likely it counted the CPU that a ready pod used to start."
	f.note("No Service has sent those pods a connection.")
	return []Finding{f}
}
