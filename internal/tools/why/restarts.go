package why

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

const (
	exitKilled     = 137
	exitTerminated = 143
	// An exit counts as past after this long, which is when a node resets a container's back-off.
	settled = 10 * time.Minute
)

// ending is how an instance of a container ended, or is being ended.
type ending struct {
	life timeline.Interval // To is zero while it is being stopped
	exit corev1.ContainerStateTerminated
	// stop says why the node stopped it. Its Reason is empty if it ended by itself.
	stop    timeline.Record
	guessed bool
	log     logChoice
}

func (c *container) lastEnding() (e ending, ok bool) {
	if started := c.startedAt(); !started.IsZero() && !c.pod.gone {
		// An event of the same second is about the instance before.
		if stop, ok := c.last(since(started.Add(time.Millisecond)), "", timeline.ContainerStopping); ok &&
			stop.Reason != timeline.StopDeleted {
			return ending{life: since(started), stop: stop, log: currentLog}, true
		}
	}
	exit, log := c.status.State.Terminated, currentLog
	if exit == nil {
		exit, log = c.status.LastTerminationState.Terminated, previousLog
	}
	if exit == nil || c.pod.gone {
		return c.recordedEnding()
	}
	e = ending{life: timeline.Interval{From: exit.StartedAt.Time, To: exit.FinishedAt.Time}, exit: *exit, log: log}
	if c.pod.recorded {
		if recorded, ok := c.recordedEnding(); ok && !recorded.life.To.Before(e.life.To) &&
			recorded.exit.ExitCode == exit.ExitCode {
			e.life, e.stop = recorded.life, recorded.stop
			return e, true
		}
	}
	obeyed := exit.ExitCode == 0 || exit.ExitCode == exitKilled || exit.ExitCode == exitTerminated
	e.stop, ok = c.last(timeline.Interval{From: e.life.From.Add(time.Millisecond), To: e.life.To.Add(time.Second)},
		"", timeline.ContainerStopping)
	if !ok && obeyed {
		// A kubelet drops events when a pod has many, so the last one may be about an earlier instance.
		e.stop, e.guessed = c.last(ever, "", timeline.ContainerStopping)
	}
	if e.stop.Reason == timeline.StopDeleted {
		e.stop, e.guessed = timeline.Record{}, false
	}
	return e, true
}

// recordedEnding is the last exit that no deletion caused.
func (c *container) recordedEnding() (e ending, ok bool) {
	deleted, _ := timeline.Pod{Records: c.pod.records}.First(timeline.PodDeleted, time.Time{})
	exit, ok := c.last(timeline.Interval{To: deleted.Time}, "", timeline.ContainerExited)
	e.life.To, e.exit = exit.Time, corev1.ContainerStateTerminated{ExitCode: exit.ExitCode, Reason: exit.Reason}
	for _, r := range c.during(ever, "", timeline.ContainerStarted, timeline.ContainerStopping) {
		if r.Attempt == exit.Attempt && r.Kind == timeline.ContainerStarted {
			e.life.From = r.Time
		} else if r.Attempt == exit.Attempt {
			e.stop = r
		}
	}
	return e, ok
}

func (c *container) whyEnded() (f Finding, ok bool) {
	e, ok := c.lastEnding()
	finished := c.status.State.Terminated != nil && c.status.State.Terminated.ExitCode == 0
	restartsAlways := c.pod.Spec.RestartPolicy == corev1.RestartPolicyAlways && !c.oneShot()
	switch reason := e.stop.Reason; {
	case !ok || e.exit.Reason == "ContainerStatusUnknown":
		return f, false
	case e.exit.Reason == "OOMKilled":
		f = c.oomKill()
	case reason == timeline.StopLiveness || reason == timeline.StopStartup:
		f, finished = c.probeKill(e), false
	case reason == timeline.StopPostStart,
		c.status.State.Waiting != nil && c.status.State.Waiting.Reason == "PostStartHookError":
		f = c.postStartFailure()
	case reason != "", e.exit.ExitCode == 0 && !restartsAlways, c.init && c.pod.Status.Phase == corev1.PodSucceeded:
		return f, false
	case e.exit.ExitCode == 0:
		f = c.finding(cause.ExitsWhenDone, c.title()+" exits with code 0, and restartPolicy Always starts it again.")
		c.noteExpiredEvents(&f)
	case e.exit.Reason == "Unknown":
		f = c.finding(cause.CannotTell, c.title()+" ended while its runtime was not watching, as when a node "+
			"restarts. I cannot tell how.").withRemedy("See whether the node or its runtime restarted at that time.")
	case e.exit.ExitCode == exitKilled || e.exit.ExitCode == exitTerminated:
		f = c.finding(cause.Killed,
			fmt.Sprintf("%s ended with the exit code of %s, and neither a probe nor its memory limit is on record "+
				"as the cause.", c.title(), signalNames[e.exit.ExitCode]))
		c.noteExpiredEvents(&f)
	default:
		f = c.finding(cause.Crash, fmt.Sprintf("%s crashed with exit code %d%s.",
			c.title(), e.exit.ExitCode, inBrackets(signalNames[e.exit.ExitCode]+exitMeanings[e.exit.ExitCode]))).
			withRemedy(fmt.Sprintf("The fault is in the program or its configuration. `%s` shows all that it wrote.",
				c.logCommand(e.log)))
		c.noteExpiredEvents(&f)
	}
	if e.exit.Message != "" {
		f.quote(e.exit.Message, "Its termination message")
	}
	c.describeEnding(&f, e)
	c.noteFailureHeldBack(&f)
	f.log = e.log
	completed := finished && !restartsAlways
	recovered := c.status.State.Running != nil && !e.life.To.IsZero() && c.pod.snapshot.now.Sub(e.life.To) > settled
	f.Past = f.Past || completed || recovered
	return f, true
}

