package autoscaler

import (
	"errors"
	"fmt"
	"math"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
)

const (
	cpuWarmUp      = 5 * time.Minute
	readinessDelay = 30 * time.Second
	// A sample may cover a very short window, in which start-up work would look like load.
	shortestWindow = 10 * time.Second
)

// Usage returns a pod's measured CPU and memory, if there is a measurement.
type Usage func(*corev1.Pod) (metricsv1beta1.PodMetrics, bool)

// metric is a target for one resource, of whole pods or of one container.
type metric struct {
	resource  corev1.ResourceName
	container string
	target    autoscalingv2.MetricTarget
}

// load is the summed usage and requests of some pods, in thousandths.
type load struct{ pods, usage, request int64 }

func (l load) plus(other load) load {
	return load{l.pods + other.pods, l.usage + other.usage, l.request + other.request}
}

// podSamples sorts a workload's pods by how far their usage can be trusted (HPA-2).
type podSamples struct{ measured, unready, unmeasured load }

func (m metric) sample(pods []*corev1.Pod, usageOf Usage, now time.Time) (podSamples, error) {
	var c podSamples
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed {
			continue
		}
		one := load{pods: 1}
		if m.target.AverageUtilization != nil {
			var err error
			if one.request, err = m.request(pod); err != nil {
				return c, err
			}
		}
		sample, _ := usageOf(pod)
		switch usage, measured := m.usage(sample); {
		case pod.Status.Phase == corev1.PodPending, measured &&
			m.resource == corev1.ResourceCPU && warmingUp(pod, sample, now):
			c.unready = c.unready.plus(one)
		case !measured:
			c.unmeasured = c.unmeasured.plus(one)
		default:
			one.usage = usage
			c.measured = c.measured.plus(one)
		}
	}
	switch {
	case len(pods) == 0:
		return c, errors.New("no pods returned by selector while calculating replica count")
	case c.measured.pods == 0:
		return c, errors.New("did not receive metrics for targeted pods (pods might be unready)")
	case m.target.AverageUtilization != nil && c.measured.request == 0:
		return c, fmt.Errorf("the pods request no %s", m.resource)
	}
	return c, nil
}

func (m metric) request(pod *corev1.Pod) (int64, error) {
	if whole := pod.Spec.Resources; whole != nil && m.container == "" {
		if request, ok := whole.Requests[m.resource]; ok {
			return request.MilliValue(), nil
		}
	}
	var sum int64
	for _, container := range workload.LongRunning(pod) {
		if m.container != "" && m.container != container.Name {
			continue
		}
		request, ok := container.Resources.Requests[m.resource]
		if !ok {
			return 0, fmt.Errorf("missing request for %s in container %s of Pod %s",
				m.resource, container.Name, pod.Name)
		}
		sum += request.MilliValue()
	}
	return sum, nil
}

func (m metric) usage(sample metricsv1beta1.PodMetrics) (sum int64, measured bool) {
	for _, container := range sample.Containers {
		if m.container != "" && m.container != container.Name {
			continue
		}
		usage, ok := container.Usage[m.resource]
		if !ok {
			return 0, false
		}
		sum, measured = sum+usage.MilliValue(), true
	}
	return sum, measured
}

// warmingUp reports whether a sample may show the CPU that starting takes.
func warmingUp(pod *corev1.Pod, sample metricsv1beta1.PodMetrics, now time.Time) bool {
	ready, start := workload.Condition(pod, corev1.PodReady), pod.Status.StartTime
	if ready == nil || start == nil {
		return true
	}
	unready, changed := ready.Status == corev1.ConditionFalse, ready.LastTransitionTime.Time
	if now.Sub(start.Time) < cpuWarmUp {
		return unready || sample.Timestamp.Sub(changed) < max(sample.Window.Duration, shortestWindow)
	}
	return unready && changed.Sub(start.Time) < readinessDelay
}

func (m metric) ratio(l load) float64 {
	if target := m.target.AverageUtilization; target != nil {
		return float64(100*l.usage/l.request) / float64(*target)
	}
	return float64(l.usage/l.pods) / float64(m.target.AverageValue.MilliValue())
}

// tolerance is how far below and above 1 a ratio may be and change nothing.
type tolerance struct{ down, up float64 }

func (t tolerance) covers(ratio float64) bool { return 1-t.down <= ratio && ratio <= 1+t.up }

// replicas is the count that would meet the target (HPA-1). Pods without a
// trusted measurement count as evidence against the change (HPA-3).
func (m metric) replicas(c podSamples, current int32, t tolerance) int32 {
	all, ratio := c.measured, m.ratio(c.measured)
	switch {
	case ratio > 1:
		all = all.plus(c.unready).plus(c.unmeasured)
	case ratio < 1 && m.target.AverageUtilization != nil:
		c.unmeasured.usage = c.unmeasured.request * int64(max(100, *m.target.AverageUtilization)) / 100
		all = all.plus(c.unmeasured)
	case ratio < 1:
		c.unmeasured.usage = c.unmeasured.pods * m.target.AverageValue.MilliValue()
		all = all.plus(c.unmeasured)
	}
	adjusted := m.ratio(all)
	wanted := int32(min(math.Ceil(adjusted*float64(all.pods)), math.MaxInt32))
	wronglyUp, wronglyDown := adjusted < 1 && wanted > current, adjusted > 1 && wanted < current
	contrary := wronglyUp || wronglyDown
	reversedByGuess := contrary && all != c.measured
	if t.covers(adjusted) || (ratio > 1) != (adjusted > 1) || reversedByGuess {
		return current
	}
	return wanted
}

func (m metric) status(c podSamples) autoscalingv2.MetricStatus {
	value := autoscalingv2.MetricValueStatus{
		AverageValue: resource.NewMilliQuantity(c.measured.usage/c.measured.pods, resource.DecimalSI),
	}
	if m.target.AverageUtilization != nil {
		value.AverageUtilization = new(int32(min(100*c.measured.usage/c.measured.request, math.MaxInt32)))
	}
	if m.container != "" {
		return autoscalingv2.MetricStatus{
			Type: autoscalingv2.ContainerResourceMetricSourceType,
			ContainerResource: &autoscalingv2.ContainerResourceMetricStatus{
				Name: m.resource, Container: m.container, Current: value,
			},
		}
	}
	return autoscalingv2.MetricStatus{
		Type:     autoscalingv2.ResourceMetricSourceType,
		Resource: &autoscalingv2.ResourceMetricStatus{Name: m.resource, Current: value},
	}
}

func (m metric) String() string {
	name := string(m.resource) + " resource"
	if m.container != "" {
		name = string(m.resource) + " container resource"
	}
	if m.target.AverageUtilization != nil {
		name += " utilization (percentage of request)"
	}
	return name
}

func metricOf(spec autoscalingv2.MetricSpec) (metric, error) {
	var m metric
	switch {
	case spec.Resource != nil:
		m = metric{resource: spec.Resource.Name, target: spec.Resource.Target}
	case spec.ContainerResource != nil:
		m = metric{spec.ContainerResource.Name, spec.ContainerResource.Container, spec.ContainerResource.Target}
	default:
		return m, fmt.Errorf("evenkeel measures only CPU and memory, so it has no %s metrics", spec.Type)
	}
	if m.target.AverageUtilization == nil && m.target.AverageValue == nil {
		return m, errors.New("the target sets neither averageUtilization nor averageValue")
	}
	return m, nil
}
