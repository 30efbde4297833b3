package defaults

import (
	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// defaultAutoscaler follows HPA-1 and HPA-4.
func defaultAutoscaler(spec *autoscalingv2.HorizontalPodAutoscalerSpec) {
	orPointTo(&spec.MinReplicas, 1)
	if len(spec.Metrics) == 0 {
		spec.Metrics = []autoscalingv2.MetricSpec{kube.CPUUtilizationMetric(80)}
	}
	if spec.Behavior == nil {
		return
	}
	fourPods := autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PodsScalingPolicy, Value: 4, PeriodSeconds: 15}
	everyPod := autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PercentScalingPolicy, Value: 100, PeriodSeconds: 15}
	defaultScalingRules(&spec.Behavior.ScaleUp, fourPods, everyPod)
	defaultScalingRules(&spec.Behavior.ScaleDown, everyPod)
	orPointTo(&spec.Behavior.ScaleUp.StabilizationWindowSeconds, 0)
}

func defaultScalingRules(field **autoscalingv2.HPAScalingRules, policies ...autoscalingv2.HPAScalingPolicy) {
	orPointTo(field, autoscalingv2.HPAScalingRules{})
	rules := *field
	rules.Tolerance = nil // gate HPAConfigurableTolerance
	orPointTo(&rules.SelectPolicy, autoscalingv2.MaxChangePolicySelect)
	if rules.Policies == nil {
		rules.Policies = policies
	}
}
