//go:build linux

package drill_test

import (
	"fmt"
	"slices"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
)

// aspect is a part of a workload that a fault changes or relies on. Two faults that share one are never
// combined, because one could hide the other, or a loss could belong to either.
type aspect int

const (
	starting aspect = iota // how a pod starts and gets ready
	delaying               // the wait between a pod's deletion and its shutdown
	stopping               // what the server does with the signal
	refusing               // the reason why a new connection reaches no server
	counting               // how many pods stay in service
	sharing                // the pod's other container
	probing                // the liveness and startup probes
)

// fault is a defect that is sure to fail the drill of any workload that it fits.
type fault struct {
	name    string
	aspects []aspect
	fits    func(*workload) bool
	inject  func(*workload)

	// Drill must name one of causes. It may also name those in besides, which follow from the fault.
	causes, besides ids
	// The true causes of losses that the server did not see coming: a request that no server got on a new
	// connection, one that no server got on a kept connection, and one that a server began and never finished.
	refused, dropped, cut diagnose.ID
}

func (w *workload) admits(f *fault) bool {
	for _, other := range w.faults {
		if slices.ContainsFunc(f.aspects, func(a aspect) bool { return slices.Contains(other.aspects, a) }) {
			return false
		}
	}
	return f.fits(w)
}

func servesWhileReplaced(w *workload) bool { return w.serves() && w.replacesPods() }
func isReleased(w *workload) bool          { return w.serves() && w.Scenario == release }
func isRolledOutByStrategy(w *workload) bool {
	return w.serves() && w.rollsOut() && w.Kind == "Deployment"
}

func (w *workload) setPreStop(handler string) {
	w.PreStop = handler
	w.flag("term-delay", "0s")
}

// killAfter makes the grace period end some seconds after a preStop sleep.
func (w *workload) killAfter(seconds int) {
	w.setPreStop("sleep: {seconds: 2}")
	w.Grace = 2 + seconds
	if w.Sidecar == "lingering" {
		w.Sidecar = "native" // or it would be killed too
	}
}

