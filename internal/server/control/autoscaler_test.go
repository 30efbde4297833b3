package control_test

import (
	"sync/atomic"
	"testing"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
)

// autoscale aims at 80% of each pod's 10m, and returns the load in millicores that the pods share.
func (c *cluster) autoscale(load int64, spec string) *atomic.Int64 {
	var total atomic.Int64
	total.Store(load)
	c.config.Usage = func(*corev1.Pod) (metricsv1beta1.PodMetrics, bool) {
		share := resource.NewMilliQuantity(total.Load()/int64(len(c.active())), resource.DecimalSI)
		return metricsv1beta1.PodMetrics{
			Timestamp: metav1.Now(), Window: metav1.Duration{Duration: 10 * time.Second},
			Containers: []metricsv1beta1.ContainerMetrics{
				{Name: "app", Usage: corev1.ResourceList{corev1.ResourceCPU: *share}},
			},
		}, true
	}
	c.restart()
	c.create(`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web},
		spec: {%s maxReplicas: 20, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`, spec)
	return &total
}

func (c *cluster) replicas() int32 { return *get(c, c.Deployments, "web").Spec.Replicas }

// course returns the count now and after each of the next reviews.
func (c *cluster) course(reviews int) []int32 {
	counts := []int32{c.replicas()}
	for range reviews {
		c.pass(15 * time.Second)
		counts = append(counts, c.replicas())
	}
	return counts
}

func (c *cluster) autoscalerSays(kind autoscalingv2.HorizontalPodAutoscalerConditionType) string {
	for _, condition := range get(c, c.Autoscalers, "web").Status.Conditions {
		if condition.Type == kind {
			return string(condition.Status) + " " + condition.Reason
		}
	}
	return ""
}

func TestAutoscalerRisesInStepsAndFallsLate(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.deploy("replicas: 1,")
		load := c.autoscale(400, "")
		expect(c, "HPA-4: up", c.course(4), []int32{4, 8, 16, 20, 20})
		expect(c, "limit", c.autoscalerSays(autoscalingv2.ScalingLimited), "True TooManyReplicas")
		expect(c, "HPA-5: event", c.events("SuccessfulRescale")[0],
			"New size: 4; reason: cpu resource utilization (percentage of request) above target")
		load.Store(40)
		c.pass(285 * time.Second)
		expect(c, "HPA-4: down", c.course(2), []int32{20, 5, 5})
	})
}

func TestAutoscalerBehavior(t *testing.T) {
	for name, tt := range map[string]struct {
		behavior string
		load     int64
		want     []int32
	}{
		"HPA-4 default up": {"scaleDown: {selectPolicy: Disabled}", 400, []int32{7, 14, 20, 20}},
		"slow up": {
			"scaleUp: {policies: [{type: Pods, value: 1, periodSeconds: 30}]}", 400, []int32{4, 4, 5, 5},
		},
		"window up": {"scaleUp: {stabilizationWindowSeconds: 30}", 48, []int32{3, 3, 6, 6}},
		"slow down": {
			"scaleDown: {stabilizationWindowSeconds: 0, selectPolicy: Min, policies: [{type: Pods, value: 1, " +
				"periodSeconds: 30}, {type: Percent, value: 100, periodSeconds: 15}]}", 0, []int32{2, 2, 1, 1},
		},
		"never down": {
			"scaleDown: {stabilizationWindowSeconds: 0, selectPolicy: Disabled}", 0, []int32{3, 3, 3, 3},
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 1, func(c *cluster) {
				c.deploy("replicas: 3,")
				c.autoscale(tt.load, "behavior: {"+tt.behavior+"},")
				expect(c, "course", c.course(3), tt.want)
			})
		})
	}
}

func TestAutoscalerWithoutMetrics(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.deploy("replicas: 1,")
		c.autoscale(0,
			"minReplicas: 3, metrics: [{type: Resource, resource: {name: memory, target: {type: Utilization, "+
				"averageUtilization: 50}}}],")
		expect(c, "HPA-5: corrected", c.course(1), []int32{3, 3})
		expect(c, "HPA-5: no request", c.autoscalerSays(autoscalingv2.ScalingActive), "False FailedGetResourceMetric")
		c.scale(0)
		expect(c, "HPA-5: left at zero", c.course(1), []int32{0, 0})
	})
}
