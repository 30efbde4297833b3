package trafficpath

import (
	"slices"
	"strings"
)

func (r Retry) mayRepeat(method string, hasBody bool) bool {
	if r.OnlyWithoutBody && hasBody {
		return false
	}
	return r.Times > 0 && !slices.Contains(r.Never, method)
}

// RepeatsRefused reports whether a request is sent again after a pod refused the connection.
func (r Retry) RepeatsRefused(method string, hasBody bool) bool {
	return r.Refused && r.mayRepeat(method, hasBody)
}

// RepeatsSilent reports whether a request is sent again after a pod's address did not answer.
func (r Retry) RepeatsSilent(method string, hasBody bool) bool {
	return r.Silent && r.mayRepeat(method, hasBody)
}

// RepeatsBroken reports whether a request is sent again after a new connection broke before an answer.
func (r Retry) RepeatsBroken(method string, hasBody bool) bool {
	return slices.Contains(r.Broken, method) && r.mayRepeat(method, hasBody)
}

// RepeatsBrokenReused is RepeatsBroken for a connection from the pool, which is how an idle timeout shows.
func (r Retry) RepeatsBrokenReused(method string, hasBody bool) bool {
	listed := slices.Contains(r.Broken, method) || slices.Contains(r.BrokenReused, method)
	return listed && r.mayRepeat(method, hasBody)
}

// RepeatsTimedOut reports whether a request is sent again after the answer took too long.
func (r Retry) RepeatsTimedOut(method string, hasBody bool) bool {
	return slices.Contains(r.TimedOut, method) && r.mayRepeat(method, hasBody)
}

// RepeatsAnswered reports whether a request is sent again after the pod answered with a status.
func (r Retry) RepeatsAnswered(method string, hasBody bool, status int) bool {
	return slices.Contains(r.Answered, method) && slices.Contains(r.Statuses, status) && r.mayRepeat(method, hasBody)
}

// hidesDeadPod reports whether a request moves to another pod, in whichever way a stopped pod fails it.
func (r Retry) hidesDeadPod(method string, hasBody bool) bool {
	return !r.SamePod && r.RepeatsRefused(method, hasBody) && r.RepeatsSilent(method, hasBody) &&
		r.RepeatsBrokenReused(method, hasBody)
}

// withoutConditions keeps how requests are repeated, and clears after which failures they are.
func (r Retry) withoutConditions() Retry {
	r.Refused, r.Silent = false, false
	r.Broken, r.BrokenReused, r.TimedOut, r.Answered, r.Statuses = nil, nil, nil, nil, nil
	return r
}

// The failures that the figure retry-on lists.
const (
	onRefused  = "refused"
	onSilent   = "silent"
	onBroken   = "broken"
	onReused   = "broken-reused"
	onTimedOut = "timed-out"
	onAnswered = "answered"
)

func (r Retry) failures() string {
	var on []string
	add := func(name string, repeated bool) {
		if repeated && r.Times > 0 {
			on = append(on, name)
		}
	}
	add(onRefused, r.Refused)
	add(onSilent, r.Silent)
	add(onBroken, len(r.Broken) > 0)
	add(onReused, len(r.BrokenReused) > 0)
	add(onTimedOut, len(r.TimedOut) > 0)
	add(onAnswered, len(r.Answered) > 0)
	return listOrNone(on)
}

// methods lists those that are repeated, after some failure, although they were sent.
func (r Retry) methods() []string {
	sent := slices.Concat(r.Broken, r.BrokenReused, r.TimedOut, r.Answered)
	return slices.DeleteFunc(allMethods(), func(m string) bool { return !slices.Contains(sent, m) || r.Times == 0 })
}

func listOrNone(words []string) string {
	if len(words) == 0 {
		return none
	}
	return strings.Join(words, ",")
}

// RetriesColdPod reports whether a request moves on from a pod that was ready too soon.
// The status is what that pod answers, or 0 if it does not listen yet.
func (p Path) RetriesColdPod(method string, hasBody bool, status int) bool {
	if status != 0 {
		return p.Retry.RepeatsAnswered(method, hasBody, status)
	}
	return !p.Retry.SamePod && p.Retry.RepeatsRefused(method, hasBody)
}
