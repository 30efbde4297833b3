package proxy

import (
	"cmp"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// DefaultMemory is the default of Config.Memory. The garbage collector lets the process grow to about twice as much.
const DefaultMemory = 96 << 20

// What the parts of a connection take in heap and stacks. BenchmarkFloods in test/traffic checks the sum.
const (
	udpSessionCost = 8 << 10
	relayCost      = 16 << 10
	httpConnCost   = 24 << 10
	tlsCost        = 24 << 10
	http2Cost      = 48 << 10
	requestCost    = 32 << 10
	uploadCost     = 40 << 10
	tunnelCost     = 16 << 10
	// headerFieldCost is a field's place in a map, apart from its text.
	headerFieldCost = 128
)

// busyWeight is the time for which a connection that is making progress counts as having stalled.
const busyWeight = 10 * time.Millisecond

// budget bounds the memory of all clients' connections together. When it is spent, it closes those that have held
// the most for the longest without progress, so slow and unfinished requests make room for ordinary ones.
type budget struct {
	limit     int64
	used      atomic.Int64
	evictions prometheus.Counter

	mu       sync.Mutex
	accounts map[*account]struct{}
}

func newBudget(limit int64, registerer prometheus.Registerer) *budget {
	b := &budget{limit: limit, accounts: map[*account]struct{}{}}
	b.evictions = prometheus.NewCounter(prometheus.CounterOpts{
		Name: "evenkeel_proxy_evictions_total", Help: "Connections closed to keep within --proxy-memory.",
	})
	if registerer != nil {
		registerer.MustRegister(b.evictions, prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "evenkeel_proxy_memory_bytes", Help: "The part of --proxy-memory that is in use.",
		}, func() float64 { return float64(b.used.Load()) }))
	}
	return b
}

// account is one connection's share of the budget.
type account struct {
	budget   *budget
	listener netip.AddrPort
	evict    func()

	mu       sync.Mutex
	bytes    int64
	stalls   int // the reads and writes that are waiting for the peer
	progress time.Time
	closed   bool
}

// open starts an empty account. evict must close the connection, and may not wait for the budget.
func (b *budget) open(listener netip.AddrPort, evict func()) *account {
	a := &account{budget: b, listener: listener, evict: evict}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.accounts[a] = struct{}{}
	return a
}

// add charges bytes, or gives them back if negative. It may evict any connection, this one included.
func (a *account) add(bytes int64) { a.change(bytes, 0) }

// stall says that the connection waits for its peer while it holds bytes more, until resume.
func (a *account) stall(bytes int64) { a.change(bytes, 1) }

func (a *account) resume(bytes int64) { a.change(-bytes, -1) }

func (a *account) change(bytes int64, stalls int) {
	a.mu.Lock()
	if a.closed {
		a.mu.Unlock()
		return
	}
	a.bytes += bytes
	a.stalls += stalls
	if stalls != 0 && a.stalls > 0 {
		a.progress = time.Now()
	}
	used := a.budget.used.Add(bytes)
	a.mu.Unlock()
	if bytes > 0 && used > a.budget.limit {
		a.budget.makeRoom()
	}
}

// isClosed reports that the connection has ended or was evicted.
func (a *account) isClosed() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.closed
}

// close gives everything back. Later charges have no effect.
func (a *account) close() {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	a.closeLocked()
}

func (a *account) closeLocked() {
	delete(a.budget.accounts, a)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.budget.used.Add(-a.bytes)
	a.bytes, a.closed = 0, true
}

// candidate is an account as makeRoom found it.
type candidate struct {
	account *account
	stalled time.Duration
	bytes   int64
}

func (c candidate) byteSeconds() float64 {
	return float64(c.bytes) * (c.stalled + busyWeight).Seconds()
}

func (b *budget) makeRoom() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.used.Load() <= b.limit {
		return
	}
	candidates := b.candidates()
	slices.SortFunc(candidates, func(x, y candidate) int { return cmp.Compare(y.byteSeconds(), x.byteSeconds()) })
	for _, c := range candidates {
		// Stalled connections go in a batch, so that a flood does not cause a sort for each one.
		goal := b.limit
		if c.stalled > busyWeight {
			goal -= b.limit / 16
		}
		if b.used.Load() <= goal {
			return
		}
		c.account.closeLocked()
		c.account.evict()
		b.evictions.Inc()
	}
}

// candidates lists every account, or only those of a listener that has over three quarters of the budget.
func (b *budget) candidates() []candidate {
	now := time.Now()
	all := make([]candidate, 0, len(b.accounts))
	shares := map[netip.AddrPort]int64{}
	for a := range b.accounts {
		a.mu.Lock()
		c := candidate{account: a, bytes: a.bytes}
		if a.stalls > 0 {
			c.stalled = max(0, now.Sub(a.progress))
		}
		a.mu.Unlock()
		all = append(all, c)
		shares[a.listener] += c.bytes
	}
	for listener, share := range shares {
		if share > b.limit*3/4 {
			return slices.DeleteFunc(all, func(c candidate) bool { return c.account.listener != listener })
		}
	}
	return all
}
