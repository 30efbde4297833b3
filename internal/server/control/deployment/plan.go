package deployment

import (
	"cmp"
	"math"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// bounds are a Deployment's replicas, maxSurge and maxUnavailable, in pods.
type bounds struct{ replicas, surge, unavailable int }

// boundsOf rounds a Deployment's percentages (DEPLOY-1).
func boundsOf(d *appsv1.Deployment) bounds {
	b := bounds{replicas: int(*d.Spec.Replicas)}
	if d.Spec.Strategy.Type == appsv1.RollingUpdateDeploymentStrategyType {
		b.surge, b.unavailable = kube.RolloutLimits(d.Spec.Strategy, b.replicas)
	}
	return b
}

func (b bounds) ceiling() int { return min(b.replicas+b.surge, math.MaxInt32) }
func (b bounds) floor() int   { return b.replicas - b.unavailable }

// share is one ReplicaSet as the arithmetic sees it.
type share struct {
	size      int
	available int  // at most size
	current   bool // it has the Deployment's template
	ceiling   int  // replicas + maxSurge when it was last resized
}

// shares are a Deployment's sets, oldest first. A plan returns a size for each.
type shares []share

func (s shares) sizes() (sizes []int, total int) {
	for _, set := range s {
		sizes = append(sizes, set.size)
		total += set.size
	}
	return sizes, total
}

func (s shares) current() int {
	return slices.IndexFunc(s, func(set share) bool { return set.current })
}

// planRolling takes one step of a rolling update (DEPLOY-3, 4). One set must be current.
func planRolling(b bounds, sets shares) []int {
	sizes, total := sets.sizes()
	n := sets.current()
	if wanted := min(b.replicas, sizes[n]+max(b.ceiling()-total, 0)); wanted != sizes[n] {
		sizes[n] = wanted
		return sizes
	}

	budget := total - b.floor() - (sets[n].size - sets[n].available)
	if budget <= 0 {
		return sizes
	}
	spare := -b.floor()
	for i, set := range sets {
		spare += set.available
		if !set.current {
			cut := min(budget, set.size-set.available)
			sizes[i] -= cut
			budget -= cut
		}
	}
	for i, set := range sets {
		if !set.current && spare > 0 {
			cut := min(spare, sizes[i])
			sizes[i] -= cut
			spare -= cut
		}
	}
	return sizes
}

// planRecreate empties the old sets, and fills the current one once their pods are gone (DEPLOY-14).
func planRecreate(b bounds, sets shares, oldPodsGone bool) []int {
	sizes := make([]int, len(sets))
	if n := sets.current(); n >= 0 {
		sizes[n] = min(sets[n].size, b.replicas)
		if oldPodsGone {
			sizes[n] = b.replicas
		}
	}
	return sizes
}

// planScaling follows a change of spec.replicas without advancing the rollout (DEPLOY-6).
func planScaling(b bounds, sets shares) []int {
	sizes, total := sets.sizes()
	var inUse []int
	for i, set := range sets {
		if set.size > 0 {
			inUse = append(inUse, i)
		}
	}
	n := sets.current()
	only := func(i int) []int {
		clear(sizes)
		sizes[i] = b.replicas
		return sizes
	}
	switch {
	case len(sets) == 0:
		return nil
	case len(inUse) == 1:
		return only(inUse[0])
	case len(inUse) == 0 && n < 0:
		return only(len(sets) - 1)
	case len(inUse) == 0, n >= 0 && sets[n].size == b.replicas && sets[n].available == b.replicas:
		return only(n)
	case b.replicas == 0:
		return only(0)
	}

	left := b.ceiling() - total
	growing := left > 0
	if growing {
		slices.Reverse(inUse)
	}
	slices.SortStableFunc(inUse, func(i, j int) int { return cmp.Compare(sets[j].size, sets[i].size) })
	for _, i := range inUse {
		if left == 0 {
			break
		}
		former := cmp.Or(sets[i].ceiling, total)
		change := int(math.Round(float64(sets[i].size)*float64(b.ceiling())/float64(former))) - sets[i].size
		if growing {
			change = min(max(change, 0), left)
		} else {
			change = max(min(change, 0), left)
		}
		sizes[i] += change
		left -= change
	}
	for _, i := range inUse {
		change := max(left, -sizes[i])
		sizes[i] += change
		left -= change
	}
	keepFloor(b, sets, sizes)
	return sizes
}

// keepFloor goes beyond DEPLOY-6: where its proportions would give up
// available pods below the floor, unavailable replicas of other sets go instead.
func keepFloor(b bounds, sets shares, sizes []int) {
	short := b.floor()
	for i, set := range sets {
		short -= min(sizes[i], set.available)
	}
	for i := range sets {
		for j := range sets {
			if moved := min(short, sets[i].available-sizes[i], sizes[j]-sets[j].available); moved > 0 {
				sizes[i], sizes[j], short = sizes[i]+moved, sizes[j]-moved, short-moved
			}
		}
	}
}
