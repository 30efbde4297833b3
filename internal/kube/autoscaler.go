package kube

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// What autoscaling/v1 has no field for travels in annotations, so that a
// client that reads and writes back v1 loses nothing.
const (
	otherMetricsAnnotation = "evenkeel/autoscaling-v2-metrics"
	behaviorAnnotation     = "autoscaling.alpha.kubernetes.io/behavior"
	conditionsAnnotation   = "autoscaling.alpha.kubernetes.io/conditions"
)

// HPAFromV1 converts to the stored version. The result shares nothing with in.
func HPAFromV1(in *autoscalingv1.HorizontalPodAutoscaler) *autoscalingv2.HorizontalPodAutoscaler {
	in = in.DeepCopy()
	out := &autoscalingv2.HorizontalPodAutoscaler{
		TypeMeta:   metav1.TypeMeta{APIVersion: "autoscaling/v2", Kind: "HorizontalPodAutoscaler"},
		ObjectMeta: in.ObjectMeta,
		Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: autoscalingv2.CrossVersionObjectReference(in.Spec.ScaleTargetRef),
			MinReplicas:    in.Spec.MinReplicas,
			MaxReplicas:    in.Spec.MaxReplicas,
			Metrics:        takeAnnotation[[]autoscalingv2.MetricSpec](in.Annotations, otherMetricsAnnotation),
			Behavior: takeAnnotation[*autoscalingv2.HorizontalPodAutoscalerBehavior](in.Annotations,
				behaviorAnnotation),
		},
		Status: autoscalingv2.HorizontalPodAutoscalerStatus{
			ObservedGeneration: in.Status.ObservedGeneration,
			LastScaleTime:      in.Status.LastScaleTime,
			CurrentReplicas:    in.Status.CurrentReplicas,
			DesiredReplicas:    in.Status.DesiredReplicas,
			Conditions: takeAnnotation[[]autoscalingv2.HorizontalPodAutoscalerCondition](in.Annotations,
				conditionsAnnotation),
		},
	}
	if target := in.Spec.TargetCPUUtilizationPercentage; target != nil {
		out.Spec.Metrics = append(out.Spec.Metrics, CPUUtilizationMetric(*target))
	}
	if current := in.Status.CurrentCPUUtilizationPercentage; current != nil {
		out.Status.CurrentMetrics = []autoscalingv2.MetricStatus{{
			Type: autoscalingv2.ResourceMetricSourceType,
			Resource: &autoscalingv2.ResourceMetricStatus{
				Name:    corev1.ResourceCPU,
				Current: autoscalingv2.MetricValueStatus{AverageUtilization: current},
			},
		}}
	}
	return out
}

// HPAToV1 converts from the stored version. The result shares nothing with in.
func HPAToV1(in *autoscalingv2.HorizontalPodAutoscaler) *autoscalingv1.HorizontalPodAutoscaler {
	in = in.DeepCopy()
	out := &autoscalingv1.HorizontalPodAutoscaler{
		TypeMeta:   metav1.TypeMeta{APIVersion: "autoscaling/v1", Kind: "HorizontalPodAutoscaler"},
		ObjectMeta: in.ObjectMeta,
		Spec: autoscalingv1.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: autoscalingv1.CrossVersionObjectReference(in.Spec.ScaleTargetRef),
			MinReplicas:    in.Spec.MinReplicas,
			MaxReplicas:    in.Spec.MaxReplicas,
		},
		Status: autoscalingv1.HorizontalPodAutoscalerStatus{
			ObservedGeneration: in.Status.ObservedGeneration,
			LastScaleTime:      in.Status.LastScaleTime,
			CurrentReplicas:    in.Status.CurrentReplicas,
			DesiredReplicas:    in.Status.DesiredReplicas,
		},
	}
	var others []autoscalingv2.MetricSpec
	for _, metric := range in.Spec.Metrics {
		if source := metric.Resource; source != nil && source.Name == corev1.ResourceCPU &&
			source.Target.AverageUtilization != nil && out.Spec.TargetCPUUtilizationPercentage == nil {
			out.Spec.TargetCPUUtilizationPercentage = source.Target.AverageUtilization
		} else {
			others = append(others, metric)
		}
	}
	for _, metric := range in.Status.CurrentMetrics {
		if metric.Resource != nil && metric.Resource.Name == corev1.ResourceCPU {
			out.Status.CurrentCPUUtilizationPercentage = metric.Resource.Current.AverageUtilization
		}
	}
	carried := map[string]string{}
	putAnnotation(carried, otherMetricsAnnotation, others)
	putAnnotation(carried, behaviorAnnotation, in.Spec.Behavior)
	putAnnotation(carried, conditionsAnnotation, in.Status.Conditions)
	if len(carried) > 0 {
		maps.Copy(carried, in.Annotations)
		out.Annotations = carried
	}
	return out
}

func putAnnotation[T any](annotations map[string]string, key string, value T) {
	if text, err := json.Marshal(value); err == nil && string(text) != "null" {
		annotations[key] = string(text)
	}
}

// takeAnnotation removes and decodes an annotation. One that does not decode stays where it is.
func takeAnnotation[T any](annotations map[string]string, key string) T {
	var value, none T
	text := []byte(annotations[key])
	if CheckQuantities(text, reflect.TypeFor[T]()) != nil || json.Unmarshal(text, &value) != nil {
		return none
	}
	delete(annotations, key)
	return value
}

// CheckAutoscalerAnnotations refuses an extreme quantity in the annotations that stand for fields.
func CheckAutoscalerAnnotations(annotations map[string]string) error {
	return cmp.Or(
		CheckQuantities([]byte(annotations[otherMetricsAnnotation]), reflect.TypeFor[[]autoscalingv2.MetricSpec]()),
		CheckQuantities([]byte(annotations[behaviorAnnotation]),
			reflect.TypeFor[autoscalingv2.HorizontalPodAutoscalerBehavior]()))
}

// CPUUtilizationMetric is the only kind of metric that autoscaling/v1 has.
func CPUUtilizationMetric(percent int32) autoscalingv2.MetricSpec {
	return autoscalingv2.MetricSpec{
		Type: autoscalingv2.ResourceMetricSourceType,
		Resource: &autoscalingv2.ResourceMetricSource{
			Name:   corev1.ResourceCPU,
			Target: autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: &percent},
		},
	}
}
