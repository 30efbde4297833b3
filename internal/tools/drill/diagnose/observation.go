// Package diagnose names the causes of what a drill saw, and says whether the scenario passed.
//
// It is pure. Judge reads each pod's timeline and lists rules: which failures that pod's state can explain, and
// when. A lost request goes to the first rule of its own pod that fits. What running pods lost is then judged by
// its pattern, and the rest is unexplained. The manifest is read only to word the remedies.
package diagnose

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/jobs"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

// Observation is everything that was seen during one scenario.
type Observation struct {
	Scenario Scenario
	// Since is when the disruption began.
	Since, Until time.Time
	Pods         []Pod
	// Inferred is set when the cluster records no timelines. Routes are then those
	// of the EndpointSlices, which the proxies follow about Lag later.
	Inferred bool
	Lag      time.Duration

	// Service is the one that the load went through. With no load it is empty and so is Tally.
	Service  string
	Protocol load.Protocol
	Tally    load.Tally
	// Traced is set if the proxy said which pod got each request. Otherwise causes are inferred from timing.
	Traced bool
	// FailedCalls counts the caller's connections that no pod took, if the load went through a caller.
	FailedCalls int
	// Proxied is set if the load went through an HTTP proxy, which answers by itself for a pod that does not.
	Proxied bool
	Rate    float64
	MaxLost Tolerance
	// MaxLatency is the longest that a request may take; 0 sets no limit.
	MaxLatency time.Duration

	Behind Behind
	// Jobs is nil unless a worker's jobs were counted.
	Jobs *jobs.Ledger

	// CPUSaturated is when the machine that runs the pods had no processor to spare, where that is known.
	CPUSaturated []timeline.Interval

	Safeguards Safeguards
	// Upgrade is set if a rollout brings another version, and does not only restart the pods.
	Upgrade bool
	// Release is what a rollout changed, and how its undo went.
	Release Release

	// Away is when the dependency was taken away.
	Away timeline.Interval
	// Unready is what a pod did with the load's requests when that left none ready.
	Unready UnreadyAnswer
	// Blocked is the API's last refusal, if the evictions could not be finished.
	Blocked string
	// Unsettled says what the workload was still waiting for when the drill gave up.
	Unsettled string
	// FailingSince is when a fault had ended and every pod was ready, if requests went on failing from then on.
	FailingSince time.Time
}

// Safeguards are what the manifests already do to keep pods in service.
type Safeguards struct {
	Replicas int
	// NoneUnavailable is set if a rollout takes no pod before its replacement is ready, or cannot be told to.
	NoneUnavailable bool
	// Budget is set if a PodDisruptionBudget lets no more than one pod go at a time.
	Budget bool
	// NoOverlap names what makes another pod unsafe, such as "the Recreate strategy". It is empty if nothing does.
	NoOverlap string
	// Bypassed is set if the workload itself was deleted, against which no setting helps.
	Bypassed bool
}

// Tolerance is how many requests may be lost: Count, or Percent of those sent.
type Tolerance struct {
	Count   int
	Percent float64
}

// Allows reports whether so many requests may be lost.
func (t Tolerance) Allows(lost, sent int) bool {
	return lost <= t.Count || float64(lost)*100 <= t.Percent*float64(sent)
}

// Pod is one pod's part in an Observation.
type Pod struct {
	timeline.Pod
	Spec corev1.PodSpec
	// Container is the one that serves the load.
	Container string
	// Revision is the hash of the template that the pod was made from.
	Revision string
	// Checks are attempts to connect to the pod itself, oldest first. There are none where pods cannot be reached.
	Checks []Check
	// Held are drill's own requests that were unfinished when the pod stopped.
	Held []load.Held
	// NewLogLinesAt is when a deleted pod with no port to check logged something unlike its earlier lines.
	NewLogLinesAt []time.Time
	// Served counts the connections that the pod got during the load, or is negative if that is unknown.
	Served int64
	// Answered is when the pod was given a connection or request that did not fail, in order. It needs Traced.
	Answered []time.Time
	// FailedTries counts the times that a modelled path tried the pod in vain, whether or not a retry made up for it.
	FailedTries int
	// EarlyLosses are drill's own requests that the pod failed as it became ready, before a modelled path added it.
	EarlyLosses []load.Loss
	// BrokenTries are the requests that a modelled path gave the pod, and that broke before an answer.
	BrokenTries []timeline.Interval
	// Rejections are when a modelled path's own check kept the pod out.
	Rejections []Rejection
}

// Check is one attempt to connect to a pod's port.
type Check struct {
	Began, Ended time.Time
	Open         bool
}

// end gives an interval that has not ended the observation's end.
func (o *Observation) end(t time.Time) time.Time {
	if t.IsZero() {
		return o.Until
	}
	return t
}

// routedUntil returns when the route that the pod had at t ended, or zero if it had none then.
func (o *Observation) routedUntil(pod *Pod, t time.Time) time.Time {
	var last time.Time
	for _, route := range pod.Routes(o.Service) {
		to := o.end(route.To).Add(o.unseenRouting())
		if !route.From.After(t) && to.After(t) {
			last = to
		}
	}
	return last
}

// unseenRouting is how long after a recorded route has ended the proxies may still follow it.
func (o *Observation) unseenRouting() time.Duration {
	if o.Inferred {
		return o.Lag + time.Second
	}
	return 0
}

// clockError is how far a record's time may be from the truth.
func (o *Observation) clockError() time.Duration {
	if o.Inferred {
		return 2 * time.Second
	}
	return 0
}
