package server

import (
	"context"
	"fmt"
	"time"
)

// parts runs the long-lived pieces of the server, each stoppable by itself.
type parts struct {
	ctx context.Context
	// failed gets the error of the first piece that ends unasked.
	failed chan error
}

type part struct {
	cancel context.CancelFunc
	done   chan struct{}
}

func newParts(ctx context.Context) *parts { return &parts{ctx, make(chan error, 1)} }

func (p *parts) start(name string, run func(context.Context) error) part {
	ctx, cancel := context.WithCancel(p.ctx)
	started := part{cancel, make(chan struct{})}
	go func() {
		defer close(started.done)
		if err := run(ctx); ctx.Err() == nil {
			select {
			case p.failed <- fmt.Errorf("%s stopped: %w", name, err):
			default:
			}
		}
	}()
	return started
}

func (p part) stop() {
	p.cancel()
	<-p.done
}

// stopWithin reports whether the part stopped in time.
func (p part) stopWithin(limit time.Duration) bool {
	p.cancel()
	select {
	case <-p.done:
		return true
	case <-time.After(limit):
		return false
	}
}
