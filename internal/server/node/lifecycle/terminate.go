package lifecycle

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

// The reason and message of a pod that ran past activeDeadlineSeconds (POD-9).
const (
	deadlineReason  = "DeadlineExceeded"
	deadlineMessage = "Pod was active on the node longer than the specified deadline"
)

// Removed says that the pod's object is gone, as after a forced delete (TERM-6).
type Removed struct{}

func (Removed) apply(m *step) {
	m.noticeDeletion()
	m.terminate(timeline.StopDeleted, time.Second)
}

// Shutdown stops the pod's containers because the cluster is going down. Their exits obey the
// restart policy: a pod with work left runs again after Revive, and any other ends.
type Shutdown struct {
	// Now skips what is left of hooks and grace periods.
	Now bool
}

func (e Shutdown) apply(m *step) {
	m.noticeDeletion()
	m.terminate(StopShutdown, podGrace(m.pod))
	if !e.Now {
		return
	}
	m.Termination.Grace = 0
	for i := range m.Containers {
		m.beginPodStop(i)
		if c := &m.Containers[i]; c.Stage == Stopping && c.Stop.Stage != Killing {
			m.kill(i)
		}
	}
}

// noticeDeletion begins the termination of a pod that has a deletionTimestamp (TERM-1).
func (m *step) noticeDeletion() {
	if m.pod.DeletionTimestamp == nil {
		return
	}
	grace := podGrace(m.pod)
	if given := m.pod.DeletionGracePeriodSeconds; given != nil {
		grace = seconds(*given)
	}
	m.terminate(timeline.StopDeleted, max(grace, time.Second))
}

func (m *step) noticeDeadline() {
	limit := m.pod.Spec.ActiveDeadlineSeconds
	// A pod whose work ended while the cluster was down has not run past its deadline.
	if m.Termination != nil || limit == nil || m.workIsOver() {
		return
	}
	if m.due(m.StartTime.Add(seconds(*limit))) {
		m.inform(WholePod, deadlineReason, deadlineMessage)
		m.terminate(timeline.StopDeadline, max(podGrace(m.pod), time.Second))
	}
}

// workIsOver reports whether the app containers have finished for good, or never will start.
func (m *step) workIsOver() bool {
	if !m.Sandbox.Ready && !m.survivesSandbox(m.pod) {
		return true
	}
	for _, c := range m.Containers {
		if c.Role == Init && c.Stage == Finished && !c.Passed {
			return true
		}
		if c.Role == App && c.Stage != Finished {
			return false
		}
	}
	return true
}

// terminate begins the pod's termination. One that has begun keeps its grace period (TERM-6).
func (m *step) terminate(cause string, grace time.Duration) {
	if t := m.Termination; t != nil {
		if t.Cause == StopShutdown && cause == timeline.StopDeleted && m.Final == "" {
			t.Cause, t.Over = cause, false
		}
		return
	}
	m.Termination = &Termination{Cause: cause, Grace: grace}
	if cause == timeline.StopDeleted {
		m.record(WholePod, timeline.Record{Kind: timeline.PodDeleted, Duration: grace})
	}
	for i := range m.Containers {
		// PROBE-8: a stop that a probe began may not outlast the pod's own grace period.
		if stop := m.Containers[i].Stop; stop != nil {
			stop.Grace = min(stop.Grace, m.now.Sub(stop.Began)+grace)
			stop.KillAt = earlier(stop.KillAt, m.now.Add(max(grace, shortestGrace)))
		}
	}
}

// beginPodStop stops a container as part of the pod's termination.
func (m *step) beginPodStop(i int) {
	t, c := m.Termination, &m.Containers[i]
	switch {
	case t == nil:
	case c.Stage == Pulling:
		c.Stage = Waiting
	case c.Stage == PostStart || c.Stage == Running:
		m.beginStop(i, t.Cause, t.Grace, "Stopping container "+c.Name)
	}
}

// concludeTermination gives the pod its final phase once nothing runs (POD-2, POD-3, TERM-7).
func (m *step) concludeTermination() {
	t := m.Termination
	if t == nil || t.Over {
		return
	}
	for _, c := range m.Containers {
		if c.Stage != Waiting && c.Stage != Finished {
			return
		}
	}
	t.Over, m.Sandbox.Ready = true, false
	if t.Cause == StopShutdown && !m.workIsOver() {
		m.suspend()
		return
	}
	m.Final = corev1.PodSucceeded
	if t.Cause == timeline.StopDeadline {
		m.Final = corev1.PodFailed
	}
	initialized := m.initialized()
	for i := range m.Containers {
		c := &m.Containers[i]
		c.Started, c.Ready, c.ExitHidden = false, false, false
		if c.Exit == nil && initialized {
			c.Exit = &Exit{
				Code:    137,
				Reason:  StatusUnknown,
				Message: "The container could not be located when the pod was terminated",
			}
		}
		if c.Exit != nil {
			c.finish()
		}
		if succeeded := c.Exit != nil && c.Exit.Code == 0; c.Role == App && !succeeded {
			m.Final = corev1.PodFailed
		}
	}
	m.record(WholePod, timeline.Record{Kind: timeline.PodFinished, Reason: string(m.Final)})
}
