package scenario

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/balancer"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/routes"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/trace"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

// Model plays a traffic path in place of the cluster's own proxy.
type Model struct {
	Balancer *balancer.Balancer
	Routes   *routes.Keeper
}

// Close stops the model.
func (m *Model) Close() {
	m.Routes.Close()
	m.Balancer.Close()
}

// HasBudget reports whether a PodDisruptionBudget lets a drain take only one pod at a time.
func (s *Setup) HasBudget(ctx context.Context) bool { return s.safeguards(ctx).Budget }

// setLagging makes a modelled path late, or prompt. It is late only under load: a steady state is the same either way.
func (s *Setup) setLagging(lagging bool) {
	if s.Model != nil {
		s.Model.Routes.SetLagging(lagging)
	}
}

// startCounting is called as the load starts, since the model outlasts a scenario.
func (s *scenarioRun) startCounting() {
	s.setLagging(true)
	if s.Model != nil {
		s.retriesBefore = s.Model.Balancer.Counts()
	}
}

// joinModel tells the observation which pod the model gave each request to.
func (s *scenarioRun) joinModel(o *diagnose.Observation) {
	model, start := s.Model.Balancer, o.Tally.Start
	log := trace.Log(slices.DeleteFunc(model.Deliveries(), func(d timeline.Delivery) bool {
		return d.Time.Before(start)
	}))
	tries, failures := map[types.UID]int64{}, map[types.UID]int{}
	began, broken := map[string]time.Time{}, map[types.UID][]timeline.Interval{}
	for _, delivery := range log {
		if delivery.Failure == "" {
			tries[delivery.UID]++
			began[delivery.RequestID] = delivery.Time
			continue
		}
		failures[delivery.UID]++
		if delivery.Failure == timeline.NoAnswer && !delivery.Overdue && delivery.RequestID != "" {
			try := timeline.Interval{From: began[delivery.RequestID], To: delivery.Time}
			broken[delivery.UID] = append(broken[delivery.UID], try)
		}
	}
	if model.Overflowed() {
		s.note("Which pod got each request is unknown: there was too much traffic to keep the trace.")
		for i := range o.Pods {
			o.Pods[i].Served = -1
		}
		return
	}
	tally, answered := log.Join(o.Tally)
	tally.Endings = append(tally.Endings, pick.If(model.Endings(), func(e load.Ending) bool {
		return e.Found.After(start)
	})...)
	for i := range tally.Losses {
		// Where the pool is ahead of the hop that picks the pod, a pooled connection consults no route.
		if loss := &tally.Losses[i]; loss.PerRequest && !s.Path.PerRequest {
			loss.PerRequest, loss.Reused = false, loss.Pooled
		}
	}
	o.Tally, o.Traced = tally, true
	for i := range o.Pods {
		pod := &o.Pods[i]
		pod.Answered, pod.Served, pod.FailedTries = answered[pod.UID], tries[pod.UID], failures[pod.UID]
		pod.EarlyLosses, pod.BrokenTries = s.ports.earlyLossesOf(pod.UID), broken[pod.UID]
		pod.Rejections = s.rejectionsOf(pod.UID)
	}
}

// waitsToBeAdded reports whether a pod's containers are ready, and a modelled path has never sent to it.
func (s *Setup) waitsToBeAdded(pod *corev1.Pod) bool {
	if s.Model == nil || pod.DeletionTimestamp != nil || !routes.Holds(pod, corev1.ContainersReady) {
		return false
	}
	return len(s.Model.Routes.Reroute(timeline.Pod{PodRef: timeline.PodRef{UID: pod.UID}}).Records) == 0
}

// askEarly finds out what a pod would have done with requests, had the path added it at once.
func (w *portWatcher) askEarly(ctx context.Context, pod *corev1.Pod, seen *watchedPod) {
	// A busy machine can cause a timeout, and a single failure makes no pattern.
	losses := pick.If(w.AskPod(ctx, pod).Losses, func(loss load.Loss) bool { return loss.Failure != load.TimedOut })
	if len(losses) < 2 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	seen.earlyLosses = losses
}

func (w *portWatcher) earlyLossesOf(uid types.UID) []load.Loss {
	w.mu.Lock()
	defer w.mu.Unlock()
	if seen := w.pods[uid]; seen != nil {
		return seen.earlyLosses
	}
	return nil
}

// behind says what was seen of the path. It may wait for the server's idle timeout to show.
func (s *scenarioRun) behind(ctx context.Context) diagnose.Behind {
	request := s.Plan.LeastRepeatable()
	b := diagnose.Behind{
		Path: s.Path, Modelled: s.Model != nil, Method: request.SentMethod(), HasBody: len(request.Body) > 0,
	}
	if !s.loaded {
		return b
	}
	if s.Model != nil {
		now, before := s.Model.Balancer.Counts(), s.retriesBefore
		b.Saved = now.Saved - before.Saved
		b.SavedUnlikePost = now.SavedUnlikePost - before.SavedUnlikePost
		b.DeliveredTwice = now.DeliveredTwice - before.DeliveredTwice
	}
	if s.Idle == nil || s.Path.PoolIdle == 0 {
		return b
	}
	long := min(s.IdleWatch, s.Path.PoolIdle+time.Second)
	known := s.Idle.Result()
	if known.Unseen(long) && len(s.readyPods()) > 0 {
		s.step("%s: watching an idle connection, for up to %s", s.result.Name, timeline.Brief(long))
		known = s.Idle.Await(ctx, long)
	}
	hints := trafficpath.HintsOf(containerNamed(&s.Target.Template.Spec, s.Container))
	hints.Header = known.Header
	b.IdleTimeout, b.IdleAdvice = known.Timeout, trafficpath.KeepAliveAdvice(hints, known.Timeout, s.Path.KeepAlive())
	return b
}

// lostOnlyToIdleRace reports whether the baseline's losses are all of a fault that the scenario will name.
func (s *scenarioRun) lostOnlyToIdleRace(ctx context.Context) bool {
	if s.Model == nil {
		return false
	}
	o := diagnose.Observation{Tally: s.tally}
	s.joinModel(&o)
	if slices.ContainsFunc(o.Tally.Losses, func(loss load.Loss) bool { return !loss.Pooled }) {
		return false
	}
	_, races := s.behind(ctx).IdleRace()
	return races
}

// timeoutAdvice is for a baseline whose first loss is a request that the path itself gave up on.
func (s *scenarioRun) timeoutAdvice() string {
	if s.Model == nil {
		return ""
	}
	o := diagnose.Observation{Tally: s.tally}
	s.joinModel(&o)
	switch loss := o.Tally.Losses[0]; {
	case !loss.Overdue || loss.Failure != load.BadStatus:
		return ""
	case loss.Delivery == timeline.Refused:
		return fmt.Sprintf("%s gave up connecting after its connect-timeout of %s, which a busy machine can cause",
			s.Path.Name, timeline.Brief(s.Path.ConnectTimeout))
	default:
		return fmt.Sprintf("%s gave up after its answer-timeout of %s; raise the timeout in the manifests, "+
			"or give the real one with --assume answer-timeout", s.Path.Name, timeline.Brief(s.Path.AnswerTimeout))
	}
}

// idleAdvice is for a baseline that lost a request on a kept connection, with no proxy in between.
func idleAdvice(loss load.Loss) string {
	if !loss.Reused || loss.Failure != load.Closed {
		return ""
	}
	return "the server broke a kept connection, as it does when its idle timeout is shorter than the client's; " +
		"raise that timeout, or raise --rate so that no connection is idle for long"
}
