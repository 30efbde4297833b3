package server

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// memoryFloor leaves room for the program's own pages within 300 MB.
	memoryFloor = 208 << 20
	// runtimeOverhead is for the Go runtime's own tables.
	runtimeOverhead = 16 << 20
)

// limitGarbage keeps the heap from doubling between collections once it is large, unless GOMEMLIMIT is set.
// The limit follows what is in use: a fixed one would make a large cluster collect without pause.
func limitGarbage(ctx context.Context) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	inUse := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		metrics.Read(inUse)
		debug.SetMemoryLimit(softLimit(int64(inUse[0].Value.Uint64() + inUse[1].Value.Uint64())))
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// softLimit allows a quarter as much garbage as there is memory in use.
func softLimit(inUse int64) int64 { return max(memoryFloor, inUse+inUse/4+runtimeOverhead) }