var faults = []*fault{
	{
		name: "no readiness probe", aspects: []aspect{starting, refusing}, fits: servesWhileReplaced,
		causes: ids{diagnose.NotReadyWhenRouted}, refused: diagnose.NotReadyWhenRouted,
		inject: func(w *workload) {
			w.Readiness = ""
			w.flag("start-delay", w.milliseconds(2500, 3500))
		},
	},
	{
		name: "ready before it is warm", aspects: []aspect{starting}, fits: servesWhileReplaced,
		causes: ids{diagnose.NotReadyWhenRouted},
		inject: func(w *workload) {
			w.Readiness = oneOf(w, "tcpSocket: {port: http}", "httpGet: {path: /healthz, port: http}")
			w.flag("warm-up", w.milliseconds(2500, 3500))
		},
	},
	{
		name: "no preStop hook", aspects: []aspect{delaying, refusing}, fits: servesWhileReplaced,
		causes: ids{diagnose.StoppedWhileRouted}, refused: diagnose.StoppedWhileRouted,
		inject: func(w *workload) { w.setPreStop("") },
	},
	{
		name: "a preStop sleep shorter than the lag", aspects: []aspect{delaying, refusing}, fits: servesWhileReplaced,
		causes: ids{diagnose.StoppedWhileRouted}, refused: diagnose.StoppedWhileRouted,
		inject: func(w *workload) {
			w.setPreStop("sleep: {seconds: 1}")
			w.lag = w.milliseconds(1800, 2200)
		},
	},
	{
		name: "a preStop hook that fails", aspects: []aspect{delaying, refusing}, fits: servesWhileReplaced,
		causes: ids{diagnose.PreStopFailed}, besides: ids{diagnose.StoppedWhileRouted},
		refused: diagnose.StoppedWhileRouted,
		inject: func(w *workload) {
			w.setPreStop(oneOf(w, "exec: {command: [/missing]}", `exec: {command: [sh, -c, "exit 1"]}`))
		},
	},
	{
		name: "exits at once", aspects: []aspect{stopping},
		// Plain TCP has no way to say goodbye, so closing an idle connection is no fault there.
		fits:   func(w *workload) bool { return w.pinned() && w.replacesPods() && w.Protocol != "tcp" },
		causes: ids{diagnose.CutInFlight, diagnose.KeepAliveClosed},
		cut:    diagnose.CutInFlight, dropped: diagnose.KeepAliveClosed,
		inject: func(w *workload) {
			w.flag("on-term", "exit")
			w.flag("request-time", w.milliseconds(200, 500))
		},
	},
	{
		name: "hangs up on kept connections", aspects: []aspect{stopping, sharing},
		fits:   func(w *workload) bool { return w.pinned() && w.replacesPods() },
		causes: ids{diagnose.KeepAliveClosed}, dropped: diagnose.KeepAliveClosed,
		inject: func(w *workload) { w.flag("on-term", "drop-keepalives") },
	},
	{
		name: "ignores the signal", aspects: []aspect{stopping, delaying}, fits: (*workload).rollsOut,
		causes: ids{diagnose.SignalIgnored}, cut: diagnose.SignalIgnored, dropped: diagnose.SignalIgnored,
		inject: func(w *workload) {
			w.flag("on-term", "ignore")
			w.killAfter(w.between(2, 3))
		},
	},
	{
		name: "cleans up for too long", aspects: []aspect{stopping, delaying}, fits: (*workload).rollsOut,
		causes: ids{diagnose.GraceTooShort},
		inject: func(w *workload) {
			w.flag("exit-delay", "1m")
			w.killAfter(w.between(3, 4))
		},
	},
	{
		name: "a shell that waits", aspects: []aspect{stopping, delaying}, fits: (*workload).rollsOut,
		// The shell, which is PID 1, does ignore the signal.
		causes: ids{diagnose.SignalNotForwarded}, besides: ids{diagnose.SignalIgnored},
		cut: diagnose.SignalNotForwarded, dropped: diagnose.SignalNotForwarded,
		inject: func(w *workload) {
			w.wrapper = "%s; echo stopped"
			w.killAfter(w.between(2, 3))
		},
	},
	{
		name: "a shell that exits", aspects: []aspect{stopping, delaying},
		fits:   func(w *workload) bool { return w.rollsOut() && !w.Ingress },
		causes: ids{diagnose.SignalNotForwarded},
		cut:    diagnose.SignalNotForwarded, dropped: diagnose.SignalNotForwarded,
		inject: func(w *workload) {
			w.wrapper = "trap 'exit 0' TERM; %s & wait"
			w.setPreStop("sleep: {seconds: 2}")
			w.flag("request-time", w.milliseconds(200, 500))
		},
	},
	{
		name: "exits with an error", aspects: []aspect{stopping},
		fits:   func(w *workload) bool { return !w.serves() && w.replacesPods() },
		causes: ids{diagnose.UncleanExit},
		inject: func(w *workload) { w.flag("exit-code", w.between(1, 9)) },
	},
	{
		name: "a sidecar that exits first", aspects: []aspect{sharing, delaying}, fits: servesWhileReplaced,
		causes: ids{diagnose.SiblingExitedFirst},
		inject: func(w *workload) {
			w.Sidecar = "hasty"
			// If both are signalled at once, nothing that drill can see tells this from the server's own shutdown.
			if w.PreStop == "" {
				w.setPreStop("sleep: {seconds: 2}")
			}
		},
	},
	{
		name: "too few pods for the load", aspects: []aspect{counting, starting, stopping, sharing},
		fits: isRolledOutByStrategy, causes: ids{diagnose.CapacityLost},
		inject: func(w *workload) {
			w.Replicas, w.rate, w.Sidecar = 2, 40, ""
			w.Strategy = "{rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}"
			w.flag("capacity", 31)
			w.flag("start-delay", w.milliseconds(7000, 8000))
		},
	},
	{
		name: "every pod is replaced at once", aspects: []aspect{counting, starting, refusing},
		fits: isRolledOutByStrategy, causes: ids{diagnose.NoReadyPods}, refused: diagnose.NoReadyPods,
		inject: func(w *workload) {
			w.Strategy = "{type: Recreate}"
			w.flag("start-delay", w.milliseconds(1500, 2500))
		},
	},
	{
		name: "no PodDisruptionBudget", aspects: []aspect{counting, starting, refusing},
		fits:   func(w *workload) bool { return w.serves() && w.Scenario == evict },
		causes: ids{diagnose.NoReadyPods}, refused: diagnose.NoReadyPods,
		inject: func(w *workload) {
			w.Budget = ""
			w.flag("start-delay", w.milliseconds(4500, 5500))
		},
	},
	{
		name:    "a PodDisruptionBudget that allows nothing",
		aspects: []aspect{counting, starting, delaying, stopping, sharing},
		fits:    func(w *workload) bool { return w.Scenario == evict }, causes: ids{diagnose.EvictionBlocked},
		inject: func(w *workload) {
			w.Budget = oneOf(w, "maxUnavailable: 0", "minAvailable: 100%", fmt.Sprint("minAvailable: ", w.Replicas))
		},
	},
	{
		name: "the release breaks the old version", aspects: []aspect{starting, sharing, stopping}, fits: isReleased,
		causes: ids{diagnose.OldVersionBroken}, besides: ids{diagnose.RollbackBroken},
		inject: func(w *workload) { w.Withdrawn = "schema-v1" },
	},
	{
		name: "the new version is broken", aspects: []aspect{starting, sharing, stopping}, fits: isReleased,
		causes: ids{diagnose.NewVersionBroken},
		inject: func(w *workload) { w.Withdrawn = "schema-v2" },
	},
	{
		name: "the old version cannot start again", aspects: []aspect{starting, counting}, fits: isReleased,
		causes: ids{diagnose.RollbackBroken},
		inject: func(w *workload) { w.Withdrawn, w.Init = "start-v1", true },
	},
	{
		name: "liveness needs the dependency", aspects: []aspect{probing},
		fits:   func(w *workload) bool { return w.Scenario == outage },
		causes: ids{diagnose.LivenessCascade}, besides: ids{diagnose.NoReadyPods},
		inject: func(w *workload) {
			w.Liveness = "httpGet: {path: /dependency, port: http}, periodSeconds: 1, timeoutSeconds: 2"
		},
	},
	{
		name: "liveness allows no pause", aspects: []aspect{probing},
		fits:   func(w *workload) bool { return w.Scenario == pause },
		causes: ids{diagnose.LivenessTooTight},
		inject: func(w *workload) {
			w.Liveness = "httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 1"
		},
	},
	{
		name: "liveness allows no time to start", aspects: []aspect{probing},
		fits:   func(w *workload) bool { return w.Scenario == startup },
		causes: ids{diagnose.KilledDuringStartup},
		inject: func(w *workload) {
			w.StartupProbe = false
			w.flag("start-delay", "10s")
		},
	},
}
