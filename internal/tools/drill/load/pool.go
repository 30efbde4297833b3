package load

import (
	"slices"
	"sync"
	"sync/atomic"
)

// tracked is a connection with what tells it from the others.
type tracked struct {
	connection
	socket Socket
	// pod is the X-Pod header of its first answer.
	pod   string
	ended atomic.Bool // its Ending is in the tally
}

// pool holds kept connections and hands them out in turn, so that each stays in use.
type pool struct {
	size int

	mu      sync.Mutex
	waiting []*tracked
	// owedTurns counts the failures to open a connection. Each gives a turn to those that wait,
	// or none of them would be used for as long as the service is down.
	owedTurns int
}

// take returns the connection that has waited longest, or nil if the caller should open one.
// A multiplexed connection stays in the pool. foundEnded is told of a connection that the server has ended.
func (p *pool) take(foundEnded func(*tracked, condition)) *tracked {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.waiting) < p.size {
		if p.owedTurns == 0 || len(p.waiting) == 0 {
			return nil
		}
		p.owedTurns--
	}
	conn := p.waiting[0]
	p.waiting = p.waiting[1:]
	if state := conn.check(); state != usable {
		foundEnded(conn, state)
		go conn.close()
		return nil
	}
	if conn.multiplexed() {
		p.waiting = append(p.waiting, conn)
	}
	return conn
}

func (p *pool) couldNotGrow() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.owedTurns = min(p.owedTurns+1, len(p.waiting))
}

func (p *pool) put(conn *tracked) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiting = append(p.waiting, conn)
}

func (p *pool) discard(conn *tracked) {
	p.mu.Lock()
	p.waiting = slices.DeleteFunc(p.waiting, func(c *tracked) bool { return c == conn })
	p.mu.Unlock()
	conn.close()
}

func (p *pool) close(foundEnded func(*tracked, condition)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var closing sync.WaitGroup
	for _, conn := range p.waiting {
		if state := conn.check(); state != usable {
			foundEnded(conn, state)
		}
		closing.Go(conn.close)
	}
	closing.Wait()
	p.waiting = nil
}
