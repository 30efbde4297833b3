package balancer

import (
	"context"
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

// failure is the way in which a try got no answer.
type failure int

const (
	none failure = iota
	noPod
	refused
	silent
	stalled // the connect took too long, although the pod's address is there
	broken
	brokenReused
	unsent // a pooled connection broke before it took any of the request
	timedOut
)

// sent reports whether the request left for the pod.
func (f failure) sent() bool {
	return !slices.Contains([]failure{noPod, refused, silent, stalled, unsent}, f)
}

func (f failure) broke() bool { return f == broken || f == brokenReused || f == unsent }

func (f failure) status(statuses trafficpath.Statuses) int {
	switch f {
	case noPod:
		return statuses.NoPod
	case refused:
		return statuses.Refused
	case silent, stalled:
		return statuses.Silent
	case timedOut:
		return statuses.TimedOut
	default:
		return statuses.Broken
	}
}

func (f failure) inTrace() timeline.DeliveryFailure {
	switch f {
	case noPod:
		return timeline.NoPod
	case refused, silent, stalled:
		return timeline.Refused
	default:
		return timeline.NoAnswer
	}
}

// result is how one try went.
type result struct {
	failure failure
	status  int // the pod's own, if there was no failure
}

// repeats reports whether the rules send a request again after this result, if it has tries left.
func repeats(rules trafficpath.Retry, got result, method string, hasBody bool) bool {
	switch got.failure {
	case refused:
		return rules.RepeatsRefused(method, hasBody)
	case silent, stalled:
		return rules.RepeatsSilent(method, hasBody)
	case broken:
		return rules.RepeatsBroken(method, hasBody)
	case unsent:
		return rules.Unsent || rules.RepeatsBrokenReused(method, hasBody)
	case brokenReused:
		return rules.RepeatsBrokenReused(method, hasBody)
	case timedOut:
		return rules.RepeatsTimedOut(method, hasBody)
	case none:
		return rules.RepeatsAnswered(method, hasBody, got.status)
	default:
		return false
	}
}

// tries are the results so far of one request or connection.
type tries []result

// mayGoOn reports whether the rules send the request again after its last try.
func (t tries) mayGoOn(rules trafficpath.Retry, method string, hasBody bool) bool {
	counted := 0
	for _, try := range t {
		pooled := try.failure == brokenReused || try.failure == unsent
		if !pooled || !rules.ReusedIsFree {
			counted++
		}
	}
	// Other requests may refill the pool, so even free repeats need an end.
	return counted <= rules.Times && len(t) <= maxPooled && repeats(rules, t[len(t)-1], method, hasBody)
}

// pauseAfter waits as the rules say before a repeat. It returns false if the client has gone.
func pauseAfter(ctx context.Context, rules trafficpath.Retry, got result) bool {
	if got.failure == refused && rules.Pause > 0 {
		select {
		case <-time.After(rules.Pause):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
