// Package timeline is the format of a pod's history: the node and the proxy write it, and the tools read it.
package timeline

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Kind says what a Record is about.
type Kind string

// The kinds of record. The comments name the fields that each one fills.
const (
	PodCreated  Kind = "pod-created"  // the node first saw the pod
	PodDeleted  Kind = "pod-deleted"  // termination began; Duration is the grace period
	PodFinished Kind = "pod-finished" // Reason is the final phase
	PodReady    Kind = "pod-ready"
	PodUnready  Kind = "pod-unready"

	ContainerWaiting  Kind = "container-waiting"  // Reason, Message; Duration for a back-off
	ContainerStarted  Kind = "container-started"  // the process runs
	ContainerStopping Kind = "container-stopping" // Reason is a Stop* value; Duration is the grace period
	SignalSent        Kind = "signal-sent"        // Reason is the signal's name, such as SIGTERM
	ContainerExited   Kind = "container-exited"   // ExitCode; Reason is Completed, Error, OOMKilled or StartError

	// ChildNotSignalled says that the application ran as a child of PID 1, was never sent the stop signal, and was
	// killed when PID 1 ended. It fills Child. Only a drill's own cluster looks for this.
	ChildNotSignalled Kind = "child-not-signalled"
	// ChildKilled is the same for a child that did get the signal, or that may not be the application.
	ChildKilled Kind = "child-killed"

	// Reason is startup, readiness or liveness; Message is the output; Duration is the time taken.
	// Of a run of passes only the first is recorded.
	ProbePassed  Kind = "probe-passed"
	ProbeFailed  Kind = "probe-failed"
	ProbeErrored Kind = "probe-errored"

	// Reason is postStart or preStop; an end has a Duration, and a failure a Message.
	HookStarted  Kind = "hook-started"
	HookFinished Kind = "hook-finished"
	HookFailed   Kind = "hook-failed"

	RouteAdded   Kind = "route-added"   // Reason is the Service's name: new connections can arrive
	RouteRemoved Kind = "route-removed" // Reason is the Service's name: no new connection arrives
	Drained      Kind = "drained"       // Duration is how long the stop signal was held back

	// Connected says that the proxy chose the pod for one connection or request.
	// It is never stored: it adds 1 to Pod.Connections.
	Connected Kind = "connected"

	// AnswerDelayed marks the first answer that the proxy held back for Faults.AnswerDelay.
	AnswerDelayed Kind = "answer-delayed"

	FaultSet     Kind = "fault-set" // Reason is freeze or throttle
	FaultCleared Kind = "fault-cleared"
)

// Why the node stops a container.
const (
	StopDeleted   = "deleted"
	StopLiveness  = "liveness"
	StopStartup   = "startup"
	StopPostStart = "postStart"
	StopChanged   = "changed"
	StopDeadline  = "deadline"
	StopFinished  = "finished" // a sidecar outlived the app containers
)

// Record is one thing that happened to a pod.
type Record struct {
	Time      time.Time     `json:"time"`
	Kind      Kind          `json:"kind"`
	Container string        `json:"container,omitempty"`
	Attempt   int32         `json:"attempt,omitempty"` // the container's restartCount
	Reason    string        `json:"reason,omitempty"`
	Message   string        `json:"message,omitempty"`
	ExitCode  int32         `json:"exitCode,omitempty"`
	Duration  time.Duration `json:"durationNanos,omitempty"`
	Child     *Child        `json:"child,omitempty"`
	// Via names the modelled proxy or load balancer that a route belongs to. Only a drill's report has it.
	Via string `json:"via,omitempty"`
	// Inferred marks a record worked out from objects and events, not seen by the node.
	Inferred bool `json:"inferred,omitempty"`
}

// Child is a process below a container's PID 1.
type Child struct {
	Command []string `json:"command"`
	// Parent is the command line of PID 1.
	Parent []string `json:"parent"`
	// Draining is set if it is the application, and was still handling the stop signal.
	Draining bool `json:"draining,omitempty"`
}

// PodRef names one pod among all that ever had its name.
type PodRef struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
}

// Pod is a pod's records, oldest first. It is the body of GET pods/NAME/timeline,
// which also answers for a while after the pod is gone; ?uid= picks among pods of one name.
type Pod struct {
	PodRef
	Records []Record `json:"records"`
	// Connections counts the times that the proxy chose this pod, whether or not it answered.
	Connections int64 `json:"connections"`
	// Requests counts the HTTP requests and gRPC calls that the running proxy has seen the pod get. FailedRequests
	// counts those that it answered with a server error, or not at all.
	Requests       uint64 `json:"requests,omitempty"`
	FailedRequests uint64 `json:"failedRequests,omitempty"`
	// RefusedConnections counts those that the pod did not accept before it first answered such a request.
	RefusedConnections uint64 `json:"refusedConnections,omitempty"`
}

// Recorder takes records from the node and the proxy. Record never blocks.
type Recorder interface {
	Record(PodRef, Record)
}

// Faults is the body of PUT pods/NAME/faults. It replaces the pod's faults; the zero value clears them.
type Faults struct {
	// Frozen stops the pod's running containers. A container started later runs,
	// and SIGKILL still ends a frozen one.
	Frozen bool `json:"frozen,omitempty"`
	// MilliCPU caps each container, now and when it starts again.
	MilliCPU int64 `json:"milliCPU,omitempty"`
	// AnswerDelay holds back each answer that the pod gives through a Service. Clearing it releases them.
	AnswerDelay time.Duration `json:"answerDelayNanos,omitempty"`
	// SleepSkipped is how much of a deleted pod's built-in preStop sleep counts as over without having been waited
	// for. The grace period is used up by as much. It is a total, and lowering it gives no time back.
	SleepSkipped time.Duration `json:"sleepSkippedNanos,omitempty"`
}
