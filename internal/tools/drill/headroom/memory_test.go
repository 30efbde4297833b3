package headroom

import (
	"math"
	"testing"
)

func TestACgroupsLimitCounts(t *testing.T) {
	const stat = "anon_thp 7\nanon 300\nfile 600\n"
	for limit, want := range map[string]int64{"1000\n": 700, "max\n": math.MaxInt64, "": math.MaxInt64} {
		if got := leftInCgroup(limit, stat, "anon"); got != want {
			t.Errorf("with the limit %q, %d bytes are left, want %d", limit, got, want)
		}
	}
}
