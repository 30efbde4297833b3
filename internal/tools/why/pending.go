package why

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
)

var schedulingRemedies = []struct{ words, remedy string }{
	{"Insufficient", "Lower the pod's resource requests, or make room on a node."},
	{"were unschedulable", "Uncordon a node (`kubectl uncordon NODE`), or add one."},
	{"ersistent", "Create the volume claim, or find out why it is not bound (`kubectl describe pvc`)."},
	{"free ports", "Drop hostPort, or run no more replicas than there are nodes."},
	{"anti-affinity", "Make the anti-affinity preferred instead of required, or add a node."},
	{"topology spread", "Set whenUnsatisfiable: ScheduleAnyway, or add a node where the pods are fewest."},
	{"affinity", "Correct the pod's nodeSelector or affinity, or label a node to match."},
	{"taint", "Add a toleration to the pod, or remove the taint."},
}

func (p *pod) whyUnscheduled() Finding {
	f := p.finding(cause.Unschedulable, "No node can take the pod.")
	scheduled := kube.PodCondition(p.Pod, corev1.PodScheduled)
	switch {
	case len(p.Spec.SchedulingGates) > 0:
		f.Cause = "The scheduling gate " + p.Spec.SchedulingGates[0].Name + " holds the pod back."
		f.Remedy = "Look at the controller that is to remove the gate."
	case scheduled.Status == "":
		f.Cause = "No scheduler has looked at the pod yet."
		f.Remedy = fmt.Sprintf("If this lasts, check that the scheduler %q is running.", p.Spec.SchedulerName)
	default:
		reasons, _, _ := strings.Cut(scheduled.Message, " preemption:")
		f.note("The scheduler says: %s", reasons)
		for _, known := range schedulingRemedies {
			if strings.Contains(reasons, known.words) {
				f.Remedy = known.remedy
				break
			}
		}
	}
	f.note("It was created %s.", p.ago(p.CreationTimestamp.Time))
	return f
}

const longestSetUp = 10 * time.Minute

// whyCreating explains a scheduled pod in which nothing has failed and nothing runs.
func (p *pod) whyCreating() Finding {
	for _, c := range p.containers() {
		if c.Lifecycle == nil || c.Lifecycle.PostStart == nil || c.status.State.Running != nil ||
			c.status.State.Terminated != nil {
			continue
		}
		started, ok := c.last(ever, "", timeline.ContainerStarted)
		_, ended := c.last(since(started.Time), "postStart", timeline.HookFinished, timeline.HookFailed)
		if ok && !ended {
			f := c.finding(cause.PostStartRunning, c.title()+" has started, and its postStart hook has not returned.")
			f.note("The hook began %s.", p.ago(started.Time))
			return f
		}
	}
	f := p.finding(cause.Creating, "The node is setting the pod up.")
	event := p.snapshot.lastEvent(p.UID, "FailedMount",
		"FailedAttachVolume", "FailedCreatePodSandBox", "Pulling", "Pulled")
	if event == nil && p.snapshot.now.Sub(p.CreationTimestamp.Time) > longestSetUp {
		f = p.cannotTell("The pod is still not set up, and no event says what its node is doing.")
	}
	if event != nil {
		f.note("The node says: %s", event.Message)
		switch event.Reason {
		case "FailedMount", "FailedAttachVolume":
			f.ID = cause.VolumeNotMounted.Why
			f.Cause = "A volume cannot be mounted, so no container starts."
			f.Remedy = cause.VolumeNotMounted.Remedy
			if strings.Contains(event.Message, "Multi-Attach") {
				f.Cause = "A volume is attached to another node, so no container starts."
				f.Remedy = cause.VolumeBlocksRollout.Remedy
			}
		case "FailedCreatePodSandBox":
			f.ID = cause.CannotStart.Why
			f.Cause = "The node cannot set up the pod's sandbox."
			f.Remedy = "Repair the node's runtime or network, as its message says."
		}
	}
	f.note("It was created %s.", p.ago(p.CreationTimestamp.Time))
	return f
}

// whyNotStarted explains a container whose process could not be made.
func (c *container) whyNotStarted() (f Finding, ok bool) {
	var reason, message string
	if waiting := c.status.State.Waiting; waiting != nil {
		reason, message = waiting.Reason, waiting.Message
	}
	exit := cmp.Or(c.status.State.Terminated, c.status.LastTerminationState.Terminated)
	if exit != nil && exit.Reason == "StartError" && c.status.State.Running == nil {
		reason, message = exit.Reason, exit.Message
	}
	switch reason {
	case "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull",
		"InvalidImageName", "ImageInspectError", "RegistryUnavailable":
		f = c.finding(cause.ImageUnavailable,
			fmt.Sprintf("%s cannot start, because the node cannot get the image %s.", c.title(), c.Image))
		if reason == "ErrImageNeverPull" {
			f.Remedy = "Load the image on the node, or change imagePullPolicy from Never."
		}
		for _, event := range c.pod.snapshot.events[c.pod.UID] { // a back-off's message may not say what went wrong
			if strings.HasPrefix(event.Message, fmt.Sprintf("Failed to pull image %q", c.Image)) {
				message = event.Message
			}
		}
		f.note("The node says: %s", message)
	case "CreateContainerConfigError":
		f = c.finding(cause.ConfigMissing, c.title()+" cannot start, because its configuration is incomplete.")
		if !strings.Contains(message, "not found") && !strings.Contains(message, "find key") { // as for runAsNonRoot
			f = c.finding(cause.CannotStart, c.title()+" cannot start, because the node refuses its settings.").
				withRemedy("Correct the setting that the message names.")
		}
		f.note("The node says: %s", message)
	case "StartError", "RunContainerError", "CreateContainerError":
		f = c.finding(cause.CannotStart, c.title()+" cannot start: the runtime could not run its command.")
		if SummarizeProbe(message) == noProgram {
			f.Cause = c.title() + " cannot start, because its program is missing or not executable."
			f.Remedy = "Correct the container's command, or add the program to the image."
		}
		f.quote(fromLast(message, `exec: "`), "The runtime says") // the command may have a Secret expanded in it
	default:
		return f, false
	}
	return f, true
}

// fromLast drops the layers of wrapping that come before the words that matter.
func fromLast(message, words string) string {
	return message[max(0, strings.LastIndex(message, words)):]
}
