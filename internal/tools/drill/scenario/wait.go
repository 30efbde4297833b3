package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/headroom"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
)

// pollInterval is the time between refreshes. Timelines cannot be watched, and their records carry their own times.
const pollInterval = 200 * time.Millisecond

type shownRecord struct {
	pod    types.UID
	kind   timeline.Kind
	moment int64
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// refresh reads the workload, its pods' histories and the load's tally.
func (s *scenarioRun) refresh(ctx context.Context) (err error) {
	if err := s.readTarget(ctx); err != nil {
		return err
	}
	pods, err := s.Follower.Histories(ctx, s.began)
	if err != nil {
		return err
	}
	s.pods = pick.If(pods, func(pod follow.PodHistory) bool {
		return s.Target.Owns(pod.Object) || s.current.Owns(pod.Object)
	})
	for i := range s.pods {
		if s.Model != nil {
			s.pods[i].Pod = s.Model.Routes.Reroute(s.pods[i].Pod)
		}
		s.pods[i].Records = s.masked(s.pods[i].Records)
	}
	if !s.seen.Since.IsZero() {
		s.show()
	}
	if s.loaded {
		if s.tally, err = s.Source.Tally(ctx); err != nil {
			return err
		}
		s.Progress.Counted(&s.tally)
	}
	if s.Local {
		s.noteCPUSaturation()
	}
	return s.checkGuarded(ctx)
}

// masked copies records, and hides the Secrets that their text may quote.
func (s *Setup) masked(records []timeline.Record) []timeline.Record {
	maskAll := func(words []string) (masked []string) {
		for _, word := range words {
			masked = append(masked, s.Mask(word))
		}
		return masked
	}
	records = slices.Clone(records)
	for i, record := range records {
		records[i].Message = s.Mask(record.Message)
		if child := record.Child; child != nil {
			records[i].Child = &timeline.Child{
				Command: maskAll(child.Command), Parent: maskAll(child.Parent), Draining: child.Draining,
			}
		}
	}
	return records
}

func (s *scenarioRun) noteCPUSaturation() {
	before := s.cpu
	s.cpu = headroom.Read()
	if !before.Time.IsZero() && s.cpu.SpareSince(before) < headroom.Saturated {
		s.seen.CPUSaturated = append(s.seen.CPUSaturated, timeline.Interval{From: before.Time, To: s.cpu.Time})
	}
}

// mayHaveStarved reports whether an idle machine might have given another verdict.
// The diagnosis allows for a busy one only where requests are lost.
func (s *scenarioRun) mayHaveStarved(outcome report.Scenario) bool {
	var saturated time.Duration
	for _, busy := range s.seen.CPUSaturated {
		saturated += busy.To.Sub(busy.From)
	}
	often := saturated > time.Since(s.began)/4
	switch {
	case outcome.Verdict == report.Failed:
		return outcome.Lost == 0 && often
	case outcome.Verdict != report.Inconclusive:
		return false
	case s.loaded:
		return saturated > 0 || s.tally.Late > 0 || s.tally.Behind()
	default:
		return often
	}
}

func (s *scenarioRun) show() {
	type news struct {
		pod string
		timeline.Record
	}
	var fresh []news
	for _, pod := range s.pods {
		for _, record := range pod.Records {
			key := shownRecord{pod.UID, record.Kind, record.Time.UnixNano()}
			if !s.shown[key] && !record.Time.Before(s.seen.Since) {
				s.shown[key] = true
				fresh = append(fresh, news{pod.Name, record})
			}
		}
	}
	slices.SortStableFunc(fresh, func(a, b news) int { return a.Time.Compare(b.Time) })
	for _, item := range fresh {
		s.Progress.Happened(s.skips.Time(item.Time).Sub(s.skips.Time(s.seen.Since)), item.pod, item.Record)
	}
}

// pollUntil refreshes until done, or for limit at most.
func (s *scenarioRun) pollUntil(ctx context.Context, limit time.Duration, done func() bool) (bool, error) {
	for deadline := time.Now().Add(limit); ; {
		asked := time.Now()
		if err := s.refresh(ctx); err != nil {
			return false, err
		}
		// With many pods, polling would otherwise keep the server busy all the time.
		pause := max(pollInterval, min(2*time.Since(asked), time.Second))
		if done() {
			return true, nil
		}
		left := time.Until(deadline)
		if left <= 0 {
			return false, nil
		}
		if err := sleep(ctx, min(pause, left)); err != nil {
			return false, err
		}
	}
}

func never() bool { return false }

// await polls until pending returns "". It gives up and returns what is pending if that stays the same
// for too long, or if a pod cannot recover. With a subject, the user is told of a long wait.
func (s *scenarioRun) await(ctx context.Context, subject string, pending func() string) (waiting string, err error) {
	patience := s.Wait + s.grace() + s.Lag + s.Path.AddLag + s.Target.MinReady()
	seen, progressed, told := map[string]bool{}, time.Now(), false
	var trouble workload.Trouble
	const forever, noticeable = 24 * time.Hour, 2 * time.Second
	var skipErr error
	_, err = s.pollUntil(ctx, forever, func() bool {
		// This comes first, since pending may change the cluster.
		skipErr = s.skipAhead(ctx, time.Time{})
		if skipErr != nil {
			return true
		}
		waiting = pending()
		if waiting == "" {
			return true
		}
		if !seen[waiting] {
			seen[waiting], progressed, told = true, time.Now(), false
		}
		trouble = s.trouble()
		if trouble.Why != "" {
			waiting += "; " + trouble.Why
		}
		// A pod that restarted through an outage comes back when its back-off ends.
		stuck := trouble.Final || s.keptOutForGood()
		hopeless := stuck && s.seen.Away.From.IsZero()
		if subject != "" && !told && time.Since(progressed) > noticeable {
			told = true
			s.step("waiting for %s: %s", subject, waiting)
		}
		return hopeless || time.Since(progressed) > patience
	})
	// A real cluster's Secrets are not read, so they could not be masked in a log.
	if waiting != "" && s.Disposable {
		waiting += s.lastLines(ctx, trouble)
	}
	return waiting, errors.Join(err, skipErr)
}

// lastLines quotes the pod that is in trouble, or else one that runs and does not get ready.
func (s *scenarioRun) lastLines(ctx context.Context, trouble workload.Trouble) string {
	if trouble.Why != "" {
		return trouble.LastLine(ctx, s.Client, s.Mask)
	}
	for _, pod := range s.live() {
		if !kube.IsReady(pod.Object) && pod.Object.DeletionTimestamp == nil && !includes(s.undone, pod) {
			return workload.Explain(ctx, s.Client, pod.Object, s.Mask)
		}
	}
	return ""
}

// trouble is that of the first pod that has any, and is not being rolled back, or else the workload's own.
func (s *scenarioRun) trouble() workload.Trouble {
	for _, pod := range s.live() {
		if trouble := workload.TroubleOf(pod.Object); trouble.Why != "" && !includes(s.undone, pod) {
			return trouble
		}
	}
	return s.current.Trouble()
}

func includes(pods []follow.PodHistory, pod follow.PodHistory) bool {
	return slices.ContainsFunc(pods, func(other follow.PodHistory) bool { return other.UID == pod.UID })
}

func (s *scenarioRun) grace() time.Duration {
	return time.Duration(ptr.Deref(s.Target.Template.Spec.TerminationGracePeriodSeconds, 0)) * time.Second
}

// live returns the pods that exist and have not finished.
func (s *scenarioRun) live() []follow.PodHistory {
	return pick.If(s.pods, func(pod follow.PodHistory) bool {
		return !pod.Gone && !kube.IsFinished(pod.Object)
	})
}

func (s *scenarioRun) readyPods() []follow.PodHistory {
	return pick.If(s.live(), func(pod follow.PodHistory) bool {
		return kube.IsReady(pod.Object) && pod.Object.DeletionTimestamp == nil
	})
}

// steady is a condition for await: every replica is up, and nothing is on its way in or out.
func (s *scenarioRun) steady() string {
	if waiting := s.awaitsCheck(); waiting != "" {
		return waiting
	}
	if s.current.Pending != "" {
		return s.current.Pending
	}
	if ready := len(s.readyPods()); ready < s.current.Replicas {
		return fmt.Sprintf("%d of %d replicas are ready", ready, s.current.Replicas)
	}
	for _, pod := range s.pods {
		if why := s.unsteady(pod); why != "" {
			return "pod " + pod.Name + " " + why
		}
	}
	return ""
}

func (s *scenarioRun) unsteady(pod follow.PodHistory) string {
	routed := false
	if s.Service != "" {
		routes := pod.Routes(s.Service)
		routed = len(routes) > 0 && routes[len(routes)-1].To.IsZero()
	}
	switch {
	case pod.Gone && routed:
		return "is gone but still routed to"
	case pod.Gone, pod.Object.Status.Phase == corev1.PodFailed && pod.Object.DeletionTimestamp == nil:
		return ""
	case pod.Object.DeletionTimestamp != nil:
		return "is terminating"
	case restarting(pod):
		return "is being restarted"
	case s.Service != "" && !routed:
		return "is not routed to yet"
	case s.ports.silent(pod.Object):
		return "does not listen on its Service's target port"
	default:
		return ""
	}
}

func restarting(pod follow.PodHistory) bool {
	stopping := map[string]bool{}
	for _, record := range pod.Records {
		switch record.Kind {
		case timeline.ContainerStopping:
			stopping[record.Container] = true
		case timeline.ContainerStarted:
			delete(stopping, record.Container)
		}
	}
	return len(stopping) > 0
}

// replaced is steady, once none of the given pods is left.
func (s *scenarioRun) replaced(old []follow.PodHistory) func() string {
	return func() string {
		left := pick.If(s.live(), func(pod follow.PodHistory) bool { return includes(old, pod) })
		if waiting := s.steady(); waiting != "" || len(left) == 0 {
			return waiting
		}
		return fmt.Sprintf("%d old pods are left", len(left))
	}
}

// stayedUp adds to a condition that no pod has only just started. A worker is often counted ready as soon as
// it runs, and with no load only time shows whether it can.
func (s *scenarioRun) stayedUp(pending func() string) func() string {
	return func() string {
		young := pick.If(s.live(), startedWithin(s.workerStartTime()))
		if waiting := pending(); waiting != "" || len(young) == 0 {
			return waiting
		}
		return fmt.Sprintf("pod %s has not stayed up for %s", young[0].Name, timeline.Brief(s.workerStartTime()))
	}
}

// settle waits for a condition, and then keeps the load on while the disruption can still cost requests.
func (s *scenarioRun) settle(ctx context.Context, pending func() string) (err error) {
	if s.seen.Upgrade && !s.loaded {
		pending = s.stayedUp(pending)
	}
	s.seen.Unsettled, err = s.await(ctx, "", pending)
	if err != nil || s.seen.Unsettled != "" || !s.loaded {
		return err
	}
	if s.mustRecover() {
		return s.awaitRecovery(ctx)
	}
	return s.coolDown(ctx)
}

// calm is long enough for each pod, and each kept connection, to have had several requests.
func (s *scenarioRun) calm() time.Duration {
	turns := time.Duration(float64(3*s.Plan.Connections) / s.Plan.Rate * float64(time.Second))
	return min(max(500*time.Millisecond, turns), 3*time.Second)
}

func (s *scenarioRun) coolDown(ctx context.Context) error {
	calm, from := s.calm(), time.Now()
	for _, pod := range s.pods {
		deleted, ok := pod.First(timeline.PodDeleted, s.seen.Since)
		if ok && !s.Records && deleted.Time.Add(s.Lag).After(from) {
			from = deleted.Time.Add(s.Lag)
		}
	}
	calmed, err := s.pollUntil(ctx, time.Until(from)+warmUp, func() bool {
		now := time.Now()
		return now.Sub(from) >= calm && s.tally.Between(now.Add(-calm-load.SliceWidth), now).Lost == 0
	})
	if err == nil && !calmed && len(s.tally.Losses) > 0 {
		recent := s.tally.Between(time.Now().Add(-calm), time.Now())
		if recent.Lost*3*s.current.Replicas >= recent.Sent {
			s.seen.Unsettled = fmt.Sprintf("its pods are counted ready, but requests still fail (%s)",
				s.tally.Losses[len(s.tally.Losses)-1].Detail)
		}
	}
	return err
}
