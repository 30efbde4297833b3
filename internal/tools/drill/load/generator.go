package load

import (
	"context"
	"crypto/rand"
	"errors"
	mathrand "math/rand/v2"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	lateAfter = 250 * time.Millisecond
	// A request this late is dropped: a gap so long could hide a whole endpoint lag.
	abandonAfter = 1500 * time.Millisecond
	maxInFlight  = 10_000
)

// Dialer opens connections from where the load comes.
type Dialer func(ctx context.Context, network, address string) (net.Conn, error)

// Generator is a running load.
type Generator struct {
	plan   Plan
	dial   Dialer
	prefix string
	paths  []*pathLoad
	turns  []int // one round of the mix, as indexes into paths

	stop     context.CancelFunc
	requests context.Context
	running  sync.WaitGroup

	mu       sync.Mutex
	tally    Tally
	inFlight int
}

// pathLoad is one path's part of a load. It has its own kept connections, since a WebSocket is bound to its path.
type pathLoad struct {
	plan Plan
	kept pool
}

// Start begins a load. It runs until Stop; if ctx ends first, requests in flight are abandoned too.
func Start(ctx context.Context, plan Plan, dial Dialer) *Generator {
	schedule, stop := context.WithCancel(ctx)
	g := &Generator{
		plan: plan, dial: dial, stop: stop, requests: ctx,
		prefix: strings.ToLower(rand.Text()[:8]) + "-",
		tally: Tally{
			Start: time.Now(), Answers: map[string]int{}, Versions: map[string]int{}, Statuses: map[int]int{},
			Reached: map[string]Span{},
		},
	}
	for _, single := range plan.Mix() {
		g.paths = append(g.paths, &pathLoad{plan: single, kept: pool{size: max(plan.Connections, 1)}})
	}
	g.tally.Paths = plan.EmptyTallies()
	g.turns = turnsOf(g.tally.Paths)
	g.running.Go(func() { g.schedule(schedule) })
	return g
}

// Tally returns the account so far.
func (g *Generator) Tally() Tally {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.tally.clone()
}

// Stop sends no more, waits for the requests in flight, and returns the final account.
func (g *Generator) Stop() Tally {
	g.stop()
	g.running.Wait()
	for _, path := range g.paths {
		path.kept.close(g.endedWhileIdle)
	}
	return g.Tally()
}

func (g *Generator) schedule(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for n := 0; ctx.Err() == nil; n++ {
		due := g.tally.Start.Add(time.Duration(float64(n) / g.plan.Rate * float64(time.Second)))
		if wait := time.Until(due); wait > 0 {
			timer.Reset(wait)
			select {
			case <-timer.C:
			case <-ctx.Done():
				return
			}
		}
		if g.admit(due) {
			g.running.Go(func() { g.send(n, due) })
		}
	}
}

func (g *Generator) slice(due time.Time) *Slice {
	i := int(due.Sub(g.tally.Start) / SliceWidth)
	for len(g.tally.Slices) <= i {
		g.tally.Slices = append(g.tally.Slices, Slice{})
	}
	return &g.tally.Slices[i]
}

func (g *Generator) admit(due time.Time) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.inFlight >= maxInFlight || time.Since(due) > abandonAfter {
		g.tally.Unsent++
		return false
	}
	g.inFlight++
	slice := g.slice(due)
	slice.Sent++
	slice.Pending++
	return true
}

// pathOf spreads the paths evenly over new and kept connections. Each round starts at another path,
// or a proxy that takes its pods in turn could give one pod all requests for one path.
func (g *Generator) pathOf(n int) int {
	isWeighted := len(g.turns) > len(g.paths)
	if isWeighted && n/2 < len(g.paths) {
		return n / 2 // each goes once at the start, so that a baseline tries even the rarest
	}
	turns, pair := uint64(len(g.turns)), uint64(n/2)
	offset := mathrand.NewPCG(pair/turns, 0).Uint64() % turns
	return g.turns[(pair+offset)%turns]
}

func (g *Generator) send(n int, due time.Time) {
	a := attempt{id: g.prefix + strconv.Itoa(n), path: g.pathOf(n), due: due, sent: time.Now()}
	path := g.paths[a.path]
	ctx, cancel := context.WithTimeout(g.requests, g.plan.Timeout)
	defer cancel()

	keep := n%2 == 1
	var conn *tracked
	if keep {
		conn = path.kept.take(g.endedWhileIdle)
	}
	a.reused = conn != nil
	defer func() {
		if keep && !a.reused && a.err != nil {
			path.kept.couldNotGrow()
		}
	}()
	if !a.reused {
		conn = &tracked{}
		conn.connection, conn.socket, a.err = connect(ctx, &path.plan, g.dial, keep)
	}
	a.socket = conn.socket
	if a.err != nil {
		g.account(a)
		return
	}
	// A new connection is shared only once it has answered, since a proxy accepts one for a pod that is gone.
	shared := a.reused && conn.multiplexed()
	a.answer, a.err = conn.exchange(ctx, a.id)
	if a.err != nil && ctx.Err() != nil {
		a.err = &failure{TimedOut, errors.New("no whole answer within " + g.plan.Timeout.String())}
	}
	if !a.reused {
		conn.pod = a.answer.pod
	}
	g.account(a)
	if a.reused && !a.answer.reusable && ctx.Err() == nil {
		g.noteEnding(conn, conn.check(), false)
	}
	switch {
	case keep && !shared && a.answer.reusable:
		path.kept.put(conn)
	case shared && !a.answer.reusable:
		path.kept.discard(conn)
	case !shared:
		conn.close()
	}
}
