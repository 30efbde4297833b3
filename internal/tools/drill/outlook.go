package drill

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/scenario"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

func replacesPods(s report.Scenario) bool {
	return s.Name == scenario.Rollout.Name || s.Name == scenario.Evict.Name
}

// outlook has no rows unless pods were seen to stop under load.
func (d *Drill) outlook(ctx context.Context, scenarios []report.Scenario, left []*corev1.Pod) (rows []report.Outlook) {
	scenarios = pick.If(scenarios, replacesPods)
	pods, measured := measurePods(scenarios)
	if !measured {
		return nil
	}
	setup := d.setup()
	pods.Grace = time.Duration(ptr.Deref(d.target.Template.Spec.TerminationGracePeriodSeconds, 0)) * time.Second
	pods.Replicas, pods.IdleTimeout = d.target.Replicas, d.idle.Timeout
	request := d.plan.LeastRepeatable()
	pods.Method, pods.HasBody = request.SentMethod(), len(request.Body) > 0
	s := survey{
		idle: d.idle, pooled: d.plan.Protocol == load.HTTP1, scenarios: scenarios,
		proxied: setup.Proxied, patience: d.plan.Timeout,
		finishingTested: !setup.Proxied || d.hadRequestsInFlight(pods), addLag: d.path.AddLag,
	}
	_, pods.CutsRequests = s.finding(diagnose.CutInFlight)
	ready := pick.If(left, func(pod *corev1.Pod) bool {
		return d.target.Owns(pod) && kube.IsReady(pod) && pod.DeletionTimestamp == nil
	})
	if setup.AskPod != nil && len(ready) > 0 {
		s.failsCheck = func(path trafficpath.Path) bool { return d.failsCheck(ctx, ready[0], path) }
	}
	for _, drilled := range scenarios {
		disruption := pods
		switch {
		case drilled.Name == scenario.Rollout.Name:
			disruption.MinReady = d.target.MinReady()
			disruption.Surge, disruption.Unavailable = d.rolloutLimits()
		case setup.HasBudget(ctx):
			disruption.Unavailable = 1
		default:
			disruption.Unavailable = pods.Replicas
		}
		s.disruptions = append(s.disruptions, disruption)
	}
	for _, path := range d.every {
		// The built-in Ingress and a real cluster's proxies are not the path that is described.
		asDescribed := d.model != nil || !setup.Proxied
		if path.Name == d.path.Name && d.cluster.Local && asDescribed {
			rows = append(rows, s.drilledRow(d.path))
		} else if path.Name == d.path.Name {
			rows = append(rows, s.workedOutRow(d.path))
		} else {
			rows = append(rows, s.workedOutRow(path))
		}
	}
	return rows
}

// hadRequestsInFlight reports whether a modelled path left each pod with several requests when it stopped.
func (d *Drill) hadRequestsInFlight(pods trafficpath.Pods) bool {
	const several = 3
	window := min(d.path.DropLag, pods.Accepts) + pods.LongestRequest - pods.Accepts
	perPod := d.plan.Rate / float64(pods.Replicas*load.Rarity(d.plan.EmptyTallies()))
	return d.model != nil && window.Seconds()*perPod >= several
}

func (d *Drill) rolloutLimits() (surge, unavailable int) {
	deployment, isDeployment := d.target.Object.(*appsv1.Deployment)
	if !isDeployment {
		return 0, 1
	}
	return kube.RolloutLimits(deployment.Spec.Strategy, d.target.Replicas)
}

// measurePods takes the least favourable of each figure: the quickest start and close, and the slowest stop.
func measurePods(scenarios []report.Scenario) (pods trafficpath.Pods, measured bool) {
	var accepts, hooks, starts []time.Duration
	for _, s := range scenarios {
		if s.SurvivesLag == nil {
			continue
		}
		accepts = append(accepts, s.SurvivesLag.Duration())
		if s.Latency != nil {
			// The slowest answers may be those that a proxy repeated.
			pods.LongestRequest = max(pods.LongestRequest, s.Latency.Median.Duration())
		}
		for _, path := range s.Paths {
			if path.Latency != nil {
				pods.LongestRequest = max(pods.LongestRequest, path.Latency.Median.Duration())
			}
		}
		for _, pod := range s.Pods {
			if took, started := startupOf(pod); started {
				starts = append(starts, took)
			}
			var hook time.Duration
			for _, run := range pod.Runs() {
				if run.Stopping.Reason != timeline.StopDeleted || run.Signal.Time.IsZero() {
					continue
				}
				if !run.HookEnded.Time.IsZero() {
					hook = max(hook, run.HookEnded.Time.Sub(run.Stopping.Time))
				}
				if !run.Exit.Time.IsZero() && run.Kill.Time.IsZero() {
					pods.Shutdown = max(pods.Shutdown, run.Exit.Time.Sub(run.Signal.Time))
				}
			}
			if hook > 0 {
				hooks = append(hooks, hook)
			}
		}
	}
	pods.Accepts, pods.Startup = least(accepts), least(starts)
	// A hook that stops the server is no delay.
	pods.PreStop = min(least(hooks), pods.Accepts).Truncate(100 * time.Millisecond)
	return pods, len(accepts) > 0
}

func least(all []time.Duration) time.Duration {
	if len(all) == 0 {
		return 0
	}
	return slices.Min(all)
}

// startupOf runs from a pod's creation until its containers were ready, which a readiness gate does not delay.
func startupOf(pod timeline.Pod) (took time.Duration, started bool) {
	created, wasCreated := pod.First(timeline.PodCreated, time.Time{})
	ready, wasReady := pod.First(timeline.PodReady, time.Time{})
	if !wasCreated || !wasReady {
		return 0, false
	}
	for _, record := range pod.Records {
		leadsToReady := record.Kind == timeline.ContainerStarted || record.Kind == timeline.ProbePassed
		if leadsToReady && record.Reason != "liveness" && !record.Time.After(ready.Time) {
			took = record.Time.Sub(created.Time)
		}
	}
	return took, true
}

// noteUnseenIdleTimeout keeps a pass from hiding that the server's idle timeout may still be too short.
func (d *Drill) noteUnseenIdleTimeout(scenarios []report.Scenario) {
	loaded := slices.ContainsFunc(scenarios, func(s report.Scenario) bool { return s.Sent > 0 })
	if !loaded || d.plan.Protocol != load.HTTP1 || !d.idle.Unseen(d.path.PoolIdle) {
		return
	}
	if d.idle.Lasted == 0 {
		d.note("The server's idle timeout could not be measured. %s reuses a connection for %s, and it must be longer.",
			d.path.Name, timeline.Brief(d.path.PoolIdle))
		return
	}
	d.note("The server's idle timeout was not seen: it kept a connection for the %s that drill watched, and %s "+
		"reuses one for %s. A timeout between the two would lose requests; --idle-watch %gs rules that out.",
		timeline.Brief(d.idle.Lasted), d.path.Name, timeline.Brief(d.path.PoolIdle), d.path.PoolIdle.Seconds()+1)
}
