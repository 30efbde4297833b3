package node_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// scenario is the life of one pod. An empty story or history is not checked.
type scenario struct {
	spec    string
	actions map[int]func(*harness) // by second
	until   int
	story   string
	history string
	events  map[string]int
}

func (s scenario) play(h *harness, crashing bool) {
	h.create("p", s.spec)
	for second := range s.until {
		h.at(float64(second))
		if action := s.actions[second]; action != nil {
			action(h)
		}
		if h.at(float64(second) + 0.6); crashing {
			h.crash()
		}
	}
	if s.story != "" {
		h.want("story", h.story("p"), s.story)
	}
	if s.history != "" {
		h.want("statuses", h.history("p"), s.history)
	}
	for text, count := range s.events {
		h.wantEvents(count, text)
	}
}

// playAll also plays each scenario with the server killed once a second, if crashing, which must change nothing.
func playAll(t *testing.T, crashing bool, scenarios map[string]scenario) {
	for name, s := range scenarios {
		t.Run(name, func(t *testing.T) { simulate(t, func(h *harness) { s.play(h, false) }) })
		if crashing {
			t.Run(name+" with crashes", func(t *testing.T) { simulate(t, func(h *harness) { s.play(h, true) }) })
		}
	}
}

func deletion(h *harness) { h.delete("p", nil) }

func deletionWithin(grace int64) func(*harness) {
	return func(h *harness) { h.delete("p", &grace) }
}

type actions = map[int]func(*harness)

const started = "Pending ContainerCreating, Running ready, "

