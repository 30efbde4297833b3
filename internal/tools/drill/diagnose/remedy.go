package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

// The functions here return "" where the catalogue's general remedy asks for nothing that the manifest has.

const (
	sharedReadinessRemedy = "Keep a dependency that all replicas share out of the readiness probe, " +
		"so that they go on answering what they can."
	raceRemedy = "No server can prevent this, so it does not fail the drill. " +
		"Clients must retry a request whose kept connection closes before any answer, as most HTTP libraries do."
)

// spec returns the container's part of the manifest.
func (r *run) spec() corev1.Container {
	for _, container := range slices.Concat(r.pod.Spec.InitContainers, r.pod.Spec.Containers) {
		if container.Name == r.Container {
			return container
		}
	}
	return corev1.Container{}
}

func readinessRemedy(r *run) string {
	if r.spec().ReadinessProbe == nil {
		return ""
	}
	return "The readiness probe passes before the container can answer real requests. " +
		"Make it ask for something that needs what those requests need."
}

func startupRemedy(r *run) string {
	if madeNoGRPCConnection(r) {
		return "If the port speaks TLS, no gRPC probe can pass: serve health on a port without it. The probe's " +
			"message is the same for a closed port, so if the server was only slow, give a startup probe more time."
	}
	if r.spec().StartupProbe == nil {
		return ""
	}
	return "Raise the startup probe's failureThreshold, until that times periodSeconds is well above the slowest start."
}

func staleRouteRemedy(r *run) string {
	hooks := r.spec().Lifecycle
	switch {
	case hooks == nil || hooks.PreStop == nil:
		return ""
	case r.hookFailed():
		return "The preStop hook failed, so nothing held the stop signal back. Once it works, it must last " +
			"longer than the endpoint lag."
	case r.exitedInHook(), r.stoppedListeningAt().Before(r.signalledAt().Add(-signalStamp)):
		return "The preStop hook stops the server. Make it wait for longer than the endpoint lag before it does."
	case !happened(r.Signal):
		return "Make the preStop hook last longer than the endpoint lag, and allow for that in the grace period."
	default:
		return "The preStop hook held the stop signal back for only " +
			timeline.Brief(r.signalledAt().Sub(r.Stopping.Time)) +
			". Make it last longer than the endpoint lag, and allow for that in the grace period."
	}
}

// withSleepBehindPath adds the figures of a modelled path, whose lag is not the cluster's.
func (e *examination) withSleepBehindPath(remedy string) string {
	if !e.Behind.Modelled {
		return remedy
	}
	return fmt.Sprintf("%s Behind %s the lag is %s, which takes a sleep of %g s.",
		cmp.Or(remedy, cause.StoppedWhileRouted.Remedy),
		e.Behind.Name, timeline.Brief(e.Behind.DropLag), e.Behind.PreStop().Seconds())
}

func handlerRemedy(r *run) string {
	advice := trafficpath.HandlerAdvice(trafficpath.HintsOf(new(r.spec())))
	if advice == "" || r.signalName() != "SIGTERM" {
		return ""
	}
	return cause.SignalIgnored.Remedy + " " + advice
}

func (e *examination) capacityRemedy(goal string) string {
	if e.Safeguards.Bypassed {
		return goal + ": update the workload in place. The command deleted it, which takes every pod at once."
	}
	if obstacle := e.Safeguards.NoOverlap; obstacle != "" {
		return "The workload has " + obstacle + ", so more pods at once may not be safe. Run more only if the " +
			"application is built for that; otherwise plan for the gap, and have clients retry."
	}
	var missing []string
	if e.Safeguards.Replicas < 2 {
		missing = append(missing, "run at least two replicas")
	}
	if !e.Safeguards.NoneUnavailable {
		missing = append(missing, "roll out with maxUnavailable 0 and a maxSurge of at least 1")
	}
	if !e.Safeguards.Budget {
		missing = append(missing, "have a PodDisruptionBudget that lets only one pod go at a time")
	}
	if len(missing) == 0 {
		return goal + ": run enough replicas to carry the load with one of them away. " +
			"If an autoscaler owns them, leave replicas out of the manifest."
	}
	return goal + ": " + strings.Join(missing, ", and ") + "."
}

func (e *examination) budgetRemedy() string {
	if e.Safeguards.Replicas < 2 {
		return ""
	}
	return "Let the PodDisruptionBudget spare a pod, as maxUnavailable 1 does, and have only one budget for each pod."
}
