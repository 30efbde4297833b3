package pace

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// bench is a machine on which each running drill takes a fixed share of the processors and of memory.
type bench struct {
	cpuEach            float64
	memory, memoryEach int64

	mu            sync.Mutex
	running, most int
}

func (b *bench) count(change int) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.running += change
	b.most = max(b.most, b.running)
	return b.running
}

func (b *bench) machine() Machine {
	return Machine{
		CPUs:       2,
		FreeMemory: func() int64 { return b.memory - b.memoryEach*int64(b.count(0)) },
		SpareCPU: func(during time.Duration) float64 {
			time.Sleep(during)
			return 1 - b.cpuEach*float64(b.count(0))
		},
	}
}

// drill takes a place for a minute, and reports whether it had company.
func (b *bench) drill(t *testing.T, pool *Pool, startup time.Duration, alone bool) (shared bool) {
	slot, err := pool.Enter(t.Context(), alone)
	if err != nil {
		t.Error(err)
		return false
	}
	defer slot.Leave()
	b.count(1)
	defer b.count(-1)
	time.Sleep(startup)
	slot.Up()
	time.Sleep(time.Minute - startup)
	return slot.Shared()
}

func TestHowManyRunAtOnce(t *testing.T) {
	const plenty, gigabyte = 1 << 40, 1 << 30
	for name, tt := range map[string]struct {
		bench   *bench
		limit   int
		startup time.Duration
		want    int
	}{
		"eight for each idle processor":    {bench: &bench{memory: plenty}, want: 16},
		"until a third of the CPU is left": {bench: &bench{memory: plenty, cpuEach: 0.2}, want: 4},
		"one on a machine that is busy":    {bench: &bench{memory: plenty, cpuEach: 1}, want: 1},
		"as memory allows":                 {bench: &bench{memory: 4 * gigabyte, memoryEach: gigabyte}, want: 3},
		"few whose cost is not known":      {bench: &bench{memory: plenty}, startup: time.Minute, want: 4},
		"the user's limit, however busy":   {bench: &bench{cpuEach: 1}, limit: 5, want: 5},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				pool := NewPool(tt.limit, tt.bench.machine())
				var drills sync.WaitGroup
				for range 20 {
					drills.Go(func() { tt.bench.drill(t, pool, tt.startup, false) })
				}
				drills.Wait()
				time.Sleep(sampleTime)
				if tt.bench.most != tt.want {
					t.Errorf("%d ran at once, want %d", tt.bench.most, tt.want)
				}
			})
		})
	}
}

func TestARepeatHasTheMachineToItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &bench{}
		pool := NewPool(4, b.machine())
		var drills sync.WaitGroup
		// The last comes while the repeat runs.
		for i, wait := range []time.Duration{0, time.Second, time.Second, 90 * time.Second} {
			time.Sleep(wait)
			drills.Go(func() {
				if shared, want := b.drill(t, pool, 0, i == 1), i == 0 || i == 2; shared != want {
					t.Errorf("drill %d: shared is %t", i, shared)
				}
			})
		}
		drills.Wait()
	})
}

func TestGivingUpLeavesNoPlaceTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := NewPool(1, new(bench).machine())
		first, _ := pool.Enter(t.Context(), false)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := pool.Enter(ctx, false); err == nil {
			t.Fatal("a second drill got in")
		}
		first.Leave()
		if _, err := pool.Enter(t.Context(), true); err != nil {
			t.Fatal(err)
		}
	})
}
