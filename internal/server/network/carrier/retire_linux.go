package carrier

import (
	"context"
	"time"
)

// finishTime is how long requests in flight get once a retired carrier's time is up.
const finishTime = 10 * time.Second

// Retire stops accepting. The open connections go on, and follow every change, until they end or limit has passed.
// Every server repeats the call, so a later one postpones the end only if its limit is longer than the last.
func (c *Carrier) Retire(limit time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	until := time.Now().Add(limit)
	lengthened := limit > c.drainLimit
	c.drainLimit = limit
	if before := c.drainingUntil.Load(); before != nil {
		if before.Before(until) && !lengthened {
			return
		}
		if !c.drainTimer.Stop() {
			return // it is closing its connections already
		}
	}
	c.drainingUntil.Store(&until)
	c.drainTimer = time.AfterFunc(limit, c.expire)
	c.stopAccepting()
	for _, l := range c.listeners {
		l.letGo()
	}
	c.http.AskToReconnect()
}

func (c *Carrier) isRetired() bool { return c.drainingUntil.Load() != nil }

func (c *Carrier) drain() {
	<-c.accepting.Done()
	c.acceptors.Wait()
	c.conns.await(c.overdue)

	ctx, cancel := context.WithTimeout(context.Background(), finishTime)
	defer cancel()
	c.http.Close(ctx)
	c.table.AwaitQuiet(ctx)
	c.conns.closeAll()
	c.authTransports.Close()
	c.proxy.Close()
}
