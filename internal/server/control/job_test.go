package control_test

import (
	"slices"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (c *cluster) createJob(spec, restartPolicy string) {
	c.t.Helper()
	c.create("{apiVersion: batch/v1, kind: Job, metadata: {name: work}, spec: {%s template: {spec: {restartPolicy: "+
		"%s, containers: [{name: app, image: v1}]}}}}", spec, restartPolicy)
}

// expectJob checks the Job's counts and its true conditions.
func (c *cluster) expectJob(what string, active, succeeded, failed int32, conditions ...string) {
	c.t.Helper()
	status := get(c, c.Jobs, "work").Status
	expect(c, what+": active, succeeded and failed",
		[]int32{status.Active, status.Succeeded, status.Failed}, []int32{active, succeeded, failed})
	var held []string
	for _, condition := range status.Conditions {
		if condition.Status == corev1.ConditionTrue {
			held = append(held, string(condition.Type)+" "+condition.Reason)
		}
	}
	expect(c, what+": conditions", held, conditions)
}

func indexesOf(pods []*corev1.Pod) []string {
	return each(pods, func(pod *corev1.Pod) string { return pod.Annotations[batchv1.JobCompletionIndexAnnotation] })
}

func TestJobCountsEachOutcomeOnce(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.createJob("completions: 3, parallelism: 2, ttlSecondsAfterFinished: 60,", "Never")
		c.expectJob("JOB-1", 2, 0, 0)
		c.stop()
		first := c.active()[0]
		c.report(first, exited(0))
		c.deletePod(first.Name)
		c.start()
		c.expectJob("a pod deleted unseen", 2, 1, 0)
		c.report(c.active()[0], exited(0))
		c.expectJob("one to go", 1, 2, 0)
		c.report(c.active()[0], exited(0))
		c.expectJob("JOB-2", 0, 3, 0, "SuccessCriteriaMet CompletionsReached", "Complete CompletionsReached")

		c.pass(59 * time.Second)
		expect(c, "JOB-1: finished pods are kept", len(c.Pods.List(ns)), 2)
		c.pass(2 * time.Second)
		expect(c, "after the time to live", len(c.Pods.List(ns))+len(c.Jobs.List(ns)), 0)
	})
}

func TestJobBacksOffThenFails(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.createJob("backoffLimit: 7,", "Never")
		for _, seconds := range []int{10, 20, 40, 80, 160, 320, 600} {
			c.report(c.active()[0], exited(1))
			c.pass(time.Duration(seconds)*time.Second - time.Millisecond)
			c.restart()
			expect(c, "JOB-1: too early", len(c.active()), 0)
			c.pass(time.Millisecond)
			expect(c, "JOB-1: replaced", len(c.active()), 1)
		}
		c.report(c.active()[0], exited(1))
		c.expectJob("JOB-2", 0, 0, 8, "FailureTarget BackoffLimitExceeded", "Failed BackoffLimitExceeded")
	})
}

func TestRestartsCountTowardTheLimit(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.createJob("backoffLimit: 2,", "OnFailure")
		c.report(c.active()[0], func(pod *corev1.Pod) {
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", RestartCount: 2}}
		})
		c.expectJob("JOB-1", 0, 0, 1, "FailureTarget BackoffLimitExceeded")
	})
}

func TestDeadlineCountsFromResumption(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		suspend := func(suspended bool) {
			edit(c, c.Jobs, "work", func(job *batchv1.Job) { job.Spec.Suspend = &suspended })
		}
		c.createJob("activeDeadlineSeconds: 30,", "Never")
		c.pass(20 * time.Second)
		suspend(true)
		c.pass(time.Hour)
		c.expectJob("suspended", 0, 0, 0, "Suspended JobSuspended")
		suspend(false)
		c.pass(29 * time.Second)
		c.expectJob("resumed", 1, 0, 0)
		c.pass(time.Second)
		c.expectJob("JOB-2: a pod still runs", 0, 0, 1, "FailureTarget DeadlineExceeded")
		c.pass(stopTime)
		c.expectJob("JOB-2", 0, 0, 1, "FailureTarget DeadlineExceeded", "Failed DeadlineExceeded")
	})
}

func TestWorkQueueEndsWithItsWorkers(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.createJob("parallelism: 2,", "Never")
		c.report(c.active()[0], exited(0))
		c.expectJob("no replacement", 1, 1, 0)
		c.report(c.active()[0], exited(1))
		c.expectJob("JOB-2", 0, 1, 1, "SuccessCriteriaMet CompletionsReached", "Complete CompletionsReached")
	})
}

