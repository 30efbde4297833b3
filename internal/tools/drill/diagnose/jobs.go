package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/jobs"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

// maxJobIDs is how many jobs a finding names.
const maxJobIDs = 20

const acknowledgeLate = "Or have it acknowledge a job only when that is done, so that the queue hands it out again."

// examineJobs accounts for a worker's jobs. It follows the grading of the other findings.
func (e *examination) examineJobs() {
	ledger := e.Jobs
	if ledger == nil {
		return
	}
	if ledger.Doubt != "" {
		e.Doubts = append(e.Doubts, "the jobs could not be accounted for: "+ledger.Doubt)
		return
	}
	stops, doubts := e.stopsOfWorkers(), len(e.Doubts)
	e.examineLostJobs(stops)
	e.examineRepeatedJobs(stops)
	counts := ledger.Count()
	if counts.Waiting > 0 {
		e.note("The queue still holds %s, which drill takes to be due for redelivery.",
			text.Count(counts.Waiting, "job"))
	}
	if counts.Lost > 0 {
		return
	}
	for _, r := range stops {
		if doubt := e.doubtStop(r); doubt != "" {
			e.Doubts = append(e.Doubts, doubt)
			break
		}
	}
	// An exit code only hints at dropped work, and the count has shown that there was none.
	for i := range e.Findings {
		if e.Findings[i].ID == UncleanExit && len(e.Doubts) == doubts {
			e.Findings[i].Severity = Warning
		}
	}
}

// doubtStop says why a stop that lost no job does not show that the next one will lose none, or returns "".
func (e *examination) doubtStop(r *run) string {
	if !r.deleted() || !r.serves() {
		return ""
	}
	if !e.Jobs.BusyAt(r.Stopping.Time) {
		return "pod " + r.pod.Name + " may have been idle when it was stopped, since no job was waiting then; " +
			"enqueue a job that takes longer"
	}
	// Takes includes the time that the commands need, and a worker needs a moment to exit.
	const moment = time.Second
	finishedItsJob := !happened(r.Kill) && r.Exit.Time.Sub(r.signalledAt()) > moment
	if finishedItsJob && e.Jobs.Takes-moment > r.Stopping.Duration {
		return fmt.Sprintf("pod %s finished its job in time, but a whole job takes up to %s, and its grace period is "+
			"%s; raise terminationGracePeriodSeconds", r.pod.Name, timeline.Brief(e.Jobs.Takes),
			timeline.Brief(r.Stopping.Duration))
	}
	return ""
}

// stopsOfWorkers lists the containers that ended during the scenario.
func (e *examination) stopsOfWorkers() (stops []*run) {
	for i := range e.Pods {
		for _, r := range e.Pods[i].runs() {
			stopped := happened(r.Stopping) || r.crashed()
			if stopped && !r.endedAt().Before(e.Since) {
				stops = append(stops, r)
			}
		}
	}
	return stops
}

func (r *run) endedAt() time.Time { return latest(latest(r.Exit.Time, r.Kill.Time), r.Stopping.Time) }

// stopThatExplains finds the stop at which a job can have been in hand. sure is false if other pods' fit as well.
// blamed counts the jobs that were put down to each stop before.
func (e *examination) stopThatExplains(job jobs.Job, stops []*run, blamed map[*run]int) (_ *run, sure bool) {
	from, to := e.Jobs.InHand(job)
	allowance := slack + e.clockError()
	fits := pick.If(stops, func(r *run) bool {
		began := r.endedAt()
		if happened(r.Stopping) {
			began = r.Stopping.Time
		}
		return r.endedAt().After(from.Add(-allowance)) && began.Before(to.Add(allowance))
	})
	if len(fits) == 0 {
		return nil, false
	}
	// Of a pod's containers, a sidecar is the less likely to have held the job.
	if serving := pick.If(fits, (*run).serves); len(serving) > 0 {
		fits = serving
	}
	turn := e.Jobs.Turn(job)
	distance := func(r *run) time.Duration { return r.endedAt().Sub(turn).Abs() }
	slices.SortStableFunc(fits, func(a, b *run) int { return cmp.Compare(distance(a), distance(b)) })
	// Stops within one job of each other cannot be told apart, and each pod had work in hand.
	alike := pick.If(fits, func(r *run) bool { return distance(r) <= distance(fits[0])+e.Jobs.Takes })
	nearest := slices.MinFunc(alike, func(a, b *run) int { return blamed[a] - blamed[b] })
	blamed[nearest]++
	return nearest, !slices.ContainsFunc(fits, func(r *run) bool { return r.pod != nearest.pod })
}

