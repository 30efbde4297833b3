package scenario

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/balancer"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/headroom"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/lag"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/timeskip"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/trace"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
)

// scenarioRun is one run of a scenario.
type scenarioRun struct {
	*Setup
	began     time.Time
	seen      diagnose.Observation
	result    report.Scenario
	ports     *portWatcher
	recording *trace.Recording // nil where the proxy cannot be traced
	loaded    bool
	undo      []workload.Undo
	guarded   map[workload.Ref]*guarded
	// unproven says why the scenario cannot pass, though it can still fail.
	unproven string
	// wasDeleted is set once the user's command has deleted the target.
	wasDeleted bool
	// undone are the pods of a version that has been rolled back.
	undone []follow.PodHistory

	// As of the last refresh.
	current *workload.Workload
	pods    []follow.PodHistory
	tally   load.Tally
	cpu     headroom.Reading

	baselinePaths     []load.PathTally
	connectionsBefore map[types.UID]int64
	shown             map[shownRecord]bool

	retriesBefore balancer.Counts
	skips         timeskip.Log
	sleepSkipped  map[types.UID]time.Duration
	warm          map[types.UID]bool
	// probesAreDone is set while a fault goes on that every probe has had the time to judge.
	probesAreDone bool
}

// inconclusive ends a scenario that can prove nothing.
type inconclusive string

func (i inconclusive) Error() string { return string(i) }

// unsupported ends a scenario that turns out not to apply to the workload.
type unsupported string

func (u unsupported) Error() string { return string(u) }

// ErrLeftBehind marks a failure to put something back, which the user must hear of even after an interrupt.
var ErrLeftBehind = errors.New("a change could not be undone")

// Run goes through steady state, baseline, disruption, judgement and restoration.
// The last scenario of a drill leaves a disposable cluster as it is.
func (c *Scenario) Run(ctx context.Context, setup *Setup, last bool) (outcome report.Scenario, err error) {
	s := &scenarioRun{
		Setup: setup, began: time.Now(), shown: map[shownRecord]bool{},
		sleepSkipped: map[types.UID]time.Duration{}, warm: map[types.UID]bool{},
		guarded: map[workload.Ref]*guarded{},
		result:  report.Scenario{Name: c.Name, Behind: setup.Path.Name, Findings: []diagnose.Finding{}},
		seen: diagnose.Observation{
			Scenario: c.Scenario, Inferred: !setup.Records, Lag: setup.Lag,
			Rate: setup.Plan.Rate, MaxLost: setup.MaxLost, MaxLatency: setup.MaxLatency,
		},
	}
	if why := c.Unsupported(setup); why != "" {
		s.result.Verdict, s.result.Reason = report.Unsupported, why
		return s.result, nil
	}
	s.result.Caveats = setup.caveats(c)
	s.result.Conditions = report.Conditions{
		Action: c.Describe(setup), EndpointLag: setup.Lag, Estimated: !setup.Disposable,
		MaxLost: setup.MaxLost, MaxLatency: setup.MaxLatency,
	}
	if !last || !s.Disposable {
		defer func() { err = errors.Join(err, s.restore(ctx)) }()
	}
	defer s.setLagging(false)
	defer func() { outcome.Starved = s.mayHaveStarved(outcome) }()
	loading, abandon := context.WithCancel(ctx)
	defer abandon()
	s.ports = s.watchPorts(loading)
	defer s.ports.stop()
	defer s.gatherEvidence(loading)()

	err = s.perform(loading, c)
	if s.loaded && ctx.Err() == nil {
		tally, stopErr := s.Source.Stop(ctx)
		if stopErr != nil {
			return s.result, stopErr
		}
		s.tally = tally
	}
	if err == nil {
		err = s.refresh(ctx)
	}
	if err == nil && s.seen.Unsettled != "" && !s.Disposable {
		err = cmp.Or(s.doubtIfAwaitingNode(ctx), s.doubtIfCrowdedOut())
	}
	if why, ok := errors.AsType[inconclusive](err); ok {
		s.measure()
		s.result.Verdict, s.result.Reason = report.Inconclusive, string(why)
		return s.result, nil
	}
	if errors.Is(err, errKeptOut) {
		s.measure()
		s.result.Verdict = report.Failed
		return s.result, nil
	}
	if why, ok := errors.AsType[unsupported](err); ok {
		s.result.Verdict, s.result.Reason = report.Unsupported, string(why)
		return s.result, nil
	}
	if err == nil {
		s.judge(ctx)
	}
	return s.result, err
}

func (s *scenarioRun) perform(ctx context.Context, c *Scenario) error {
	coldStart := c.Fault == diagnose.ColdStart
	waiting, err := s.await(ctx, s.Target.String(), func() string {
		if _, killed := s.killedAtStart(); killed && coldStart {
			return ""
		}
		return s.steady()
	})
	if err != nil {
		return err
	}
	startMatters := coldStart || waiting != ""
	if killed, ok := s.killedAtStart(); ok && startMatters {
		// The first pods have already shown what a cold start does.
		s.began, s.seen.Since = killed, killed
		if coldStart {
			return nil
		}
		s.seen.Scenario = Startup.Scenario
		s.result.Findings = diagnose.Judge(s.observation()).Findings
	}
	if waiting != "" && s.keptOutForGood() {
		return s.failAsKeptOut()
	}
	if waiting != "" {
		return inconclusive(fmt.Sprintf("%s is not ready before any disruption: %s", s.Target.Ref, waiting))
	}
	if s.current.Replicas == 0 {
		return inconclusive(s.Target.String() + " has no replicas to disrupt")
	}
	if s.Steady != nil {
		s.Steady(ctx, s.readyPods()[0].Object)
	}
	s.began = time.Now()
	if c.Name != duringName {
		s.guard(s.current)
	}
	s.seen.Release.OldRevision = workload.Revision(s.readyPods()[0].Object)
	if s.Service != "" && !coldStart {
		if err := s.baseline(ctx); err != nil {
			return err
		}
	}
	if err := s.letWorkersStart(ctx); err != nil {
		return err
	}
	return s.disruptWithJobs(ctx, c)
}

