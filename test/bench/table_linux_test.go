// Package bench measures evenkeel beside real Kubernetes and other proxies. Its script, run, installs them.
package bench

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// samples are the readings of one measure on one side.
type samples []float64

func (s samples) quantile(q float64) float64 {
	sorted := slices.Sorted(slices.Values(s))
	return sorted[max(0, int(math.Ceil(q*float64(len(sorted))))-1)]
}

func (s samples) median() float64 { return s.quantile(0.5) }

// String gives the median and the range.
func (s samples) String() string {
	if len(s) == 1 {
		return figure(s[0])
	}
	return fmt.Sprintf("%s (%s to %s, n=%d)", figure(s.median()), figure(slices.Min(s)), figure(slices.Max(s)), len(s))
}

// figure keeps three digits, and writes no exponent.
func figure(value float64) string {
	rounded, _ := strconv.ParseFloat(fmt.Sprintf("%.3g", value), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func repeat(count int, measure func(i int) float64) (s samples) {
	for i := range count {
		s = append(s, measure(i))
	}
	return s
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func timed(do func()) float64 {
	began := time.Now()
	do()
	return milliseconds(time.Since(began))
}

func heading(columns ...string) {
	fmt.Println()
	row(columns...)
	fmt.Println(strings.Repeat("|---", len(columns)) + "|")
}

func row(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

// compare prints a row of two sides. The ratio says how many times better the first is.
func compare(measure string, ours, theirs samples, moreIsBetter bool) {
	ratio := theirs.median() / ours.median()
	if moreIsBetter {
		ratio = 1 / ratio
	}
	row(measure, ours.String(), theirs.String(), figure(ratio))
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
