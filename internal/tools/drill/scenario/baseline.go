package scenario

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
)

// warmUp is how long after its start a pod that is counted ready may still fail requests.
const warmUp = 15 * time.Second

// baseline starts the load, and returns once it has shown that the service works undisturbed.
func (s *scenarioRun) baseline(ctx context.Context) error {
	s.step("%s: baseline", s.result.Name)
	for warming := false; ; {
		first, err := s.tryBaseline(ctx)
		switch {
		case err != nil:
			return err
		case s.tally.Behind():
			return inconclusive(fmt.Sprintf("the generator cannot keep up with %g requests a second here; lower --rate",
				s.Plan.Rate))
		case len(s.tally.Losses) == 0:
			s.baselinePaths = s.tally.Paths
			return s.checkBaselineAnswers()
		case s.lostOnlyToIdleRace(ctx):
			return s.checkBaselineAnswers()
		}
		// A pod that is still warming up loses its whole share. Fewer losses mean a flaky service.
		// It may get warm during the baseline, so only the requests up to the last loss count.
		lastLoss := slices.MaxFunc(s.tally.Losses, func(a, b load.Loss) int { return a.Sent.Compare(b.Sent) })
		sent := min(first.Sent, s.tally.Between(s.tally.Start, lastLoss.Sent).Sent)
		wholePod := len(s.tally.Losses)*3*s.current.Replicas >= sent
		mayBeWarming := wholePod || warming
		if !mayBeWarming || !slices.ContainsFunc(s.pods, startedWithin(warmUp)) {
			loss := s.tally.Losses[0]
			return inconclusive(fmt.Sprintf("the service fails undisturbed: "+
				"%d of %d requests were lost in the baseline, the first to %q; %s",
				len(s.tally.Losses), s.tally.Sent(), loss.Detail, s.baselineAdvice(loss)))
		}
		if !warming {
			s.step("waiting for %s, which is ready but does not answer yet (%s)",
				s.Target.Ref, s.tally.Losses[0].Detail)
		}
		warming = wholePod
	}
}

func (s *scenarioRun) baselineAdvice(loss load.Loss) string {
	if advice := s.timeoutAdvice(); advice != "" {
		return advice
	}
	advice := cmp.Or(idleAdvice(loss), "check --path, --protocol and --expect")
	if len(s.Plan.Requests) > 0 {
		advice = cmp.Or(idleAdvice(loss), "check the workload's requests in the settings, and what they expect")
	}
	if loss.Failure == load.TimedOut {
		advice = "raise --timeout if a request may take that long, or lower --rate"
	}
	if loss.Path != "" {
		advice = "its path was " + strings.TrimSpace(loss.Method+" "+loss.Path) + "; " + advice
	}
	if loss.Failure == load.BadStatus && len(s.SuggestedPaths) > 0 {
		advice += "; the manifests suggest --path " + strings.Join(s.SuggestedPaths, " or --path ")
	}
	return advice
}

// checkBaselineAnswers refuses a baseline that lost nothing and still could not show a later loss.
func (s *scenarioRun) checkBaselineAnswers() error {
	mix := s.Plan.Mix()
	for i, path := range s.tally.Paths {
		redirects := redirectsOf(path)
		onlyRedirects := len(redirects) > 0 && len(redirects) == len(path.Statuses)
		if onlyRedirects && len(mix[i].Expect) == 0 {
			return inconclusive(fmt.Sprintf("every answer to %s in the baseline was a redirect (%d), as from a login "+
				"or from HTTP to HTTPS, so the real handler was not tested; give the final --path and any --header "+
				"that it needs, or --expect %[2]d", cmp.Or(path.Path, "/"), redirects[0]))
		}
	}
	if median := s.tally.Latency.Quantile(0.5); s.MaxLatency > 0 && median > s.MaxLatency {
		return inconclusive(fmt.Sprintf("undisturbed, a request takes %s, which is already above --max-latency",
			timeline.Brief(median)))
	}
	return nil
}

// doubtNewRedirects says why a pass would prove nothing if the pods began to redirect a path, or returns "".
func (s *scenarioRun) doubtNewRedirects() string {
	// A page that says "come back later" is a fair answer while a dependency is away.
	if s.seen.Scenario.Fault == diagnose.DependencyFault {
		return ""
	}
	mix := s.Plan.Mix()
	for i, before := range s.baselinePaths {
		redirects := redirectsOf(s.tally.Paths[i])
		if len(mix[i].Expect) == 0 && len(redirects) > 0 && len(redirectsOf(before)) == 0 {
			return fmt.Sprintf("%s was never redirected in the baseline, and later it was (%d), as to a login or an "+
				"error page; give --expect to say whether that is a good answer", cmp.Or(before.Path, "/"), redirects[0])
		}
	}
	return ""
}

func redirectsOf(path load.PathTally) []int {
	return pick.If(slices.Sorted(maps.Keys(path.Statuses)), isRedirect)
}

func isRedirect(status int) bool { return status/100 == 3 && status != http.StatusNotModified }

// tryBaseline starts the load afresh, and returns when each request of the baseline has had its outcome.
func (s *scenarioRun) tryBaseline(ctx context.Context) (first load.Slice, err error) {
	if s.loaded {
		if _, err := s.Source.Stop(ctx); err != nil {
			return first, err
		}
	}
	if err := s.refresh(ctx); err != nil {
		return first, err
	}
	s.connectionsBefore = map[types.UID]int64{}
	for _, pod := range s.pods {
		s.connectionsBefore[pod.UID] = pod.Connections
	}
	s.startCounting()
	if err := s.Source.Start(ctx, s.Plan); err != nil {
		return first, err
	}
	s.loaded, s.began = true, time.Now()

	// At a low rate it takes longer to reach each pod, and to open the kept connections.
	const longest = 3 * time.Second
	enough := time.Duration(float64(4*s.Plan.Connections) / s.Plan.Rate * float64(time.Second))
	// A request that the baseline did not try could fail later by itself, and the disruption would get the blame.
	eachOnce := time.Duration(float64(2*len(s.Plan.Requests)) / s.Plan.Rate * float64(time.Second))
	end := s.began.Add(max(s.Baseline, min(enough, longest), eachOnce))
	_, err = s.pollUntil(ctx, time.Until(end)+s.Plan.Timeout+time.Second, func() bool {
		first = s.tally.Between(s.tally.Start, end)
		answered := time.Now().After(end) && first.Pending == 0
		return answered || s.tally.Unsent > 0
	})
	s.began = s.tally.Start
	return first, err
}

func startedWithin(d time.Duration) func(follow.PodHistory) bool {
	return func(pod follow.PodHistory) bool {
		_, started := pod.First(timeline.ContainerStarted, time.Now().Add(-d))
		return started
	}
}

func (s *Setup) workerStartTime() time.Duration { return s.Baseline + 2*time.Second }

// letWorkersStart stands in for the baseline of a workload with no load, whose
// pods may be counted ready before they have set their signal handlers.
func (s *scenarioRun) letWorkersStart(ctx context.Context) error {
	if s.Service != "" {
		return nil
	}
	age := s.workerStartTime()
	_, err := s.pollUntil(ctx, age, func() bool { return !slices.ContainsFunc(s.pods, startedWithin(age)) })
	return err
}