// jobFinding words a finding by the stop that explains the first of some jobs. It returns those that none explains.
func (e *examination) jobFinding(id ID, affected []jobs.Job, stops []*run) (f Finding, lead *run, rest []jobs.Job) {
	var instances []*instance
	var ids []string
	inferred, blamed := false, map[*run]int{}
	for _, job := range affected {
		r, sure := e.stopThatExplains(job, stops, blamed)
		if r == nil {
			rest = append(rest, job)
			continue
		}
		if lead == nil {
			lead = r
		}
		instances = append(instances, r.instance(id, "%s", r.howItEnded()))
		ids, inferred = append(ids, job.ID), inferred || !sure
	}
	if lead == nil {
		return Finding{}, nil, rest
	}
	f = findingOf(instances)
	f.Jobs, f.Inferred = ids[:min(len(ids), maxJobIDs)], inferred
	return f, lead, rest
}

func (r *run) howItEnded() string {
	switch {
	case happened(r.Kill):
		return "was killed at the end of its grace period of " + timeline.Brief(r.Stopping.Duration)
	case !happened(r.Stopping):
		return fmt.Sprintf("exited by itself with code %d", r.Exit.ExitCode)
	case !happened(r.Exit):
		return "was stopped"
	}
	return fmt.Sprintf("exited with code %d, %s after %s",
		r.Exit.ExitCode, timeline.Brief(r.Exit.Time.Sub(r.signalledAt())), r.signalName())
}

func (e *examination) examineLostJobs(stops []*run) {
	lost := e.Jobs.Lost()
	f, lead, unexplained := e.jobFinding(WorkDropped, lost, stops)
	if len(unexplained) > 0 {
		e.Doubts = append(e.Doubts, fmt.Sprintf("%s went missing at a time when no pod stopped, the first being %s; "+
			"check that the worker finishes every job undisturbed",
			text.Count(len(unexplained), "job"), unexplained[0].ID))
	}
	if lead == nil {
		return
	}
	f.Severity = Error
	f.Message += fmt.Sprintf(": %s in hand never finished", text.Count(len(lost)-len(unexplained), "job"))
	f.Remedy, f.NeedsGrace = e.droppedWorkRemedy(lead)
	e.Findings = append(e.Findings, f)
	if e.Jobs.Waited > 0 {
		e.note("A job counts as lost if the queue did not hand it out again within %s. If yours takes longer, "+
			"set jobs.redelivery, or give jobs.waiting.", timeline.Brief(e.Jobs.Waited))
	}
}

// droppedWorkRemedy also returns a grace period that is worth trying, or 0.
func (e *examination) droppedWorkRemedy(r *run) (string, time.Duration) {
	takes := e.Jobs.Takes
	switch {
	case !happened(r.Stopping):
		return "Find out from its log why the worker exits. " + acknowledgeLate, 0
	case !r.deleted():
		return "A probe restarted the worker in the middle of a job; the probe must pass while a job runs. " +
			acknowledgeLate, 0
	case !happened(r.Kill):
		return "The code must change: on the stop signal, the worker must take no new job, finish those that it " +
			"holds, and only then exit. No grace period or preStop sleep helps a worker that exits by itself. " +
			acknowledgeLate, 0
	}
	// A job that ends just in time leaves none to exit in.
	if left := r.Kill.Time.Sub(r.signalledAt()); left < 2*takes {
		const spare = 5 * time.Second
		grace := (r.signalledAt().Sub(r.Stopping.Time) + 2*takes + spare).Round(time.Second)
		return fmt.Sprintf("A job takes up to %s, and the worker had %s after the stop signal. Raise "+
			"terminationGracePeriodSeconds to %d, and have the worker take no new job after the signal. %s",
			timeline.Brief(takes), timeline.Brief(left), int(grace.Seconds()), acknowledgeLate), grace
	}
	return fmt.Sprintf("The code must change: a job takes up to %s, so the worker had the time to finish, and went "+
		"on working. On the stop signal, it must take no new job, finish those that it holds, and exit. %s",
		timeline.Brief(takes), acknowledgeLate), 0
}

func (e *examination) examineRepeatedJobs(stops []*run) {
	repeated := e.Jobs.Repeated()
	if len(repeated) == 0 {
		return
	}
	f, lead, unexplained := e.jobFinding(WorkRepeated, repeated, stops)
	if lead == nil {
		f = findingOf([]*instance{{id: WorkRepeated, text: "no pod stopped at the time"}})
	}
	for _, job := range unexplained[:min(len(unexplained), maxJobIDs-len(f.Jobs))] {
		f.Jobs = append(f.Jobs, job.ID)
	}
	f.Message += fmt.Sprintf(": %s ran to the end more than once", text.Count(len(repeated), "job"))
	f.Severity = Warning
	if e.Jobs.ForbidDuplicates {
		f.Severity = Error
	}
	e.Findings = append(e.Findings, f)
}
