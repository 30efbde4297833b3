package scenario

import (
	"context"
	"fmt"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

// mustRecover reports whether the scenario allows losses while its fault lasts, to a service that had none before.
// Only a clean stretch afterwards shows that they ended with the fault.
func (s *scenarioRun) mustRecover() bool {
	cleanBaseline := s.baselinePaths != nil
	switch s.seen.Scenario.Fault {
	case diagnose.DependencyFault, diagnose.BriefFreeze, diagnose.LastingFreeze:
		return cleanBaseline
	default:
		return false
	}
}

// cleanStretch is how long a service must lose nothing to count as recovered.
func (s *scenarioRun) cleanStretch() time.Duration {
	const requests, longest = 200, 5 * time.Second
	enough := time.Duration(requests / s.Plan.Rate * float64(time.Second))
	return max(s.Baseline, s.calm(), min(enough, longest))
}

// awaitRecovery keeps the load on until every request of a clean stretch has been answered.
func (s *scenarioRun) awaitRecovery(ctx context.Context) error {
	back, stretch := time.Now(), s.cleanStretch()
	recovered, err := s.pollUntil(ctx, warmUp+stretch+s.Plan.Timeout, func() bool {
		from := back
		for _, loss := range s.tally.Losses {
			if loss.Sent.After(from) {
				from = loss.Sent
			}
		}
		to := from.Add(stretch)
		return time.Now().After(to.Add(load.SliceWidth)) && s.tally.Between(from, to).Pending == 0
	})
	if err != nil || recovered {
		return err
	}
	since := s.tally.Between(back, time.Now())
	if since.Lost == 0 {
		return inconclusive("requests were still unanswered long after the fault had ended")
	}
	s.seen.FailingSince = back
	s.seen.Unsettled = fmt.Sprintf("its pods are counted ready, but %d of %d requests failed (%s) "+
		"in the %s after the fault had ended, and none had in the baseline",
		since.Lost, since.Sent, s.tally.Losses[len(s.tally.Losses)-1].Detail, timeline.Brief(time.Since(back)))
	return nil
}
