package diagnose

import (
	"slices"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

// stoppedBySignal are the exit codes after SIGINT, SIGQUIT and SIGTERM, which a hook may send by itself.
var stoppedBySignal = []int32{130, 131, 143}

// exitedInHook reports whether the container ended while its preStop hook ran, before it was told to stop.
func (r *run) exitedInHook() bool {
	if !happened(r.HookStarted) || !happened(r.Exit) || r.Exit.Inferred || happened(r.Kill) {
		return false
	}
	// The node may see the hook die with its container, and send the signal, before it sees the exit.
	hookWasKilled := strings.Contains(r.HookFailed.Message, "exited with 137") &&
		r.Exit.Time.Sub(r.HookFailed.Time).Abs() < slack
	return !happened(r.Signal) || hookWasKilled
}

// crashedInHook leaves out a container that its hook may have stopped on purpose.
func (r *run) crashedInHook() bool {
	if !r.deleted() || !r.exitedInHook() {
		return false
	}
	hooks := r.spec().Lifecycle
	onlySleeps := hooks != nil && hooks.PreStop != nil && hooks.PreStop.Sleep != nil
	if onlySleeps && r.serves() {
		return true
	}
	return r.Exit.ExitCode != 0 && !slices.Contains(stoppedBySignal, r.Exit.ExitCode)
}

// examineCrashInHook gives the crash all that the pod lost from then on. It shows nothing of how the pod drains.
func (e *examination) examineCrashInHook(r *run) {
	lasted := r.Exit.Time.Sub(r.Stopping.Time)
	cause := e.add(r.instance(Crashed, "exited by itself with code %d (%s), %s into its preStop hook and before "+
		"any stop signal", r.Exit.ExitCode, r.Exit.Reason, timeline.Brief(lasted)).regardless())
	cause.remedy = "The container's log says why it exited. If the preStop hook calls the application, look at " +
		"what that call does. It must keep running until the stop signal."
	cause.badStop = r.serves() || e.Service == ""
	if !r.serves() || e.Service == "" {
		return
	}
	e.survivedFor(lasted)
	from := earliest(r.Exit.Time, r.stoppedListeningAt()).Add(-slack)
	e.explain(byRestart, cause, func(l *loss) bool {
		return l.is(refused|broken|cutShort|timedOut) && !l.Ended.Before(from)
	})
}
