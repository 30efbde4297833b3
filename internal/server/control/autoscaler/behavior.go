package autoscaler

import (
	"math"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
)

const (
	defaultTolerance  = 0.1
	defaultDownWindow = 300
	// No window or policy period may be longer.
	memorySpan = time.Hour
)

type timed struct {
	at    time.Time
	count int32
}

// history is an autoscaler's recent past. After a restart of the server it
// starts from the current count, which can only delay a scale-down.
type history struct {
	autoscaler      types.UID
	recommendations []timed
	changes         []timed // replicas added or, if negative, removed
}

func within(entries []timed, now time.Time, span time.Duration) []timed {
	return workload.Filter(entries, func(entry timed) bool { return now.Sub(entry.at) < span })
}

func rulesOf(spec *autoscalingv2.HorizontalPodAutoscalerSpec) (up, down autoscalingv2.HPAScalingRules) {
	if spec.Behavior != nil {
		up, down = ptr.Deref(spec.Behavior.ScaleUp, up), ptr.Deref(spec.Behavior.ScaleDown, down)
	}
	return up, down
}

func toleranceOf(spec *autoscalingv2.HorizontalPodAutoscalerSpec) tolerance {
	of := func(rules autoscalingv2.HPAScalingRules) float64 {
		if rules.Tolerance == nil {
			return defaultTolerance
		}
		return rules.Tolerance.AsApproximateFloat64()
	}
	up, down := rulesOf(spec)
	return tolerance{down: of(down), up: of(up)}
}

// stabilize moves the count only as far as all recent recommendations agree (HPA-4).
func (m *history) stabilize(
	spec *autoscalingv2.HorizontalPodAutoscalerSpec, current, wanted int32, now time.Time,
) int32 {
	up, down := rulesOf(spec)
	lowest, highest := wanted, wanted
	for _, earlier := range within(m.recommendations,
		now, workload.Seconds(ptr.Deref(up.StabilizationWindowSeconds, 0))) {
		lowest = min(lowest, earlier.count)
	}
	for _, earlier := range within(m.recommendations, now,
		workload.Seconds(ptr.Deref(down.StabilizationWindowSeconds, defaultDownWindow))) {
		highest = max(highest, earlier.count)
	}
	m.recommendations = append(within(m.recommendations, now, memorySpan), timed{now, wanted})
	if spec.Behavior == nil {
		return highest
	}
	return min(max(current, lowest), highest)
}

// reach is the furthest count that the policies allow now, upward for a direction of 1 and downward for -1.
func (m *history) reach(rules autoscalingv2.HPAScalingRules, direction float64, current int32, now time.Time) int32 {
	choice := ptr.Deref(rules.SelectPolicy, autoscalingv2.MaxChangePolicySelect)
	if choice == autoscalingv2.DisabledPolicySelect || len(rules.Policies) == 0 {
		return current
	}
	var distances []float64
	for _, policy := range rules.Policies {
		start := float64(current)
		for _, change := range within(m.changes, now, workload.Seconds(policy.PeriodSeconds)) {
			start -= float64(change.count)
		}
		allowed := float64(policy.Value)
		if policy.Type == autoscalingv2.PercentScalingPolicy {
			allowed = math.Ceil(start * allowed / 100)
		}
		distances = append(distances, max(allowed+direction*(start-float64(current)), 0))
	}
	distance := slices.Max(distances)
	if choice == autoscalingv2.MinChangePolicySelect {
		distance = slices.Min(distances)
	}
	return int32(min(max(float64(current)+direction*distance, 0), math.MaxInt32))
}

// limit holds a count within the rate of change and the bounds, and names what held it, if anything.
func (m *history) limit(
	spec *autoscalingv2.HorizontalPodAutoscalerSpec, current, wanted int32, now time.Time,
) (count int32, reason, message string) {
	floor, ceiling := int32(0), int32(min(max(2*int64(current), 4), math.MaxInt32))
	if spec.Behavior != nil {
		up, down := rulesOf(spec)
		floor, ceiling = m.reach(down, -1, current, now), m.reach(up, 1, current, now)
	}
	switch fewest := ptr.Deref(spec.MinReplicas, 1); {
	case wanted > ceiling && ceiling < spec.MaxReplicas:
		return ceiling, "ScaleUpLimit", "the desired replica count is increasing faster than the maximum scale rate"
	case wanted > spec.MaxReplicas:
		return spec.MaxReplicas, "TooManyReplicas", "the desired replica count is more than the maximum replica count"
	case wanted < floor && floor > fewest:
		return floor, "ScaleDownLimit", "the desired replica count is decreasing faster than the maximum scale rate"
	case wanted < fewest:
		return fewest, "TooFewReplicas", "the desired replica count is less than the minimum replica count"
	}
	return wanted, "", ""
}
