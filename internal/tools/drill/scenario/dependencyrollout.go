package scenario

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/trace"
)

// DependencyRollout restarts a dependency while its caller is under load.
// Its Setup has the dependency as the Target, since those are the pods that a loss is put down to.
var DependencyRollout = &Scenario{
	Scenario: diagnose.Scenario{
		Name: "dependency-rollout", Began: "the dependency's rollout began", ThroughCaller: true,
		Fails: func(f diagnose.Impact) bool { return f.Costly },
	},
	Help:  "restart --dependency while its caller is under load",
	Flags: []string{"dependency", "max-lost"},
	Unsupported: func(s *Setup) string {
		switch {
		case !s.Disposable:
			return "it works only with -f"
		case s.Dependency == nil:
			return needsDependency(s)
		case s.Caller == nil:
			return s.WhyNoCaller
		default:
			return needsRollingUpdate(s)
		}
	},
	Describe: func(s *Setup) string {
		return "restart " + s.Target.String() + ", with the load on " + s.Caller.String()
	},
	run: (*scenarioRun).rollDependency,
}

func (s *scenarioRun) rollDependency(ctx context.Context) error {
	if s.recording == nil {
		return inconclusive("the calls to " + s.Target.String() + " cannot be traced")
	}
	if err := s.rollout(ctx); err != nil {
		return err
	}
	calls, err := s.recording.Log()
	if err != nil {
		return inconclusive("the calls to " + s.Target.String() + " could not be traced: " + err.Error())
	}
	// Even a caller that keeps its connections must make new ones to the new pods.
	if !slices.ContainsFunc(calls, func(call timeline.Delivery) bool { return call.Time.After(s.seen.Since) }) {
		return unsupported("nothing called service/" + s.Service + " under this load; give a request that needs it")
	}
	return nil
}

// joinCalls gives each of the caller's losses to a pod of the dependency. No id links the two, so it goes by time:
// to a call that failed while the request was under way, or else to a pod that was stopping then.
func joinCalls(o *diagnose.Observation, calls trace.Log) {
	const margin = 50 * time.Millisecond
	failed := failedCalls(calls, o.Pods)
	o.Traced, o.Proxied, o.FailedCalls = true, false, len(failed)
	o.Tally.Losses, o.Tally.Endings = slices.Clone(o.Tally.Losses), nil
	for i := range o.Tally.Losses {
		loss := &o.Tally.Losses[i]
		underWay := timeline.Interval{From: loss.Sent, To: loss.Ended.Add(margin)}
		at := slices.IndexFunc(failed, func(call timeline.Delivery) bool { return underWay.Contains(call.Time) })
		if at >= 0 {
			loss.Pod, loss.PodUID, loss.Delivery = failed[at].Pod, string(failed[at].UID), failed[at].Failure
		} else {
			blameStoppingPod(loss, o.Pods)
		}
	}
}

// failedCalls lists the calls that no pod took, each at the time when it was made.
func failedCalls(calls trace.Log, pods []diagnose.Pod) (failed trace.Log) {
	finished := map[types.UID]time.Time{}
	for _, pod := range pods {
		if record, hasFinished := pod.First(timeline.PodFinished, time.Time{}); hasFinished {
			finished[pod.UID] = record.Time
		}
	}
	// A refusal repeats the call of the same client, and may come long after it.
	refused := map[netip.AddrPort]bool{}
	for _, call := range slices.Backward(calls) {
		if call.Failure == timeline.Refused {
			refused[call.Client] = true
			continue
		}
		// A pod whose network has gone is silent.
		gone, hasGone := finished[call.UID]
		unheard := hasGone && call.Time.After(gone)
		if refused[call.Client] || unheard {
			call.Failure = timeline.Refused
		}
		delete(refused, call.Client)
		if call.Failure != "" {
			failed = append(failed, call)
		}
	}
	slices.Reverse(failed)
	return failed
}

// blameStoppingPod picks the pod that was signalled last, of those that stopped around the time of the request.
func blameStoppingPod(loss *load.Loss, pods []diagnose.Pod) {
	// A caller finds out that a kept connection has gone only when it next uses it.
	const noticedWithin = time.Second
	loss.Pod, loss.PodUID = "", ""
	var latest time.Time
	for _, pod := range pods {
		signal, signalled := pod.First(timeline.SignalSent, time.Time{})
		finish, finished := pod.First(timeline.PodFinished, time.Time{})
		longGone := finished && loss.Sent.After(finish.Time.Add(noticedWithin))
		const stamp = 20 * time.Millisecond // a signal is recorded just after it is sent
		if signalled && !longGone && signal.Time.Before(loss.Ended.Add(stamp)) && signal.Time.After(latest) {
			loss.Pod, loss.PodUID, latest = pod.Name, string(pod.UID), signal.Time
		}
	}
}
