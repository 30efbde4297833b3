package why

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
)

// overdue is how long past its grace period a pod may take to go.
const overdue = 10 * time.Second

// deletion is when the pod began to stop, and its grace period, which is 0 if it is not known.
func (p *pod) deletion() (at time.Time, grace time.Duration, ok bool) {
	if r, ok := (timeline.Pod{Records: p.records}).First(timeline.PodDeleted, time.Time{}); ok {
		return r.Time, r.Duration, true
	}
	if p.DeletionTimestamp != nil {
		grace = seconds(ptr.Deref(p.DeletionGracePeriodSeconds, 0))
		return p.DeletionTimestamp.Add(-grace), grace, true
	}
	for _, r := range p.records {
		if p.gone && r.Kind == timeline.ContainerStopping && r.Reason == timeline.StopDeleted {
			return r.Time, seconds(ptr.Deref(p.Spec.TerminationGracePeriodSeconds, 0)), true
		}
	}
	return at, 0, false
}

// shutdown is how one container's stop has gone. A zero time has not come, or is not known.
type shutdown struct {
	deleted, signalled, exited time.Time
	grace                      time.Duration
	hook                       time.Duration // taken so far, or foreseen
	hookRunning, killed        bool
	hookFailure                timeline.Record
	signal                     string
	estimated                  bool
}

func (c *container) shutdown(deleted time.Time, grace time.Duration, linted lintResult) shutdown {
	var run timeline.ContainerRun
	for _, r := range c.pod.records {
		if r.Container == c.Name && !r.Time.Before(deleted) {
			run.Add(r)
		}
	}
	now := c.pod.snapshot.now
	s := shutdown{deleted: deleted, grace: grace, signal: "the stop signal", estimated: !c.pod.recorded}
	s.hookFailure = run.HookFailed
	if !run.Exit.Time.IsZero() {
		s.exited, s.killed = run.Exit.Time, !run.Kill.Time.IsZero()
	} else if exit := c.status.State.Terminated; exit != nil {
		s.exited = exit.FinishedAt.Time
		s.killed = exit.ExitCode == exitKilled && exit.Reason != "OOMKilled" && s.exited.After(deleted)
	}
	if s.estimated { // TERM-2
		s.hook = seconds(linted.PreStop)
		if !s.hookFailure.Time.IsZero() {
			s.hook = s.hookFailure.Time.Sub(deleted)
		}
		unknown := !linted.PreStopExact && linted.PreStop == 0 && s.hookFailure.Time.IsZero()
		s.hookRunning = unknown || now.Sub(deleted) < s.hook
		if !s.hookRunning {
			s.signalled = deleted.Add(s.hook)
		}
		return s
	}
	first := cmp.Or(run.Signal, run.Kill)
	s.signalled, s.signal = first.Time, cmp.Or(first.Reason, s.signal)
	switch began, ended := run.HookStarted.Time, cmp.Or(run.HookEnded.Time, s.signalled); {
	case began.IsZero():
	case ended.IsZero():
		s.hook, s.hookRunning = max(seconds(linted.PreStop), now.Sub(began)), true
	default:
		s.hook = ended.Sub(began)
	}
	return s
}

func (c *container) whyStopping(deleted time.Time, grace time.Duration) (found []Finding) {
	linted := c.lintResult()
	s := c.shutdown(deleted, grace, linted)
	running := !c.pod.gone && c.status.State.Running != nil && s.exited.IsZero()
	overran := grace > 0 && s.hook > 0 && s.hook >= grace-time.Second/2
	if !s.hookFailure.Time.IsZero() && !overran {
		effect := ""
		if s.hook < cause.CoveredLag {
			effect = ", with too short a pause for traffic to move away"
		}
		f := c.finding(cause.PreStopFailed,
			fmt.Sprintf("The preStop hook of container %s failed, so the stop signal came after %s%s.",
				c.Name, span(s.hook), effect))
		hook := ptr.Deref(ptr.Deref(c.Lifecycle, corev1.Lifecycle{}).PreStop, corev1.LifecycleHandler{})
		if hook.Exec != nil || hook.HTTPGet != nil {
			f.note("The hook is %s.",
				checkOf(&corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: hook.Exec, HTTPGet: hook.HTTPGet}}))
		}
		f.quote(fromLast(s.hookFailure.Message, `exec: "`), "The node said, %s", c.pod.ago(s.hookFailure.Time))
		found = append(found, f)
	}
	hookTimedOut := overran && !s.hookFailure.Time.IsZero()
	var f Finding
	switch {
	case !running && !s.killed && !hookTimedOut:
		return append(found, c.stoppedWhileRouted(s)...)
	case overran:
		f = c.finding(cause.PreStopUsesGrace,
			fmt.Sprintf("The preStop hook of container %s takes the whole grace period of %s, "+
				"which leaves 2 s between the stop signal and SIGKILL.", c.Name, span(grace)))
	case running && s.hookRunning:
		f = c.finding(cause.PreStopRunning,
			c.title()+" is in its preStop hook, and gets the stop signal when that returns.")
		if s.estimated && s.hook == 0 {
			f.Cause = c.title() + " is still running. I cannot tell whether it is in its preStop hook, " +
				"or is outliving its stop signal."
			f.note("This cluster does not say when a hook returns.")
		}
	case running && s.signalled.IsZero(), running && s.estimated && c.init:
		f = c.finding(cause.SignalHeld, c.title()+" has not been signalled yet: its connections are draining.")
		if c.init {
			f.Cause = c.title() + " is a sidecar, and is stopped only after the containers that started later."
			f.Remedy = "Nothing: it stops when they have."
		}
	default:
		var ok bool
		f, ok = c.outlivesSignal(s, linted)
		if !ok {
			return found
		}
	}
	c.describeShutdown(&f, s)
	f.log = currentLog
	return append(found, f)
}

