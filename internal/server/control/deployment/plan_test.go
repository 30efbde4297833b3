package deployment

import (
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// DEPLOY-1.
func TestBoundsRounding(t *testing.T) {
	for _, tt := range []struct {
		surge, unavailable string
		want               bounds
	}{
		{"25%", "25%", bounds{15, 4, 3}},
		{"25%", "25%", bounds{1, 1, 0}},
		{"0", "25%", bounds{3, 0, 1}},
		{"200%", "9", bounds{2, 4, 2}},
		{"25%", "25%", bounds{0, 0, 0}},
	} {
		d := &appsv1.Deployment{Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(tt.want.replicas)),
			Strategy: appsv1.DeploymentStrategy{
				Type: appsv1.RollingUpdateDeploymentStrategyType,
				RollingUpdate: &appsv1.RollingUpdateDeployment{
					MaxSurge: new(intstr.Parse(tt.surge)), MaxUnavailable: new(intstr.Parse(tt.unavailable)),
				},
			},
		}}
		if got := boundsOf(d); got != tt.want {
			t.Errorf("%s and %s: got %+v, want %+v", tt.surge, tt.unavailable, got, tt.want)
		}
	}
}

func TestPlans(t *testing.T) {
	for name, tt := range map[string]struct {
		plan   func(bounds, shares) []int
		bounds bounds
		sets   shares
		want   []int
	}{
		"DEPLOY-3 growing comes first": {
			planRolling, bounds{10, 3, 2}, shares{{10, 10, false, 13}, {0, 0, true, 13}}, []int{10, 3},
		},
		"DEPLOY-4 no budget": {
			planRolling, bounds{10, 3, 2}, shares{{8, 4, false, 13}, {5, 0, true, 13}}, []int{8, 5},
		},
		"DEPLOY-4 unavailable replicas first": {
			planRolling, bounds{10, 3, 2},
			shares{{8, 8, false, 13}, {5, 0, false, 13}, {0, 0, true, 13}}, []int{8, 0, 0},
		},
		"DEPLOY-4 then the oldest set": {
			planRolling, bounds{6, 1, 1}, shares{{1, 1, false, 7}, {3, 3, false, 7}, {3, 3, true, 7}}, []int{0, 2, 3},
		},
		"DEPLOY-6 a tie grows the newer": {
			planScaling, bounds{5, 0, 1}, shares{{2, 2, false, 4}, {2, 0, true, 4}}, []int{2, 3},
		},
		"DEPLOY-6 a tie shrinks the older": {
			planScaling, bounds{3, 0, 2}, shares{{3, 3, false, 6}, {3, 0, true, 6}}, []int{1, 2},
		},
		"DEPLOY-6 never above the ceiling": {
			planScaling, bounds{1, 0, 1}, shares{{1, 1, false, 1}, {1, 1, false, 1}, {1, 0, true, 1}}, []int{0, 0, 1},
		},
		"scaling keeps the floor": {
			planScaling, bounds{4, 1, 0}, shares{{5, 5, false, 10}, {5, 0, true, 10}}, []int{4, 1},
		},
		"DEPLOY-6 to zero": {
			planScaling, bounds{0, 1, 0}, shares{{3, 3, false, 6}, {3, 0, true, 6}}, []int{0, 0},
		},
		"DEPLOY-11 the one set in use is grown": {
			planScaling, bounds{5, 2, 1}, shares{{4, 4, false, 5}, {0, 0, true, 5}}, []int{5, 0},
		},
	} {
		if got := tt.plan(tt.bounds, tt.sets); !slices.Equal(got, tt.want) {
			t.Errorf("%s: got %v, want %v", name, got, tt.want)
		}
	}
}
