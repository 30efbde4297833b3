// Package lifecycle decides when a pod's containers start and stop. The node
// feeds a State with events, keeps running the tasks that it asks for, and
// publishes its report.
//
// It does no I/O and reads no clock: time arrives with each event, so any
// ordering can be replayed in a test. Tasks follow from the State alone, so a
// State read back after a crash asks for exactly the work that was under way.
package lifecycle

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// State is all that the node knows about one pod. It survives a round trip through JSON.
type State struct {
	StartTime time.Time `json:"startTime"`
	Sandbox   Sandbox   `json:"sandbox"`
	// Containers holds the init containers, then the app containers, each in spec order.
	Containers  []Container  `json:"containers"`
	Termination *Termination `json:"termination,omitempty"`
	// Final is empty until the pod has ended for good.
	Final corev1.PodPhase `json:"final,omitempty"`
}

// Sandbox is what the containers share: volumes and the network.
type Sandbox struct {
	Ready   bool      `json:"ready,omitempty"`
	IP      string    `json:"ip,omitempty"`
	RetryAt time.Time `json:"retryAt,omitzero"`
	Backoff Backoff   `json:"backoff,omitzero"`
}

// Termination is the stop of a whole pod.
type Termination struct {
	Cause string        `json:"cause"` // a timeline.Stop* value
	Grace time.Duration `json:"graceNanos"`
	// Skipped is the total of the last SleepSkipped.
	Skipped time.Duration `json:"skippedNanos,omitempty"`
	// Over is set once the last container has stopped.
	Over bool `json:"over,omitempty"`
}

// StopShutdown is the cause of a stop that the pod may outlive: the cluster is going down.
const StopShutdown = "shutdown"

// Role is a container's part in its pod.
type Role string

// The roles.
const (
	Init    Role = "init"
	Sidecar Role = "sidecar"
	App     Role = "app"
)

// Stage is where a container stands between one start and the next.
type Stage string

// The stages, in the order that an instance goes through them.
const (
	Waiting   Stage = "waiting" // for its turn, or for RetryAt
	Pulling   Stage = "pulling"
	Starting  Stage = "starting"
	PostStart Stage = "postStart"
	Running   Stage = "running"
	Stopping  Stage = "stopping"
	Exited    Stage = "exited" // what comes next is not decided yet
	Finished  Stage = "finished"
)

// Container is one entry of the pod's spec, across all its instances.
type Container struct {
	Name  string `json:"name"`
	Role  Role   `json:"role"`
	Stage Stage  `json:"stage"`
	// Image and Resources are the spec as last seen, to notice a change.
	Image     string `json:"image"`
	Resources string `json:"resources,omitempty"`

	// Pulled is the image that the start under way uses.
	Pulled string `json:"pulled,omitempty"`
	// Instances counts the instances created so far.
	Instances int32    `json:"instances,omitempty"`
	Instance  Instance `json:"instance,omitzero"`
	Started   bool     `json:"started,omitempty"`
	Ready     bool     `json:"ready,omitempty"`
	Hook      *Hook    `json:"hook,omitempty"`
	Stop      *Stop    `json:"stop,omitempty"`
	// Exit is the end of the latest instance, and Previous of the one before.
	Exit     *Exit `json:"exit,omitempty"`
	Previous *Exit `json:"previous,omitempty"`

	// Passed is set once the containers after this one need not wait for it.
	Passed bool `json:"passed,omitempty"`
	// Reason and Message say why the container waits, if more is known than that it does.
	Reason  string    `json:"reason,omitempty"`
	Message string    `json:"message,omitempty"`
	RetryAt time.Time `json:"retryAt,omitzero"`
	// AnnounceAt is when the status changes to CrashLoopBackOff.
	AnnounceAt time.Time `json:"announceAt,omitzero"`
	// ExitHidden keeps the exit out of the status for now (RESTART-4, TERM-5).
	ExitHidden bool `json:"exitHidden,omitempty"`
	// RoutesBackAt is when the pod's routes follow readiness again after a restart.
	RoutesBackAt   time.Time `json:"routesBackAt,omitzero"`
	RestartBackoff Backoff   `json:"restartBackoff,omitzero"`
	PullBackoff    Backoff   `json:"pullBackoff,omitzero"`
	// LocalOnly makes the pull under way look at the local store alone.
	LocalOnly bool `json:"localOnly,omitempty"`
}

