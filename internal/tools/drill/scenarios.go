package drill

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

var order = []diagnose.Scenario{
	diagnose.Rollout, diagnose.Evict, diagnose.Outage, diagnose.Pause,
	diagnose.Hang, diagnose.Startup, diagnose.BadRelease,
}

// scenarios disrupt a steady workload that is under load, and return when there is no more to see.
var scenarios = map[diagnose.Scenario]func(*scene, context.Context) error{
	diagnose.Rollout:    (*scene).rollout,
	diagnose.Evict:      (*scene).evict,
	diagnose.Outage:     (*scene).outage,
	diagnose.Pause:      (*scene).pause,
	diagnose.Hang:       (*scene).hang,
	diagnose.Startup:    (*scene).startup,
	diagnose.BadRelease: (*scene).badRelease,
}

// obstacle says why a scenario cannot be done, or returns "".
func (d *Drill) obstacle(name diagnose.Scenario) string {
	among := func(names ...diagnose.Scenario) bool { return slices.Contains(names, name) }
	switch {
	case among(diagnose.Pause, diagnose.Hang) && !d.recorded:
		return "Kubernetes has no way to freeze a pod; drill the manifests with -f"
	case among(diagnose.Rollout, diagnose.Startup, diagnose.BadRelease) && d.target.Manual != "":
		return fmt.Sprintf("%s cannot be rolled, since %s", d.target.Ref, d.target.Manual)
	case name == diagnose.Evict && d.target.Kind == workload.DaemonSet:
		return "a drain does not evict the pods of a DaemonSet"
	case name == diagnose.Outage && d.dependency == nil:
		return "no --dependency was given"
	default:
		return ""
	}
}

func (d *Drill) intention(name diagnose.Scenario) string {
	target := d.target.String()
	switch name {
	case diagnose.Rollout:
		switch {
		case d.release != nil && d.options.KeepRelease:
			return "roll out the new version of " + target
		case d.release != nil:
			return "roll out the new version of " + target + ", and then the old one again"
		case d.cluster.throwaway():
			return "restart " + target
		}
		return "restart " + target + ", and again to put its template back"
	case diagnose.Evict:
		return "evict every pod of " + target + ", as a drain would"
	case diagnose.Outage:
		return fmt.Sprintf("stop %s for %s", d.dependency.Ref, timeline.Brief(d.outageLength()))
	case diagnose.Pause:
		return fmt.Sprintf("freeze one pod of %s for %s", target, timeline.Brief(d.options.Pause))
	case diagnose.Hang:
		return "freeze one pod of " + target + " until its probes notice"
	case diagnose.Startup:
		return fmt.Sprintf("start %s cold, and then with %dm of CPU", target, d.startupMilliCPU())
	default:
		return "roll out a version of " + target + " that never gets ready, and undo it"
	}
}

// reactionTime is the longest that a probe takes to give its verdict on a lasting fault (PROBE-3, 5).
func reactionTime(probe *corev1.Probe) time.Duration {
	if probe == nil {
		return 0
	}
	return time.Duration(probe.FailureThreshold*max(probe.PeriodSeconds, probe.TimeoutSeconds)+
		probe.TimeoutSeconds) * time.Second
}

// slowestReaction is how long a fault must last for every probe to have had its say.
// The manifest sets how long to watch, never what is concluded.
func (d *Drill) slowestReaction() time.Duration {
	slowest := 2 * time.Second
	for container := range kube.Containers(&d.target.Template.Spec) {
		slowest = max(slowest, reactionTime(container.LivenessProbe), reactionTime(container.ReadinessProbe))
	}
	return slowest + time.Second
}
