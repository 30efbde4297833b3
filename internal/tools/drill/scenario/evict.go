package scenario

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
)

// Evict evicts every replica, and keeps asking for the evictions that are refused.
// On a real cluster it goes node by node, and otherwise takes them all at once.
var Evict = &Scenario{
	Scenario: diagnose.Scenario{
		Name: "evict", Began: "the evictions began", TestsDraining: true,
		NoteIfNoneReady: "Every replica was evicted at once. Only a start quicker than the shutdown kept the " +
			"service up; a PodDisruptionBudget would not leave that to chance.",
		Fails: func(f diagnose.Impact) bool {
			workerStoppedBadly := f.BadStop && !f.Loaded
			return f.Costly || f.ID == diagnose.EvictionBlocked || workerStoppedBadly
		},
	},
	Help:  "evict all replicas, as a drain would",
	Flags: []string{"max-lost", "evict-all-at-once"},
	Unsupported: func(s *Setup) string {
		if s.Target.Kind == workload.DaemonSet {
			return "a drain does not evict the pods of a DaemonSet"
		}
		return ""
	},
	Describe: func(s *Setup) string {
		how := ", as a drain would"
		if s.evictsByNode() {
			how = ", one node's at a time, as a drain would"
		} else if !s.Disposable {
			how = " at once"
		}
		return "evict every pod of " + s.Target.String() + how
	},
	run: (*scenarioRun).evict,
}

func (s *Setup) evictsByNode() bool { return !s.Disposable && !s.EvictAllAtOnce }

// evictionRounds groups the pods that are evicted together.
func (s *Setup) evictionRounds(pods []follow.PodHistory) (rounds [][]follow.PodHistory) {
	if !s.evictsByNode() {
		return [][]follow.PodHistory{pods}
	}
	byNode := map[string][]follow.PodHistory{}
	for _, pod := range pods {
		byNode[pod.Object.Spec.NodeName] = append(byNode[pod.Object.Spec.NodeName], pod)
	}
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		rounds = append(rounds, byNode[node])
	}
	return rounds
}

// blockedAfter is how long a PodDisruptionBudget may refuse while every replica is ready. Its status lags by less.
const blockedAfter = 4 * time.Second

func (s *scenarioRun) evict(ctx context.Context) error {
	old := s.live()
	rounds := s.evictionRounds(old)
	if len(rounds) > 1 {
		s.seen.Scenario.NoteIfNoneReady = "A node was drained before the last one's pods had been replaced. Only " +
			"terminating pods kept the service up; a PodDisruptionBudget would not leave that to chance."
	}
	s.disrupt()
	for i, round := range rounds {
		if len(rounds) > 1 {
			s.step("%s: the pods on node %s", s.result.Name, round[0].Object.Spec.NodeName)
		}
		err := s.evictTogether(ctx, round)
		if err == nil && s.seen.Unsettled == "" && s.seen.Blocked == "" && i < len(rounds)-1 {
			err = s.awaitGone(ctx, round)
		}
		if err != nil || s.seen.Unsettled != "" || s.seen.Blocked != "" {
			return err
		}
	}
	return s.settle(ctx, s.replaced(old))
}

// awaitGone is when a drain ends: it waits for its pods to go, and not for those that replace them.
func (s *scenarioRun) awaitGone(ctx context.Context, pods []follow.PodHistory) (err error) {
	s.seen.Unsettled, err = s.await(ctx, "", func() string {
		left := pick.If(s.live(), func(pod follow.PodHistory) bool { return includes(pods, pod) })
		if len(left) == 0 {
			return ""
		}
		return "pod " + left[0].Name + " is terminating"
	})
	return err
}

func (s *scenarioRun) evictTogether(ctx context.Context, left []follow.PodHistory) error {
	var refusal string
	var failure error
	var refusedSince, asked time.Time
	waiting, err := s.await(ctx, "", func() string {
		const retry = 500 * time.Millisecond
		if time.Since(asked) >= retry {
			asked = time.Now()
			before := len(left)
			left, refusal, failure = s.tryEvictions(ctx, left)
			if failure != nil || len(left) == 0 {
				return ""
			}
			refusedAll := s.steady() == "" && len(left) == before
			if !refusedAll || refusedSince.IsZero() {
				refusedSince = asked
			} else if asked.Sub(refusedSince) > blockedAfter {
				s.seen.Blocked = refusal
				return ""
			}
		}
		return fmt.Sprintf("%d pods are still to be evicted", len(left))
	})
	s.seen.Unsettled = waiting
	return errors.Join(err, failure)
}

func (s *scenarioRun) tryEvictions(
	ctx context.Context, pods []follow.PodHistory,
) (refused []follow.PodHistory, why string, _ error) {
	for _, pod := range pods {
		eviction := &policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
			DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
		}
		// The client would sleep through a Retry-After (PDB-7).
		err := s.Client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
			SubResource("eviction").
			MaxRetries(0).Body(eviction).Do(ctx).Error()
		if err == nil || apierrors.IsNotFound(err) {
			continue
		}
		// Two budgets for one pod give a 500 (PDB-9).
		if !apierrors.IsTooManyRequests(err) && !apierrors.IsConflict(err) && !apierrors.IsInternalError(err) {
			return nil, "", fmt.Errorf("evict pod %s: %w", pod.Name, err)
		}
		refused, why = append(refused, pod), err.Error()
		if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
			why = cause.Message
		}
	}
	return pick.If(refused, func(pod follow.PodHistory) bool { return includes(s.live(), pod) }), why, nil
}

// vanished reports success, or that the pod is gone or is another of the same name.
func vanished(err error) bool {
	return err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err)
}
