package lifecycle

import (
	"cmp"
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
		if isPassedInit := c.Role != App && c.Passed; c.Stage == Finished && !isPassedInit {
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

// survivesSandbox reports whether the pod may carry on in a new sandbox. Under
// restartPolicy Never it may not once any container has begun, as in Kubernetes.
func (s *State) survivesSandbox(pod *corev1.Pod) bool {
	hasBegun := func(c Container) bool { return c.Instances > 0 }
	return pod.Spec.RestartPolicy != corev1.RestartPolicyNever || !slices.ContainsFunc(s.Containers, hasBegun)
}

// Run is an instance of which the node has a record, apart from the pod's status.
type Run struct {
	Attempt  int32
	Instance Instance
	// Exit is nil if nobody saw the instance end.
	Exit *Exit
}

// FromStatus returns the state of a pod that has no processes, keeping what its status tells of
// earlier runs. Whatever was running counts as killed, and the restart policy decides what follows.
// recorded holds, by container name, runs that the status may not show. For a new pod it is New.
func FromStatus(pod *corev1.Pod, now time.Time, recorded map[string]Run) *State {
	s := New(pod, now)
	if pod.Status.StartTime != nil {
		s.StartTime = pod.Status.StartTime.Time
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if i := Index(pod, status.Name); i >= 0 {
			s.Containers[i].recall(status, now)
		}
	}
	for i := range s.Containers {
		c := &s.Containers[i]
		if run, ok := recorded[c.Name]; ok {
			c.catchUp(run, now)
		}
		if c.Exit != nil && !restarts(policy(pod, c.Role), c.Exit) {
			c.finish()
		}
	}
	if phase := pod.Status.Phase; phase == corev1.PodSucceeded || phase == corev1.PodFailed {
		s.Final, s.Sandbox.IP = phase, pod.Status.PodIP
		s.Termination = &Termination{Cause: timeline.StopFinished, Over: true}
	} else if s.survivesSandbox(pod) {
		s.suspend()
	}
	return s
}

// recall reads the container's latest instance from its status.
func (c *Container) recall(status corev1.ContainerStatus, now time.Time) {
	c.Exit = exitFromStatus(status.LastTerminationState.Terminated)
	switch {
	case status.State.Terminated != nil:
		c.Previous, c.Exit = c.Exit, exitFromStatus(status.State.Terminated)
	case status.State.Running != nil:
		c.Previous, c.Exit = c.Exit, lostExit(status.ContainerID, status.State.Running.StartedAt.Time, now)
	case status.ContainerID != "" && c.Exit == nil:
		// A container shows as waiting while its postStart hook runs.
		c.Exit = lostExit(status.ContainerID, time.Time{}, now)
	}
	if c.Exit != nil {
		c.Instances = status.RestartCount + 1
		c.Instance = Instance{ID: status.ContainerID, Image: status.Image, ImageID: status.ImageID}
	}
}

// catchUp adds what the record of a run knows and the status did not.
func (c *Container) catchUp(run Run, now time.Time) {
	switch {
	case run.Attempt >= c.Instances: // the status never showed this run
		c.Instances, c.Instance = run.Attempt+1, run.Instance
		c.Previous, c.Exit = c.Exit, cmp.Or(run.Exit, lostExit(run.Instance.ID, time.Time{}, now))
	case run.Attempt < c.Attempt(), run.Exit == nil:
	case c.Exit.ID != c.Instance.ID: // it showed the run in its postStart hook, after an earlier one's exit
		c.Previous, c.Exit = c.Exit, run.Exit
	case c.Exit.Reason == StatusUnknown:
		run.Exit.StartedAt = c.Exit.StartedAt
		c.Exit = run.Exit
	}
}

// lostExit stands in for an exit that nobody saw.
func lostExit(id string, startedAt, now time.Time) *Exit {
	return &Exit{
		ID: id, Code: 137, Reason: StatusUnknown, Message: "The container was running when its node stopped",
		StartedAt: startedAt, FinishedAt: now,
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
