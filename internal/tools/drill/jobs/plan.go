// Package jobs keeps a queue's workers busy through a disruption, and accounts for every job.
//
// It knows no queue. The user gives a command that enqueues a job and one that lists the jobs that are done.
package jobs

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// IDVariable stands for the job's id in the words of Plan.Enqueue.
const IDVariable = "$(JOB_ID)"

// Plan says how to give a worker jobs, and how to learn what became of them.
type Plan struct {
	// In is the workload whose pod runs the commands. With no name, a pod like the worker's is started for them.
	In workload.Ref
	// Container is the one that runs them; empty means the pod's first.
	Container string
	// Enqueue adds one job. Done prints the id of each finished job on a line, once for each time that it was done.
	Enqueue, Done []string
	// Waiting prints the ids that the queue still holds, those due for redelivery among them. It may be empty.
	Waiting []string
	// Redelivery is how long the queue may take to hand out an abandoned job again; 0 means the default.
	Redelivery time.Duration
	// ForbidDuplicates makes a job that was done twice a failure, where it is otherwise a warning.
	ForbidDuplicates bool
}

// Validate names every field that is wrong, as the settings spell it.
func (p *Plan) Validate() error {
	var problems []error
	if !slices.ContainsFunc(p.Enqueue, func(word string) bool { return strings.Contains(word, IDVariable) }) {
		problems = append(problems, errors.New("jobs.enqueue must be a command that has "+IDVariable+" in it"))
	}
	if len(p.Done) == 0 {
		problems = append(problems, errors.New("jobs.done must be a command that prints the ids of the finished jobs"))
	}
	if p.Redelivery < 0 {
		problems = append(problems, errors.New("jobs.redelivery cannot be negative"))
	}
	if p.In.Kind == workload.Service {
		problems = append(problems, errors.New("jobs.in must name a Deployment, StatefulSet or DaemonSet"))
	}
	return errors.Join(problems...)
}
