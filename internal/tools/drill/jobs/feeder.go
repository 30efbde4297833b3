package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

const (
	// DefaultRedelivery outlasts the 30 s for which several queues hide a job that a worker has taken.
	DefaultRedelivery = 35 * time.Second

	pollInterval = 200 * time.Millisecond
	// jobsPerWorker is the first backlog. It keeps jobs waiting even while a rollout doubles the workers.
	jobsPerWorker = 4
	// maxBacklog is as far as the backlog grows for workers that take many jobs at once.
	maxBacklog = 256
)

// Feeder keeps a backlog of jobs in front of the workers.
type Feeder struct {
	queue   *queue
	workers int
	// patience is how long to wait for workers that finish nothing.
	patience time.Duration

	// backlog is how many jobs are kept unfinished.
	backlog int
	// gauge is the place of a job that joined a full backlog, or -1. Its wait shows whether that is long enough.
	gauge int

	stop    chan struct{}
	feeding sync.WaitGroup
	failure error
}

// Start times a few jobs, builds up a backlog, and keeps it until Finish or Abandon.
// Its error says why nothing can be learned from the jobs.
func Start(ctx context.Context, plan *Plan, shell Shell, workers int, patience time.Duration) (*Feeder, error) {
	f := &Feeder{
		queue: newQueue(plan, shell), workers: workers, patience: patience,
		backlog: min(jobsPerWorker*workers, maxBacklog), gauge: -1, stop: make(chan struct{}),
	}
	if err := f.timeJobs(ctx); err != nil {
		return nil, err
	}
	if err := f.buildBacklog(ctx); err != nil {
		return nil, err
	}
	f.feeding.Go(func() { f.failure = f.feed(ctx) })
	// The workers began together, and the baseline lasts a whole number of jobs. A stop should fall inside one.
	select {
	case <-time.After(f.queue.Takes / 2):
	case <-ctx.Done():
	}
	return f, nil
}

