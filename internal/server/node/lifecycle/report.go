package lifecycle

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

// Report is the node's part of a pod's status. It shares no memory with the State.
type Report struct {
	Phase           corev1.PodPhase
	Reason, Message string
	StartTime       metav1.Time
	IP              string
	SandboxReady    bool
	// Incomplete and Unready name the containers that keep the pod from being initialized and ready.
	Incomplete, Unready []string
	Init, App           []corev1.ContainerStatus
}

// Report says what the pod's status should be.
func (s *State) Report() Report {
	r := Report{Phase: s.phase(), StartTime: apiTime(s.StartTime), IP: s.Sandbox.IP, SandboxReady: s.Sandbox.Ready}
	if s.Final != "" && s.Termination.Cause == timeline.StopDeadline {
		r.Reason, r.Message = deadlineReason, deadlineMessage
	}
	initialized := s.initialized()
	notCreated := ContainerCreating
	if s.Containers[0].Role != App {
		notCreated = PodInitializing // POD-8
	}
	for i := range s.Containers {
		c := &s.Containers[i]
		if c.Role == App {
			r.App = append(r.App, c.status(notCreated))
		} else {
			r.Init = append(r.Init, c.status(notCreated))
			if !initialized && !c.Passed {
				r.Incomplete = append(r.Incomplete, c.Name)
			}
		}
		if c.Role != Init && !c.Ready {
			r.Unready = append(r.Unready, c.Name)
		}
	}
	slices.SortFunc(r.App, func(a, b corev1.ContainerStatus) int { return strings.Compare(a.Name, b.Name) })
	return r
}

// initialized reports whether the init containers have passed, or an app container has ever started (POD-5).
func (s *State) initialized() bool {
	isStartedApp := func(c Container) bool { return c.Role == App && c.Instances > 0 }
	isPendingInit := func(c Container) bool { return c.Role != App && !c.Passed }
	return slices.ContainsFunc(s.Containers, isStartedApp) || !slices.ContainsFunc(s.Containers, isPendingInit)
}

// phase is Pending until every app container has run, then Running, then final (POD-1, POD-2).
func (s *State) phase() corev1.PodPhase {
	if s.Final != "" {
		return s.Final
	}
	for _, c := range s.Containers {
		if c.Role == App && !c.Instance.Announced && c.Exit == nil && c.Previous == nil {
			return corev1.PodPending
		}
	}
	return corev1.PodRunning
}

func (c *Container) status(notCreated string) corev1.ContainerStatus {
	status := corev1.ContainerStatus{
		Name: c.Name, Image: cmp.Or(c.Instance.Image, c.Image), ImageID: c.Instance.ImageID, ContainerID: c.Instance.ID,
		Ready: c.Ready, Started: new(c.Started), RestartCount: c.Attempt(),
	}
	last := c.Previous
	switch {
	case c.Alive() && c.Instance.Announced, c.ExitHidden:
		status.State.Running = &corev1.ContainerStateRunning{StartedAt: apiTime(c.Instance.StartedAt)}
	case c.Reason != "":
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: c.Reason, Message: c.Message}
		if c.Exit != nil {
			last = c.Exit
		}
	case c.Exit != nil && c.Stage != Exited, c.Exit != nil && c.Instance.Announced:
		status.State.Terminated = c.Exit.status()
	default:
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: notCreated}
	}
	status.LastTerminationState.Terminated = last.status()
	return status
}

func (e *Exit) status() *corev1.ContainerStateTerminated {
	if e == nil {
		return nil
	}
	return &corev1.ContainerStateTerminated{
		ContainerID: e.ID, ExitCode: e.Code, Reason: e.Reason, Message: e.Message,
		StartedAt: apiTime(e.StartedAt), FinishedAt: apiTime(e.FinishedAt),
	}
}

// apiTime drops what the API's format would, so that a stored status compares equal to its report.
func apiTime(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }
