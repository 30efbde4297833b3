package job

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// indexes is a set of completion indexes, written in a status as "0,2-4".
type indexes map[int]bool

// parseIndexes skips what is malformed, and what is not below limit.
func parseIndexes(text string, limit int) indexes {
	set := indexes{}
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.Atoi(from)
		last, errLast := strconv.Atoi(to)
		for i := first; errFirst == nil && errLast == nil && i <= last && i < limit; i++ {
			set[i] = true
		}
	}
	return set
}

func (set indexes) String() string {
	var parts []string
	for sorted := slices.Sorted(maps.Keys(set)); len(sorted) > 0; {
		run := 1
		for run < len(sorted) && sorted[run] == sorted[0]+run {
			run++
		}
		part := strconv.Itoa(sorted[0])
		if run > 2 {
			part += "-" + strconv.Itoa(sorted[run-1])
		} else {
			run = 1
		}
		parts, sorted = append(parts, part), sorted[run:]
	}
	return strings.Join(parts, ",")
}
