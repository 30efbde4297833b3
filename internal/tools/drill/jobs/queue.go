package jobs

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/rand"
)

const (
	// maxJobs bounds the jobs of one scenario.
	maxJobs = 20_000
	// enqueuers is how many enqueue commands run at once.
	enqueuers = 4
	idPrefix  = "evenkeel-"
)

// Shell runs the user's commands.
type Shell interface {
	// Run returns what a command wrote to its standard output.
	Run(ctx context.Context, command []string) (string, error)
	// Undisturbed returns an error if the pod that runs the commands has been stopped or restarted.
	Undisturbed(ctx context.Context) error
	// Hide masks the Secrets in what a command printed.
	Hide(text string) string
	Close(ctx context.Context) error
}

// queue drives the user's queue through its commands, and keeps the ledger.
type queue struct {
	Ledger
	plan  *Plan
	shell Shell
	// prefix tells these jobs from those of other scenarios, and from real ones.
	prefix string
	// enqueueSaid and doneSaid are the commands' latest output.
	enqueueSaid, doneSaid string
}

func newQueue(plan *Plan, shell Shell) *queue {
	return &queue{
		Ledger: Ledger{ForbidDuplicates: plan.ForbidDuplicates},
		plan:   plan, shell: shell, prefix: idPrefix + rand.String(6) + "-",
	}
}

// enqueue adds n jobs.
func (q *queue) enqueue(ctx context.Context, n int) error {
	first := len(q.Jobs)
	if first+n > maxJobs {
		return fmt.Errorf("the workers finished the %d jobs that drill enqueues at most; make a job take longer",
			maxJobs)
	}
	added, said := make([]Job, n), make([]string, n)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(enqueuers)
	for i := range added {
		group.Go(func() (err error) {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			job := Job{ID: q.prefix + strconv.Itoa(first+i+1), Enqueued: time.Now()}
			said[i], err = q.shell.Run(ctx, withID(q.plan.Enqueue, job.ID))
			job.Accepted = time.Now()
			added[i] = job
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("jobs.enqueue failed: %w", err)
	}
	q.Jobs, q.enqueueSaid = append(q.Jobs, added...), said[n-1]
	return nil
}

func withID(command []string, id string) []string {
	words := make([]string, len(command))
	for i, word := range command {
		words[i] = strings.ReplaceAll(word, IDVariable, id)
	}
	return words
}

// readDone brings the ledger up to date, and returns the places of the jobs that are newly done.
func (q *queue) readDone(ctx context.Context) (finished []int, err error) {
	asked := time.Now()
	q.doneSaid, err = q.shell.Run(ctx, q.plan.Done)
	if err != nil {
		return nil, fmt.Errorf("jobs.done failed: %w", err)
	}
	listed := q.countIDs(q.doneSaid)
	for i := range q.Jobs {
		job := &q.Jobs[i]
		switch {
		case job.Times > 0:
		case listed[job.ID] == 0:
			job.Unfinished = asked
		default:
			job.Done = time.Now()
			finished = append(finished, i)
		}
		job.Times = max(job.Times, listed[job.ID])
	}
	return finished, nil
}

// readWaiting marks the jobs that the queue still holds.
func (q *queue) readWaiting(ctx context.Context) error {
	if len(q.plan.Waiting) == 0 {
		return nil
	}
	output, err := q.shell.Run(ctx, q.plan.Waiting)
	if err != nil {
		return fmt.Errorf("jobs.waiting failed: %w", err)
	}
	// A queue prints whole messages, so an id counts wherever it stands.
	held := map[string]bool{}
	for _, after := range strings.Split(output, q.prefix)[1:] {
		digits := len(after) - len(strings.TrimLeft(after, "0123456789"))
		held[q.prefix+after[:digits]] = true
	}
	for i := range q.Jobs {
		q.Jobs[i].Held = held[q.Jobs[i].ID]
	}
	return nil
}

// countIDs takes only an id that is alone on its line: one in a sentence may say that the job began, or failed.
func (q *queue) countIDs(output string) map[string]int {
	counts := map[string]int{}
	for line := range strings.Lines(output) {
		id := strings.Trim(line, " \t\r\n\"\ufeff")
		if strings.HasPrefix(id, q.prefix) {
			counts[id]++
		}
	}
	return counts
}

func (q *queue) unfinished() []Job { return q.where(func(job Job) bool { return job.Times == 0 }) }