func (s *Setup) step(format string, args ...any) { s.Progress.Step(fmt.Sprintf(format, args...)) }

func (s *scenarioRun) note(format string, args ...any) {
	s.result.Notes = append(s.result.Notes, fmt.Sprintf(format, args...))
}

// Uninterrupted runs a change or a clean-up that an interrupt must not cut short.
func Uninterrupted(ctx context.Context, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	return do(ctx)
}

// disrupt marks the moment when the disruption begins.
func (s *scenarioRun) disrupt() {
	if s.seen.Since.IsZero() {
		s.seen.Since = time.Now()
	}
}

// change edits a workload, to be undone when the scenario ends.
func (s *scenarioRun) change(ctx context.Context, ref workload.Ref, edit func(*workload.Workload)) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// An interrupted patch could reach the server after its undo.
	return Uninterrupted(ctx, func(ctx context.Context) error {
		if !s.Disposable {
			return s.changeForReal(ctx, ref, edit)
		}
		undo, err := workload.Change(ctx, s.Client, ref, edit)
		if undo != nil {
			s.undo = append(s.undo, undo)
		}
		return err
	})
}

func (s *scenarioRun) restore(ctx context.Context) error {
	if len(s.undo) > 0 && ctx.Err() != nil && !s.Disposable {
		s.step("interrupted: restoring what was changed")
	}
	var problems []error
	for _, undo := range slices.Backward(s.undo) {
		if err := Uninterrupted(ctx, undo); err != nil {
			problems = append(problems, fmt.Errorf("%w: %w", ErrLeftBehind, err))
		}
	}
	s.undo = nil
	return errors.Join(problems...)
}

func (s *scenarioRun) observation() diagnose.Observation {
	o := s.seen
	o.Until = time.Now()
	if s.loaded {
		o.Service, o.Tally = s.Service, s.tally
	}
	named := slices.ContainsFunc(s.pods, func(pod follow.PodHistory) bool {
		return s.tally.Answers[pod.Name] > 0
	})
	for _, pod := range s.pods {
		seen := diagnose.Pod{Pod: pod.Pod, Container: s.Container, Revision: workload.Revision(pod.Object), Served: -1}
		seen.Spec, seen.Held = pod.Object.Spec, s.ports.heldAt(pod.Object)
		seen.Checks, seen.NewLogLinesAt = s.ports.of(pod.UID)
		if s.Records {
			seen.Served = pod.Connections - s.connectionsBefore[pod.UID]
		} else if named {
			seen.Served = int64(s.tally.Answers[pod.Name])
		}
		o.Pods = append(o.Pods, seen)
	}
	s.joinTrace(&o)
	return stretch(o, s.skips)
}

// measure fills in what needs no diagnosis.
func (s *scenarioRun) measure() {
	r := &s.result
	r.Began, r.Disrupted, r.Ended = s.skips.Time(s.began), s.skips.Time(s.seen.Since), s.skips.Time(time.Now())
	r.Skipped = *report.SecondsOf(new(s.skips.After(s.began)))
	if r.Disrupted.IsZero() {
		r.Disrupted = r.Began
	}
	r.Count(s.skips.Tally(s.tally))
	r.LowestReady = len(s.readyPods())
	for _, pod := range s.pods {
		r.Pods = append(r.Pods, s.skips.Pod(pod.Pod))
	}
}

func (s *scenarioRun) judge(ctx context.Context) {
	observed := s.observation()
	s.measure()
	observed.Behind = s.behind(ctx)
	found := diagnose.Judge(observed)
	r := &s.result
	r.SavedByRetries, r.DeliveredTwice = observed.Behind.Saved, observed.Behind.DeliveredTwice
	r.Losses = found.Losses[:min(len(found.Losses), report.MaxLosses)]
	r.Findings, r.Notes = found.Findings, append(r.Notes, found.Notes...)
	r.Restarts, r.LowestReady, r.LostToFault = found.Restarts, found.LowestReady, found.Injected
	r.SurvivesLag = report.SecondsOf(found.SurvivesLag)
	r.UnreadyAfter = report.SecondsOf(found.UnreadyAfter)
	r.RestartedAfter = report.SecondsOf(found.RestartedAfter)
	if !s.Disposable {
		r.Lag = lag.Measure(observed.Since, r.Pods, observed.Tally, found.Losses)
	}
	redirected := s.doubtNewRedirects()
	switch {
	case s.unproven != "" && found.Failed():
		r.Verdict, r.Notes = report.Failed, append(r.Notes, "Besides, "+s.unproven+".")
	case s.unproven != "":
		r.Verdict, r.Reason = report.Inconclusive, s.unproven
	case len(found.Doubts) > 0:
		r.Verdict, r.Reason = report.Inconclusive, found.Doubts[0]
	case found.Failed():
		r.Verdict = report.Failed
	case redirected != "":
		r.Verdict, r.Reason = report.Inconclusive, redirected
	default:
		r.Verdict, r.Passed = report.Passed, true
		if s.loaded && observed.Pods[0].Served < 0 {
			r.Notes = append(r.Notes,
				"That each pod saw traffic is inferred from its endpoint. "+
					"Answers with an X-Pod header that names the pod would prove it.")
		}
	}
}