func TestTermination(t *testing.T) {
	stubborn := func(grace, preStop string) string {
		return `{terminationGracePeriodSeconds: ` + grace + `, containers: [{name: app, command: [ignore-term], lifecycle: {preStop: ` + preStop + `}}]}`
	}
	playAll(t, true, map[string]scenario{
		"TERM-1 TERM-5 POD-3 a clean exit ends the wait": {
			spec: `containers: [{name: app, command: [term=2s]}]`, actions: actions{1: deletion}, until: 5,
			story: "0 start, 1 TERM, 3 exit 0", history: started + "Succeeded Completed, gone",
			events: map[string]int{"spec.containers{app} Normal Killing: Stopping container app": 1},
		},
		"TERM-3 preStop comes out of the grace period": {
			spec: stubborn("10", `{exec: {command: [sleep=4s]}}`), actions: actions{1: deletion}, until: 13,
			story: "0 start, 1 exec sleep=4s, 5 TERM, 11 KILL, 11 exit 137", history: started + "Failed Error, gone",
			events: map[string]int{"FailedPreStopHook": 0},
		},
		"TERM-3 HOOK-3 a hook that hangs adds two seconds": {
			spec: stubborn("5", `{exec: {command: [sleep=1h]}}`), actions: actions{1: deletion}, until: 10,
			story:  "0 start, 1 exec sleep=1h, 6 TERM, 8 KILL, 8 exit 137",
			events: map[string]int{"Warning FailedPreStopHook: PreStopHook failed": 1},
		},
		"HOOK-4 a sleep as long as the grace period is no failure": {
			spec: stubborn("5", `{sleep: {seconds: 5}}`), actions: actions{1: deletion}, until: 10,
			story: "0 start, 6 TERM, 8 KILL, 8 exit 137", events: map[string]int{"FailedPreStopHook": 0},
		},
		"HOOK-3 a hook without its program does not delay the signal": {
			spec: stubborn("3", `{exec: {command: [missing]}}`), actions: actions{1: deletion}, until: 6,
			story:  "0 start, 1 exec missing, 1 TERM, 4 KILL, 4 exit 137",
			events: map[string]int{"FailedPreStopHook": 1},
		},
		"HOOK-4 a tcpSocket hook always fails": {
			spec:    stubborn("3", `{tcpSocket: {port: 80}}`),
			actions: actions{1: deletion},
			until:   6,
			events:  map[string]int{"FailedPreStopHook": 1},
		},
		"HOOK-3 no preStop for an exit of its own": {
			spec:  `{restartPolicy: Never, containers: [{name: app, command: [after=1s], lifecycle: {preStop: {exec: {command: [hook]}}}}]}`,
			until: 3, story: "0 start, 1 exit 0",
		},
		"TERM-6 a forced delete has a grace period of one second": {
			spec: stubborn("20", `{exec: {command: [sleep=5s]}}`), actions: actions{1: deletionWithin(0)}, until: 6,
			story: "0 start, 1 exec sleep=5s, 2 TERM, 4 KILL, 4 exit 137", history: started + "gone",
		},
		"TERM-6 later deletes hurry nothing": {
			spec:    stubborn("10", "null"),
			actions: actions{1: deletion, 3: deletionWithin(1), 5: deletionWithin(0)},
			until:   13,
			story:   "0 start, 1 TERM, 11 KILL, 11 exit 137",
		},
		"TERM-4 TERM-5 sidecars stop last, in reverse": {
			spec: `{initContainers: [
				{name: proxy, restartPolicy: Always, command: [term=2s, term-exit=1]},
				{name: logger, restartPolicy: Always, command: [term=2s], lifecycle: {preStop: {exec: {command: [hook]}}}}],
				containers: [{name: app, command: [term=3s], lifecycle: {preStop: {sleep: {seconds: 1}}}}]}`,
			actions: actions{1: deletion}, until: 11,
			story: "0 proxy start, 0 logger start, 0 start, 1 logger exec hook, 2 TERM, 5 exit 0, 5 logger TERM, " +
				"7 logger exit 0, 7 proxy TERM, 9 proxy exit 1",
		},
		"TERM-4 at the end of the grace period sidecars are signalled too": {
			spec: `{terminationGracePeriodSeconds: 3, initContainers: [{name: side, restartPolicy: Always, command: [ignore-term]}],
				containers: [{name: app, command: [term=1500ms], lifecycle: {preStop: {sleep: {seconds: 2}}}}]}`,
			actions: actions{1: deletion}, until: 8,
			story: "0 side start, 0 start, 3 TERM, 4 side TERM, 5 exit 0, 6 side KILL, 6 side exit 137",
		},
		"TERM-5 exits show only when all are in": {
			spec:    `containers: [{name: a, command: [term=1s]}, {name: b, command: [term=3s]}]`,
			actions: actions{1: deletion},
			until:   6,
			history: "Pending ContainerCreating ContainerCreating, Pending ready ContainerCreating, " +
				"Running ready ready, Succeeded Completed Completed, gone",
		},
		"TERM-7 a container that never ran": {
			spec:    `containers: [{name: app, command: [serve], envFrom: [{secretRef: {name: absent}}]}]`,
			actions: actions{1: deletion},
			until:   2,
			history: "Pending ContainerCreating, Pending CreateContainerConfigError, Failed ContainerStatusUnknown, gone",
		},
		"HOOK-1 a deletion does not wait for postStart": {
			spec:    `containers: [{name: app, command: [serve], lifecycle: {postStart: {exec: {command: [sleep=1h]}}}}]`,
			actions: actions{2: deletion}, until: 4, story: "0 start, 0 exec sleep=1h, 2 TERM, 2 exit 0",
		},
		"POD-9 activeDeadlineSeconds": {
			spec: `{activeDeadlineSeconds: 3, containers: [{name: app, command: [serve]}]}`, until: 6,
			actions: actions{5: func(h *harness) { h.want("reason", h.pod("p").Status.Reason, "DeadlineExceeded") }},
			story:   "0 start, 3 TERM, 3 exit 0", history: started + "Failed Completed",
		},
	})
}

