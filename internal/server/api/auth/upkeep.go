package auth

import (
	"context"
	"log/slog"
	"time"
)

const upkeepRetry = 5 * time.Second

// wakeup says that there may be work. Waking never blocks, so it suits a change handler.
type wakeup chan struct{}

func newWakeup() wakeup { return make(wakeup, 1) }

func (w wakeup) wake() {
	select {
	case w <- struct{}{}:
	default:
	}
}

// run makes a pass each time it is woken, and again after one that failed, until ctx ends.
func (w wakeup) run(ctx context.Context, logger *slog.Logger, failure string, pass func() error) {
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-w:
		case <-retry:
		}
		if err := pass(); err != nil {
			logger.Warn(failure, "error", err)
			retry = time.After(upkeepRetry)
		}
	}
}
