package load

import (
	"context"
	"errors"
	"sync"
	"syscall"
	"time"
)

// Source is a place from which load is sent: this process, or an agent elsewhere.
// It runs one load at a time.
type Source interface {
	Start(ctx context.Context, plan Plan) error
	Tally(ctx context.Context) (Tally, error)
	// Stop waits for the requests in flight, and returns the final account.
	Stop(ctx context.Context) (Tally, error)
	// CheckPort opens a TCP connection to address, and closes it.
	CheckPort(ctx context.Context, address string, timeout time.Duration) (Reply, error)
	// Hold tests whether the HTTP/1 server at plan.Address drains: it keeps a few requests unfinished there
	// until the server stops, or for limit at most. It may be called beside the load, and for several servers.
	Hold(ctx context.Context, plan Plan, limit time.Duration) ([]Held, error)
}

// Reply is the outcome of a CheckPort.
type Reply int

// The replies. Silence says little: a busy machine can cause it.
const (
	Silence Reply = iota
	Accepted
	Refused
)

// Local is the Source that sends from this process.
type Local struct {
	Dial Dialer

	mu        sync.Mutex
	generator *Generator
}

var errNotStarted = errors.New("no load has been started")

// Start implements Source.
func (l *Local) Start(ctx context.Context, plan Plan) error {
	if err := plan.Validate(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.generator != nil {
		l.generator.Stop()
	}
	l.generator = Start(ctx, plan, l.Dial)
	return nil
}

func (l *Local) with(use func(*Generator) Tally) (Tally, error) {
	l.mu.Lock()
	generator := l.generator
	l.mu.Unlock()
	if generator == nil {
		return Tally{}, errNotStarted
	}
	return use(generator), nil
}

// Tally implements Source.
func (l *Local) Tally(context.Context) (Tally, error) { return l.with((*Generator).Tally) }

// Stop implements Source.
func (l *Local) Stop(context.Context) (Tally, error) { return l.with((*Generator).Stop) }

// CheckPort implements Source.
func (l *Local) CheckPort(ctx context.Context, address string, timeout time.Duration) (Reply, error) {
	attempt, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := l.Dial(attempt, "tcp", address)
	switch {
	case err == nil:
		return Accepted, conn.Close()
	case errors.Is(err, syscall.ECONNREFUSED):
		return Refused, nil
	default:
		return Silence, ctx.Err()
	}
}
