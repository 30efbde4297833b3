// Package text has the wording that the tools share: counts, and the masking of Secrets.
package text

import "fmt"

// Count writes a number with its noun, such as "1 pod" or "3 pods".
func Count[N int | int32 | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
