package lifecycle

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

// HookKind names a hook.
type HookKind string

// The hooks.
const (
	PostStartHook HookKind = "postStart"
	PreStopHook   HookKind = "preStop"
)

// hookAnswerWait is how long a hook has to report once its container has
// exited. One that told the program to quit may have succeeded.
const hookAnswerWait = time.Second

// Hook is a hook under way.
type Hook struct {
	Kind  HookKind  `json:"kind"`
	Began time.Time `json:"began"`
}

// HookEnded ends a RunHook task. Failure is empty on success.
type HookEnded struct {
	Container int
	Attempt   int32
	Kind      HookKind
	Failure   string
}

func (e HookEnded) apply(m *step) {
	if c := m.current(e.Container, e.Attempt); c != nil && c.Hook != nil && c.Hook.Kind == e.Kind {
		m.endHook(e.Container, e.Failure)
	}
}

func handler(spec *corev1.Container, kind HookKind) *corev1.LifecycleHandler {
	switch {
	case spec.Lifecycle == nil:
		return nil
	case kind == PostStartHook:
		return spec.Lifecycle.PostStart
	default:
		return spec.Lifecycle.PreStop
	}
}

func (m *step) beginHook(i int, kind HookKind) {
	m.Containers[i].Hook = &Hook{Kind: kind, Began: m.now}
	m.record(i, timeline.Record{Kind: timeline.HookStarted, Reason: string(kind)})
}

// advanceHook runs a sleep hook (HOOK-4), and gives up on a hook that outlives its container (HOOK-3).
func (m *step) advanceHook(i int) {
	c := &m.Containers[i]
	if c.Hook == nil {
		return
	}
	if sleep := handler(m.spec(i), c.Hook.Kind).Sleep; sleep != nil {
		if !c.Alive() || m.due(c.Hook.Began.Add(seconds(sleep.Seconds))) {
			m.endHook(i, "")
		}
	} else if !c.Alive() && m.due(c.Exit.FinishedAt.Add(hookAnswerWait)) {
		m.endHook(i, "the container exited before the hook had finished")
	}
}

func (m *step) endHook(i int, failure string) {
	c := &m.Containers[i]
	hook := c.Hook
	c.Hook = nil
	record := timeline.Record{
		Kind: timeline.HookFinished, Reason: string(hook.Kind), Message: failure, Duration: m.now.Sub(hook.Began),
	}
	if failure != "" {
		record.Kind = timeline.HookFailed
	}
	m.record(i, record)

	// The events leave out the hook's output, which may hold a secret.
	switch {
	case hook.Kind == PreStopHook:
		if failure != "" {
			m.warn(i, "FailedPreStopHook", "PreStopHook failed")
		}
	case failure != "": // HOOK-2
		m.warn(i, "FailedPostStartHook", "PostStartHook failed")
		if c.Alive() {
			m.beginStop(i, timeline.StopPostStart, podGrace(m.pod), "FailedPostStartHook")
			c.Stop.Failure = failure
		} else {
			c.Reason, c.Message = PostStartHookError, failure
		}
	case c.Alive():
		m.announce(i)
	default:
		c.Reason, c.Message = "", ""
	}
}