func pause(ctx context.Context) error {
	select {
	case <-time.After(pollInterval):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// awaitJobs reads the finished jobs until enough, or until none has finished for the time given.
func (f *Feeder) awaitJobs(ctx context.Context, quiet time.Duration, enough func() bool) error {
	for progressed := time.Now(); ; {
		asked := time.Now()
		finished, err := f.queue.readDone(ctx)
		if err != nil || enough() {
			return err
		}
		if len(finished) > 0 {
			progressed = time.Now()
		}
		if asked.Sub(progressed) > quiet {
			return nil
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
}

func (f *Feeder) allDone() bool { return len(f.queue.unfinished()) == 0 }

// timeJobs gives each worker one job, to learn how long a job takes that need not wait.
func (f *Feeder) timeJobs(ctx context.Context) error {
	q := f.queue
	if err := q.enqueue(ctx, min(f.workers, maxBacklog)); err != nil {
		return err
	}
	if err := f.awaitJobs(ctx, f.patience, f.allDone); err != nil {
		return err
	}
	left, limit := len(q.unfinished()), timeline.Brief(f.patience)
	switch {
	case left == len(q.Jobs) && strings.Contains(q.doneSaid, q.prefix):
		return fmt.Errorf("jobs.done must print each id alone on a line, and it printed %s", q.quote(q.doneSaid))
	case left == len(q.Jobs):
		return fmt.Errorf("no job finished in %s, before any disruption; jobs.enqueue printed %s and jobs.done %s; "+
			"check the two commands, or raise --wait", limit, q.quote(q.enqueueSaid), q.quote(q.doneSaid))
	case left > 0:
		return fmt.Errorf("%d of %d jobs did not finish in %s, before any disruption", left, len(q.Jobs), limit)
	case len(q.Repeated()) > 0:
		return errors.New("jobs.done lists a job twice before any disruption; " +
			"it must print an id once for each time that the job was done")
	}
	for _, job := range q.Jobs {
		q.Takes = max(q.Takes, job.Done.Sub(job.Enqueued))
	}
	return nil
}

func (q *queue) quote(output string) string {
	return excerpt(q.shell.Hide(output[:min(len(output), maxErrorBytes)]))
}

func excerpt(output string) string {
	output = strings.TrimSpace(output)
	if output == "" {
		return "nothing"
	}
	return fmt.Sprintf("%.200q", output)
}

// longWait is how long a job must stay unfinished to show that the backlog outlasts a change in the workers.
func (f *Feeder) longWait() time.Duration { return 2*f.queue.Takes + pollInterval }

func (f *Feeder) buildBacklog(ctx context.Context) error {
	// filling is the longest that a top-up took.
	var filling time.Duration
	for {
		began := time.Now()
		if err := f.topUp(ctx); err != nil {
			return err
		}
		filling = max(filling, time.Since(began))
		if err := pause(ctx); err != nil {
			return err
		}
		if _, err := f.queue.readDone(ctx); err != nil {
			return err
		}
		gauge := f.queue.Jobs[f.gauge]
		if gauge.Unfinished.Sub(gauge.Accepted) > f.longWait() {
			return nil
		}
		// Workers that kept up with a long run of commands will keep up with a longer one.
		hopeless := f.backlog == maxBacklog || filling > 4*f.longWait()
		if gauge.Times > 0 && hopeless {
			return fmt.Errorf("the workers cannot be kept busy: they finish jobs as fast as drill enqueues them, "+
				"%d at a time; enqueue a job that takes longer, or with a quicker command", f.backlog)
		}
	}
}

// topUp refills the backlog, and doubles it first if its last job hardly had to wait.
func (f *Feeder) topUp(ctx context.Context) error {
	q := f.queue
	if f.gauge >= 0 && q.Jobs[f.gauge].Times > 0 {
		gauge := q.Jobs[f.gauge]
		if gauge.Unfinished.Sub(gauge.Accepted) <= f.longWait() {
			f.backlog = min(2*f.backlog, maxBacklog)
		}
		f.gauge = -1
	}
	// A job that later ones have passed may be lost, and then keeps nobody busy.
	passed, behind := 0, 0
	for _, job := range q.Jobs {
		if job.Times == 0 {
			behind++
		} else {
			passed, behind = passed+behind, 0
		}
	}
	room := min(f.backlog-behind, 2*f.backlog-behind-passed)
	if room > 0 {
		if err := q.enqueue(ctx, room); err != nil {
			return err
		}
	}
	if f.gauge < 0 {
		f.gauge = len(q.Jobs) - 1
	}
	return nil
}

func (f *Feeder) feed(ctx context.Context) error {
	for {
		if err := f.topUp(ctx); err != nil {
			return err
		}
		select {
		case <-f.stop:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollInterval):
		}
		if _, err := f.queue.readDone(ctx); err != nil {
			return err
		}
	}
}

// Abandon stops enqueuing. It may follow Finish.
func (f *Feeder) Abandon() {
	select {
	case <-f.stop:
	default:
		close(f.stop)
	}
	f.feeding.Wait()
}

// Finish stops enqueuing, lets the queue drain, and returns the account. Call it once the pods have stopped.
func (f *Feeder) Finish(ctx context.Context) *Ledger {
	f.Abandon()
	err := f.failure
	if err == nil {
		err = f.drain(ctx)
	}
	// A queue that was itself restarted explains a failed command, and a missing job too.
	if err = cmp.Or(f.queue.shell.Undisturbed(ctx), err); err != nil {
		f.queue.Doubt = err.Error()
	}
	return &f.queue.Ledger
}

func (f *Feeder) drain(ctx context.Context) error {
	q := f.queue
	oneJob := f.longWait() + time.Second
	redeliveredBy := time.Now().Add(cmp.Or(q.plan.Redelivery, DefaultRedelivery))
	if err := f.awaitJobs(ctx, oneJob, f.allDone); err != nil {
		return err
	}
	// Only a job that goes in last and comes out shows that the workers are alive, and that none waits before it.
	// It also gives a second copy of a finished job the time to be done.
	if err := f.awaitLastJob(ctx); err != nil || f.allDone() {
		return err
	}
	for {
		if err := q.readWaiting(ctx); err != nil {
			return err
		}
		held := slices.ContainsFunc(q.unfinished(), func(job Job) bool { return job.Held })
		mayReturn := held || len(q.plan.Waiting) == 0
		final := !mayReturn || time.Now().After(redeliveredBy)
		// A job that has left the queue may be in a worker's hands.
		if err := f.awaitJobs(ctx, oneJob, f.allDone); err != nil || f.allDone() {
			return err
		}
		if final {
			break
		}
	}
	if len(q.plan.Waiting) == 0 {
		q.Waited = cmp.Or(q.plan.Redelivery, DefaultRedelivery)
	}
	return nil
}

func (f *Feeder) awaitLastJob(ctx context.Context) error {
	q := f.queue
	if err := q.enqueue(ctx, 1); err != nil {
		return err
	}
	isDone := func() bool { return q.Jobs[len(q.Jobs)-1].Times > 0 }
	if err := f.awaitJobs(ctx, f.patience, isDone); err != nil || isDone() {
		return err
	}
	return fmt.Errorf("the workers finished no job for %s after the disruption, so the %d that are left "+
		"may be waiting or lost", timeline.Brief(f.patience), len(q.unfinished()))
}