var (
	signalNames = map[int32]string{
		130:            "SIGINT",
		132:            "SIGILL",
		134:            "SIGABRT",
		135:            "SIGBUS",
		136:            "SIGFPE",
		exitKilled:     "SIGKILL",
		139:            "SIGSEGV",
		exitTerminated: "SIGTERM",
	}
	exitMeanings = map[int32]string{
		126: "a shell's code for a file that it cannot execute",
		127: "a shell's code for a command that it cannot find",
	}
)

// noteFailureHeldBack explains why a pod that will not restart a failed container has not failed.
func (c *container) noteFailureHeldBack(f *Finding) {
	if c.init || c.status.State.Terminated == nil || c.pod.Spec.RestartPolicy != corev1.RestartPolicyNever {
		return
	}
	for _, other := range c.pod.containers() {
		if !other.init && other.status.State.Running != nil {
			f.note("%s runs on, and until it exits the pod does not fail, so a Job does not try again. "+
				"A helper belongs in initContainers, with restartPolicy: Always.", other.title())
			return
		}
	}
}

// noteExpiredEvents warns that, without the pod's events, a kill by a probe cannot be ruled out.
func (c *container) noteExpiredEvents(f *Finding) {
	_, known := c.last(ever, "", timeline.ContainerStarted)
	if known || cmp.Or(c.LivenessProbe, c.StartupProbe) == nil {
		return
	}
	missing := "The pod's events have expired"
	if c.pod.snapshot.forbidden["Event"] {
		missing = "You may not read the pod's events"
	}
	f.note("%s. A restart by its liveness or startup probe would look the same.", missing)
}

func (c *container) logCommand(which logChoice) string {
	command := fmt.Sprintf("kubectl logs -n %s %s -c %s", c.pod.Namespace, c.pod.Name, c.Name)
	if which == previousLog {
		command += " --previous"
	}
	return command
}

func (c *container) oomKill() Finding {
	f := c.finding(cause.OOMKill, c.title()+" was killed because its node ran out of memory.").
		withRemedy("Set a memory request that covers what it uses, so that the node keeps that much free.")
	if limit, ok := c.Resources.Limits[corev1.ResourceMemory]; ok {
		f.Cause = fmt.Sprintf("%s was killed for using more memory than its limit of %s.", c.title(), &limit)
		f.Remedy = cause.OOMKill.Remedy
	} else if len(c.pod.Spec.Containers) == 0 {
		f.Cause = c.title() + " was killed for want of memory."
		f.Remedy = "Raise its memory limit, or make the program use less."
	}
	return f
}

func (c *container) postStartFailure() Finding {
	f := c.finding(cause.PostStartFailed, c.title()+" is stopped at each start, because its postStart hook fails.")
	failure, _ := c.last(ever, "postStart", timeline.HookFailed)
	if waiting := c.status.State.Waiting; waiting != nil && waiting.Reason == "PostStartHookError" {
		failure.Message = waiting.Message
	}
	if failure.Message != "" {
		f.quote(failure.Message, "The node says")
	}
	return f
}

func (c *container) describeEnding(f *Finding, e ending) {
	switch {
	case e.life.To.IsZero():
		f.note("The node began to stop it %s, and it has not exited yet.", c.pod.ago(e.stop.Time))
	case e.life.From.Unix() <= 0:
		f.note("It ended %s with exit code %d.", c.pod.ago(e.life.To), e.exit.ExitCode)
	default:
		f.note("It ran for %s, and ended %s with exit code %d.",
			span(e.life.To.Sub(e.life.From)), c.pod.ago(e.life.To), e.exit.ExitCode)
	}
	if e.guessed {
		f.note("That cause is inferred: the node reported it for an earlier instance, %s.", c.pod.ago(e.stop.Time))
	}
	switch phase, restarts := c.pod.Status.Phase, text.Count(c.status.RestartCount, "restart"); {
	case c.pod.gone:
	case phase == corev1.PodFailed || phase == corev1.PodSucceeded:
		f.note("The pod is over (%s, restartPolicy %s), after %s.", phase, c.pod.Spec.RestartPolicy, restarts)
	case ptr.Deref(c.status.State.Waiting, corev1.ContainerStateWaiting{}).Reason == "CrashLoopBackOff":
		f.note("After %s, the node waits before the next (CrashLoopBackOff).", restarts)
	case c.status.RestartCount > 0:
		f.note("It has had %s.", restarts)
	}
}
