package scenario

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/routes"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/timeskip"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
)

const (
	// leastQuiet lets the controllers, and a drain's next eviction, act on a change before time moves on.
	leastQuiet = time.Second
	// skipMargin is what a skip leaves of the next wait, so that every other wait has been moved when it ends.
	skipMargin = 200 * time.Millisecond
	// leastSkip keeps a path that is only seconds late at its full length.
	leastSkip = 3 * time.Second
)

// ownWaits are the pending waits that only evenkeel keeps.
type ownWaits struct {
	// next is when the first of them ends, and changed when anything last happened.
	next, changed time.Time
	// sleeping pods are in their built-in preStop sleep, and maturing ones wait out minReadySeconds.
	sleeping, maturing []follow.PodHistory
}

func (w *ownWaits) add(end time.Time) {
	if w.next.IsZero() || end.Before(w.next) {
		w.next = end
	}
}

// skipAhead moves all of evenkeel's own waits forward together, to just before the first ends.
// It does so only while no application's time is running, and once the load has had its turn in that state.
// The caller's own wait, if it has one, ends at until.
func (s *scenarioRun) skipAhead(ctx context.Context, until time.Time) error {
	if !s.Shorten {
		return nil
	}
	waits, onlyOwn := s.ownWaits()
	if !until.IsZero() {
		waits.add(until)
	}
	// A fault lasts for as long as the probes need.
	faulty := !s.seen.Away.From.IsZero() && s.seen.Away.To.IsZero() && !s.probesAreDone
	if faulty || !onlyOwn || time.Until(waits.next) < leastSkip || !s.newPodsAreWarm(ctx) {
		return nil
	}
	quiet := max(leastQuiet, s.calm())
	if s.Model == nil {
		quiet += s.Lag // the cluster's own proxy cannot be moved forward
	}
	quietSince := time.Now().Add(-quiet)
	if waits.changed.After(quietSince) || s.requestsOutlast(waits) {
		return nil
	}
	by := time.Until(waits.next) - skipMargin
	if len(waits.maturing) > 0 {
		by = by.Truncate(time.Second) // the API keeps a pod's times in whole seconds
	}
	if by <= 0 {
		return nil
	}
	at := time.Now()
	if s.Model != nil && !s.Model.Routes.Skip(by, quietSince) {
		return nil
	}
	s.skips = append(s.skips, timeskip.Skip{At: at, By: by})
	return s.moveForward(ctx, waits, by)
}

// ownWaits also reports whether nothing else is pending.
func (s *scenarioRun) ownWaits() (waits ownWaits, onlyOwn bool) {
	waits.changed = s.seen.Since
	if len(s.skips) > 0 && s.skips[len(s.skips)-1].At.After(waits.changed) {
		waits.changed = s.skips[len(s.skips)-1].At
	}
	if s.Model != nil {
		waits.next = s.Model.Routes.Next()
	}
	for _, pod := range s.pods {
		for _, record := range pod.Records {
			repeated := s.probesAreDone && record.Kind == timeline.ProbeFailed
			if record.Time.After(waits.changed) && !repeated {
				waits.changed = record.Time
			}
		}
	}
	for _, pod := range s.live() {
		switch {
		case pod.Object.DeletionTimestamp != nil:
			if !s.addSleeps(&waits, pod) {
				return waits, false
			}
		case restarting(pod), s.ports.silent(pod.Object):
			return waits, false
		case routes.Holds(pod.Object, corev1.ContainersReady):
			if available := s.availableAt(pod.Object); available.After(time.Now()) {
				waits.add(available)
				waits.maturing = append(waits.maturing, pod)
			}
		case !s.probesAreDone:
			return waits, false
		}
	}
	return waits, true
}

// addSleeps reports whether each running container of a deleted pod is in the built-in sleep, or waits for one that is.
func (s *scenarioRun) addSleeps(waits *ownWaits, pod follow.PodHistory) bool {
	sleeps := false
	for _, run := range pod.Runs() {
		if run.Started.Time.IsZero() || !run.Exit.Time.IsZero() {
			continue
		}
		if run.Stopping.Reason != timeline.StopDeleted || !run.Signal.Time.IsZero() {
			return false
		}
		began := run.HookStarted.Time
		if began.IsZero() || !run.HookEnded.Time.IsZero() {
			continue
		}
		hook := containerNamed(&pod.Object.Spec, run.Container).Lifecycle.PreStop
		if hook.Sleep == nil {
			return false
		}
		length := min(time.Duration(hook.Sleep.Seconds)*time.Second, run.Stopping.Duration)
		waits.add(began.Add(length - s.sleepSkipped[pod.UID]))
		sleeps = true
	}
	waits.sleeping = append(waits.sleeping, pod)
	return sleeps
}

// availableAt is zero for a pod that is not ready.
func (s *scenarioRun) availableAt(pod *corev1.Pod) time.Time {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue {
			return condition.LastTransitionTime.Add(s.current.MinReady())
		}
	}
	return time.Time{}
}

