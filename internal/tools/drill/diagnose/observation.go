// Package diagnose names the causes of what a drill saw, and says whether the scenario passed.
//
// It is pure. It reads the observed timeline, never the manifest, and does not
// tell a refused connection from a reset one, since proxies differ in that.
package diagnose

import (
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

// Observation is everything that was seen during one scenario.
type Observation struct {
	Scenario Scenario
	// Since is when the disruption began.
	Since, Until time.Time
	Pods         []Pod
	// Inferred is set when the cluster records no timelines. Routes are then those
	// of the EndpointSlices, which the proxies may follow up to Lag later.
	Inferred bool
	Lag      time.Duration

	// Service is the one that the load went through. With no load it is empty and so is Tally.
	Service string
	Tally   load.Tally
	Rate    float64
	MaxLost Tolerance

	// CPUSaturated is when the machine that runs the pods had no processor to spare, where that is known.
	CPUSaturated []timeline.Interval

	// Release is what a rollout changed, and how its undo went.
	Release Release

	// Away is when the dependency was taken away.
	Away timeline.Interval
	// Blocked is the API's last refusal, if the evictions could not be finished.
	Blocked string
	// Unsettled says what the workload was still waiting for when the drill gave up.
	Unsettled string
}

// Tolerance is how many requests may be lost: Count, or Percent of those sent.
type Tolerance struct {
	Count   int
	Percent float64
}

func (t Tolerance) allows(lost, sent int) bool {
	return lost <= t.Count || float64(lost)*100 <= t.Percent*float64(sent)
}

// Pod is one pod's part in an Observation.
type Pod struct {
	timeline.Pod
	// Container is the one that serves the load.
	Container string
	// Revision is the hash of the template that the pod was made from.
	Revision string
	// Checks are attempts to connect to the pod itself, oldest first. There are none where pods cannot be reached.
	Checks []Check
	// NewLogLinesAt is when a deleted pod with no port to check logged something unlike its earlier lines.
	NewLogLinesAt []time.Time
	// Served counts the connections that the pod got during the load, or is negative if that is unknown.
	Served int64
}

// Check is one attempt to connect to a pod's port.
type Check struct {
	Began, Ended time.Time
	Open         bool
}

// opened returns when the port was last seen closed and first seen open, from start on.
func (p Pod) opened(start time.Time) (lastClosed, firstOpen time.Time) {
	for _, check := range p.Checks {
		if check.Ended.Before(start) {
			continue
		}
		if check.Open {
			return lastClosed, check.Ended
		}
		lastClosed = check.Began
	}
	return lastClosed, time.Time{}
}

// closed returns when the port was last seen open, and when it was first seen closed for good.
func (p Pod) closed() (lastOpen, firstClosed time.Time) {
	for _, check := range slices.Backward(p.Checks) {
		if check.Open {
			return check.Began, firstClosed
		}
		firstClosed = check.Ended
	}
	return time.Time{}, firstClosed
}

// run is one instance of one container of a pod.
type run struct {
	*timeline.ContainerRun
	pod *Pod
}

func happened(r timeline.Record) bool { return !r.Time.IsZero() }

func (p *Pod) runs() (runs []*run) {
	for _, r := range p.Runs() {
		runs = append(runs, &run{r, p})
	}
	return runs
}

func (r *run) serves() bool { return r.Container == r.pod.Container }

func (r *run) deleted() bool { return r.Stopping.Reason == timeline.StopDeleted }

func (r *run) killedByProbe() bool {
	return r.Stopping.Reason == timeline.StopLiveness || r.Stopping.Reason == timeline.StopStartup
}

// crashed reports an exit that nobody asked for. An init container's success is not one.
func (r *run) crashed() bool {
	return happened(r.Exit) && !happened(r.Stopping) && (r.Exit.ExitCode != 0 || r.serves() || !r.NextStart.IsZero())
}

func (r *run) hookOverran() bool {
	grace := r.Stopping.Duration
	return happened(r.Signal) && grace > slack && r.Signal.Time.Sub(r.Stopping.Time) >= grace-slack
}

// told is when the process was told to stop or, where that is unknown, the earliest that it can have been.
func (r *run) told() time.Time {
	if happened(r.Signal) {
		return r.Signal.Time
	}
	return r.Stopping.Time
}

// deaf returns when the container stopped taking connections, or zero if it has not.
func (r *run) deaf() time.Time {
	lastOpen, firstClosed := r.pod.closed()
	if !r.deleted() || !r.serves() || firstClosed.IsZero() {
		return r.Exit.Time
	}
	at := latest(lastOpen, r.Stopping.Time)
	if !firstClosed.Before(r.told()) {
		at = latest(at, r.told())
	}
	// Between the two checks, the node's own record of the exit is the better witness.
	if happened(r.Exit) && !r.Exit.Inferred && r.Exit.Time.Before(firstClosed) {
		return earliest(at, r.Exit.Time)
	}
	return at
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func earliest(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

// end gives an interval that has not ended the observation's end.
func (o *Observation) end(t time.Time) time.Time {
	if t.IsZero() {
		return o.Until
	}
	return t
}

// unrouted returns when the route that the pod had at t ended, or zero if it had none then.
func (o *Observation) unrouted(pod *Pod, t time.Time) time.Time {
	var last time.Time
	for _, route := range pod.Routes(o.Service) {
		to := o.end(route.To)
		if o.Inferred {
			to = to.Add(o.Lag)
		}
		if !route.From.After(t) && to.After(t) {
			last = to
		}
	}
	return last
}
