package fix

import (
	"fmt"
	"math"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
)

// endIgnoredSignal first gives a slow shutdown more time. Failing that, it takes the server for a PID 1 with no
// handler, to which the kernel delivers no SIGTERM: as any other process it dies, after a sleep that has drained it.
func (f *fixer) endIgnoredSignal() error {
	before := len(f.edits)
	if err := f.tryLongerGrace(); err != nil || len(f.edits) > before || !f.mayLetSignalKill() {
		return err
	}
	f.letsSignalKill = true
	err := f.patchPod("shareProcessNamespace: true\n",
		"shareProcessNamespace: true, so that the server is not PID 1 and the stop signal ends it")
	if err != nil || len(f.edits) == before {
		return err
	}
	lag, slowest := max(f.facts.slowestDrop(), cause.CoveredLag), f.slowestRequest()
	seconds := int64(cause.PreStopFor(lag).Seconds() + math.Round(slowest.Seconds()))
	return f.sleepFor(seconds, fmt.Sprintf("an endpoint lag of %g s and requests of %s",
		lag.Seconds(), timeline.Brief(slowest)), false)
}

// mayLetSignalKill needs a load on the container, since nothing else shows that it has no work left when it dies.
func (f *fixer) mayLetSignalKill() bool {
	spec := &f.target.Template.Spec
	isPID1 := !spec.HostPID && !ptr.Deref(spec.ShareProcessNamespace, false)
	loaded := f.scenario.Sent > 0 && f.container.Name == f.facts.Container && !f.facts.ThroughCaller
	// A wrapper that keeps the signal from its child is to be taken away first.
	wrapped := slices.ContainsFunc(f.scenario.Findings, func(other diagnose.Finding) bool {
		return other.ID == diagnose.SignalNotForwarded && other.Container == f.sighting.Container
	})
	return isPID1 && loaded && !wrapped
}

func (f *fixer) slowestRequest() (slowest time.Duration) {
	latencies := []*report.Latency{f.scenario.Latency}
	for _, path := range f.scenario.Paths {
		latencies = append(latencies, path.Latency)
	}
	for _, latency := range latencies {
		if latency != nil {
			slowest = max(slowest, latency.P99.Duration())
		}
	}
	return slowest
}

// madeItAbrupt reports whether an edit only turned a slow stop into one that cuts requests off.
func (e edit) madeItAbrupt(result *report.Report) bool {
	cuts := []diagnose.ID{diagnose.CutInFlight, diagnose.KeepAliveClosed, diagnose.StoppedWhileRouted}
	for p := range problems(result) {
		if e.letsSignalKill && slices.Contains(cuts, p.id) {
			return true
		}
	}
	return false
}

func (o *Outcome) adviseOfAbruptStop() {
	if slices.ContainsFunc(o.trial.edits, func(e edit) bool { return e.letsSignalKill }) {
		o.advise("The server has no handler for the stop signal, so it dies when the sleep ends. That lost none " +
			"of the drilled requests; a longer request, or work in the background, would be cut off. " +
			"With shareProcessNamespace, the pod's containers can see each other's processes.")
	}
}
