package lifecycle

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

// Event is something that happened to a pod. Late and repeated events change nothing.
type Event interface{ apply(*step) }

// Outcome holds the events and timeline records that a step produced.
type Outcome struct {
	Notices []Notice
	Records []timeline.Record
	// Wake is when to step again if nothing happens first; zero for never.
	Wake time.Time
}

// Notice is a Kubernetes event to emit.
type Notice struct {
	Container             int // an index into State.Containers, or WholePod
	Type, Reason, Message string
}

// WholePod stands in for a container's index where none is meant.
const WholePod = -1

// step is one call of Step.
type step struct {
	*State
	Outcome
	pod *corev1.Pod
	now time.Time
}

// Step applies the event, if there is one, then everything that follows from
// it, from the pod as it now stands and from the time.
func (s *State) Step(pod *corev1.Pod, now time.Time, event Event) Outcome {
	m := &step{State: s, pod: pod, now: now}
	if event != nil {
		event.apply(m)
	}
	if !m.Stopped() || m.Final == "" {
		m.advance()
	}
	return m.Outcome
}

func (m *step) advance() {
	m.noticeDeletion()
	m.noticeDeadline()
	for i := range m.Containers {
		m.noticeChange(i)
		m.advanceHook(i)
		m.decideAfterExit(i)
	}
	if m.Termination == nil && m.workIsOver() {
		m.terminate(timeline.StopFinished, podGrace(m.pod))
	}
	if m.Termination == nil {
		m.advanceStarts()
	}
	for i := range m.Containers {
		m.beginPodStop(i)
	}
	for i := range m.Containers {
		m.advanceStop(i)
		if c := &m.Containers[i]; c.Ready || m.due(c.RoutesBackAt) {
			c.RoutesBackAt = time.Time{}
		}
	}
	m.concludeTermination()
}

// due reports whether t has come, and otherwise asks to be woken then.
func (m *step) due(t time.Time) bool {
	if !m.now.Before(t) {
		return true
	}
	if m.Wake.IsZero() || t.Before(m.Wake) {
		m.Wake = t
	}
	return false
}

func (m *step) spec(i int) *corev1.Container { return Spec(m.pod, i) }

// current returns container i if attempt is its latest instance.
func (m *step) current(i int, attempt int32) *Container {
	if c := &m.Containers[i]; c.Instances == attempt+1 {
		return c
	}
	return nil
}

func (m *step) inform(i int, reason, format string, args ...any) {
	m.Notices = append(m.Notices, Notice{i, corev1.EventTypeNormal, reason, fmt.Sprintf(format, args...)})
}

func (m *step) warn(i int, reason, format string, args ...any) {
	m.Notices = append(m.Notices, Notice{i, corev1.EventTypeWarning, reason, fmt.Sprintf(format, args...)})
}

func (m *step) record(i int, r timeline.Record) {
	if r.Time.IsZero() {
		r.Time = m.now
	}
	if i != WholePod {
		r.Container, r.Attempt = m.Containers[i].Name, m.Containers[i].Attempt()
	}
	m.Records = append(m.Records, r)
}

// PodLabel names a pod as the node's messages do.
func PodLabel(pod *corev1.Pod) string {
	return fmt.Sprintf("%s_%s(%s)", pod.Name, pod.Namespace, pod.UID)
}

func seconds(n int64) time.Duration {
	// A grace period may be any int64; a century is as good as for ever, and does not overflow.
	const century = 100 * 365 * 24 * 60 * 60
	return time.Duration(min(n, century)) * time.Second
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
