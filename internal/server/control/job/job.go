// Package job runs Jobs to their end, and deletes them after their time to
// live. progress.go and plan.go decide; this file reads and writes.
package job

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/server/control/loop"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

type controller struct {
	reg    *registry.Registry
	pods   workload.PodWriter
	queue  *loop.Queue[loop.Key]
	strays *loop.Queue[loop.Key]

	mu      sync.Mutex
	streaks map[loop.Key]*failureStreak
}

// Run looks after Jobs until ctx ends.
func Run(ctx context.Context, reg *registry.Registry, log *slog.Logger) {
	c := &controller{
		reg:     reg,
		pods:    workload.PodWriter{Registry: reg, Events: reg.Recorder("job-controller")},
		streaks: map[loop.Key]*failureStreak{},
	}
	c.queue, c.strays = loop.New(log, c.sync), loop.New(log, c.releaseStray)
	selectorOf := func(job *batchv1.Job) *metav1.LabelSelector { return job.Spec.Selector }
	defer workload.Watch(c.queue, "Job", reg.Jobs, selectorOf, reg.Pods)()
	defer reg.Pods.OnChange(func(_, pod *corev1.Pod) {
		if pod != nil && c.stray(pod) {
			c.strays.Add(loop.KeyOf(pod))
		}
	})()
	defer reg.Jobs.OnChange(func(old, now *batchv1.Job) {
		ended := now == nil || !counting(now)
		if old != nil && ended {
			for _, pod := range workload.Filter(reg.Pods.OwnedBy(old.UID), tracked) {
				c.strays.Add(loop.KeyOf(pod))
			}
		}
	})()

	var strays sync.WaitGroup
	strays.Go(func() { c.strays.Run(ctx) })
	c.queue.Run(ctx)
	strays.Wait()
}

func counting(job *batchv1.Job) bool { return job.DeletionTimestamp == nil && Outcome(job) == nil }

// stray reports whether a pod is held for a Job that will never count it.
func (c *controller) stray(pod *corev1.Pod) bool {
	if !tracked(pod) {
		return false
	}
	key, _ := workload.ControllerKey(pod, "Job")
	job, ok := c.reg.Jobs.Get(key.Namespace, key.Name)
	return !ok || !metav1.IsControlledBy(pod, job) || !counting(job)
}

func (c *controller) releaseStray(key loop.Key) error {
	if pod, ok := c.reg.Pods.Get(key.Namespace, key.Name); ok && c.stray(pod) {
		return c.release(pod)
	}
	return nil
}

func (c *controller) release(pod *corev1.Pod) error {
	return workload.RemoveFinalizer(c.reg.Pods, pod, batchv1.JobTrackingFinalizer)
}

func (c *controller) sync(key loop.Key) error {
	job, ok := c.reg.Jobs.Get(key.Namespace, key.Name)
	if !ok || !counting(job) {
		c.mu.Lock()
		delete(c.streaks, key)
		c.mu.Unlock()
		if !ok || job.DeletionTimestamp != nil {
			return nil
		}
		return c.expire(job)
	}
	if ptr.Deref(job.Spec.ManagedBy, batchv1.JobControllerName) != batchv1.JobControllerName {
		return nil
	}
	pods, err := workload.Claim(c.reg.Jobs, job, loop.Selector(job.Spec.Selector), c.reg.Pods)
	if err != nil {
		return err
	}
	p := computeProgress(job, pods, time.Now())
	s := p.plan(c.streakOf(job).extend(job, pods))
	c.queue.AddAt(key, loop.Sooner(s.wake, p.deadline()))

	if !equality.Semantic.DeepEqual(p.status, job.Status) {
		if err := workload.UpdateStatus(c.reg.Jobs, job, func(job *batchv1.Job) { job.Status = p.status }); err != nil {
			return err
		}
		c.recordEvents(job, &p.status)
	}
	// Pods that a failed Job stops count as failed; pods that are merely not needed do not count.
	if trueCondition(&p.status, batchv1.JobFailureTarget) == nil {
		p.release = append(p.release, s.remove...)
	}
	if err := loop.Each(p.release, c.release); err != nil {
		return err
	}
	return errors.Join(c.pods.Delete(job, s.remove), c.pods.Create(job, s.create))
}

func (c *controller) streakOf(job *batchv1.Job) *failureStreak {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := loop.KeyOf(job)
	if s := c.streaks[key]; s == nil || s.job != job.UID {
		c.streaks[key] = &failureStreak{job: job.UID, failures: map[types.UID]time.Time{}}
	}
	return c.streaks[key]
}

func (c *controller) recordEvents(job *batchv1.Job, status *batchv1.JobStatus) {
	was := trueCondition(&job.Status, batchv1.JobSuspended) != nil
	is := trueCondition(status, batchv1.JobSuspended) != nil
	switch failure := trueCondition(status, batchv1.JobFailed); {
	case failure != nil:
		c.pods.Events.Event(job, corev1.EventTypeWarning, failure.Reason, failure.Message)
	case trueCondition(status, batchv1.JobComplete) != nil:
		c.pods.Events.Event(job, corev1.EventTypeNormal, "Completed", "Job completed")
	case is && !was:
		c.pods.Events.Event(job, corev1.EventTypeNormal, "Suspended", "Job suspended")
	case was && !is:
		c.pods.Events.Event(job, corev1.EventTypeNormal, "Resumed", "Job resumed")
	}
}

// expire deletes a finished Job, and its pods, after ttlSecondsAfterFinished.
func (c *controller) expire(job *batchv1.Job) error {
	if job.Spec.TTLSecondsAfterFinished == nil {
		return nil
	}
	due := Outcome(job).LastTransitionTime.Add(workload.Seconds(*job.Spec.TTLSecondsAfterFinished))
	if due.After(time.Now()) {
		c.queue.AddAt(loop.KeyOf(job), due)
		return nil
	}
	return workload.IgnoreGone(c.reg.Jobs.Delete(job.Namespace, job.Name,
		workload.DeleteOptions(job, metav1.DeletePropagationForeground)))
}
