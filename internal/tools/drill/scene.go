package drill

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/headroom"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
)

// scene is one scenario being played.
type scene struct {
	*Drill
	name    diagnose.Scenario
	began   time.Time
	seen    diagnose.Observation
	result  report.Scenario
	witness *witness
	loaded  bool
	undo    []workload.Undo

	// The last look.
	current *workload.Workload
	stories []follow.PodHistory
	tally   load.Tally
	cpu     headroom.Reading

	connectionsBefore map[types.UID]int64
	shown             map[shownRecord]bool
}

// inconclusive ends a scenario that can prove nothing.
type inconclusive string

func (i inconclusive) Error() string { return string(i) }

// play runs one scenario: steady state, baseline, disruption, judgement, restoration.
func (d *Drill) play(ctx context.Context, name diagnose.Scenario, last bool) (_ report.Scenario, err error) {
	s := &scene{
		Drill: d, name: name, began: time.Now(), shown: map[shownRecord]bool{},
		result: report.Scenario{Name: name, Findings: []diagnose.Finding{}},
		seen: diagnose.Observation{
			Scenario: name,
			Inferred: !d.recorded,
			Lag:      d.cluster.Lag + time.Second,
			Rate:     d.plan.Rate,
			MaxLost:  d.options.MaxLost,
		},
	}
	if why := d.obstacle(name); why != "" {
		s.result.Verdict, s.result.Reason = report.Unsupported, why
		return s.result, nil
	}
	if !last || !d.cluster.throwaway() {
		defer func() { err = errors.Join(err, s.restore(ctx)) }()
	}
	loading, abandon := context.WithCancel(ctx)
	defer abandon()
	s.witness = d.startWitness(loading)
	defer s.witness.stop()

	err = s.perform(loading)
	if s.loaded && ctx.Err() == nil {
		var stopErr error
		if s.tally, stopErr = s.source.Stop(ctx); stopErr != nil {
			return s.result, stopErr
		}
	}
	if why, ok := errors.AsType[inconclusive](err); ok {
		s.measure()
		s.result.Verdict, s.result.Reason = report.Inconclusive, string(why)
		return s.result, nil
	}
	if err == nil {
		err = s.look(ctx)
	}
	if err == nil {
		s.judge()
	}
	return s.result, err
}

func (s *scene) perform(ctx context.Context) error {
	waiting, err := s.await(ctx, s.target.String(), func() string {
		if _, killed := s.killedAtStart(); killed && s.name == diagnose.Startup {
			return ""
		}
		return s.steady()
	})
	if err != nil {
		return err
	}
	if killed, ok := s.killedAtStart(); ok && (waiting != "" || s.name == diagnose.Startup) {
		// The pods that were there have shown the cold start already.
		s.began, s.seen.Since = killed, killed
		if s.name == diagnose.Startup {
			return nil
		}
		s.seen.Scenario = diagnose.Startup
		s.result.Findings = diagnose.Judge(s.observation()).Findings
	}
	if waiting != "" {
		return inconclusive(fmt.Sprintf("%s is not ready before any disruption: %s", s.target.Ref, waiting))
	}
	if s.current.Replicas == 0 {
		return inconclusive(s.target.String() + " has no replicas to disrupt")
	}
	s.began = time.Now()
	if s.endpoint != nil && s.name != diagnose.Startup {
		if err := s.baseline(ctx); err != nil {
			return err
		}
	}
	if err := s.letWorkersStart(ctx); err != nil {
		return err
	}
	s.step("%s: %s", s.name, s.intention(s.name))
	return scenarios[s.name](s, ctx)
}

// disrupt marks the moment when the disruption begins.
func (s *scene) disrupt() {
	if s.seen.Since.IsZero() {
		s.seen.Since = time.Now()
	}
}

