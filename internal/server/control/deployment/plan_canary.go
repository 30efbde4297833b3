package deployment

import "slices"

// planCanary takes one step towards a single new pod beside as many old ones as the bounds allow.
// It makes room among the newest sets first, since those may hold the canary of an abandoned rollout.
func planCanary(b bounds, sets shares) []int {
	sizes, total := sets.sizes()
	n := sets.current()
	excess := total - sizes[n] - min(b.replicas, b.ceiling()-1)
	if excess <= 0 {
		if total < b.ceiling() {
			sizes[n] = max(sizes[n], 1)
		}
		return sizes
	}
	spare := -b.floor()
	for _, set := range sets {
		spare += set.available
	}
	for i, set := range slices.Backward(sets) {
		if set.current {
			continue
		}
		unavailable := min(excess, set.size-set.available)
		available := max(min(excess-unavailable, set.available, spare), 0)
		sizes[i] -= unavailable + available
		excess -= unavailable + available
		spare -= available
	}
	return sizes
}

// keepOneCanary gives what a change of spec.replicas would add to the current set to the largest old one.
func keepOneCanary(sets shares, sizes []int) []int {
	n, largest := sets.current(), -1
	for i, set := range sets {
		larger := largest < 0 || set.size > sets[largest].size
		if larger && !set.current && set.size > 0 {
			largest = i
		}
	}
	if n >= 0 && largest >= 0 {
		added := max(sizes[n]-sets[n].size, 0)
		sizes[n] -= added
		sizes[largest] += added
	}
	return sizes
}

// planRetreat takes one step of a rolling update back to the set at index fallback.
func planRetreat(b bounds, sets shares, fallback int) []int {
	sets = slices.Clone(sets)
	for i := range sets {
		sets[i].current = i == fallback
	}
	return planRolling(b, sets)
}
