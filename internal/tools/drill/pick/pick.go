// Package pick filters slices without changing them, which the standard library does not.
package pick

// If returns the items that are wanted, in a new slice.
func If[T any](items []T, wanted func(T) bool) (kept []T) {
	for _, item := range items {
		if wanted(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
