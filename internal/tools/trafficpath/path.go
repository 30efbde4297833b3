// Package trafficpath describes, as data, the proxies and load balancers that carry requests to pods.
// Drill's traffic, its diagnosis, its fixes and lint all read the same Path.
package trafficpath

import "time"

// Path is one way from a client to a pod. Where proxies are stacked, it is the hop that picks the pod.
type Path struct {
	Name string // as --behind takes it
	// Why says how it was chosen, such as "Ingress/web has the class alb".
	Why string
	// Checked is set if the model is tested against the real proxy. The others rest on documents and reports.
	Checked bool
	// Entry is the way in that the manifests show. It is nil if they show none for this path.
	Entry *Entry
	// Notes say what was assumed, and which settings could not be read or are not modelled.
	Notes []string

	// DropLag is how long a deleted or unready pod still gets new traffic.
	DropLag time.Duration
	// AddLag is how long a ready pod waits for its first traffic.
	AddLag time.Duration
	Gate   Gate
	// FallsBack is set if terminating pods get the traffic while no pod is ready.
	FallsBack bool

	// PerRequest is set if it picks a pod for each HTTP request. Otherwise a connection stays with its pod.
	PerRequest bool
	// PoolIdle is how long it keeps an idle connection to a pod for reuse. It is 0 if it has no pool.
	PoolIdle time.Duration
	// PoolIdleGuessed is set if its maker publishes no figure, so that no verdict may rest on PoolIdle.
	PoolIdleGuessed bool
	// SafeReuse is set if the first request on a client's connection never takes one from the pool. If a later request
	// breaks, the client's connection is closed with no status, which a browser takes as a cue to send it again.
	SafeReuse bool
	Retry     Retry
	// ConnectTimeout and AnswerTimeout are 0 where it sets no limit.
	ConnectTimeout, AnswerTimeout time.Duration
	HealthCheck                   HealthCheck
	Statuses                      Statuses
	Sidecar                       Sidecar
}

// SpeaksHTTP is false for a path that only forwards connections. A proxy that reaches pods through their Service
// speaks HTTP and has a pool, but is not PerRequest.
func (p Path) SpeaksHTTP() bool { return p.Statuses != Statuses{} }

// RegistersPods is true for a balancer with a gate, which always takes its AddLag. Others can add a pod at once.
func (p Path) RegistersPods() bool { return p.Gate.Condition != "" }

// Entry is the Ingress, route or LoadBalancer Service by which a path reaches a Service.
type Entry struct {
	// Object is KIND/NAME.
	Object string
	// Host and Path are what a request needs to match. Either may be empty, and Host may be a wildcard.
	Host, Path string
}

// Gate is a readiness gate, which keeps a pod unready until the path sends it traffic.
type Gate struct {
	// Condition is empty if the path has no gate.
	Condition string
	// On is set if the workload's pods get the gate. Enable says how a user turns it on.
	On     bool
	Enable string
	// NamespaceLabel turns it on when set to "enabled". It is empty if no label does.
	NamespaceLabel string
	// Guessed is set if On is false only because the manifests do not show the Namespace.
	Guessed bool
}

// Retry says which failed requests are sent again. A pod that is silent or refuses was not sent the request,
// so any method may then be repeated.
type Retry struct {
	// Times is how often a request is repeated at most.
	Times int
	// SamePod is set if a repeat goes to the pod that failed.
	SamePod bool
	// Pause is the wait before a refused connect is repeated.
	Pause time.Duration
	// ReusedIsFree is set if a repeat after a pooled connection broke does not count toward Times.
	ReusedIsFree bool
	// Refused and Silent are the two ways in which a connect fails: at once, or after ConnectTimeout.
	Refused, Silent bool
	// Broken lists the methods that are repeated when the connection breaks before an answer.
	Broken []string
	// BrokenReused lists those that are repeated only if that connection came from the pool.
	BrokenReused []string
	// TimedOut lists those that are repeated after AnswerTimeout.
	TimedOut []string
	// Answered lists those that are repeated when the pod itself answers with one of Statuses.
	Answered []string
	Statuses []int
	// OnlyWithoutBody is set if a request with a body is never repeated.
	OnlyWithoutBody bool
	// Never lists the methods that are not repeated even after a failed connect.
	Never []string
	// Unsent is set if a request is repeated when a pooled connection breaks before any of it is written.
	// That narrows the race with a server's idle timeout, and does not end it.
	Unsent bool
}

// HealthCheck is the path's own check of each pod. The zero value is none.
type HealthCheck struct {
	// Path is asked for over HTTP. If it is empty, the check only connects.
	Path              string
	Interval, Timeout time.Duration
	// Failures in a row take a pod out, and Passes in a row bring it back.
	Failures, Passes int
	// Probation is set if a new pod is taken out by its first failure, and by one more for each check it has passed.
	Probation bool
	// FailsOpen is set if every pod gets traffic while all fail the check.
	FailsOpen bool
	// Accepts lists the statuses that pass, such as "200,300-399". If it is empty, all below 400 do.
	Accepts string
	// Setting says where a user changes what it asks for.
	Setting string
}

// Statuses are what a client gets when the path gives up. They are 0 on a path that does not speak HTTP.
type Statuses struct {
	NoPod    int // it has no pod to offer
	Refused  int // the pod refused the connection
	Silent   int // the pod's address did not answer
	Broken   int // the connection broke before an answer
	TimedOut int // the answer took longer than AnswerTimeout
}

// Sidecar is a mesh's proxy in the pod.
type Sidecar struct {
	// Mesh is istio or linkerd, and empty if the pod has no sidecar.
	Mesh string
	// Classic is set if it is an ordinary container, which is stopped together with the application's preStop hook.
	// A native sidecar outlives the application, and so changes nothing.
	Classic bool
	// Serves is how long after the pod's deletion a classic sidecar still takes new requests.
	Serves time.Duration
	// Lives is how long after the deletion it carries those that it has begun.
	Lives time.Duration
	// Remedy says how a user makes it last.
	Remedy string
	// NativeAnnotation makes it native when set to "true" on the pod template.
	NativeAnnotation string
}
