package feed

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

// Version rises when a server can no longer feed an older carrier. Such a carrier is killed, and its connections
// with it, since it could not be told of a new rule. A new field that an older carrier may ignore needs no rise.
const Version = 1

// Greeting is what a carrier says to whoever connects.
type Greeting struct {
	Version     int   `json:"version"`
	Connections int64 `json:"connections"`
	// DrainingUntil is set once the carrier has been replaced.
	DrainingUntil time.Time `json:"drainingUntil,omitzero"`
}

// Message goes from the server to a carrier, and has one of its fields set.
type Message struct {
	Change *Change `json:"change,omitempty"`
	Call   *Call   `json:"call,omitempty"`
}

// Operation says what a Call asks for, beyond putting the changes before it into force.
type Operation string

// The operations.
const (
	Commit Operation = "commit"
	// AwaitFlows is answered when nothing is in flight to Pods[0], and Cancel ends the call that Handle names.
	AwaitFlows Operation = "awaitFlows"
	Cancel     Operation = "cancel"
	Answers    Operation = "answers"
	Metrics    Operation = "metrics"
	// TakeTrace reads the trace of Service that Handle names, and opens it if need be.
	TakeTrace Operation = "takeTrace"
	StopTrace Operation = "stopTrace"
	// Retire makes a carrier stop accepting, and exit when its connections have ended or after Limit.
	Retire Operation = "retire"
	// Reopen makes a carrier open or shut each socket anew, in case a retiring one had the last word.
	Reopen Operation = "reopen"
)

// Call is a request to a carrier. Its Reply has the same ID.
type Call struct {
	ID        uint64               `json:"id,omitempty"`
	Operation Operation            `json:"operation"`
	Pods      []types.UID          `json:"pods,omitempty"`
	Service   types.NamespacedName `json:"service,omitzero"`
	Handle    uint64               `json:"handle,omitempty"`
	Limit     time.Duration        `json:"limitNanos,omitempty"`
}

// Reply goes from a carrier to the server. One that answers no Call only brings News.
type Reply struct {
	ID uint64 `json:"id,omitempty"`
	// Applied is how many of the link's changes are in force. It is nil in a reply that says nothing of that.
	Applied *uint64 `json:"applied,omitempty"`
	News

	Answers map[types.UID]route.Answers `json:"answers,omitempty"`
	// Metrics holds Prometheus' metric families, each as protobuf.
	Metrics [][]byte            `json:"metrics,omitempty"`
	Trace   timeline.TraceBatch `json:"trace,omitzero"`
	// TraceBegins says that the carrier was not tracing before this call.
	TraceBegins bool `json:"traceBegins,omitempty"`
}

// News is what a carrier tells the server unasked.
type News struct {
	Records []PodRecord `json:"records,omitempty"`
	// Connections counts the times that each pod was chosen since the last News.
	Connections map[types.UID]int `json:"connections,omitempty"`
	Failures    []Failure         `json:"failures,omitempty"`
}

// PodRecord is a line for a pod's timeline.
type PodRecord struct {
	Pod    timeline.PodRef `json:"pod"`
	Record timeline.Record `json:"record"`
}

// Failure says that a carrier cannot listen on a socket.
type Failure struct {
	Socket keeper.Socket `json:"socket"`
	Error  string        `json:"error"`
}
