package kube

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func TestRolloutLimits(t *testing.T) {
	rolling := func(surge, unavailable string) appsv1.DeploymentStrategy {
		return appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{
			MaxSurge: new(intstr.Parse(surge)), MaxUnavailable: new(intstr.Parse(unavailable)),
		}}
	}
	for name, tt := range map[string]struct {
		strategy           appsv1.DeploymentStrategy
		surge, unavailable int
	}{
		"surge rounds up, and the other down": {rolling("25%", "25%"), 1, 0},
		"both come to 0":                      {rolling("0", "25%"), 0, 1},
		"more than there are":                 {rolling("5", "5"), 5, 3},
		"Recreate":                            {appsv1.DeploymentStrategy{Type: "Recreate"}, 0, 3},
	} {
		if surge, unavailable := RolloutLimits(tt.strategy, 3); surge != tt.surge || unavailable != tt.unavailable {
			t.Errorf("%s: got %d and %d", name, surge, unavailable)
		}
	}
}
