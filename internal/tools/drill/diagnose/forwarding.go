package diagnose

import (
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

// childRecord returns the record of a child that this instance's PID 1 took with it.
func (r *run) childRecord(kind timeline.Kind) (timeline.Record, bool) {
	for _, record := range r.pod.Records {
		ofThisRun := record.Container == r.Container && record.Attempt == r.Signal.Attempt
		if ofThisRun && record.Kind == kind && record.Child != nil {
			return record, true
		}
	}
	return timeline.Record{}, false
}

// notForwarded returns the cause for a container whose application never got the stop signal, or nil.
func notForwarded(r *run) *instance {
	record, found := r.childRecord(timeline.ChildNotSignalled)
	if !found {
		return nil
	}
	cause := r.childInstance(SignalNotForwarded, record, "never got the signal, and was killed with it")
	cause.badStop = true
	return cause
}

// examineKilledChild covers any other child that PID 1 did not wait for. It returns the cause if that is sure.
func (e *examination) examineKilledChild(r *run) *instance {
	record, found := r.childRecord(timeline.ChildKilled)
	if !found || happened(r.Kill) {
		return nil // a PID 1 that was killed did wait
	}
	if !record.Child.Draining {
		const fate = "was still running, and was killed with it; drill cannot tell whether it had work to finish"
		e.add(r.childInstance(ChildKilled, record, fate)).harmless = true
		return nil
	}
	cause := e.add(r.childInstance(ChildKilled, record, "was still handling the signal, and was killed with it"))
	// Beside a server, a container's work is not the drill's to judge.
	cause.badStop = r.serves() || e.Service == ""
	return cause
}

func (r *run) childInstance(id ID, record timeline.Record, fate string) *instance {
	ended := "exited"
	if happened(r.Kill) {
		ended = "was killed"
	}
	cause := r.instance(id, "has `%.80s` as PID 1, which %s %s after %s; its child `%.200s` %s",
		strings.Join(record.Child.Parent, " "), ended, timeline.Brief(record.Time.Sub(r.Signal.Time)),
		r.signalName(), strings.Join(record.Child.Command, " "), fate)
	cause.command = record.Child.Command
	return cause.regardless()
}
