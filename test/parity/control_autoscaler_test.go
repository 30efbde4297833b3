//go:build linux

package parity

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/resource"
)

const webAutoscaler = "horizontalpodautoscalers/web"

func (s *Space) autoscaler(fields string) reply {
	s.Helper()
	return s.create("horizontalpodautoscalers",
		`{metadata: {name: web}, spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, `+fields+`}}`)
}

// Memory stands in for CPU, whose use depends on what else the machine does.
func memoryTarget(average string) string {
	return `metrics: [{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: "` + average + `"}}}]`
}

var _ = group("autoscaling",
	Case{Name: "defaults", Covers: "HPA-1", Run: func(s *Space) {
		s.autoscaler("maxReplicas: 3").
			has("{.spec.minReplicas} {.spec.metrics[*].resource.name} {.spec.metrics[*].resource.target.averageUtilization}", "1 cpu 80")
	}},
	Case{Name: "a count above the maximum is corrected without metrics", Covers: "HPA-5", Slow: true,
		Run: func(s *Space) {
			s.workload("Deployment", "web", "replicas: 4", puppetSpec)
			s.autoscaler("maxReplicas: 2")
			s.AwaitEvent("web",
				"^Normal SuccessfulRescale: New size: 2; reason: Current number of replicas above Spec.MaxReplicas$")
			s.get(webDeployment).has("{.spec.replicas}", "2")
		}},
	Case{Name: "a count below the minimum is corrected without metrics", Covers: "HPA-5", Slow: true,
		Run: func(s *Space) {
			s.workload("Deployment", "web", "replicas: 1", puppetSpec)
			s.autoscaler("minReplicas: 2, maxReplicas: 3")
			s.AwaitEvent("web",
				"^Normal SuccessfulRescale: New size: 2; reason: Current number of replicas below Spec.MinReplicas$")
			s.get(webDeployment).has("{.spec.replicas}", "2")
		}},
	Case{Name: "a workload at zero is left alone", Covers: "HPA-5", Slow: true, Run: func(s *Space) {
		s.workload("Deployment", "web", "replicas: 0", puppetSpec)
		s.autoscaler("minReplicas: 2, maxReplicas: 3")
		s.reaches(webAutoscaler, conditionOf("ScalingActive"), "False ScalingDisabled")
		s.get(webDeployment).has("{.spec.replicas}", "0")
	}},
	Case{Name: "missing metrics stop scaling and say so", Covers: "HPA-5", Slow: true, Run: func(s *Space) {
		s.workload("Deployment", "web", "", puppetSpec)
		s.autoscaler("maxReplicas: 3")
		s.reaches(webAutoscaler, conditionOf("AbleToScale")+" "+conditionOf("ScalingActive"),
			"True SucceededGetScale False FailedGetResourceMetric")
		s.AwaitEvent("web", "^Warning FailedGetResourceMetric: ")
	}},
	Case{Name: "a rise is capped at four, and a fall waits", Covers: "HPA-1 HPA-4", Needs: Metrics, Slow: true,
		Run: func(s *Space) {
			s.workload("Deployment", "web", "", serverSpec("", ""))
			s.autoscaler("maxReplicas: 5, " + memoryTarget("1Ki"))
			s.Match("the first step", s.AwaitEvent("web", "SuccessfulRescale").Object.Message, "^New size: 4; ")
			s.merge(webAutoscaler, "{spec: {"+memoryTarget("10Gi")+"}}")
			s.reaches(webAutoscaler, conditionOf("AbleToScale"), "True ScaleDownStabilized")
			s.merge(webAutoscaler, `{spec: {behavior: {scaleDown: {stabilizationWindowSeconds: 0}}}}`)
			s.reaches(webDeployment, "{.spec.replicas}", "1")
		}},
	Case{Name: "pending pods count as idle against a rise", Covers: "HPA-2 HPA-3", Needs: Metrics, Slow: true,
		Run: func(s *Space) {
			s.workload("Deployment", "web", "", serverSpec("", ""))
			var used resource.Quantity
			s.Until("the pod's usage", func() (err error) {
				used, err = resource.ParseQuantity(
					s.get("/apis/metrics.k8s.io/v1beta1/namespaces/" + s.Namespace + "/pods").
						pick("{.items[*].containers[*].usage.memory}"))
				return err
			})
			for i := range 24 {
				s.create("pods",
					fmt.Sprintf(`{metadata: {name: pending-%d, labels: {app: web, version: none}}, %s}`, i, puppetSpec))
			}
			s.autoscaler("maxReplicas: 2, " + memoryTarget(fmt.Sprint(used.Value()/5)))
			s.reaches(webAutoscaler, conditionOf("ScalingActive"), "True ValidMetricFound")
			s.get(webDeployment).has("{.spec.replicas}", "1")
			s.remove("pods?labelSelector=version=none")
			s.reaches(webDeployment, "{.spec.replicas}", "2")
		}},
)
