package lifecycle

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

// routeSettling keeps a restarted pod's routes away until its endpoints have heard that it is unready.
const routeSettling = time.Second

// ProcessExited ends a Wait task.
type ProcessExited struct {
	Container int
	Attempt   int32
	Exit      Exit
}

func (e ProcessExited) apply(m *step) {
	if c := m.current(e.Container, e.Attempt); c != nil && c.Alive() {
		e.Exit.StartedAt = c.Instance.StartedAt
		m.exit(e.Container, e.Exit)
	}
}

func (m *step) exit(i int, exit Exit) {
	c := &m.Containers[i]
	exit.ID = c.Instance.ID
	c.Stage, c.Exit = Exited, &exit
	m.record(i, timeline.Record{
		Kind: timeline.ContainerExited, Time: exit.FinishedAt, ExitCode: exit.Code, Reason: exit.Reason,
	})
	// TERM-5: while a pod is being stopped, its exits show only when all are in.
	c.ExitHidden = m.Termination != nil && m.Termination.Cause != timeline.StopFinished && c.Instance.Announced
	if !c.ExitHidden {
		c.Started, c.Ready = false, false
	}
}

// decideAfterExit restarts a container that has exited, backs it off, or leaves it finished.
func (m *step) decideAfterExit(i int) {
	c := &m.Containers[i]
	if c.Stage != Exited || c.Hook != nil {
		return
	}
	var cause string
	if c.Stop != nil {
		cause = c.Stop.Cause
		c.RoutesBackAt = m.now.Add(routeSettling)
		if cause == timeline.StopPostStart {
			c.Reason, c.Message = PostStartHookError, c.Stop.Failure
		}
		c.Stop = nil
	}
	c.Stage = Waiting
	if t := m.Termination; t != nil {
		if t.Cause == StopShutdown && !restarts(m.policy(c), c.Exit) {
			// The status shows this exit at once, in case the machine goes down before the pod's other containers.
			c.Started, c.Ready, c.ExitHidden = false, false, false
			c.finish()
		}
		return
	}
	if c.Role == App {
		c.Passed = true
	}
	byProbe := cause == timeline.StopLiveness || cause == timeline.StopStartup
	switch {
	case cause == timeline.StopChanged: // RESTART-6
		c.ExitHidden = true
	case byProbe && m.policy(c) != corev1.RestartPolicyNever && m.escapesBackoff(c):
		c.ExitHidden = true
	case !restarts(m.policy(c), c.Exit):
		c.finish()
	case !m.now.Before(c.RestartBackoff.until(c.Exit.FinishedAt)):
		c.RestartBackoff.raise(c.Exit.FinishedAt, m.now)
	default:
		m.backOff(i, byProbe)
	}
}

func (c *Container) finish() {
	c.Stage, c.Reason, c.Message = Finished, "", ""
	if c.Role == App {
		c.Passed = true
	}
	if c.Role == Init && c.Exit.Code == 0 {
		c.Passed, c.Ready = true, true // INIT-1
	}
}

func (m *step) policy(c *Container) corev1.RestartPolicy { return policy(m.pod, c.Role) }

func policy(pod *corev1.Pod, role Role) corev1.RestartPolicy {
	switch {
	case role == Sidecar: // INIT-3
		return corev1.RestartPolicyAlways
	case role == Init && pod.Spec.RestartPolicy != corev1.RestartPolicyNever:
		return corev1.RestartPolicyOnFailure
	}
	return pod.Spec.RestartPolicy
}

// restarts reports whether a restartPolicy runs a container again after this exit (RESTART-1).
func restarts(policy corev1.RestartPolicy, exit *Exit) bool {
	switch policy {
	case corev1.RestartPolicyNever:
		return false
	case corev1.RestartPolicyOnFailure:
		return exit.Code != 0
	}
	return true
}

// escapesBackoff reports whether the wait after a probe kill, measured from the exit before, is over (RESTART-5).
func (m *step) escapesBackoff(c *Container) bool {
	if c.Previous == nil {
		return true
	}
	if m.now.Before(c.RestartBackoff.until(c.Previous.FinishedAt)) {
		return false
	}
	c.RestartBackoff.raise(c.Previous.FinishedAt, m.now)
	return true
}

func (m *step) backOff(i int, byProbe bool) {
	c := &m.Containers[i]
	c.RetryAt = c.RestartBackoff.until(c.Exit.FinishedAt)
	c.AnnounceAt = m.now.Add(linger)
	if byProbe {
		c.AnnounceAt = m.now
	}
	m.warn(i, "BackOff", "Back-off restarting failed container %s in pod %s", c.Name, PodLabel(m.pod))
	m.record(i, timeline.Record{
		Kind:     timeline.ContainerWaiting,
		Reason:   CrashLoopBackOff,
		Message:  m.backoffMessage(c),
		Duration: c.RestartBackoff.Delay,
	})
}

// announceBackoff moves the status from the exit to CrashLoopBackOff (RESTART-4).
func (m *step) announceBackoff(i int) {
	if c := &m.Containers[i]; !c.AnnounceAt.IsZero() && m.due(earlier(c.AnnounceAt, c.RetryAt)) {
		c.Reason, c.Message, c.AnnounceAt = CrashLoopBackOff, m.backoffMessage(c), time.Time{}
	}
}

func (m *step) backoffMessage(c *Container) string {
	return fmt.Sprintf("back-off %s restarting failed container=%s pod=%s",
		c.RestartBackoff.Delay, c.Name, PodLabel(m.pod))
}
