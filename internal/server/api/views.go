package api

import (
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// view serves a stored kind in another version. Its functions do not change their argument.
type view struct {
	served               *kube.Kind
	fromStored, toStored func(object) object
	// storedField renames a field of a selector. It may be nil.
	storedField func(string) string
}

var views = map[schema.GroupKind]*view{
	{Group: autoscalingv2.GroupName, Kind: "HorizontalPodAutoscaler"}: {
		served:     kindOf[autoscalingv1.HorizontalPodAutoscaler](autoscalingv1.SchemeGroupVersion, "", true),
		fromStored: converter(kube.HPAToV1),
		toStored:   converter(kube.HPAFromV1),
	},
	{Kind: "Event"}: {
		served:     kindOf[eventsv1.Event](eventsv1.SchemeGroupVersion, "", true),
		fromStored: converter(eventFromCore),
		toStored:   converter(eventToCore),
		storedField: strings.NewReplacer("regarding.", "involvedObject.",
			"reportingController", "reportingComponent").Replace,
	},
}

func converter[From, To object](convert func(From) To) func(object) object {
	return func(from object) object { return convert(from.(From)) }
}

// kind is the stored kind under the view's version and type.
func (v *view) kind(stored *kube.Kind) *kube.Kind {
	kind := *stored
	kind.GroupVersionKind, kind.New = v.served.GroupVersionKind, v.served.New
	return &kind
}

func (r *resource) fromStored(stored object) object {
	if r.view == nil {
		return stored
	}
	served := r.view.fromStored(stored)
	served.GetObjectKind().SetGroupVersionKind(r.GroupVersionKind)
	return served
}

func (r *resource) toStored(served object) object {
	if r.view == nil {
		return served
	}
	stored := r.view.toStored(served)
	stored.GetObjectKind().SetGroupVersionKind(r.stored.GroupVersionKind)
	return stored
}

func eventFromCore(in *corev1.Event) *eventsv1.Event {
	return &eventsv1.Event{
		ObjectMeta:               in.ObjectMeta,
		EventTime:                in.EventTime,
		ReportingController:      in.ReportingController,
		ReportingInstance:        in.ReportingInstance,
		Action:                   in.Action,
		Reason:                   in.Reason,
		Regarding:                in.InvolvedObject,
		Related:                  in.Related,
		Note:                     in.Message,
		Type:                     in.Type,
		DeprecatedSource:         in.Source,
		DeprecatedFirstTimestamp: in.FirstTimestamp,
		DeprecatedLastTimestamp:  in.LastTimestamp,
		DeprecatedCount:          in.Count,
		Series:                   (*eventsv1.EventSeries)(in.Series),
	}
}

func eventToCore(in *eventsv1.Event) *corev1.Event {
	return &corev1.Event{
		ObjectMeta:          in.ObjectMeta,
		EventTime:           in.EventTime,
		ReportingController: in.ReportingController,
		ReportingInstance:   in.ReportingInstance,
		Action:              in.Action,
		Reason:              in.Reason,
		InvolvedObject:      in.Regarding,
		Related:             in.Related,
		Message:             in.Note,
		Type:                in.Type,
		Source:              in.DeprecatedSource,
		FirstTimestamp:      in.DeprecatedFirstTimestamp,
		LastTimestamp:       in.DeprecatedLastTimestamp,
		Count:               in.DeprecatedCount,
		Series:              (*corev1.EventSeries)(in.Series),
	}
}