// change edits a workload, to be undone when the scene ends.
func (s *scene) change(ctx context.Context, ref workload.Ref, edit func(*workload.Workload)) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// An interrupt must not leave it unknown whether the patch comes before or after its undoing.
	return afterwards(ctx, func(ctx context.Context) error {
		undo, err := workload.Change(ctx, s.client, ref, edit)
		if undo != nil {
			s.undo = append(s.undo, undo)
		}
		return err
	})
}

func (s *scene) restore(ctx context.Context) error {
	if len(s.undo) > 0 && ctx.Err() != nil && !s.cluster.throwaway() {
		s.step("interrupted: restoring what was changed")
	}
	var problems []error
	for _, undo := range slices.Backward(s.undo) {
		if err := afterwards(ctx, undo); err != nil {
			problems = append(problems, fmt.Errorf("a change could not be undone, and must be undone by hand: %w", err))
		}
	}
	s.undo = nil
	return errors.Join(problems...)
}

func (s *scene) observation() diagnose.Observation {
	o := s.seen
	o.Until = time.Now()
	if s.loaded {
		o.Service, o.Tally = s.endpoint.service.Name, s.tally
	}
	named := slices.ContainsFunc(s.stories, func(story follow.PodHistory) bool {
		return s.tally.Answers[story.Name] > 0
	})
	for _, story := range s.stories {
		pod := diagnose.Pod{Pod: story.Pod, Container: s.container(), Served: -1}
		pod.Checks, pod.Spoke = s.witness.of(story.UID)
		if s.recorded {
			pod.Served = story.Connections - s.connectionsBefore[story.UID]
		} else if named {
			pod.Served = int64(s.tally.Answers[story.Name])
		}
		o.Pods = append(o.Pods, pod)
	}
	return o
}

// container names the one that serves the load, or else the first.
func (d *Drill) container() string {
	if d.endpoint != nil {
		return d.endpoint.container
	}
	return d.target.Template.Spec.Containers[0].Name
}

// measure fills in what needs no diagnosis.
func (s *scene) measure() {
	r := &s.result
	r.Began, r.Disrupted, r.Ended = s.began, s.seen.Since, time.Now()
	if r.Disrupted.IsZero() {
		r.Disrupted = r.Began
	}
	r.Sent, r.Lost, r.Slices = s.tally.Sent(), len(s.tally.Losses), s.tally.Slices
	r.Losses = s.tally.Losses[:min(r.Lost, report.MaxLosses)]
	if latency := &s.tally.Latency; r.Sent > r.Lost {
		r.Latency = &report.Latency{
			Median: *report.SecondsOf(new(latency.Quantile(0.5))),
			P99:    *report.SecondsOf(new(latency.Quantile(0.99))),
			Max:    *report.SecondsOf(&latency.Max),
		}
	}
	r.LowestReady = len(s.readyPods())
	for _, story := range s.stories {
		r.Pods = append(r.Pods, story.Pod)
	}
}

func (s *scene) judge() {
	observed := s.observation()
	found := diagnose.Judge(observed)
	s.measure()
	r := &s.result
	r.Findings, r.Notes = found.Findings, append(r.Notes, found.Notes...)
	r.Restarts, r.LowestReady, r.LostToFault = found.Restarts, found.LowestReady, found.Injected
	r.SurvivesLag = report.SecondsOf(found.SurvivesLag)
	r.UnreadyAfter = report.SecondsOf(found.UnreadyAfter)
	r.RestartedAfter = report.SecondsOf(found.RestartedAfter)
	switch {
	case len(found.Doubts) > 0:
		r.Verdict, r.Reason = report.Inconclusive, found.Doubts[0]
	case found.Failed():
		r.Verdict = report.Failed
	default:
		r.Verdict, r.Passed = report.Passed, true
		if s.loaded && observed.Pods[0].Served < 0 {
			r.Notes = append(r.Notes,
				"That each pod saw traffic is inferred from its endpoint. "+
					"Answers with an X-Pod header that names the pod would prove it.")
		}
	}
}
