package scenario

import (
	"context"
	"fmt"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/jobs"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
)

// disruptWithJobs runs a disruption. If the target is a worker with job commands, it is kept busy throughout.
func (s *scenarioRun) disruptWithJobs(ctx context.Context, c *Scenario) (err error) {
	disrupt := func() error {
		s.step("%s: %s", c.Name, c.Describe(s.Setup))
		return c.run(s, ctx)
	}
	if s.Jobs == nil && s.Service == "" && c.TestsDraining {
		s.note("Jobs were not counted: this shows how the pods exit, not whether they lose work in progress. " +
			"To count them, give the workload's job commands in evenkeel.yaml.")
	}
	if s.Jobs == nil || !c.TestsDraining {
		return disrupt()
	}
	s.step("%s: building up a backlog of jobs", c.Name)
	shell, err := s.OpenShell(ctx)
	if err != nil {
		return unlessInterrupted(ctx, err)
	}
	defer func() {
		if closeErr := Uninterrupted(ctx, shell.Close); closeErr != nil {
			err = fmt.Errorf("%w: %w", ErrLeftBehind, closeErr)
		}
	}()
	feeder, err := jobs.Start(ctx, s.Jobs, shell, s.current.Replicas, s.Wait)
	if err != nil {
		return unlessInterrupted(ctx, err)
	}
	defer feeder.Abandon()
	if err := disrupt(); err != nil {
		return err
	}
	s.step("%s: letting the queue drain", c.Name)
	s.seen.Jobs = feeder.Finish(ctx)
	s.result.Jobs = new(s.seen.Jobs.Count())
	return ctx.Err()
}

func unlessInterrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return inconclusive(err.Error())
}

// caveats are what a scenario's verdict must be read with, whatever it turns out to be.
func (s *Setup) caveats(c *Scenario) (caveats []string) {
	uncounted := s.Service == ""
	if s.Jobs != nil {
		uncounted = !c.TestsDraining
	}
	if uncounted {
		caveats = append(caveats, report.JobsNotCounted)
	}
	if s.HasUnloadedPorts {
		caveats = append(caveats, report.OtherPortsNotLoaded)
	}
	return caveats
}
