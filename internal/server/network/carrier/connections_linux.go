package carrier

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sys/unix"
)

const defaultMaxConnections = 20000

// connections counts the open TCP connections, so that clients cannot take every descriptor.
type connections struct {
	limit    int64
	open     atomic.Int64
	refused  prometheus.Counter
	running  sync.WaitGroup
	lifetime context.Context
	end      context.CancelFunc
}

func newConnections(limit uint64, registerer prometheus.Registerer) *connections {
	c := &connections{limit: int64(limit), refused: prometheus.NewCounter(prometheus.CounterOpts{
		Name: "evenkeel_proxy_over_limit_total", Help: "Connections reset because too many were open.",
	})}
	c.lifetime, c.end = context.WithCancel(context.Background())
	// A connection takes two descriptors, and half of all are left for the rest of the process.
	var descriptors unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &descriptors) == nil {
		c.limit = int64(min(limit, descriptors.Cur/4))
	}
	if registerer != nil {
		registerer.MustRegister(c.refused, prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "evenkeel_proxy_open_connections", Help: "Clients' TCP connections that are open now.",
		}, func() float64 { return float64(c.open.Load()) }))
	}
	return c
}

// admit adds a connection to the total and to its listener's count. If it returns true, call leave later.
func (c *connections) admit(ofListener *atomic.Int64) bool {
	c.running.Add(1)
	all, own := c.open.Add(1), ofListener.Add(1)
	if all > c.limit || own > c.limit*3/4 {
		c.leave(ofListener)
		c.refused.Inc()
		return false
	}
	return true
}

func (c *connections) leave(ofListener *atomic.Int64) {
	ofListener.Add(-1)
	c.open.Add(-1)
	c.running.Done()
}

// await returns when the open connections have ended by themselves, or ctx has.
func (c *connections) await(ctx context.Context) {
	ended := make(chan struct{})
	go func() {
		c.running.Wait()
		close(ended)
	}()
	select {
	case <-ended:
	case <-ctx.Done():
	}
}

func (c *connections) closeAll() {
	c.end()
	c.running.Wait()
}
