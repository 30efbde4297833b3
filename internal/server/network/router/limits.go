package router

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/server/network/proxy"
)

var (
	errTimeout      = &proxy.Cutoff{Status: http.StatusGatewayTimeout, Message: "the pod did not answer in time"}
	errBodyTooLarge = &proxy.Cutoff{Status: http.StatusRequestEntityTooLarge, Message: "the body is too large"}
)

// limits holds one request to its rule's timeouts and body size. A nil one does nothing.
type limits struct {
	rule   *Rule
	cancel context.CancelCauseFunc
	whole  *time.Timer // nil without Timeouts.Request

	io.ReadCloser // the request's body
	received      int64

	mu     sync.Mutex
	silent *time.Timer // runs while the pod is waited for
	lifted bool
}

// limit returns the request to forward in place of r.
func (x *exchange) limit(r *http.Request) *http.Request {
	timeouts := x.rule.Timeouts
	mayGrowTooLarge := x.rule.MaxBodyBytes > 0 && r.ContentLength < 0
	if max(timeouts.Request, timeouts.Send, timeouts.Read) == 0 && !mayGrowTooLarge {
		return r
	}
	ctx, cancel := context.WithCancelCause(r.Context())
	l := &limits{rule: x.rule, cancel: cancel, ReadCloser: r.Body}
	x.limits, r = l, r.WithContext(ctx)
	if timeouts.Request > 0 {
		l.whole = time.AfterFunc(timeouts.Request, l.expire)
	}
	if r.ContentLength == 0 {
		l.awaitAnswer()
	} else {
		r.Body = l
	}
	return r
}

func (l *limits) Read(p []byte) (int, error) {
	l.awaitClient()
	n, err := l.ReadCloser.Read(p)
	l.received += int64(n)
	switch {
	case l.rule.MaxBodyBytes > 0 && l.received > l.rule.MaxBodyBytes:
		l.cancel(errBodyTooLarge)
		return 0, errBodyTooLarge
	case errors.Is(err, io.EOF):
		l.awaitAnswer()
	default:
		l.awaitPod(l.rule.Timeouts.Send)
	}
	return n, err
}

func (l *limits) expire() { l.cancel(errTimeout) }

func (l *limits) awaitAnswer() {
	if l != nil {
		l.awaitPod(l.rule.Timeouts.Read)
	}
}

// awaitClient stops the pod's clock, since a slow client is not the pod's fault.
func (l *limits) awaitClient() {
	if l != nil {
		l.awaitPod(0)
	}
}

func (l *limits) awaitPod(limit time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case limit == 0 || l.lifted:
		if l.silent != nil {
			l.silent.Stop()
		}
	case l.silent == nil:
		l.silent = time.AfterFunc(limit, l.expire)
	default:
		l.silent.Reset(limit)
	}
}

// lift ends the timeouts.
func (l *limits) lift() {
	if l == nil {
		return
	}
	if l.whole != nil {
		l.whole.Stop()
	}
	l.mu.Lock()
	l.lifted = true
	l.mu.Unlock()
	l.awaitClient()
}

func (l *limits) stop() {
	if l != nil {
		l.lift()
		l.cancel(nil)
	}
}