func TestRestarts(t *testing.T) {
	newImage := func(h *harness) { h.edit("p", func(p *corev1.Pod) { p.Spec.Containers[0].Image = "app:2" }) }
	playAll(t, true, map[string]scenario{
		"RESTART-2 RESTART-4 a crash loop": {
			spec: `containers: [{name: app, command: [exit=3, after=2s]}]`, until: 41,
			story: "0 start, 2 exit 3, 2 start, 4 exit 3, 14 start, 16 exit 3, 36 start, 38 exit 3",
			history: started +
				"Running Error, Running ready#1, Running Error#1, Running CrashLoopBackOff#1, Running ready#2, " +
				"Running Error#2, " +
				"Running CrashLoopBackOff#2, Running ready#3, Running Error#3, Running CrashLoopBackOff#3",
			events: map[string]int{"Warning BackOff: Back-off restarting failed container app in pod p_default(": 3},
		},
		"POD-2 Never fails for good": {
			spec:  `{restartPolicy: Never, containers: [{name: app, command: [exit=137, oom, after=1s]}]}`,
			until: 15, story: "0 start, 1 exit 137", history: started + "Failed OOMKilled",
		},
		"RESTART-1 OnFailure leaves success alone": {
			spec:    `{restartPolicy: OnFailure, containers: [{name: app, command: [after=1s]}]}`,
			until:   3,
			history: started + "Succeeded Completed",
		},
		"EXIT-1 a missing program": {
			spec: `containers: [{name: app, command: [missing]}]`, until: 5,
			history: "Pending ContainerCreating, Running RunContainerError, Running RunContainerError#1, " +
				"Running CrashLoopBackOff#1",
			events: map[string]int{"Started": 0, `Failed: Error: exec: "missing"`: 2},
		},
		"EXIT-1 a missing program under Never": {
			spec:    `{restartPolicy: Never, containers: [{name: app, command: [missing]}]}`,
			until:   2,
			history: "Pending ContainerCreating, Failed StartError",
		},
		"RESTART-6 a new image restarts even under Never": {
			spec:    `{restartPolicy: Never, containers: [{name: app, command: [serve]}]}`,
			actions: actions{2: newImage},
			until:   4,
			story:   "0 start, 2 TERM, 2 exit 0, 2 start",
			events:  map[string]int{"Container app definition changed, will be restarted": 1},
		},
		"RESTART-3 a new image ends the back-off": {
			spec: `containers: [{name: app, command: [exit=1, after=1s]}]`, actions: actions{5: newImage}, until: 6,
			story: "0 start, 1 exit 1, 1 start, 2 exit 1, 5 start",
		},
		"HOOK-2 a restart from back-off never looks healthy": {
			spec:  `containers: [{name: app, command: [serve], lifecycle: {postStart: {exec: {command: [sleep=2s, exit=7]}}}}]`,
			until: 16,
			actions: actions{
				15: func(h *harness) { h.want("status", summarize(h.pod("p")), "Running CrashLoopBackOff#2") },
			},
		},
		"HOOK-2 a failed postStart": {
			spec:  `containers: [{name: app, command: [serve], lifecycle: {postStart: {exec: {command: [sleep=1s, exit=7]}}}}]`,
			until: 5,
			story: "0 start, 0 exec sleep=1s exit=7, 1 TERM, 1 exit 0, 1 start, 1 exec sleep=1s exit=7, 2 TERM, 2 exit 0",
			history: "Pending ContainerCreating, Running PostStartHookError, Running PostStartHookError#1, " +
				"Running CrashLoopBackOff#1",
			events: map[string]int{
				"Warning FailedPostStartHook: PostStartHook failed": 2, "Normal Killing: FailedPostStartHook": 2,
			},
		},
	})
}

