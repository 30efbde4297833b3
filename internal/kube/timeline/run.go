package timeline

import "time"

// ContainerRun is one instance of one container, from its start to its exit.
// A record of something that did not happen has a zero Time.
type ContainerRun struct {
	Container                             string
	Started, Stopping, Signal, Kill, Exit Record
	// These are about the preStop hook. HookEnded is its success or its failure.
	HookStarted, HookEnded, HookFailed Record
	// LastProbeFailure is that of a startup or liveness probe, before the stop began.
	LastProbeFailure Record
	LivenessPassed   bool
	// NextStart is when the following instance started.
	NextStart time.Time
}

// Runs groups the pod's records by container instance, in the order of their first records.
func (p Pod) Runs() []*ContainerRun {
	type key struct {
		container string
		attempt   int32
	}
	var runs []*ContainerRun
	byKey := map[key]*ContainerRun{}
	for _, record := range p.Records {
		if record.Container == "" {
			continue
		}
		r := byKey[key{record.Container, record.Attempt}]
		if r == nil {
			r = &ContainerRun{Container: record.Container}
			byKey[key{record.Container, record.Attempt}] = r
			runs = append(runs, r)
		}
		r.Add(record)
		earlier := byKey[key{record.Container, record.Attempt - 1}]
		if earlier != nil && record.Kind == ContainerStarted {
			earlier.NextStart = record.Time
		}
	}
	return runs
}

// Add takes the instance's next record.
func (r *ContainerRun) Add(record Record) {
	switch kind := record.Kind; {
	case kind == ContainerStarted:
		r.Started = record
	case kind == ContainerStopping && r.Stopping.Time.IsZero():
		r.Stopping = record
	case kind == HookStarted && record.Reason == "preStop":
		r.HookStarted = record
	case kind == HookFinished && record.Reason == "preStop":
		r.HookEnded = record
	case kind == HookFailed && record.Reason == "preStop":
		r.HookEnded, r.HookFailed = record, record
	case kind == SignalSent && record.Reason == "SIGKILL":
		r.Kill = record
	case kind == SignalSent && r.Signal.Time.IsZero():
		r.Signal = record
	case kind == ContainerExited:
		r.Exit = record
	case kind == ProbeFailed && record.Reason != "readiness" && r.Stopping.Time.IsZero():
		r.LastProbeFailure = record
	case kind == ProbePassed && record.Reason == "liveness":
		r.LivenessPassed = true
	}
}
