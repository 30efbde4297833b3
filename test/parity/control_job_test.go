//go:build linux

package parity

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	workJob    = "jobs/work"
	jobPods    = "job-name=work"
	jobOutcome = "{.status.conditions[*].type}: {.status.conditions[*].reason}"
	jobPuppet  = `template: {spec: {restartPolicy: Never, ` + puppetFields + `}}`
)

func (s *Space) job(fields string) reply {
	s.Helper()
	return s.create("jobs", `{metadata: {name: work}, spec: {`+fields+`}}`)
}

func jobRunning(policy corev1.RestartPolicy, script string) string {
	return fmt.Sprintf(`template: {spec: {restartPolicy: %s, terminationGracePeriodSeconds: 300, containers: [{name: app, image: "busybox:1.35", command: [sh, -c, %q]}]}}`, policy, script)
}

// untilTold outlasts the stop signal, and ends at quit.
const untilTold = "trap 'exit 1' USR1; " + stubborn

func (s *Space) quit(pod string) {
	_, _ = s.TryExec(pod, "", "kill -USR1 1") // the exec dies with the container
}

func failedFor(reason string) string { return "FailureTarget Failed: " + reason + " " + reason }

const jobCompleted = "SuccessCriteriaMet Complete: CompletionsReached CompletionsReached"

var _ = group("jobs",
	Case{Name: "defaults and generated labels", Covers: "JOB-1", Run: func(s *Space) {
		job := s.job(jobPuppet).
			has("{.spec.completions} {.spec.parallelism} {.spec.backoffLimit} {.metadata.labels.job-name}",
				"1 1 6 work")
		job.has(`{.spec.selector.matchLabels.batch\.kubernetes\.io/controller-uid}`, job.pick("{.metadata.uid}"))
	}},
	Case{Name: "a Job completes and keeps its pod", Covers: "JOB-1 JOB-2", Run: func(s *Space) {
		s.job(jobRunning(corev1.RestartPolicyNever, "true"))
		s.reaches(workJob, jobOutcome+" {.status.succeeded}", jobCompleted+" 1")
		s.AwaitEvent("work", "^Normal Completed: Job completed$")
		s.settlesAt("pods", "{.items[*].status.phase}{.items[*].metadata.finalizers}", "Succeeded")
	}},
	Case{Name: "parallelism never exceeds the completions that remain", Covers: "JOB-1", Run: func(s *Space) {
		s.job("completions: 3, parallelism: 2, " + jobPuppet)
		s.poseUnready(corev1.PodSucceeded, s.activePods(jobPods, 2)...)
		s.settlesAt(workJob, "{.status.succeeded} {.status.active}", "2 1")
		s.poseUnready(corev1.PodSucceeded, s.activePods(jobPods, 1)...)
		s.reaches(workJob, jobOutcome, jobCompleted)
	}},
	Case{Name: "a failed pod is replaced after 10 s, up to the limit", Covers: "JOB-1 JOB-2", Slow: true,
		Run: func(s *Space) {
			s.job("backoffLimit: 1, " + jobRunning(corev1.RestartPolicyNever, "exit 3"))
			first := s.Await("", "failed", isFinal)
			second := s.Await("", "replaced", func(p Sight) bool { return p.Name != first.Name })
			s.NotBefore("the replacement", first.Container("app").State.Terminated.FinishedAt.Time, second.At, 10)
			s.reaches(workJob, jobOutcome+" {.status.failed}", failedFor("BackoffLimitExceeded")+" 2")
			s.AwaitEvent("work", "^Warning BackoffLimitExceeded: Job has reached the specified backoff limit$")
		}},
	Case{Name: "under OnFailure restarts count toward the limit", Covers: "JOB-1 JOB-2", Run: func(s *Space) {
		s.job("backoffLimit: 1, " + jobRunning(corev1.RestartPolicyOnFailure, "exit 3"))
		s.reaches(workJob, jobOutcome, failedFor("BackoffLimitExceeded"))
		s.reaches("pods", itemNames, "")
	}},
	Case{Name: "a Job past its deadline fails once its pod has stopped", Covers: "JOB-2", Run: func(s *Space) {
		s.job(jobRunning(corev1.RestartPolicyNever, untilTold))
		pod := s.activePods(jobPods, 1)[0]
		log := s.started(pod, "app")
		s.merge(workJob, `{spec: {activeDeadlineSeconds: 1}}`)
		log.Await("TERM")
		s.reaches(workJob, jobOutcome, "FailureTarget: DeadlineExceeded")
		s.quit(pod)
		s.reaches(workJob, jobOutcome, failedFor("DeadlineExceeded"))
	}},
	Case{Name: "an indexed Job gives each pod its index", Covers: "JOB-1", Run: func(s *Space) {
		s.job("completionMode: Indexed, completions: 4, parallelism: 4, " + jobPuppet)
		pods := s.activePods(jobPods, 4)
		s.get("pods").has("{.items[*].spec.hostname}", "work-0 work-1 work-2 work-3").
			has("{.items[0].spec.containers[0].env[*].name}", "JOB_COMPLETION_INDEX")
		s.poseUnready(corev1.PodSucceeded, pods[0], pods[1], pods[3])
		s.reaches(workJob, "{.status.completedIndexes}", "0,1,3")
		s.poseUnready(corev1.PodSucceeded, pods[2])
		s.reaches(workJob, "{.status.completedIndexes} "+jobOutcome, "0-3 "+jobCompleted)
	}},
	Case{Name: "a suspended Job has no pods", Covers: "JOB-1", Run: func(s *Space) {
		s.job("suspend: true, " + jobPuppet)
		s.settlesAt(workJob, conditionOf("Suspended")+"{.status.active}", "True JobSuspended")
		s.merge(workJob, `{spec: {suspend: false}}`)
		s.reaches(workJob, conditionOf("Suspended")+" {.status.active}", "False JobResumed 1")
	}},
	Case{Name: "a failure policy ends a Job at once", Covers: "JOB-2", Run: func(s *Space) {
		s.job("podFailurePolicy: {rules: [{action: FailJob, onExitCodes: {operator: In, values: [42]}}]}, " +
			jobRunning(corev1.RestartPolicyNever, "exit 42"))
		s.reaches(workJob, jobOutcome+" {.status.failed}", failedFor("PodFailurePolicy")+" 1")
	}},
	Case{Name: "a finished Job goes after its time to live", Covers: "JOB-2", Run: func(s *Space) {
		s.job("ttlSecondsAfterFinished: 3, " + jobPuppet)
		pods, finished := s.activePods(jobPods, 1), time.Now().Truncate(time.Second)
		s.poseUnready(corev1.PodSucceeded, pods...)
		s.vanishes(workJob)
		s.NotBefore("the deletion", finished, time.Now(), 3)
		s.AwaitGone(pods[0])
	}},
	Case{Name: "a CronJob that forbids overlap runs one Job", Covers: "JOB-1", Run: func(s *Space) {
		s.create("cronjobs",
			`{metadata: {name: tick}, spec: {schedule: "@every 2s", concurrencyPolicy: Forbid, jobTemplate: {spec: {`+jobPuppet+`}}}}`)
		s.AwaitEvent("tick", `^Normal SuccessfulCreate: Created job tick-\d+$`)
		s.AwaitEvent("tick",
			"^Normal JobAlreadyActive: Not starting job because prior execution is running and concurrency "+
				"policy is Forbid$")
		s.get("jobs").has("{.items[*].metadata.ownerReferences[*].name}", "tick")
	}},
)