func TestStartOrder(t *testing.T) {
	playAll(t, true, map[string]scenario{
		"INIT-1 only the failing init container runs again": {
			spec:  `{initContainers: [{name: a, command: [after=1s]}, {name: b, command: [after=1s, exit=1]}], containers: [{name: app, command: [serve]}]}`,
			until: 6,
			story: "0 a start, 1 a exit 0, 1 b start, 2 b exit 1, 2 b start, 3 b exit 1",
			actions: actions{5: func(h *harness) {
				h.want("status", summarize(h.pod("p")), "Pending Completed CrashLoopBackOff#1 PodInitializing")
				h.want("POD-5", h.condition("p", corev1.PodInitialized),
					"False ContainersNotInitialized containers with incomplete status: [b]")
			}},
			events: map[string]int{"spec.initContainers{a} Normal Started: Started container a": 1},
		},
		"INIT-1 a failure under Never fails the pod": {
			spec:  `{restartPolicy: Never, initContainers: [{name: a, command: [after=1s, exit=1]}], containers: [{name: app, command: [serve]}]}`,
			until: 3,
			history: "Pending PodInitializing PodInitializing, Pending unready PodInitializing, " +
				"Failed Error PodInitializing",
		},
		"INIT-1 an app container's restart reruns nothing": {
			spec:  `{initContainers: [{name: a, command: [after=1s]}], containers: [{name: app, command: [after=2s]}]}`,
			until: 4,
			story: "0 a start, 1 a exit 0, 1 start, 3 exit 0, 3 start",
		},
		"INIT-2 a sidecar must have started, and need not be ready": {
			spec: `{initContainers: [{name: side, restartPolicy: Always, command: [serve], readinessProbe: {exec: {command: [quiet, exit=1]}},
				startupProbe: {exec: {command: [quiet, up=2500ms]}, periodSeconds: 1, failureThreshold: 9}}], containers: [{name: app, command: [serve]}]}`,
			until: 6, story: "0 side start, 3 start",
			actions: actions{5: func(h *harness) {
				h.want("POD-6", h.condition("p", corev1.PodReady),
					"False ContainersNotReady containers with unready status: [side]")
			}},
		},
		"INIT-3 a sidecar restarts under Never and ends with the app": {
			spec: `{restartPolicy: Never, initContainers: [{name: side, restartPolicy: Always, command: [after=3s, term-exit=1]}],
				containers: [{name: app, command: [after=5s]}]}`,
			until: 8, story: "0 side start, 0 start, 3 side exit 0, 3 side start, 5 exit 0, 5 side TERM, 5 side exit 1",
			actions: actions{
				7: func(h *harness) { h.want("POD-3", summarize(h.pod("p")), "Succeeded Error#1 Completed") },
			},
		},
		"INIT-4 POD-1 one that cannot start does not block the next": {
			spec:  `containers: [{name: a, command: [serve], envFrom: [{configMapRef: {name: absent}}]}, {name: b, command: [serve]}]`,
			until: 2,
			actions: actions{
				1: func(h *harness) {
					h.want("status", summarize(h.pod("p")), "Pending CreateContainerConfigError ready")
				},
			},
		},
		"HOOK-1 postStart holds the next container back": {
			spec:  `containers: [{name: a, command: [serve], lifecycle: {postStart: {exec: {command: [sleep=3s]}}}}, {name: b, command: [serve]}]`,
			until: 5,
			story: "0 a start, 0 a exec sleep=3s, 3 b start",
			actions: actions{2: func(h *harness) {
				h.want("status", summarize(h.pod("p")), "Pending ContainerCreating ContainerCreating")
			}},
		},
	})
}

