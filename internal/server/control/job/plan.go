package job

import (
	"maps"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/server/control/loop"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
)

const (
	firstDelay = 10 * time.Second
	lastDelay  = 10 * time.Minute
)

// delayAfter is how long a replacement waits after so many failures in a row (JOB-1).
func delayAfter(failures int) time.Duration {
	if failures <= 0 {
		return 0
	}
	return min(firstDelay<<min(failures-1, 10), lastDelay)
}

// failureStreak remembers a Job's failures since its last success, as failed pods may be deleted.
type failureStreak struct {
	job         types.UID
	lastSuccess time.Time
	failures    map[types.UID]time.Time
}

// extend takes in the pods' outcomes and returns when the next pod may start.
func (s *failureStreak) extend(job *batchv1.Job, pods []*corev1.Pod) time.Time {
	for _, pod := range pods {
		_, known := s.failures[pod.UID]
		dismissed := pod.DeletionTimestamp != nil && !tracked(pod)
		switch {
		case known || dismissed:
		case pod.Status.Phase == corev1.PodSucceeded && finishTime(pod).After(s.lastSuccess):
			s.lastSuccess = finishTime(pod)
		case hasFailed(job, pod):
			s.failures[pod.UID] = finishTime(pod)
		}
	}
	maps.DeleteFunc(s.failures, func(_ types.UID, at time.Time) bool { return at.Before(s.lastSuccess) })
	if len(s.failures) == 0 {
		return time.Time{}
	}
	return slices.MaxFunc(slices.Collect(maps.Values(s.failures)), time.Time.Compare).Add(delayAfter(len(s.failures)))
}

// step is what to do about a Job's pods now, and when to look again.
type step struct {
	create []*corev1.Pod
	remove []*corev1.Pod
	wake   time.Time
}

// plan brings the number of active pods to what the Job needs. None is made before notBefore.
func (p *progress) plan(notBefore time.Time) step {
	if p.verdict() != nil || p.suspended() {
		return step{remove: p.active}
	}
	wanted := int(*p.job.Spec.Parallelism)
	if completions := p.job.Spec.Completions; completions != nil {
		wanted = min(wanted, max(int(*completions-p.succeeded()), 0))
	} else if p.succeeded() > 0 {
		wanted = min(wanted, len(p.active)) // a work queue is empty once one worker has succeeded
	}

	var s step
	kept, taken := p.active, indexes{}
	if indexed(p.job) {
		kept = workload.Filter(p.active, func(pod *corev1.Pod) bool {
			index := indexOf(p.job, pod)
			needed := index >= 0 && !taken[index] && !p.completed[index] && !p.failed[index]
			taken[index] = true
			if !needed {
				s.remove = append(s.remove, pod)
			}
			return needed
		})
	}
	if len(kept) > wanted {
		s.remove = append(s.remove, workload.Surplus(kept, len(kept)-wanted, nil, workload.Availability{Now: p.now})...)
	}
	missing := wanted - len(kept)
	if !replacesEarly(p.job) {
		for _, pod := range workload.Filter(p.pods, stopping) {
			taken[indexOf(p.job, pod)] = true
			missing--
		}
	}

	missing = min(missing, workload.MaxBurst)
	switch {
	case missing <= 0 || len(s.remove) > 0:
	case p.job.Spec.BackoffLimitPerIndex == nil && p.now.Before(notBefore):
		s.wake = notBefore
	case indexed(p.job):
		p.planIndexes(&s, missing, taken)
	default:
		for range missing {
			s.create = append(s.create, newPod(p.job))
		}
	}
	return s
}

// planIndexes starts the lowest indexes that are neither done, running nor backing off.
func (p *progress) planIndexes(s *step, missing int, taken indexes) {
	lastFailure := map[int]*corev1.Pod{}
	for _, pod := range p.pods {
		if p.job.Spec.BackoffLimitPerIndex == nil || !hasFailed(p.job, pod) {
			continue
		}
		index := indexOf(p.job, pod)
		if lastFailure[index] == nil || finishTime(pod).After(finishTime(lastFailure[index])) {
			lastFailure[index] = pod
		}
	}
	for index := 0; index < int(*p.job.Spec.Completions) && len(s.create) < missing; index++ {
		if taken[index] || p.completed[index] || p.failed[index] {
			continue
		}
		failures := 0
		if pod := lastFailure[index]; pod != nil {
			failures = earlierFailures(pod)
			if tracked(pod) || pod.DeletionTimestamp == nil {
				failures = p.failuresAfter(pod)
			}
			if due := finishTime(pod).Add(delayAfter(max(failures, 1))); p.now.Before(due) {
				s.wake = loop.Sooner(s.wake, due)
				continue
			}
		}
		s.create = append(s.create, newIndexedPod(p.job, index, failures))
	}
}
