package lifecycle

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

// shortestGrace is the least time between the stop signal and SIGKILL (TERM-2).
const shortestGrace = 2 * time.Second

// StopStage is how far the stop of one container has come.
type StopStage string

// The stages of a stop, in order.
const (
	Preparing  StopStage = "preparing" // preStop, and a sidecar's wait for its turn
	Draining   StopStage = "draining"
	Signalling StopStage = "signalling"
	Signalled  StopStage = "signalled"
	Killing    StopStage = "killing"
)

// Stop is the stop of one container.
type Stop struct {
	Cause      string        `json:"cause"` // a timeline.Stop* value
	Stage      StopStage     `json:"stage"`
	Began      time.Time     `json:"began"`
	Grace      time.Duration `json:"graceNanos"`
	DrainBegan time.Time     `json:"drainBegan,omitzero"`
	KillAt     time.Time     `json:"killAt,omitzero"`
	// Failure is what went wrong in postStart, if that is the cause.
	Failure string `json:"failure,omitempty"`
}

// Drained ends a Drain task.
type Drained struct {
	Container int
	Attempt   int32
}

func (e Drained) apply(m *step) {
	if c := m.current(e.Container, e.Attempt); c != nil && c.Stage == Stopping && c.Stop.Stage == Draining {
		m.endDrain(e.Container)
	}
}

// SignalSent ends a Signal task.
type SignalSent struct {
	Container int
	Attempt   int32
}

func (e SignalSent) apply(m *step) {
	if c := m.current(e.Container, e.Attempt); c != nil && c.Stage == Stopping && c.Stop.Stage == Signalling {
		c.Stop.Stage = Signalled
	}
}

func podGrace(pod *corev1.Pod) time.Duration {
	return seconds(ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds))
}

func (m *step) beginStop(i int, cause string, grace time.Duration, message string) {
	c := &m.Containers[i]
	c.Stage, c.Hook = Stopping, nil
	c.Stop = &Stop{Cause: cause, Stage: Preparing, Began: m.now, Grace: grace}
	m.inform(i, "Killing", "%s", message)
	m.record(i, timeline.Record{Kind: timeline.ContainerStopping, Reason: cause, Duration: grace})
	if handler(m.spec(i), PreStopHook) != nil && grace > 0 {
		m.beginHook(i, PreStopHook)
		m.advanceHook(i)
	}
}

// advanceStop goes through preStop, the drain of safe traffic, the stop signal and SIGKILL (TERM-2).
func (m *step) advanceStop(i int) {
	c := &m.Containers[i]
	if c.Stage != Stopping {
		return
	}
	stop := c.Stop
	deadline := stop.Began.Add(stop.Grace)
	if stop.Stage == Preparing {
		switch {
		case m.due(deadline):
			m.signal(i)
		case c.Hook != nil || !m.mayBeSignalled(i):
		case m.leavesDrainToOthers(i):
			m.signal(i)
		default:
			stop.Stage, stop.DrainBegan = Draining, m.now
		}
	}
	if stop.Stage == Draining && m.due(earlier(deadline, stop.DrainBegan.Add(stop.Grace/2))) {
		m.endDrain(i)
	}
	if signalled := stop.Stage == Signalling || stop.Stage == Signalled; signalled && m.due(stop.KillAt) {
		m.kill(i)
	}
}

// mayBeSignalled holds a sidecar's signal until the containers after it have exited (TERM-4).
func (m *step) mayBeSignalled(i int) bool {
	if m.Termination == nil || m.Containers[i].Role != Sidecar {
		return true
	}
	isBusy := func(later Container) bool { return later.Alive() || later.Stage == Starting }
	return !slices.ContainsFunc(m.Containers[i+1:], isBusy)
}

// leavesDrainToOthers reports whether a container with no ports has a neighbour with ports that is in preStop.
// A drain would take the route that the last serving pod keeps through the hook.
func (m *step) leavesDrainToOthers(i int) bool {
	if len(m.spec(i).Ports) > 0 {
		return false
	}
	for j, other := range m.Containers {
		if other.Stage == Stopping && other.Hook != nil && len(m.spec(j).Ports) > 0 {
			return true
		}
	}
	return false
}

func (m *step) endDrain(i int) {
	// With nothing in flight, a drain is too short to record.
	const noticeable = 10 * time.Millisecond
	if held := m.now.Sub(m.Containers[i].Stop.DrainBegan); held >= noticeable {
		m.record(i, timeline.Record{Kind: timeline.Drained, Duration: held})
	}
	m.signal(i)
}

func (m *step) signal(i int) {
	c := &m.Containers[i]
	used := m.now.Sub(c.Stop.Began).Truncate(time.Second)
	c.Stop.Stage, c.Stop.KillAt = Signalling, m.now.Add(max(c.Stop.Grace-used, shortestGrace))
	m.record(i, timeline.Record{Kind: timeline.SignalSent, Reason: c.stopSignal()})
}

func (m *step) kill(i int) {
	m.Containers[i].Stop.Stage = Killing
	m.record(i, timeline.Record{Kind: timeline.SignalSent, Reason: killSignal})
}

const killSignal = "SIGKILL"

func (c *Container) stopSignal() string { return cmp.Or(c.Instance.StopSignal, "SIGTERM") }

// RoutesWithdrawn reports whether safe traffic should keep new connections from the pod.
func (s *State) RoutesWithdrawn() bool {
	isRestarting := func(c Container) bool { return c.Stop != nil || !c.RoutesBackAt.IsZero() }
	return s.Termination != nil || slices.ContainsFunc(s.Containers, isRestarting)
}
