package garbage

import (
	"slices"
	"testing"
)

const megabyte = 1 << 20

func TestOnlyASmallBusyHeapGetsMoreRoom(t *testing.T) {
	for _, c := range []struct {
		allowance int64
		now       heap
		want      int
	}{
		{ProxyAllowance, heap{live: megabyte, allocated: 50 * megabyte}, 800},
		{ProxyAllowance, heap{live: 12 * megabyte, stacks: 4 * megabyte, allocated: 50 * megabyte}, 200},
		{ProxyAllowance, heap{live: 100 * megabyte, allocated: 500 * megabyte}, 100},
		{ProxyAllowance, heap{live: megabyte, allocated: megabyte}, 100},
		{0, heap{live: megabyte, allocated: 50 * megabyte}, 100},
	} {
		if got, _ := (&pacer{allowance: c.allowance}).step(c.now); got != c.want {
			t.Errorf("%+v: GOGC is %d", c, got)
		}
	}
}

func TestMemoryIsGivenBackOnceAfterEachBurst(t *testing.T) {
	var p pacer
	now := heap{live: 5 * megabyte}
	var releases []int
	for second := range 40 {
		now.allocated += 1000
		if second == 0 || second == 20 || second == 22 {
			now.allocated += 10 * megabyte
		}
		if _, release := p.step(now); release {
			releases = append(releases, second)
		}
	}
	if want := []int{3, 25}; !slices.Equal(releases, want) {
		t.Errorf("memory was given back in the seconds %v, want %v", releases, want)
	}
}
