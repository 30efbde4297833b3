package why

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
	"github.com/evenkeel-project/evenkeel/internal/tools/lint"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

// cannotTell states what is amiss with a pod, and lists all that its status shows.
func (p *pod) cannotTell(amiss string) Finding {
	f := p.finding(cause.CannotTell, amiss+" I cannot tell why.")
	for _, c := range p.containers() {
		switch state := c.status.State; {
		case state.Running != nil:
			f.note("%s has been running since %s.", c.title(), p.ago(state.Running.StartedAt.Time))
		case state.Terminated != nil:
			f.note("%s ended with exit code %d%s.",
				c.title(), state.Terminated.ExitCode, inBrackets(state.Terminated.Reason))
		case state.Waiting != nil:
			f.quote(state.Waiting.Message, "%s is waiting%s", c.title(), inBrackets(state.Waiting.Reason))
		default:
			f.note("%s has no status.", c.title())
		}
	}
	if ready := kube.PodCondition(p.Pod, corev1.PodReady); ready.Reason != "" {
		f.note("Its Ready condition is %s%s.", ready.Status, inBrackets(ready.Reason))
	}
	if event := p.snapshot.lastWarning(p.UID); event != nil {
		f.quote(event.Message, "Its last warning%s", inBrackets(event.Reason))
	}
	return f
}

func (s *snapshot) lastWarning(about types.UID) *corev1.Event {
	var reasons []string
	for _, event := range s.events[about] {
		if event.Type == corev1.EventTypeWarning {
			reasons = append(reasons, event.Reason)
		}
	}
	return s.lastEvent(about, reasons...)
}

// whyNotReady explains a scheduled pod that is not ready, although none of its containers has failed.
func (p *pod) whyNotReady() Finding {
	var finished, running []*container
	creating := false
	for _, c := range p.containers() {
		switch state := c.status.State; {
		case state.Waiting != nil:
			if !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, state.Waiting.Reason) {
				return p.cannotTell(c.title() + " does not start.")
			}
			creating = true
		case state.Running == nil && state.Terminated == nil:
			creating = true
		case c.init:
		case state.Running != nil:
			running = append(running, c)
		case state.Terminated.ExitCode == 0:
			finished = append(finished, c)
		}
	}
	switch {
	case creating:
		return p.whyCreating()
	case len(finished) > 0 && len(running) > 0:
		return p.whyHeldOpen(finished[0], running)
	}
	return p.cannotTell("The pod is not ready.")
}

func (p *pod) whyHeldOpen(finished *container, running []*container) Finding {
	c := running[0]
	f := c.finding(cause.CannotTell, fmt.Sprintf("%s has finished, and the pod completes only when container %s "+
		"exits too. I cannot tell whether that still has work to do.", finished.title(), c.Name)).
		withRemedy("If it does, wait. If it is a helper that never exits, move it to initContainers, " +
			"with restartPolicy: Always, which makes it a native sidecar.")
	if i := slices.IndexFunc(running, func(c *container) bool { return lint.NeverEnds(c.Container) }); i >= 0 {
		c = running[i]
		f = c.finding(cause.JobHeldOpen, fmt.Sprintf("%s has finished, but container %s runs on, "+
			"so the pod never completes.", finished.title(), c.Name))
		f.note("Going by its command or image, %s runs until it is stopped.", c.Name)
	}
	f.note("%s exited with code 0, %s.", finished.title(), p.ago(finished.status.State.Terminated.FinishedAt.Time))
	f.log = currentLog
	return f
}

// unexplainedShortfall keeps a workload that lacks pods from being called healthy.
func (s *snapshot) unexplainedShortfall(workload kube.Object, pods []*pod) []Finding {
	replicas, hasScale := graph.Replicas(workload)
	wanted := int(ptr.Deref(replicas, 1))
	hiddenOwners := targetOf(workload).Kind == "Deployment" && s.forbidden["ReplicaSet"]
	unfinished := slices.DeleteFunc(slices.Clone(pods), func(p *pod) bool { return kube.IsFinished(p.Pod) })
	have := len(unfinished)
	if hiddenOwners {
		have = int(workload.(*appsv1.Deployment).Status.ReadyReplicas)
	}
	if !hasScale || have >= wanted {
		return nil
	}
	f := newFinding(cause.CannotTell,
		fmt.Sprintf("It has %d of its %s. I cannot tell why the rest are missing.", have, text.Count(wanted, "pod"))).
		withRemedy("If it has only just changed, ask again. Otherwise see `kubectl describe " +
			targetOf(workload).String() + "`.")
	if event := s.lastWarning(workload.GetUID()); event != nil {
		f.note("Its last warning: %s", event.Message)
	}
	return []Finding{f}
}