// newPodsAreWarm reports whether the pods that wait for their first traffic can answer it.
// One that cannot would have used the wait to warm up, so it is given the real time, up to a limit.
func (s *scenarioRun) newPodsAreWarm(ctx context.Context) bool {
	if s.IsWarm == nil || !s.loaded {
		return true
	}
	cold := pick.If(s.live(), func(pod follow.PodHistory) bool {
		waitsForTraffic := len(pod.Routes(s.Service)) == 0 && pod.Object.DeletionTimestamp == nil
		return waitsForTraffic && !s.warm[pod.UID] && startedWithin(listenWithin)(pod)
	})
	warm := make([]bool, len(cold))
	var asking sync.WaitGroup
	for i, pod := range cold {
		asking.Go(func() { warm[i] = s.IsWarm(ctx, pod.Object) })
	}
	asking.Wait()
	for i, pod := range cold {
		s.warm[pod.UID] = warm[i]
	}
	return len(cold) == 0 // after asking, what was read of the pods is stale
}

// requestsOutlast reports whether a request from before the last change may still be at work in a sleeping pod.
// It has the rest of the sleep to finish in.
func (s *scenarioRun) requestsOutlast(waits ownWaits) bool {
	if !s.loaded || len(waits.sleeping) == 0 {
		return false
	}
	return s.tally.Between(s.tally.Start, waits.changed.Add(load.SliceWidth)).Pending > 0
}

func (s *scenarioRun) moveForward(ctx context.Context, waits ownWaits, by time.Duration) error {
	for _, pod := range waits.sleeping {
		s.sleepSkipped[pod.UID] += by
		s.ports.skipHeld(pod.Object, by)
		faults := timeline.Faults{SleepSkipped: s.sleepSkipped[pod.UID]}
		if err := follow.SetFaults(ctx, s.Client, pod.Namespace, pod.Name, faults); !vanished(err) {
			return err
		}
	}
	for _, pod := range waits.maturing {
		readySince := s.availableAt(pod.Object).Add(-s.current.MinReady() - by)
		var patch struct {
			Status corev1.PodStatus `json:"status"`
		}
		patch.Status.Conditions = []corev1.PodCondition{
			{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(readySince)},
		}
		body, err := json.Marshal(patch)
		if err != nil {
			return err
		}
		_, err = s.Client.CoreV1().Pods(pod.Namespace).
			Patch(ctx, pod.Name, types.StrategicMergePatchType, body, metav1.PatchOptions{}, "status")
		if !vanished(err) {
			return err
		}
	}
	return nil
}

// outlastLag polls for as long as the routes need to follow the pods, unless done says so sooner.
func (s *scenarioRun) outlastLag(ctx context.Context, done func() bool) error {
	from := time.Now()
	var failure error
	_, err := s.pollUntil(ctx, s.Lag, func() bool {
		failure = s.skipAhead(ctx, time.Now().Add(s.Lag-s.skips.Since(from)))
		return failure != nil || done() || s.skips.Since(from) >= s.Lag
	})
	if failure != nil {
		return failure
	}
	return err
}

// stretch puts the skipped time back, so that the diagnosis sees every wait at its full length.
func stretch(o diagnose.Observation, skips timeskip.Log) diagnose.Observation {
	o.Since, o.Until, o.Away = skips.Time(o.Since), skips.Time(o.Until), skips.Interval(o.Away)
	o.Tally, o.FailingSince = skips.Tally(o.Tally), skips.Time(o.FailingSince)
	o.CPUSaturated = slices.Clone(o.CPUSaturated)
	for i := range o.CPUSaturated {
		busy := &o.CPUSaturated[i]
		busy.From, busy.To = skips.Span(busy.From, busy.To)
	}
	o.Release.Undone, o.Release.Changes = skips.Time(o.Release.Undone), slices.Clone(o.Release.Changes)
	for i := range o.Release.Changes {
		o.Release.Changes[i].Time = skips.Time(o.Release.Changes[i].Time)
	}
	for i := range o.Pods {
		pod := &o.Pods[i]
		pod.Pod, pod.Answered = skips.Pod(pod.Pod), skips.Times(pod.Answered)
		pod.NewLogLinesAt = skips.Times(pod.NewLogLinesAt)
		pod.Checks, pod.Held = slices.Clone(pod.Checks), slices.Clone(pod.Held)
		for j := range pod.Checks {
			check := &pod.Checks[j]
			check.Began, check.Ended = skips.Span(check.Began, check.Ended)
		}
		for j := range pod.BrokenTries {
			pod.BrokenTries[j] = skips.Interval(pod.BrokenTries[j])
		}
		for j := range pod.Rejections {
			pod.Rejections[j].Interval = skips.Interval(pod.Rejections[j].Interval)
		}
		for j := range pod.Held {
			held := &pod.Held[j]
			held.Began, held.Ended = skips.Span(held.Began, held.Ended)
		}
	}
	return o
}
