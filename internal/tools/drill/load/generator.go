package load

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	lateAfter = 250 * time.Millisecond
	// A request this late is dropped: a gap so long could hide a whole endpoint lag.
	abandonAfter = 1500 * time.Millisecond
	maxInFlight  = 10_000
	// maxNames bounds the tallies that a server's headers can fill.
	maxNames = 1000
)

// Dialer opens connections from where the load comes.
type Dialer func(ctx context.Context, network, address string) (net.Conn, error)

// Generator is a running load.
type Generator struct {
	plan   Plan
	dial   Dialer
	prefix string
	kept   pool

	stop     context.CancelFunc
	requests context.Context
	running  sync.WaitGroup

	mu       sync.Mutex
	tally    Tally
	inFlight int
}

// Start begins a load. It runs until Stop; if ctx ends first, requests in flight are abandoned too.
func Start(ctx context.Context, plan Plan, dial Dialer) *Generator {
	schedule, stop := context.WithCancel(ctx)
	g := &Generator{
		plan: plan, dial: dial, stop: stop, requests: ctx,
		prefix: strings.ToLower(rand.Text()[:8]) + "-",
		kept:   pool{size: max(plan.Connections, 1)},
		tally:  Tally{Start: time.Now(), Answers: map[string]int{}, Versions: map[string]int{}},
	}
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
	g.kept.close()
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

// attempt is one request and its outcome.
type attempt struct {
	id        string
	due, sent time.Time
	reused    bool
	answer    answer
	err       error
}

func (g *Generator) send(n int, due time.Time) {
	a := attempt{id: g.prefix + strconv.Itoa(n), due: due, sent: time.Now()}
	ctx, cancel := context.WithTimeout(g.requests, g.plan.Timeout)
	defer cancel()

	keep := n%2 == 1
	var conn connection
	if keep {
		conn = g.kept.take(g.foundClosed)
	}
	if a.reused = conn != nil; !a.reused {
		var err error
		if conn, err = connect(ctx, &g.plan, g.dial, keep); err != nil {
			a.err = err
			g.account(a)
			return
		}
	}
	// A new connection is shared only once it has answered, since a proxy accepts one for a pod that is gone.
	shared := a.reused && conn.multiplexed()
	a.answer, a.err = conn.exchange(ctx, a.id)
	if a.err != nil && ctx.Err() != nil {
		a.err = &failure{TimedOut, errors.New("no whole answer within " + g.plan.Timeout.String())}
	}
	g.account(a)
	switch {
	case keep && !shared && a.answer.reusable:
		g.kept.put(conn)
	case shared && !a.answer.reusable:
		g.kept.discard(conn)
	case !shared:
		conn.close()
	}
}

func (g *Generator) foundClosed() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.tally.IdleClosed = append(g.tally.IdleClosed, time.Now())
}

func (g *Generator) account(a attempt) {
	now := time.Now()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inFlight--
	slice := g.slice(a.due)
	slice.Pending--
	if a.sent.Sub(a.due) > lateAfter {
		g.tally.Late++
	}
	switch {
	case a.err == nil:
		// From when it was due, so that a stall in the generator cannot flatter the server.
		g.tally.Latency.Add(now.Sub(a.due))
		count(g.tally.Answers, a.answer.pod)
		count(g.tally.Versions, a.answer.version)
	case g.requests.Err() != nil:
		slice.Sent--
	case exhausted(a.err):
		slice.Sent--
		g.tally.Unsent++
	default:
		slice.Lost++
		loss := Loss{
			ID:      a.id,
			Sent:    a.sent,
			Ended:   now,
			Failure: Closed,
			Detail:  detail(a.err),
			Reused:  a.reused,
			Pod:     a.answer.pod,
		}
		if known, ok := errors.AsType[*failure](a.err); ok {
			loss.Failure = known.kind
		}
		g.tally.Losses = append(g.tally.Losses, loss)
	}
}

func count(names map[string]int, name string) {
	if name != "" && (len(names) < maxNames || names[name] > 0) {
		names[name]++
	}
}

// exhausted reports whether this machine ran out of sockets or ports, which is not the server's doing.
func exhausted(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) ||
		errors.Is(err, syscall.EADDRNOTAVAIL) || errors.Is(err, syscall.ENOBUFS)
}

// detail leaves out addresses and ports, so that like losses read alike.
func detail(err error) string {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	const limit = 200
	text := err.Error()
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}
