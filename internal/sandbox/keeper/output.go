package keeper

import (
	"bytes"
	"context"
	"os"
	"sync"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/containerlog"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper/wire"
)

const (
	// A stream that logs faster than logRate bytes a second for longer than
	// logBurst's worth is made to wait, so that it cannot take the keeper's time.
	logRate  = 16 << 20
	logBurst = 2 * time.Second

	maxCaptured = 10 << 10
	// attachTimeout is how long an attached client may hold up a container's output.
	attachTimeout = 5 * time.Second
)

var streamNames = [2]string{"stdout", "stderr"}

// output takes a task's output to its log and to those who watch it.
type output struct {
	log      *containerlog.Writer // nil if output is captured instead
	captured capture

	mu       sync.Mutex
	watchers map[*watcher]struct{}
}

// watcher gets a copy of each stream, or a notification that the log has grown.
type watcher struct {
	copies [2]*os.File
	grown  chan struct{}
}

func newOutput(logDir string) (o *output, err error) {
	o = &output{watchers: map[*watcher]struct{}{}}
	if logDir != "" {
		o.log, err = containerlog.Create(logDir)
	}
	return o, err
}

func (o *output) close() {
	if o.log != nil {
		o.log.Close()
	}
}

func (o *output) watch(w *watcher) (cancel func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.watchers[w] = struct{}{}
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(o.watchers, w)
	}
}

func (o *output) pump(ended context.Context, stream int, source *os.File) {
	if o.log == nil {
		_ = wire.Pump(ended, &o.captured, source)
		return
	}
	sink := &logSink{output: o, ended: ended, stream: stream, lines: o.log.Stream(streamNames[stream])}
	_ = wire.Pump(ended, sink, source)
	sink.lines.Flush()
}

// logSink receives one stream.
type logSink struct {
	output *output
	ended  context.Context
	stream int
	lines  *containerlog.Stream
	// paidUntil is when all that was written would have been, at logRate.
	paidUntil time.Time
}

func (s *logSink) Write(data []byte) (int, error) {
	stored := s.lines.Append(data)
	s.output.notify(s.stream, data)

	now := time.Now()
	if s.paidUntil.Before(now) {
		s.paidUntil = now
	}
	s.paidUntil = s.paidUntil.Add(time.Duration(stored) * time.Second / logRate)
	if wait := s.paidUntil.Sub(now) - logBurst; wait > 0 {
		select {
		case <-time.After(wait):
		case <-s.ended.Done():
		}
	}
	return len(data), nil
}

func (o *output) notify(stream int, data []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for w := range o.watchers {
		select {
		case w.grown <- struct{}{}:
		default:
		}
		if to := w.copies[stream]; to != nil {
			_ = to.SetWriteDeadline(time.Now().Add(attachTimeout))
			if _, err := to.Write(data); err != nil {
				to.Close()
			}
		}
	}
}

// capture keeps the beginning of what is written to it.
type capture struct {
	mu   sync.Mutex
	kept []byte
}

func (c *capture) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.kept = append(c.kept, data[:min(len(data), maxCaptured-len(c.kept))]...)
	return len(data), nil
}

func (c *capture) bytes() []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	return bytes.Clone(c.kept)
}
