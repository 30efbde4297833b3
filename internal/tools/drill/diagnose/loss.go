package diagnose

import (
	"net/http"
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
)

// Loss is a lost request, and what it is put down to.
type Loss struct {
	load.Loss
	// Revision is that of the pod, if the pod is known.
	Revision string `json:"revision,omitempty"`
	// Cause is the id of the finding that counts it. It is empty for a loss to the drill's own freeze or outage.
	Cause ID `json:"cause,omitempty"`
}

// failure is a set of ways in which a request can fail. With the proxy's trace, a loss has exactly one.
type failure int

const (
	noEndpoint  failure = 1 << iota // the Service had no pod to offer
	refused                         // the pod did not accept the connection
	broken                          // the pod had the connection, and it broke before an answer began
	cutShort                        // the answer began and did not end
	timedOut                        // the pod had the request, and no whole answer came in time
	errorAnswer                     // the pod gave a whole answer that was not a good one

	// whileRunning are the ways in which a process that listens can fail a request.
	whileRunning = broken | cutShort | timedOut | errorAnswer
)

// slowRequest is the least that a request must take for a stop to find it in flight.
const slowRequest = 20 * time.Millisecond

// loss is a lost request during the examination.
type loss struct {
	load.Loss
	failure failure
	pod     *Pod // nil if it is unknown, or there was none
	// kept is set if the request went on a connection that led to its pod already, so that no route was consulted.
	kept bool
	// slowPath is set if even the quick answers to its path take slowRequest.
	slowPath bool
	// ambiguous is set if the pod is unknown, and several causes fit.
	ambiguous bool
	cause     *instance
}

func (l *loss) is(ways failure) bool { return l.failure&ways != 0 }

func (l *loss) took() time.Duration { return l.Ended.Sub(l.Sent) }

// during reports whether the request was under way at some time from one moment to another.
func (l *loss) during(from, to time.Time) bool { return !l.Ended.Before(from) && !l.Sent.After(to) }

// readLosses returns the losses in the order in which they were sent.
func (e *examination) readLosses() []*loss {
	slow := make([]bool, len(e.Tally.Paths))
	for i := range slow {
		slow[i] = quickest(&e.Tally.Paths[i].Latency) >= slowRequest
	}
	losses := make([]*loss, len(e.Tally.Losses))
	for i, lost := range e.Tally.Losses {
		// A proxy routes each request afresh, but a WebSocket stays with its pod.
		rerouted := lost.PerRequest || e.Proxied
		if e.Protocol == load.WebSocket {
			rerouted = false
		}
		losses[i] = &loss{
			Loss: lost, failure: e.failureOf(lost), pod: e.findPod(lost.Pod, lost.PodUID, lost.Ended),
			kept:     lost.Reused && !rerouted,
			slowPath: lost.PathIndex < len(slow) && slow[lost.PathIndex],
		}
		if e.Scenario.ThroughCaller {
			// The load's own connection is not the one that the pod had.
			losses[i].kept = lost.Delivery == ""
		}
		if l := losses[i]; l.failure == timedOut && !l.kept && l.pod != nil && l.pod.finishedBy(l.Sent) {
			l.failure = refused // a pod whose network has gone is silent
		}
	}
	slices.SortStableFunc(losses, func(a, b *loss) int { return a.Sent.Compare(b.Sent) })
	return losses
}

// quickest is the latency of the quicker requests, which a busy machine inflates least.
func quickest(latency *load.Histogram) time.Duration { return latency.Quantile(0.1) }

// slowestPath is the longest that any path of the mix takes at its quickest.
func (o *Observation) slowestPath() (slowest time.Duration) {
	for i := range o.Tally.Paths {
		slowest = max(slowest, quickest(&o.Tally.Paths[i].Latency))
	}
	return slowest
}

// findPod needs the time only without a UID, when a StatefulSet's pods cannot be told apart by name.
func (o *Observation) findPod(name, uid string, at time.Time) (found *Pod) {
	var created time.Time
	for i := range o.Pods {
		pod := &o.Pods[i]
		if uid != "" && string(pod.UID) == uid {
			return pod
		}
		named := uid == "" && pod.Name == name && len(pod.Records) > 0
		if named && between(pod.Records[0].Time, created, at) {
			found, created = pod, pod.Records[0].Time
		}
	}
	return found
}

func (o *Observation) failureOf(l load.Loss) failure {
	switch {
	case l.Delivery == timeline.NoPod:
		return noEndpoint
	case l.Overdue:
		return timedOut
	case l.Delivery == timeline.Refused:
		return refused
	case o.Scenario.ThroughCaller && l.Failure != load.TimedOut:
		return broken // whatever answer the caller made of that
	case l.Failure == load.CutBody:
		return cutShort
	case !o.Traced && l.Pod == "":
		return o.possibleFailures(l)
	case l.Failure == load.TimedOut:
		return timedOut
	case l.Failure == load.BadStatus && l.Delivery == "":
		return errorAnswer
	case l.Failure == load.NoConnection && l.Ended.Sub(l.Sent) >= time.Second:
		return timedOut // in a TLS or WebSocket handshake
	default:
		return broken
	}
}

// possibleFailures lists what a client may have met. Proxies pass a refusal on as a reset, silence or a status.
func (o *Observation) possibleFailures(l load.Loss) failure {
	var unreached failure
	if !l.Reused {
		unreached = noEndpoint | refused
	}
	fromProxy := o.Proxied && l.Status >= http.StatusBadGateway && l.Status <= http.StatusGatewayTimeout
	switch {
	case l.Failure == load.NoConnection:
		return unreached
	case l.Failure == load.TimedOut:
		return unreached | timedOut
	case l.Failure == load.Closed:
		return unreached | broken
	case fromProxy:
		return noEndpoint | refused | broken | errorAnswer
	default:
		return errorAnswer
	}
}

// lossesOf returns the losses that the pod had or, where the pod is unknown, may have had.
func (e *examination) lossesOf(pod *Pod) []*loss {
	return pick.If(e.losses, func(l *loss) bool { return e.mayBeOf(l, pod) })
}

func (e *examination) mayBeOf(l *loss, pod *Pod) bool {
	unknown := l.pod == nil && !e.Traced
	return unknown || l.pod == pod
}

// failingBefore reports whether the pod was failing requests just before t. What happened at t is then not the cause.
func (e *examination) failingBefore(pod *Pod, t time.Time) bool {
	const window, enough = 2 * time.Second, 2
	failed := pick.If(e.lossesOf(pod), func(l *loss) bool {
		return l.is(whileRunning) && !l.is(refused) && between(l.Ended, t.Add(-window), t.Add(-slack/2))
	})
	return len(failed) >= enough
}

// failingAnyway reports whether the pod would have failed requests had it not been stopped at t. A release can
// break a version so shortly before that only the version's other pods show it.
func (e *examination) failingAnyway(pod *Pod, t time.Time) bool {
	ofItsVersion := pick.If(e.losses, func(l *loss) bool {
		nearby := between(l.Ended, t.Add(-2*time.Second), t.Add(time.Second))
		if !e.Upgrade || !nearby || l.pod == nil || l.pod.Revision != pod.Revision {
			return false
		}
		deletion, deleted := l.pod.First(timeline.PodDeleted, time.Time{})
		inService := !deleted || l.Ended.Before(deletion.Time)
		return inService && l.is(whileRunning) && l.pod.answered(time.Time{}, l.Sent) > 0
	})
	return len(ofItsVersion) >= enoughToTell || e.failingBefore(pod, t)
}
