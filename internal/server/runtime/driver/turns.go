package driver

import (
	goruntime "runtime"
	"sync"
	"time"
)

const (
	// launchesPerCPU keeps the processors busy while some launches wait for the kernel.
	launchesPerCPU = 3
	// longestTurn keeps a launch that hangs, as on a dead network file system, from holding up the others.
	longestTurn = 500 * time.Millisecond
)

// turns lets only a few containers be launched at once. More would end no sooner, and each would cost more:
// it holds the memory of two runc processes, and its root is in the mount table that all the others copy and read.
type turns chan struct{}

func newTurns() turns { return make(turns, launchesPerCPU*goruntime.GOMAXPROCS(0)) }

// take waits for a turn, which lasts until end is called or longestTurn has passed.
func (t turns) take() (end func()) {
	t <- struct{}{}
	free := sync.OnceFunc(func() { <-t })
	overdue := time.AfterFunc(longestTurn, free)
	return func() {
		overdue.Stop()
		free()
	}
}