func (c *container) outlivesSignal(s shutdown, linted lintResult) (f Finding, ok bool) {
	outcome := "is still running"
	if s.killed {
		outcome = "was killed"
	}
	brief := time.Second
	if s.estimated {
		brief += time.Second
	}
	shell := linted.has(cause.ShellAsPID1)
	switch {
	case !shell && s.hook > 0 && 2*s.hook >= s.grace:
		return c.finding(cause.GraceTooShort,
			fmt.Sprintf("%s %s: its preStop hook took %s of a grace period of %s, "+
				"and left %s to shut down.", c.title(), outcome,
				span(s.hook), span(s.grace), span(s.grace-s.hook))), true
	case !s.killed && c.pod.snapshot.now.Sub(s.signalled) < brief:
		return f, false
	case shell:
		return c.finding(cause.ShellAsPID1,
			fmt.Sprintf("%s %s: its PID 1 is a shell, which does not pass %s on.", c.title(), outcome, s.signal)), true
	}
	statement := fmt.Sprintf("%s is still running after %s.", c.title(), s.signal)
	if s.killed {
		statement = fmt.Sprintf("%s did not exit on %s, and was killed when its grace period ended.",
			c.title(), s.signal)
	}
	return c.finding(cause.SignalIgnored, statement), true
}

func (c *container) describeShutdown(f *Finding, s shutdown) {
	f.note("The pod was deleted %s, with a grace period of %s.", c.pod.ago(s.deleted), span(s.grace))
	deadline := s.deleted.Add(s.grace)
	if !s.signalled.IsZero() {
		if last := s.signalled.Add(2 * time.Second); last.After(deadline) {
			deadline = last
		}
		if s.estimated {
			f.note("Going by its preStop hook, or the lack of one, the signal was sent after %s.",
				span(s.signalled.Sub(s.deleted)))
		} else {
			f.note("%s was sent after %s.", s.signal, span(s.signalled.Sub(s.deleted)))
		}
	}
	if s.killed {
		f.note("SIGKILL ended it after %s.", span(s.exited.Sub(s.deleted)))
	} else if s.exited.IsZero() && !c.pod.gone {
		f.note("SIGKILL is due in %s.", span(deadline.Sub(c.pod.snapshot.now).Round(time.Second)))
	}
}

// stoppedWhileRouted needs the node's records: no event says when a proxy stopped sending to a pod.
func (c *container) stoppedWhileRouted(s shutdown) []Finding {
	isHelper := len(c.Ports) == 0 && len(c.pod.Spec.Containers) > 1
	if s.estimated || s.exited.IsZero() || c.init || isHelper {
		return nil
	}
	for _, route := range (timeline.Pod{Records: c.pod.records}).Routes("") {
		if route.Contains(s.exited) && route.To.Sub(s.exited) > 100*time.Millisecond {
			f := c.finding(cause.StoppedWhileRouted,
				c.title()+" exited while a Service still sent it new connections, so those were refused.").
				withRemedy("Hold the stop signal back until the route is gone: lifecycle: {" +
					cause.AdvisedPreStop + "}.")
			f.note("The pod was deleted %s. It exited after %s, and its route went after %s.",
				c.pod.ago(s.deleted), span(s.exited.Sub(s.deleted)), span(route.To.Sub(s.deleted)))
			return []Finding{f}
		}
	}
	return nil
}
