package validate

import (
	"fmt"
	"slices"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func (c *checker) autoscaler(spec *autoscalingv2.HorizontalPodAutoscalerSpec) {
	if spec.MinReplicas != nil && *spec.MinReplicas < 1 {
		c.invalid(specPath.Child("minReplicas"), *spec.MinReplicas, "must be greater than or equal to 1")
	}
	if spec.MaxReplicas < 1 {
		c.invalid(specPath.Child("maxReplicas"), spec.MaxReplicas, "must be greater than 0")
	}
	if spec.MinReplicas != nil && spec.MaxReplicas < *spec.MinReplicas {
		c.invalid(specPath.Child("maxReplicas"), spec.MaxReplicas, "must be greater than or equal to `minReplicas`")
	}
	at, target := specPath.Child("scaleTargetRef"), spec.ScaleTargetRef
	c.mustMatch(at.Child("kind"), target.Kind, pathSegment)
	c.mustMatch(at.Child("name"), target.Name, pathSegment)
	if version, err := schema.ParseGroupVersion(target.APIVersion); err != nil {
		c.invalid(at.Child("apiVersion"), target.APIVersion, err.Error())
	} else if version.Group == "" && target.Kind != "ReplicationController" {
		c.invalid(at.Child("apiVersion"), target.APIVersion, "apiVersion must specify API group")
	}
	for i, metric := range spec.Metrics {
		c.metric(specPath.Child("metrics").Index(i), metric)
	}
	outside := func(metric autoscalingv2.MetricSpec) bool {
		return metric.Type == autoscalingv2.ObjectMetricSourceType ||
			metric.Type == autoscalingv2.ExternalMetricSourceType
	}
	if spec.MinReplicas != nil && *spec.MinReplicas == 0 && !slices.ContainsFunc(spec.Metrics, outside) {
		c.forbidden(specPath.Child("metrics"),
			"must specify at least one Object or External metric to support scaling to zero replicas")
	}
	if spec.Behavior != nil {
		c.scalingRules(specPath.Child("behavior", "scaleUp"), spec.Behavior.ScaleUp)
		c.scalingRules(specPath.Child("behavior", "scaleDown"), spec.Behavior.ScaleDown)
	}
}

func (c *checker) metric(at *field.Path, metric autoscalingv2.MetricSpec) {
	if metric.Type == "" {
		c.required(at.Child("type"), "must specify a metric source type")
	}
	oneOf(c, at.Child("type"), metric.Type, "ContainerResource", "External", "Object", "Pods", "Resource")
	if source := metric.Resource; source != nil {
		c.resourceMetric(at.Child("resource"), string(source.Name), source.Target)
	}
	if source := metric.ContainerResource; source != nil {
		c.resourceMetric(at.Child("containerResource"), string(source.Name), source.Target)
		c.mustMatch(at.Child("containerResource", "container"), source.Container, dnsLabel)
	}
	if source := metric.Pods; source != nil {
		c.customMetric(at.Child("pods"), source.Metric, source.Target)
	}
	if source := metric.Object; source != nil {
		c.customMetric(at.Child("object"), source.Metric, source.Target)
	}
	if source := metric.External; source != nil {
		c.customMetric(at.Child("external"), source.Metric, source.Target)
	}
	sources := []choice{
		{"containerResource", metric.ContainerResource != nil}, {"external", metric.External != nil},
		{"object", metric.Object != nil}, {"pods", metric.Pods != nil}, {"resource", metric.Resource != nil},
	}
	several := countTrue(sources[0].set, sources[1].set, sources[2].set, sources[3].set, sources[4].set) > 1
	for _, source := range sources {
		if named := strings.EqualFold(source.name, string(metric.Type)); named && !source.set {
			c.required(at.Child(source.name), "must populate information for the given metric source")
		} else if !named && source.set && several {
			c.forbidden(at.Child(source.name), "must populate the given metric source only")
		}
	}
}

func (c *checker) resourceMetric(at *field.Path, name string, target autoscalingv2.MetricTarget) {
	if name == "" {
		c.required(at.Child("name"), "must specify a resource name")
	}
	c.metricTarget(at.Child("target"), target)
	switch countTrue(target.AverageUtilization != nil, target.AverageValue != nil) {
	case 0:
		c.required(at.Child("target", "averageUtilization"),
			"must set either a target raw value or a target utilization")
	case 2:
		c.forbidden(at.Child("target", "averageValue"), "may not set both a target raw value and a target utilization")
	}
}

func (c *checker) customMetric(
	at *field.Path, metric autoscalingv2.MetricIdentifier, target autoscalingv2.MetricTarget,
) {
	c.mustMatch(at.Child("metric", "name"), metric.Name, pathSegment)
	c.metricTarget(at.Child("target"), target)
	if target.Value == nil && target.AverageValue == nil {
		c.required(at.Child("target", "averageValue"), "must set either a target value or averageValue")
	}
}

func (c *checker) metricTarget(at *field.Path, target autoscalingv2.MetricTarget) {
	switch target.Type {
	case autoscalingv2.UtilizationMetricType, autoscalingv2.ValueMetricType, autoscalingv2.AverageValueMetricType:
	default:
		c.invalid(at.Child("type"), target.Type, "must be either Utilization, Value, or AverageValue")
	}
	if target.Value != nil && target.Value.Sign() <= 0 {
		c.invalid(at.Child("value"), target.Value, "must be positive")
	}
	if target.AverageValue != nil && target.AverageValue.Sign() <= 0 {
		c.invalid(at.Child("averageValue"), target.AverageValue, "must be positive")
	}
	if target.AverageUtilization != nil && *target.AverageUtilization < 1 {
		c.invalid(at.Child("averageUtilization"), *target.AverageUtilization, "must be greater than 0")
	}
}

func (c *checker) scalingRules(at *field.Path, rules *autoscalingv2.HPAScalingRules) {
	if rules == nil {
		return
	}
	atMost := func(at *field.Path, value, limit int32) {
		if value > limit {
			c.invalid(at, value, fmt.Sprintf("must be less than or equal to %d", limit))
		}
	}
	positive := func(at *field.Path, value int32) {
		if value <= 0 {
			c.invalid(at, value, "must be greater than zero")
		}
	}
	if window := rules.StabilizationWindowSeconds; window != nil {
		if *window < 0 {
			c.invalid(at.Child("stabilizationWindowSeconds"), *window, "must be greater than or equal to zero")
		}
		atMost(at.Child("stabilizationWindowSeconds"), *window, 3600)
	}
	oneOfIfSet(c, at.Child("selectPolicy"), rules.SelectPolicy, "Disabled", "Max", "Min")
	if len(rules.Policies) == 0 {
		c.required(at.Child("policies"), "must specify at least one Policy")
	}
	for i, policy := range rules.Policies {
		at := at.Child("policies").Index(i)
		oneOf(c, at.Child("type"), policy.Type, "Percent", "Pods")
		positive(at.Child("value"), policy.Value)
		positive(at.Child("periodSeconds"), policy.PeriodSeconds)
		atMost(at.Child("periodSeconds"), policy.PeriodSeconds, 1800)
	}
}