func TestProbes(t *testing.T) {
	failing := func(word string, failing bool) func(*harness) {
		return func(h *harness) { h.sim.SetFailing(h.uids["p"], word, failing) }
	}
	doomed := func(policy, delay string) string {
		return `{restartPolicy: ` + policy + `, containers: [{name: app, command: [serve],
			livenessProbe: {exec: {command: [quiet, exit=1]}, initialDelaySeconds: ` + delay + `, periodSeconds: 1, failureThreshold: 1}}]}`
	}
	playAll(t, false, map[string]scenario{
		"PROBE-3 PROBE-4 PROBE-6 PROBE-7 a delay skips ticks": {
			spec: `containers: [{name: app, command: [serve],
				startupProbe: {exec: {command: [startup]}, initialDelaySeconds: 2, periodSeconds: 20},
				readinessProbe: {exec: {command: [readiness]}, initialDelaySeconds: 10, periodSeconds: 60},
				livenessProbe: {exec: {command: [liveness]}, initialDelaySeconds: 10, periodSeconds: 7}}]`,
			until: 42,
			story: "0 start, 20 exec startup, 20 exec readiness, 21 exec liveness, 28 exec liveness, 35 exec liveness",
		},
		"PROBE-5 PROBE-9 RESTART-5 liveness kills a slow starter": {
			spec: `containers: [{name: app, command: [term-exit=143], livenessProbe: {exec: {command: [quiet, up=25s]}, periodSeconds: 3},
				readinessProbe: {exec: {command: [quiet, up=25s]}, periodSeconds: 3}}]`,
			until: 40,
			story: "0 start, 9 TERM, 9 exit 143, 9 start, 18 TERM, 18 exit 143, 18 start, 27 TERM, 27 exit 143, 37 start",
			history: "Pending ContainerCreating, Running unready, Running unready#1, Running unready#2, " +
				"Running CrashLoopBackOff#2, Running unready#3",
			events: map[string]int{"Normal Killing: Container app failed liveness probe, will be restarted": 3},
		},
		"RESTART-5 kills far apart meet the back-off late": {
			spec: doomed("Always", "25"), until: 140,
			actions: actions{139: func(h *harness) {
				status := h.pod("p").Status.ContainerStatuses[0]
				h.want("restarts", status.RestartCount, 4)
				h.want("message", status.State.Waiting.Message,
					"back-off 40s restarting failed container=app pod=p_default("+string(h.uids["p"])+")")
			}},
		},
		"RESTART-5 under OnFailure a clean exit that meets the back-off succeeds": {
			spec: doomed("OnFailure", "3"), until: 15,
			actions: actions{14: func(h *harness) { h.want("status", summarize(h.pod("p")), "Succeeded Completed#2") }},
		},
		"PROBE-9 under Never nothing is restarted": {
			spec:   doomed("Never", "1"),
			until:  5,
			story:  "0 start, 2 TERM, 2 exit 0",
			events: map[string]int{"Stopping container app": 1, "will be restarted": 0},
		},
		"PROBE-8 a probe's own grace period, with preStop": {
			spec: `containers: [{name: app, command: [ignore-term], lifecycle: {preStop: {sleep: {seconds: 1}}},
				startupProbe: {exec: {command: [exit=1]}, periodSeconds: 5, failureThreshold: 1, terminationGracePeriodSeconds: 8}}]`,
			until: 14, story: "0 start, 5 exec exit=1, 6 TERM, 13 KILL, 13 exit 137, 13 start",
		},
		"PROBE-8 a probe's grace period does not outlast a deletion's": {
			spec: `{terminationGracePeriodSeconds: 3, containers: [{name: app, command: [ignore-term],
				livenessProbe: {exec: {command: [quiet, exit=1]}, periodSeconds: 1, failureThreshold: 1, terminationGracePeriodSeconds: 600}}]}`,
			actions: actions{4: deletion}, until: 9, story: "0 start, 1 TERM, 7 KILL, 7 exit 137",
		},
		"PROBE-3 EXEC-1 attempts never overlap": {
			spec:  `containers: [{name: app, command: [serve], livenessProbe: {exec: {command: [sleep=3s]}, periodSeconds: 1, timeoutSeconds: 2}}]`,
			until: 8, story: "0 start, 1 exec sleep=3s, 3 exec sleep=3s, 5 exec sleep=3s, 7 TERM, 7 exit 0, 7 start",
			events: map[string]int{
				`Unhealthy: Liveness probe failed: command timed out: "sleep=3s" timed out after 2s`: 3,
			},
		},
		"PROBE-11 a probe that cannot run changes nothing, and says why once": {
			spec:  `containers: [{name: app, command: [serve], livenessProbe: {exec: {command: [missing]}, periodSeconds: 5, failureThreshold: 1}}]`,
			until: 11,
			story: "0 start, 5 exec missing, 5 exec missing, 5 exec missing, 10 exec missing, 10 exec missing, " +
				"10 exec missing",
			events: map[string]int{
				"Unhealthy: Liveness probe errored and resulted in unknown state: exec:":                                            2,
				`Liveness probe cannot run, so it will never restart the container: container app has no program "missing"; add it`: 1,
			},
		},
		"PROBE-12 readiness goes on while the pod terminates, and liveness does not": {
			spec: `containers: [{name: app, command: [term=9s], livenessProbe: {exec: {command: [live]}, periodSeconds: 2},
				readinessProbe: {exec: {command: [quiet]}, periodSeconds: 1, failureThreshold: 1}}]`,
			actions: actions{3: deletion, 5: failing("quiet", true), 8: failing("quiet", false)}, until: 14,
			story: "0 start, 2 exec live, 3 TERM, 12 exit 0",
			history: "Pending ContainerCreating, Running unready, Running ready, Running unready, Running ready, " +
				"Succeeded Completed, gone",
		},
		"PROBE-7 a change of the pod probes an unready container at once": {
			spec: `containers: [{name: app, command: [serve], readinessProbe: {exec: {command: [up=3s]}, initialDelaySeconds: 1, periodSeconds: 30}}]`,
			actions: actions{
				5: func(h *harness) { h.edit("p", func(p *corev1.Pod) { p.Labels = map[string]string{"a": "b"} }) },
			},
			until: 36, story: "0 start, 5 exec up=3s, 35 exec up=3s",
		},
		"a server that needs a moment does not wait a whole period, and gets no warning": {
			spec:    `containers: [{name: app, command: [serve], readinessProbe: {exec: {command: [up=400ms]}}}]`,
			until:   3,
			actions: actions{2: func(h *harness) { h.want("status", summarize(h.pod("p")), "Running ready") }},
			events:  map[string]int{"Unhealthy": 0},
		},
	})
}
