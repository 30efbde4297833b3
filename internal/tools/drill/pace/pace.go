// Package pace decides how many drills run side by side.
//
// A drill mostly waits, so many fit on one processor. One that is starved proves nothing, so each further drill
// starts only once the machine has been seen to have processor time and memory to spare.
package pace

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/headroom"
)

const (
	mostPerCPU = 8
	// startingPerCPU bounds the drills whose cost is not known yet, since their pods are not up.
	startingPerCPU = 2
	// sampleTime is how long the processors are watched before one more drill starts.
	sampleTime = 200 * time.Millisecond
	// enoughSpare is the share of processor time that must have been idle then.
	enoughSpare = 0.35
	// leastMemory is what a drill is taken to need until more has been measured.
	leastMemory = 256 << 20
)

// Machine is what a Pool measures.
type Machine struct {
	CPUs int
	// SpareCPU watches the processors for a while, and returns the share of their time that was idle.
	SpareCPU   func(time.Duration) float64
	FreeMemory func() int64
}

// ThisMachine measures the machine that the program runs on.
func ThisMachine() Machine {
	return Machine{
		CPUs: runtime.GOMAXPROCS(0), FreeMemory: headroom.FreeMemory,
		SpareCPU: func(during time.Duration) float64 {
			before := headroom.Read()
			time.Sleep(during)
			return headroom.Read().SpareSince(before)
		},
	}
}

// Pool admits drills in the order in which they ask.
type Pool struct {
	machine Machine
	limit   int

	mu               sync.Mutex
	waiting, running []*Slot
	// admitted counts the drills so far, and sampling is set while the processors are watched.
	admitted int
	sampling bool
	// freeWhenEmpty is the free memory when no drill last ran, and largest is the most that one was seen to take.
	freeWhenEmpty, largest int64
	// anyUp is set once a drill's pods have been up. Until then images are pulled, and no cost is known.
	anyUp bool
}

// NewPool runs up to limit drills at once or, if limit is 0, as many as the machine has room for.
func NewPool(limit int, machine Machine) *Pool {
	return &Pool{machine: machine, limit: limit, largest: leastMemory}
}

// Slot is one drill's place in a Pool.
type Slot struct {
	pool              *Pool
	granted           chan struct{}
	alone, up, shared bool
}

// Enter waits for room. With alone set, it waits for all other drills, and keeps new ones out until Leave.
func (p *Pool) Enter(ctx context.Context, alone bool) (*Slot, error) {
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	slot := &Slot{pool: p, granted: make(chan struct{}), alone: alone}
	p.change(func() { p.waiting = append(p.waiting, slot) })
	select {
	case <-slot.granted:
		return slot, nil
	case <-ctx.Done():
		slot.Leave()
		return nil, ctx.Err()
	}
}

// Up says that the drill's pods are running, so that what it costs can be measured.
func (s *Slot) Up() {
	s.pool.change(func() { s.up, s.pool.anyUp = true, true })
}

// Shared reports whether another drill has run at the same time.
func (s *Slot) Shared() bool {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	return s.shared
}

// Leave gives the place up.
func (s *Slot) Leave() {
	p, isThis := s.pool, func(other *Slot) bool { return other == s }
	p.change(func() {
		p.waiting, p.running = slices.DeleteFunc(p.waiting, isThis), slices.DeleteFunc(p.running, isThis)
	})
}

// change edits the pool, and admits whoever then has room.
func (p *Pool) change(edit func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit()
	for p.next() != nil {
		if len(p.running) > 0 && p.limit == 0 {
			p.startSampling()
			return
		}
		p.admit(p.next())
	}
}

// next returns the drill whose turn it is, or nil if the count of those that run leaves it no room.
func (p *Pool) next() *Slot {
	at := slices.IndexFunc(p.waiting, func(s *Slot) bool { return !s.alone })
	switch {
	case len(p.waiting) == 0:
		return nil
	case len(p.running) == 0:
		return p.waiting[max(at, 0)]
	case at < 0, p.running[0].alone, p.isFull():
		return nil
	default:
		return p.waiting[at]
	}
}

func (p *Pool) isFull() bool {
	if p.limit > 0 {
		return len(p.running) >= p.limit
	}
	return !p.anyUp || len(p.running) >= mostPerCPU*p.machine.CPUs || p.starting() >= startingPerCPU*p.machine.CPUs
}

func (p *Pool) starting() (count int) {
	for _, slot := range p.running {
		if !slot.up {
			count++
		}
	}
	return count
}

func (p *Pool) admit(slot *Slot) {
	if len(p.running) == 0 {
		p.freeWhenEmpty = p.machine.FreeMemory()
	}
	p.waiting = slices.DeleteFunc(p.waiting, func(other *Slot) bool { return other == slot })
	p.running = append(p.running, slot)
	p.admitted++
	for _, other := range p.running {
		other.shared = other.shared || len(p.running) > 1
	}
	close(slot.granted)
}

func (p *Pool) startSampling() {
	if p.sampling {
		return
	}
	p.sampling = true
	before := p.admitted
	go func() {
		spare := p.machine.SpareCPU(sampleTime)
		p.change(func() {
			p.sampling = false
			// A sample says nothing of a drill that began during it.
			hasCPU := spare >= enoughSpare && p.admitted == before
			if slot := p.next(); slot != nil && hasCPU && p.hasMemory() {
				p.admit(slot)
			}
		})
	}()
}

// hasMemory leaves room for the drills that are still starting, and for a rollout's extra pods.
func (p *Pool) hasMemory() bool {
	free, starting := p.machine.FreeMemory(), p.starting()
	if starting == 0 && len(p.running) > 0 {
		p.largest = max(p.largest, (p.freeWhenEmpty-free)/int64(len(p.running)))
	}
	return free >= p.largest*int64(starting+2)
}