func TestPodFailurePolicy(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.createJob(`backoffLimit: 0, podFailurePolicy: {rules: [
			{action: Ignore, onPodConditions: [{type: DisruptionTarget}]},
			{action: FailJob, onExitCodes: {operator: In, values: [42]}}]},`, "Never")
		c.must(c.Evict(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: c.active()[0].Name}}))
		c.pass(time.Second)
		c.expectJob("no replacement while it stops", 0, 0, 0)
		c.pass(time.Minute)
		c.expectJob("ignored", 1, 0, 0)
		c.report(c.active()[0], exited(42))
		c.expectJob("fatal", 0, 0, 1, "FailureTarget PodFailurePolicy", "Failed PodFailurePolicy")
	})
}

func TestIndexedJobRetriesEachIndexApart(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.createJob("completionMode: Indexed, completions: 3, parallelism: 2, backoffLimitPerIndex: 1,", "Never")
		pod := c.active()[1]
		expect(c, "identity", []string{pod.Spec.Hostname, pod.GenerateName, pod.Spec.Containers[0].Env[0].Name},
			[]string{"work-1", "work-1-", "JOB_COMPLETION_INDEX"})
		c.report(c.active()[0], exited(1))
		expect(c, "while 0 backs off", indexesOf(c.active()), []string{"1", "2"})
		for _, pod := range c.active() {
			c.report(pod, exited(0))
		}
		c.pass(10 * time.Second)
		expect(c, "retried", indexesOf(c.active()), []string{"0"})
		c.report(c.active()[0], exited(1))
		c.expectJob("at last", 0, 2, 2, "FailureTarget FailedIndexes", "Failed FailedIndexes")
		status := get(c, c.Jobs, "work").Status
		expect(c, "indexes", []string{status.CompletedIndexes, *status.FailedIndexes}, []string{"1,2", "0"})
	})
}

func TestSuccessPolicyStopsTheRest(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.createJob(`completionMode: Indexed, completions: 3, parallelism: 3, successPolicy: {rules: [{succeededIndexes: "0"}]},`, "Never")
		c.report(c.active()[0], exited(0))
		c.pass(stopTime)
		c.expectJob("at last", 0, 1, 0, "SuccessCriteriaMet SuccessPolicy", "Complete SuccessPolicy")
	})
}

func TestDeletedJobLetsGoOfItsPods(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.createJob("", "Never")
		c.must(c.Jobs.Delete(ns, "work", metav1.DeleteOptions{}))
		c.pass(time.Second)
		pod := c.active()[0]
		expect(c, "API-15: orphaned by default", len(pod.OwnerReferences)+len(pod.Finalizers), 0)
	})
}

// createCronJob runs every minute; virtual time starts at midnight.
func (c *cluster) createCronJob(spec string) {
	c.create(`{apiVersion: batch/v1, kind: CronJob, metadata: {name: tick}, spec: {%s schedule: "* * * * *",
		jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: v1}]}}}}}}`, spec)
}

// runs returns the minute for which each existing Job was scheduled.
func (c *cluster) runs() []int {
	return slices.Sorted(slices.Values(each(c.Jobs.List(ns), func(job *batchv1.Job) int {
		at, err := time.Parse(time.RFC3339, job.Annotations[batchv1.CronJobScheduledTimestampAnnotation])
		c.must(err)
		return at.UTC().Minute()
	})))
}

func TestCronJobConcurrency(t *testing.T) {
	for policy, want := range map[string][]int{"Allow": {1, 2, 3}, "Forbid": {1}, "Replace": {3}} {
		t.Run(policy, func(t *testing.T) {
			simulate(t, 1, func(c *cluster) {
				c.createCronJob("concurrencyPolicy: " + policy + ",")
				c.pass(3 * time.Minute)
				expect(c, "runs", c.runs(), want)
				expect(c, "active", len(get(c, c.CronJobs, "tick").Status.Active), len(want))
			})
		})
	}
}

func TestCronJobKeepsAShortHistory(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.createCronJob("successfulJobsHistoryLimit: 2,")
		for range 4 {
			c.pass(time.Minute)
			c.report(c.active()[0], exited(0))
			c.restart()
		}
		expect(c, "runs", c.runs(), []int{3, 4})
		expect(c, "last success", get(c, c.CronJobs, "tick").Status.LastSuccessfulTime.UTC().Minute(), 4)
	})
}

func TestCronJobAfterAnOutage(t *testing.T) {
	for spec, want := range map[string][]int{"": {7}, "startingDeadlineSeconds: 10,": nil, "suspend: true,": nil} {
		t.Run(spec, func(t *testing.T) {
			simulate(t, 1, func(c *cluster) {
				c.createCronJob(spec)
				c.stop()
				c.pass(1000*time.Hour + 7*time.Minute + 30*time.Second)
				c.start()
				expect(c, "runs", c.runs(), want)
			})
		})
	}
}
