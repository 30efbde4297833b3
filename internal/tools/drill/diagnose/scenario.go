package diagnose

// Scenario is what the diagnosis needs to know of a scenario. Package scenario declares one for each.
type Scenario struct {
	Name string
	// Began ends a sentence such as "no pod was ready for 2 s, from 1 s after ...".
	Began string
	Fault Fault
	// TestsDraining is set if pods are deleted while they serve requests.
	TestsDraining bool
	// ThroughCaller is set if the load goes to another workload, which calls the pods.
	ThroughCaller bool
	// NeedsReadyPod makes a time with no ready pod a finding, even if it cost no request.
	NeedsReadyPod bool
	// NoteIfNoneReady is noted if no pod was ready at some time, and terminating ones kept the service up.
	NoteIfNoneReady string
	// Fails reports whether a finding breaks the scenario's condition for passing.
	Fails func(Impact) bool
}

// Fault is what a scenario does to pods that it does not delete. The zero value is none.
type Fault int

// The faults.
const (
	DependencyFault Fault = iota + 1
	BriefFreeze
	LastingFreeze
	ColdStart
)

// Impact describes a finding to Scenario.Fails.
type Impact struct {
	ID      ID
	Costly  bool // it lost requests, and more were lost than the user allows
	Restart bool // a container was restarted
	BadStop bool // a container did not stop cleanly by itself
	// NeedlesslyUnready is set if readiness emptied the Service of pods that could still answer.
	NeedlesslyUnready bool
	// Of the whole scenario: there was load; the workload did not come back.
	Loaded, Unsettled bool
}
