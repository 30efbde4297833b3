// Package cronjob starts Jobs on their CronJobs' schedules.
package cronjob

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/server/control/job"
	"github.com/evenkeel-project/evenkeel/internal/server/control/loop"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

// Timers stand still while the machine sleeps and ignore a change of its
// clock, so a distant run is approached in steps.
const longestWait = 10 * time.Minute

type controller struct {
	reg    *registry.Registry
	events registry.Recorder
	queue  *loop.Queue[loop.Key]
}

// Run looks after CronJobs until ctx ends.
func Run(ctx context.Context, reg *registry.Registry, log *slog.Logger) {
	c := &controller{reg: reg, events: reg.Recorder("cronjob-controller")}
	c.queue = loop.New(log, c.sync)
	defer reg.CronJobs.OnChange(loop.Self[*batchv1.CronJob](c.queue))()
	defer reg.Jobs.OnChange(loop.BothSides(func(j *batchv1.Job) {
		if key, ok := workload.ControllerKey(j, "CronJob"); ok {
			c.queue.Add(key)
		}
	}))()
	c.queue.Run(ctx)
}

func unfinished(j *batchv1.Job) bool { return job.Outcome(j) == nil }

func (c *controller) sync(key loop.Key) error {
	cronJob, ok := c.reg.CronJobs.Get(key.Namespace, key.Name)
	if !ok || cronJob.DeletionTimestamp != nil || workload.Closing(c.reg, key.Namespace) {
		return nil
	}
	status := batchv1.CronJobStatus{
		LastScheduleTime: cronJob.Status.LastScheduleTime, LastSuccessfulTime: cronJob.Status.LastSuccessfulTime,
	}
	started, err := c.startDue(cronJob)
	if !started.IsZero() {
		status.LastScheduleTime = &metav1.Time{Time: started}
	}

	jobs := workload.Controlled(c.reg.Jobs, cronJob)
	for _, j := range jobs {
		wasActive := slices.ContainsFunc(cronJob.Status.Active, func(ref corev1.ObjectReference) bool {
			return ref.UID == j.UID
		})
		if unfinished(j) {
			status.Active = append(status.Active, corev1.ObjectReference{
				APIVersion: "batch/v1", Kind: "Job", Namespace: j.Namespace, Name: j.Name, UID: j.UID,
			})
		} else if wasActive {
			c.events.Event(cronJob, corev1.EventTypeNormal,
				"SawCompletedJob", fmt.Sprintf("Saw completed job: %s, condition: %s", j.Name, job.Outcome(j).Type))
		}
		lastSuccess := ptr.Deref(status.LastSuccessfulTime, metav1.Time{})
		if done := j.Status.CompletionTime; done != nil && done.After(lastSuccess.Time) {
			status.LastSuccessfulTime = done
		}
	}
	if !equality.Semantic.DeepEqual(status, cronJob.Status) {
		// Nothing is pruned unless this succeeds: until the status records a run, only its Job prevents a repeat.
		if err := workload.UpdateStatus(c.reg.CronJobs, cronJob,
			func(cronJob *batchv1.CronJob) { cronJob.Status = status }); err != nil {
			return err
		}
	}
	return errors.Join(err,
		c.prune(cronJob, jobs, batchv1.JobComplete, cronJob.Spec.SuccessfulJobsHistoryLimit),
		c.prune(cronJob, jobs, batchv1.JobFailed, cronJob.Spec.FailedJobsHistoryLimit))
}

// startDue starts the run that is due, if the policies allow, and returns its scheduled time.
func (c *controller) startDue(cronJob *batchv1.CronJob) (started time.Time, err error) {
	if ptr.Deref(cronJob.Spec.Suspend, false) {
		return started, nil
	}
	now := time.Now()
	due, next, err := runs(cronJob, now)
	if err != nil {
		c.events.Event(cronJob, corev1.EventTypeWarning,
			"UnparseableSchedule", fmt.Sprintf("unparseable schedule: %q : %v", cronJob.Spec.Schedule, err))
		return started, nil
	}
	c.queue.AddAt(loop.KeyOf(cronJob), loop.Sooner(next, now.Add(longestWait)))
	if due.IsZero() {
		return started, nil
	}
	name := fmt.Sprintf("%s-%d", cronJob.Name, due.Unix()/60)
	if existing, ok := c.reg.Jobs.Get(cronJob.Namespace, name); ok && metav1.IsControlledBy(existing, cronJob) {
		return due, nil
	}
	limit := cronJob.Spec.StartingDeadlineSeconds
	if limit != nil && now.Sub(due).Truncate(time.Second) > workload.Seconds(*limit) {
		c.events.Event(cronJob, corev1.EventTypeWarning,
			"MissSchedule", "Missed scheduled time to start a job: "+due.UTC().Format(time.RFC1123Z))
		return started, nil
	}
	switch running := workload.Filter(workload.Controlled(c.reg.Jobs, cronJob), unfinished); {
	case cronJob.Spec.ConcurrencyPolicy == batchv1.ForbidConcurrent && len(running) > 0:
		c.events.Event(cronJob, corev1.EventTypeNormal, "JobAlreadyActive",
			"Not starting job because prior execution is running and concurrency policy is Forbid")
		return started, nil
	case cronJob.Spec.ConcurrencyPolicy == batchv1.ReplaceConcurrent:
		if err := c.remove(cronJob, running); err != nil {
			return started, err
		}
	}

	template := &cronJob.Spec.JobTemplate
	_, err = c.reg.Jobs.Create(&batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       cronJob.Namespace,
			Name:            name,
			Labels:          template.Labels,
			OwnerReferences: workload.ControlledBy(cronJob),
			Annotations: labels.Merge(template.Annotations, labels.Set{
				batchv1.CronJobScheduledTimestampAnnotation: due.Format(time.RFC3339),
			}),
		},
		Spec: template.Spec,
	})
	if err != nil {
		c.events.Event(cronJob, corev1.EventTypeWarning, "FailedCreate", "Error creating job: "+err.Error())
		if apierrors.IsAlreadyExists(err) {
			err = nil // a Job that is not ours has the name; wait for the next run
		}
		return started, err
	}
	c.events.Event(cronJob, corev1.EventTypeNormal, "SuccessfulCreate", "Created job "+name)
	return due, nil
}

// prune deletes the oldest Jobs of one outcome, down to limit.
func (c *controller) prune(
	cronJob *batchv1.CronJob, jobs []*batchv1.Job, outcome batchv1.JobConditionType, limit *int32,
) error {
	ended := workload.Filter(jobs, func(j *batchv1.Job) bool {
		return !unfinished(j) && job.Outcome(j).Type == outcome && j.DeletionTimestamp == nil
	})
	if limit == nil || len(ended) <= int(*limit) {
		return nil
	}
	slices.SortStableFunc(ended, func(a, b *batchv1.Job) int {
		return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	})
	return c.remove(cronJob, ended[:len(ended)-int(*limit)])
}

func (c *controller) remove(cronJob *batchv1.CronJob, jobs []*batchv1.Job) error {
	return loop.Each(jobs, func(j *batchv1.Job) error {
		if err := workload.Delete(c.reg.Jobs, j); err != nil {
			return err
		}
		c.events.Event(cronJob, corev1.EventTypeNormal, "SuccessfulDelete", "Deleted job "+j.Name)
		return nil
	})
}
