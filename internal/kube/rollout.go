package kube

import (
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// RolloutLimits is how many pods a rollout of a defaulted Deployment may add to its replicas, and how many of those
// it may have unavailable (DEPLOY-1). A value that validation refuses counts as 0.
func RolloutLimits(strategy appsv1.DeploymentStrategy, replicas int) (surge, unavailable int) {
	rolling := strategy.RollingUpdate
	if strategy.Type == appsv1.RecreateDeploymentStrategyType || rolling == nil {
		return 0, replicas
	}
	surge, _ = intstr.GetScaledValueFromIntOrPercent(rolling.MaxSurge, replicas, true)
	unavailable, _ = intstr.GetScaledValueFromIntOrPercent(rolling.MaxUnavailable, replicas, false)
	if surge == 0 && unavailable == 0 { // the rollout could never move
		unavailable = 1
	}
	return surge, min(unavailable, replicas)
}
