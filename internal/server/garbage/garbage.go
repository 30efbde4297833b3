// Package garbage fits the garbage collector of a long-lived process to what the process is doing.
package garbage

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// ProxyAllowance is for a process that carries traffic. Its heap is small and its requests leave much garbage,
	// so by default it would collect every thousand requests.
	ProxyAllowance = 32 << 20

	// memoryFloor leaves room for the program's own pages within 300 MB.
	memoryFloor = 208 << 20
	// runtimeOverhead is for the Go runtime's own tables.
	runtimeOverhead = 16 << 20
	// smallestHeap is what the runtime takes a smaller heap for when it applies the percentage.
	smallestHeap   = 4 << 20
	defaultPercent = 100

	// A process is busy in a second in which it allocates busyBytes, and quiet in one with less than quietBytes.
	busyBytes  = 4 << 20
	quietBytes = 64 << 10
	// quietSeconds pass before memory is given back.
	quietSeconds = 3
)

// Manage runs until ctx ends. While the process is busy, it lets allowance bytes of garbage gather between
// collections. Once the process is quiet, it gives unused memory back to the system. GOGC and GOMEMLIMIT overrule it.
func Manage(ctx context.Context, allowance int64) {
	mayLimit, mayPace := os.Getenv("GOMEMLIMIT") == "", os.Getenv("GOGC") == ""
	p := pacer{allowance: allowance}
	percent := defaultPercent
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		now := readHeap()
		if mayLimit {
			debug.SetMemoryLimit(softLimit(now.live + now.stacks))
		}
		wanted, release := p.step(now)
		if mayPace && wanted != percent {
			percent = wanted
			debug.SetGCPercent(percent)
		}
		if mayPace && release {
			debug.FreeOSMemory()
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// softLimit keeps a large heap from doubling between collections: it allows a quarter as much garbage as there is
// memory in use. A fixed limit would make a large cluster collect without pause.
func softLimit(inUse int64) int64 { return max(memoryFloor, inUse+inUse/4+runtimeOverhead) }

// heap is in bytes. allocated is a running total.
type heap struct{ live, stacks, allocated int64 }

func readHeap() heap {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}, {Name: "/gc/heap/allocs:bytes"},
	}
	metrics.Read(samples)
	value := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	return heap{live: value(0), stacks: value(1), allocated: value(2)}
}

// pacer decides from one reading a second.
type pacer struct {
	allowance int64
	// allocated is the total at the last reading, and released the total when memory was last given back.
	allocated, released int64
	quietFor            int
}

// step returns the value for GOGC, and whether to give memory back now.
func (p *pacer) step(now heap) (percent int, release bool) {
	lately := now.allocated - p.allocated
	p.allocated = now.allocated
	p.quietFor++
	if lately >= quietBytes {
		p.quietFor = 0
	}
	if lately >= busyBytes {
		return max(defaultPercent, int(100*p.allowance/max(now.live+now.stacks, smallestHeap))), false
	}
	// Giving back takes a collection, which a large heap must earn with more garbage.
	worthIt := now.allocated-p.released >= max(smallestHeap, now.live/4)
	release = worthIt && p.quietFor >= quietSeconds
	if release {
		p.released = now.allocated
	}
	return defaultPercent, release
}
