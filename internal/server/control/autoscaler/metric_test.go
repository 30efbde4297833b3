package autoscaler

import (
	"testing"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
)

func TestReplicas(t *testing.T) {
	// Each pod requests 100 and the target is 50%.
	pods := func(n, usageEach int64) load { return load{n, n * usageEach, n * 100} }
	for name, tt := range map[string]struct {
		samples       podSamples
		current, want int32
	}{
		"HPA-1 rounds up":                          {podSamples{measured: pods(3, 70)}, 3, 5},
		"HPA-1 within tolerance":                   {podSamples{measured: pods(10, 55)}, 10, 10},
		"HPA-1 just outside":                       {podSamples{measured: pods(10, 56)}, 10, 12},
		"HPA-1 down":                               {podSamples{measured: pods(4, 20)}, 4, 2},
		"HPA-3 unready pods damp a rise":           {podSamples{measured: pods(2, 150), unready: pods(2, 0)}, 4, 6},
		"HPA-3 a rise that would turn into a fall": {podSamples{measured: pods(1, 100), unready: pods(3, 0)}, 4, 4},
		"HPA-3 unmeasured pods damp a fall":        {podSamples{measured: pods(5, 10), unmeasured: pods(1, 0)}, 6, 3},
		"HPA-3 a fall that would turn into a rise": {podSamples{measured: pods(2, 40), unmeasured: pods(2, 0)}, 4, 4},
		"HPA-3 unready pods do not damp a fall":    {podSamples{measured: pods(2, 20), unready: pods(2, 0)}, 4, 1},
	} {
		m := metric{
			resource: corev1.ResourceCPU, target: autoscalingv2.MetricTarget{AverageUtilization: new(int32(50))},
		}
		if got := m.replicas(tt.samples, tt.current, tolerance{0.1, 0.1}); got != tt.want {
			t.Errorf("%s: got %d, want %d", name, got, tt.want)
		}
	}
}

// HPA-2.
func TestWhichPodsAreTrusted(t *testing.T) {
	now := time.Now()
	running := func(age, sinceChange time.Duration, ready corev1.ConditionStatus) *corev1.Pod {
		return &corev1.Pod{Status: corev1.PodStatus{
			Phase: corev1.PodRunning, StartTime: &metav1.Time{Time: now.Add(-age)},
			Conditions: []corev1.PodCondition{
				{Type: corev1.PodReady, Status: ready, LastTransitionTime: metav1.NewTime(now.Add(-sinceChange))},
			},
		}}
	}
	usage := func(*corev1.Pod) (metricsv1beta1.PodMetrics, bool) {
		one := resource.MustParse("1")
		return metricsv1beta1.PodMetrics{
			Timestamp: metav1.NewTime(now), Window: metav1.Duration{Duration: 15 * time.Second},
			Containers: []metricsv1beta1.ContainerMetrics{
				{Usage: corev1.ResourceList{corev1.ResourceCPU: one, corev1.ResourceMemory: one}},
			},
		}, true
	}
	for name, tt := range map[string]struct {
		pod               *corev1.Pod
		resource          corev1.ResourceName
		measured, unready int64
	}{
		"terminating": {
			&corev1.Pod{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{}}}, corev1.ResourceCPU, 0, 0,
		},
		"failed": {
			&corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodFailed}}, corev1.ResourceCPU, 0, 0,
		},
		"pending": {
			&corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodPending}}, corev1.ResourceMemory, 0, 1,
		},
		"young and unready":       {running(time.Minute, time.Second, "False"), corev1.ResourceCPU, 0, 1},
		"the same, for memory":    {running(time.Minute, time.Second, "False"), corev1.ResourceMemory, 1, 0},
		"ready within the sample": {running(time.Minute, 14*time.Second, "True"), corev1.ResourceCPU, 0, 1},
		"ready for a sample":      {running(time.Minute, 15*time.Second, "True"), corev1.ResourceCPU, 1, 0},
		"old and never ready":     {running(time.Hour, time.Hour, "False"), corev1.ResourceCPU, 0, 1},
		"old and lately unready":  {running(time.Hour, time.Minute, "False"), corev1.ResourceCPU, 1, 0},
	} {
		c, err := metric{resource: tt.resource}.sample([]*corev1.Pod{tt.pod}, usage, now)
		if c.measured.pods != tt.measured || c.unready.pods != tt.unready || (err == nil) != (tt.measured > 0) {
			t.Errorf("%s: got %+v, %v", name, c, err)
		}
	}
}
