//go:build linux

package proxies_test

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

// seen is what one proxy's clients got.
type seen struct {
	// outcomes counts the requests by status, or by kind of failure where no whole answer came.
	outcomes map[string]int
	lost     int
}

func seenIn(tally load.Tally) seen {
	s := seen{outcomes: map[string]int{}, lost: len(tally.Losses)}
	for status, count := range tally.Statuses {
		s.outcomes[strconv.Itoa(status)] = count
	}
	for _, loss := range tally.Losses {
		if loss.Failure != load.BadStatus {
			s.outcomes[string(loss.Failure)]++
		}
	}
	return s
}

func (s seen) String() string {
	var parts []string
	for _, outcome := range slices.Sorted(maps.Keys(s.outcomes)) {
		parts = append(parts, fmt.Sprintf("%s×%d", outcome, s.outcomes[outcome]))
	}
	return strings.Join(parts, " ")
}

// beyondLuck is how often one side must see what the other never saw. A pod passes through some states, such as
// a closed port just before its exit, so quickly that a few requests meet them on one side alone.
const beyondLuck = 5

// compare lists the verdict and the outcomes that only one side had. Those that may be luck are kept apart.
func compare(a, b seen) (differences, mayBeLuck []string) {
	check := func(what string, inA, inB int) {
		fewer, more := min(inA, inB), max(inA, inB)
		switch {
		// One stray request on the other side must not hide a difference, so 1 against 10 counts as 0 against 5 does.
		case more >= beyondLuck*(fewer+1):
			differences = append(differences, what)
		case fewer == 0 && more > 0:
			mayBeLuck = append(mayBeLuck, what)
		}
	}
	check("the verdict", a.lost, b.lost)
	either := maps.Clone(a.outcomes)
	maps.Copy(either, b.outcomes)
	for _, outcome := range slices.Sorted(maps.Keys(either)) {
		check(outcome, a.outcomes[outcome], b.outcomes[outcome])
	}
	return differences, mayBeLuck
}

func TestCompare(t *testing.T) {
	losing := func(status string, count int) seen { return seen{map[string]int{"200": 50, status: count}, count} }
	for name, tt := range map[string]struct {
		a, b              seen
		differences, luck []string
	}{
		"other counts": {losing("502", 6), losing("502", 20), nil, nil},
		"a stray":      {losing("502", 1), losing("502", 10), []string{"the verdict", "502"}, nil},
		"other status": {losing("502", 9), losing("503", 9), []string{"502", "503"}, nil},
		"one loses":    {losing("502", 0), losing("502", 5), []string{"the verdict", "502"}, nil},
		"a race":       {losing("502", 4), losing("502", 0), nil, []string{"the verdict", "502"}},
	} {
		differences, luck := compare(tt.a, tt.b)
		if !slices.Equal(differences, tt.differences) || !slices.Equal(luck, tt.luck) {
			t.Errorf("%s: got %q and %q, want %q and %q", name, differences, luck, tt.differences, tt.luck)
		}
	}
}
