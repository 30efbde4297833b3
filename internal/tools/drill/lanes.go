package drill

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/headroom"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pace"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/scenario"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/supply"
)

// Watcher gives a running scenario a Progress of its own, until done is called. Several run at once.
type Watcher func(drill, scenarioName string) (_ scenario.Progress, done func())

// lane is one cluster's share of an agenda. It runs one scenario, and then any that no other lane has begun,
// so a machine with no room for a second cluster runs them all in one.
type lane struct {
	agenda *agenda
	idle   *idleKnowledge
	// current is the scenario that the lane has taken, or nil when none is left.
	current *scenario.Scenario
	// slot is nil for a real cluster.
	slot *pace.Slot
	// starved are the scenarios that a busy machine may have decided.
	starved []*scenario.Scenario

	name  string
	watch Watcher

	mu       sync.Mutex
	progress scenario.Progress
	unwatch  func()
}

// onlyLane runs all the scenarios in turn.
func onlyLane(scenarios []*scenario.Scenario) *lane {
	l := &lane{agenda: newAgenda(scenarios), idle: &idleKnowledge{}}
	l.advance()
	return l
}

// advance takes the next scenario.
func (l *lane) advance() {
	l.current = l.agenda.take()
	if l.watch != nil && l.current != nil {
		l.stopWatching()
		l.mu.Lock()
		defer l.mu.Unlock()
		l.progress, l.unwatch = l.watch(l.name, l.current.Name)
	}
}

func (l *lane) stopWatching() {
	if l.unwatch != nil {
		l.unwatch()
	}
}

// finish records the current scenario's outcome, and goes on to the next.
func (l *lane) finish(outcome report.Scenario, err error) {
	if outcome.Starved {
		l.starved = append(l.starved, l.current)
	}
	l.agenda.record(l.current, outcome, err)
	l.advance()
}

func (l *lane) shown() scenario.Progress {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.progress
}

func (l *lane) Step(text string)          { l.shown().Step(text) }
func (l *lane) Counted(tally *load.Tally) { l.shown().Counted(tally) }
func (l *lane) Happened(after time.Duration, pod string, record timeline.Record) {
	l.shown().Happened(after, pod, record)
}

// course is the drill of one workload behind one path, in as many lanes as the machine has room for.
type course struct {
	FileDrill
	supplies *supply.Plan
	by       passage
	endpoint *endpoint
	minLag   time.Duration
	agenda   *agenda
	idle     *idleKnowledge

	lanes sync.WaitGroup
	mu    sync.Mutex
	ended []laneEnd
}

type laneEnd struct {
	Result
	err error
	// doubtful are the scenarios that other drills may have starved.
	doubtful []*scenario.Scenario
}

// complete runs the scenarios side by side, and then repeats alone those that had too little of the machine.
func (c *course) complete(ctx context.Context) (Result, error) {
	// Those that need a dependency, and have none, are not worth a cluster.
	c.agenda = newAgenda(pick.If(c.Options.Scenarios, func(s *scenario.Scenario) bool {
		return c.Options.Dependency.Name != "" || !needsDependency(s)
	}))
	ended := c.runLanes(ctx, false)
	isDoubtful := func(s *scenario.Scenario) bool {
		return slices.ContainsFunc(ended, func(end laneEnd) bool { return slices.Contains(end.doubtful, s) })
	}
	if ctx.Err() != nil || !c.agenda.reopen(isDoubtful) {
		return c.merge(ctx, ended)
	}
	c.Options.Progress.Step(c.name() + ": the machine was busy, so what that may have decided is repeated alone")
	for i := range ended {
		if len(ended[i].doubtful) > 0 && ended[i].Report == nil && !errors.Is(ended[i].err, scenario.ErrLeftBehind) {
			ended[i].err = nil
		}
	}
	return c.merge(ctx, append(ended, c.runLanes(ctx, true)...))
}

func (c *course) runLanes(ctx context.Context, alone bool) []laneEnd {
	waiting, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()
	c.agenda.emptied, c.ended = stopWaiting, nil
	var open func()
	open = func() {
		slot, err := c.pool.Enter(waiting, alone)
		if err != nil {
			return
		}
		defer slot.Leave()
		l := &lane{agenda: c.agenda, idle: c.idle, slot: slot, name: c.name(), watch: c.Watch}
		l.progress = c.Options.Progress
		l.advance()
		defer l.stopWatching()
		if l.current == nil {
			return
		}
		// A cluster that is kept should show all that happened to the workload.
		if !alone && !c.Keep {
			c.lanes.Go(open)
		}
		end := c.runLane(ctx, l)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.ended = append(c.ended, end)
	}
	open()
	c.lanes.Wait()
	return c.ended
}

func (c *course) runLane(ctx context.Context, l *lane) (end laneEnd) {
	before := headroom.Read()
	by := c.by
	by.lane = l
	drill := c.FileDrill
	drill.Options.Progress = l
	end.Result, end.err = drill.runBy(ctx, c.supplies, by, c.endpoint, c.minLag)
	if l.current != nil {
		// The cluster did not come up, so the scenario has not begun.
		unrun := report.Scenario{Name: l.current.Name, Behind: c.by.path.Name, Findings: []diagnose.Finding{}}
		lost := l.agenda.record(l.current, unrun, end.err)
		if headroom.Read().SpareSince(before) < headroom.Saturated {
			l.starved = lost
		}
	}
	if l.slot.Shared() {
		end.doubtful = l.starved
	}
	return end
}

func (c *course) name() string {
	name := c.Options.Target.String() + c.occasion
	if len(c.Options.Behind) > 1 {
		name += " behind " + c.by.path.Name
	}
	return name
}

// merge makes one result of the lanes'. The lane that saw the last scenario end has described them all.
func (c *course) merge(ctx context.Context, ended []laneEnd) (all Result, err error) {
	for _, end := range ended {
		err = gravest([]error{err, end.err})
		if end.Report == nil {
			continue
		}
		if end.Facts.Scripts == nil {
			end.Facts.Scripts = all.Facts.Scripts
		}
		if all.Report != nil {
			end.Notes = withNew(end.Notes, all.Notes)
		}
		if all.Report != nil && end.Outlook == nil {
			end.Outlook = all.Outlook
		}
		all = end.Result
	}
	outcomes, complete := c.agenda.outcomes()
	if !complete && err == nil {
		err = fmt.Errorf("not every scenario was run: %w", context.Cause(ctx))
	}
	interrupted := err != nil && ctx.Err() != nil
	if all.Report == nil || interrupted {
		return Result{}, err
	}
	all.Scenarios, _ = c.Options.withoutLeftOut(outcomes)
	all.Conclude()
	return all, err
}

// withNew adds the notes that are not there yet.
func withNew(notes, more []string) []string {
	return slices.Concat(notes, pick.If(more, func(note string) bool { return !slices.Contains(notes, note) }))
}

// sideBySide calls do for each item at once, and returns the results in the items' order.
func sideBySide[In, Out any](items []In, do func(In) (Out, error)) ([]Out, []error) {
	results, problems := make([]Out, len(items)), make([]error, len(items))
	var running sync.WaitGroup
	for i, item := range items {
		running.Go(func() { results[i], problems[i] = do(item) })
	}
	running.Wait()
	return results, problems
}
