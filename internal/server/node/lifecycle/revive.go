package lifecycle

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

// suspend leaves every container that has work to do waiting for a new sandbox.
// Init containers run again there, since what they prepared may be gone (INIT-1).
func (s *State) suspend() {
	s.Sandbox = Sandbox{}
	for i := range s.Containers {
		c := &s.Containers[i]
		if c.Stage == Finished && (c.Role == App || !c.Passed) {
			continue
		}
		*c = Container{
			Name: c.Name, Role: c.Role, Stage: Waiting, Image: c.Image, Resources: c.Resources,
			Instances: c.Instances, Instance: c.Instance, Exit: c.Exit, Previous: c.Previous,
		}
		if c.Exit != nil {
			c.Reason = ContainerCreating
			if s.Containers[0].Role != App {
				c.Reason = PodInitializing
			}
		}
	}
}

// Suspended reports whether a Shutdown has stopped the pod without ending it.
func (s *State) Suspended() bool { return s.Stopped() && s.Final == "" }

// Revive lets a suspended pod run again.
func (s *State) Revive() {
	if s.Suspended() {
		s.Termination = nil
	}
}

// Loss says how a pod came to have a status and no processes.
type Loss int

const (
	// ClusterRestarted runs again whatever was running, under any restart policy.
	ClusterRestarted Loss = iota
	// NodeFailed counts whatever was running as killed, and leaves it to the restart policy.
	NodeFailed
)

// FromStatus returns the state of a pod that has no processes, keeping what
// its status tells of earlier runs. For a new pod it is New.
func FromStatus(pod *corev1.Pod, now time.Time, loss Loss) *State {
	s := New(pod, now)
	if pod.Status.StartTime != nil {
		s.StartTime = pod.Status.StartTime.Time
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if i := Index(pod, status.Name); i >= 0 {
			s.Containers[i].recall(status, policy(pod, s.Containers[i].Role), now, loss)
		}
	}
	if phase := pod.Status.Phase; phase == corev1.PodSucceeded || phase == corev1.PodFailed {
		s.Final, s.Sandbox.IP = phase, pod.Status.PodIP
		s.Termination = &Termination{Cause: timeline.StopFinished, Over: true}
		return s
	}
	s.suspend()
	return s
}

func (c *Container) recall(status corev1.ContainerStatus, policy corev1.RestartPolicy, now time.Time, loss Loss) {
	c.Exit = exitFromStatus(status.LastTerminationState.Terminated)
	switch {
	case status.State.Terminated != nil:
		c.Previous, c.Exit = c.Exit, exitFromStatus(status.State.Terminated)
	case status.State.Running != nil:
		c.Previous, c.Exit = c.Exit, &Exit{
			ID:        status.ContainerID,
			Code:      137,
			Reason:    StatusUnknown,
			Message:   "The container was running when its node stopped",
			StartedAt: status.State.Running.StartedAt.Time, FinishedAt: now,
		}
	}
	if c.Exit == nil {
		return
	}
	c.Instances = status.RestartCount + 1
	c.Instance = Instance{ID: status.ContainerID, Image: status.Image, ImageID: status.ImageID}
	ended := status.State.Terminated != nil || status.State.Running != nil && loss == NodeFailed
	if ended && !restarts(policy, c.Exit) {
		c.finish()
		c.Passed = c.Passed || c.Role == App
	}
}

func exitFromStatus(t *corev1.ContainerStateTerminated) *Exit {
	if t == nil {
		return nil
	}
	return &Exit{
		ID: t.ContainerID, Code: t.ExitCode, Reason: t.Reason, Message: t.Message,
		StartedAt: t.StartedAt.Time, FinishedAt: t.FinishedAt.Time,
	}
}
