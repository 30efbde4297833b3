package timeline

import (
	"fmt"
	"strings"
	"time"
)

// Describe says in a few words what happened. The text may quote a pod, so it must be escaped for where it is shown.
func (r Record) Describe() string {
	text := r.what()
	if r.Container != "" {
		text = r.Container + ": " + text
	}
	if message := strings.TrimSpace(r.Message); message != "" {
		const limit = 200
		if runes := []rune(message); len(runes) > limit {
			message = string(runes[:limit]) + "…"
		}
		text += ": " + message
	}
	return text
}

func (r Record) what() string {
	switch r.Kind {
	case PodCreated:
		return "created"
	case PodDeleted:
		return "deleted, with a grace period of " + Brief(r.Duration)
	case PodFinished:
		return "finished"
	case PodReady:
		return "ready"
	case PodUnready:
		return "not ready"
	case ContainerWaiting:
		return "waiting (" + r.Reason + ")"
	case ContainerStarted:
		if r.Attempt > 0 {
			return fmt.Sprintf("restarted (%d)", r.Attempt)
		}
		return "started"
	case ContainerStopping:
		return "stopping (" + r.Reason + ")"
	case SignalSent:
		return r.Reason + " sent"
	case ContainerExited:
		return fmt.Sprintf("exited with code %d", r.ExitCode)
	case ChildNotSignalled:
		return "a child of PID 1 was killed without having got the stop signal"
	case ChildKilled:
		return "a child of PID 1 was still running, and was killed"
	case ProbePassed, ProbeFailed, ProbeErrored:
		return r.Reason + " probe " + strings.TrimPrefix(string(r.Kind), "probe-")
	case HookStarted, HookFinished, HookFailed:
		return r.Reason + " hook " + strings.TrimPrefix(string(r.Kind), "hook-")
	case RouteAdded:
		if r.Via != "" {
			return "gets new traffic from " + r.Via
		}
		return "gets new connections from Service " + r.Reason
	case RouteRemoved:
		if r.Via != "" {
			return "gets no more new traffic from " + r.Via
		}
		return "gets no more connections from Service " + r.Reason
	case Drained:
		return "drained in " + Brief(r.Duration)
	case AnswerDelayed:
		return "its answers are held back"
	case FaultSet:
		return r.Reason + " began"
	case FaultCleared:
		return strings.TrimSpace(r.Reason + " ended")
	default:
		return string(r.Kind)
	}
}

// Brief writes a duration as a person would: "3 ms", "2.0 s", "45 s".
func Brief(d time.Duration) string {
	switch {
	case d < time.Millisecond && d > 0:
		return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
	case d < time.Second:
		return fmt.Sprintf("%d ms", max(d, 0).Milliseconds())
	case d < 10*time.Second:
		return fmt.Sprintf("%.1f s", d.Seconds())
	default:
		return fmt.Sprintf("%.0f s", d.Seconds())
	}
}