// Instance describes one run of a container.
type Instance struct {
	ID         string    `json:"id,omitempty"`
	Image      string    `json:"image,omitempty"`
	ImageID    string    `json:"imageID,omitempty"`
	StopSignal string    `json:"stopSignal,omitempty"`
	StartedAt  time.Time `json:"startedAt,omitzero"`
	// Announced is set once postStart has passed, and the status may say running.
	Announced bool `json:"announced,omitempty"`
}

// Exit is the end of an instance.
type Exit struct {
	ID         string    `json:"id,omitempty"`
	Code       int32     `json:"code"`
	Reason     string    `json:"reason"`
	Message    string    `json:"message,omitempty"`
	StartedAt  time.Time `json:"startedAt,omitzero"`
	FinishedAt time.Time `json:"finishedAt,omitzero"`
}

// The reasons of an exit (EXIT-1, TERM-7).
const (
	Completed     = "Completed"
	Error         = "Error"
	OOMKilled     = "OOMKilled"
	StartError    = "StartError"
	StatusUnknown = "ContainerStatusUnknown"
)

// The reasons for which a container waits.
const (
	ContainerCreating  = "ContainerCreating"
	PodInitializing    = "PodInitializing"
	CrashLoopBackOff   = "CrashLoopBackOff"
	ErrImagePull       = "ErrImagePull"
	ImagePullBackOff   = "ImagePullBackOff"
	ErrImageNeverPull  = "ErrImageNeverPull"
	InvalidImageName   = "InvalidImageName"
	ImageInspectError  = "ImageInspectError"
	ConfigError        = "CreateContainerConfigError"
	CreateError        = "CreateContainerError"
	RunContainerError  = "RunContainerError"
	PostStartHookError = "PostStartHookError"
)

// Attempt is the number of the latest instance, which is also the restart count.
func (c *Container) Attempt() int32 { return max(c.Instances-1, 0) }

// Alive reports whether the container has a process.
func (c *Container) Alive() bool {
	return c.Stage == PostStart || c.Stage == Running || c.Stage == Stopping
}

// New returns the state of a pod that the node has just met.
func New(pod *corev1.Pod, now time.Time) *State {
	s := &State{StartTime: now}
	for i := range len(pod.Spec.InitContainers) + len(pod.Spec.Containers) {
		spec := Spec(pod, i)
		role := App
		if i < len(pod.Spec.InitContainers) {
			role = Init
			if spec.RestartPolicy != nil && *spec.RestartPolicy == corev1.ContainerRestartPolicyAlways {
				role = Sidecar
			}
		}
		s.Containers = append(s.Containers, Container{
			Name: spec.Name, Role: role, Stage: Waiting, Image: spec.Image, Resources: describeResources(spec),
		})
	}
	return s
}

// Spec returns the spec of the container at index i of State.Containers.
func Spec(pod *corev1.Pod, i int) *corev1.Container {
	if n := len(pod.Spec.InitContainers); i >= n {
		return &pod.Spec.Containers[i-n]
	}
	return &pod.Spec.InitContainers[i]
}

// Index is the inverse of Spec. It returns -1 for a name that the pod lacks.
func Index(pod *corev1.Pod, name string) int {
	for i := range len(pod.Spec.InitContainers) + len(pod.Spec.Containers) {
		if Spec(pod, i).Name == name {
			return i
		}
	}
	return -1
}

// Stopped reports whether the pod's termination has run its course.
func (s *State) Stopped() bool { return s.Termination != nil && s.Termination.Over }

func describeResources(spec *corev1.Container) string {
	r := spec.Resources
	return r.Requests.Cpu().String() + " " + r.Requests.Memory().String() + " " +
		r.Limits.Cpu().String() + " " + r.Limits.Memory().String()
}
