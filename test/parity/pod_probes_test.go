//go:build linux

package parity

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

const closedPort = `tcpSocket: {port: 9}, periodSeconds: 1, failureThreshold: 1`

var _ = group("probes",
	Case{Name: "zero means the default", Covers: "PROBE-1", Run: func(s *Space) {
		s.App("p",
			`readinessProbe: {tcpSocket: {port: 9}, periodSeconds: 0, timeoutSeconds: 0, successThreshold: 0, failureThreshold: 0}`, polite)
		probe := s.Latest("p").Spec.Containers[0].ReadinessProbe
		Equal(s, "delay, period, timeout and thresholds",
			[]int32{
				probe.InitialDelaySeconds, probe.PeriodSeconds,
				probe.TimeoutSeconds, probe.SuccessThreshold, probe.FailureThreshold,
			}, []int32{0, 10, 1, 1, 3})
	}},
	Case{Name: "without probes a running container is started and ready", Covers: "PROBE-2 EVENT-1 IMAGE-3",
		Run: func(s *Space) {
			s.App("p", ``, polite)
			first := s.Await("p", "running",
				func(p Sight) bool { return p.Container("app").State.Running != nil }).Container("app")
			Equal(s, "started and ready", []bool{*first.Started, first.Ready}, []bool{true, true})
			started := s.AwaitEvent("p", "^Normal Started: Started container app$").Object
			Equal(s, "the event's origin", started.Source.Component+" "+started.InvolvedObject.FieldPath,
				"kubelet spec.containers{app}")
			var lines []string
			for _, event := range s.Events("p") {
				lines = append(lines, eventLine(event))
			}
			s.InOrder("the events", lines, `Normal Pulled: Container image "busybox:1.35" already present on machine`,
				"Normal Created: Created container: app", "Normal Started: Started container app")
			s.AwaitEvent("p", "^Normal Scheduled: Successfully assigned "+s.Namespace+"/p to ")
		}},
	Case{Name: "probes keep their period however long they take", Covers: "PROBE-3", Run: func(s *Space) {
		s.App("p", listening+`, livenessProbe: {`+ask("live?2")+`, periodSeconds: 3, timeoutSeconds: 30}`, server)
		s.spaced("the fifth probe", s.Follow("p", "app").AwaitLines("^live", 5), 3)
	}},
	Case{Name: "attempts never overlap", Covers: "PROBE-3 slow-server", Run: func(s *Space) {
		s.App("p", listening+`, livenessProbe: {`+often("live?3")+`}`, server)
		probes := s.Follow("p", "app").AwaitLines("^live", 4)
		s.Between("the fourth probe", probes[0].At, probes[3].At, 8.5, 14)
		s.undisturbed("p")
		s.NoEvent("p", "Liveness")
	}},
	Case{Name: "the initial delay skips ticks and counts from the start",
		Covers: "PROBE-4 PROBE-6 PROBE-7 first-probe-waits", Slow: true, Run: func(s *Space) {
			created := s.App("p",
				`startupProbe: {`+ask("startup")+`, initialDelaySeconds: 5, periodSeconds: 25, timeoutSeconds: 20},
			readinessProbe: {`+ask("ready")+`, initialDelaySeconds: 10, periodSeconds: 60, timeoutSeconds: 20},
			livenessProbe: {`+ask("live")+`, initialDelaySeconds: 10, periodSeconds: 3, timeoutSeconds: 20}`, server)
			log := s.Follow("p", "app")
			startup := log.Await("^startup")
			s.Between("the startup probe", created, startup, 25, 37)
			s.Between("the readiness probe", startup, log.Await("^ready"), 0, 7)
			s.Between("the liveness probe", startup, log.Await("^live"), 0, 7)
			s.AwaitReady("p")
		}},
	Case{Name: "no probe comes before its initial delay", Covers: "PROBE-4", Run: func(s *Space) {
		s.App("p", `readinessProbe: {`+often("ready")+`, initialDelaySeconds: 8}`, server)
		started := s.AwaitReady("p").Container("app").State.Running.StartedAt.Time
		s.NotBefore("the first probe", started, s.Follow("p", "app").Await("^ready"), 8)
	}},
	Case{Name: "a new container is probed for readiness at once", Covers: "PROBE-7", Run: func(s *Space) {
		s.App("p", `readinessProbe: {exec: {command: ["true"]}, periodSeconds: 25, timeoutSeconds: 20}`, polite)
		s.Between("readiness", s.Follow("p", "app").Await("^up"), s.AwaitReady("p").At, -5, 10)
	}},
	Case{Name: "readiness needs its successes in a row", Covers: "PROBE-2 PROBE-5", Run: func(s *Space) {
		s.App("p", listening+`, readinessProbe: {`+often("ready")+`, successThreshold: 5}`, server)
		s.NotBefore("readiness", s.Follow("p", "app").AwaitLines("^ready 200", 5)[4].At, s.AwaitReady("p").At, -0.5)
		s.InOrder("the columns", s.Sequence("p", columns), "0/1 Running", "1/1 Running")
	}},
	Case{Name: "liveness kills on exactly its threshold", Covers: "PROBE-5 PROBE-8 PROBE-9 PROBE-10",
		Run: func(s *Space) {
			s.App("p", listening+`, livenessProbe: {`+often("live")+`, failureThreshold: 4}`, server)
			log := s.started("p", "app")
			s.AwaitReady("p")
			s.Exec("p", "", "touch /tmp/live.fails")
			log.Await("TERM")
			Equal(s, "failed probes", len(log.Lines("^live 500")), 4)
			s.AwaitEvent("p", "^Warning Unhealthy: Liveness probe failed: HTTP probe failed with statuscode: 500$")
			s.AwaitEvent("p", "^Normal Killing: Container app failed liveness probe, will be restarted$")
		}},
	Case{Name: "a success ends a run of failures", Covers: "PROBE-5 PROBE-10 EVENT-2 slow-server", Run: func(s *Space) {
		const twoInThree = `echo 'echo >>/tmp/n; [ $(($(wc -l </tmp/n) % 3)) = 0 ] || status=500; false' >/tmp/live.sh; `
		s.App("p", listening+`, livenessProbe: {`+often("live")+`}`, twoInThree+server)
		s.awaitRepeats("p", "Liveness probe failed: HTTP probe failed with statuscode: 500$", 6)
		s.undisturbed("p")
		failures := 0
		for _, event := range s.Events("p") {
			if matches(event.Message, "^Liveness") {
				failures++
			}
		}
		Equal(s, "objects for the repeated event", failures, 1)
	}},
	Case{Name: "failed readiness restarts nothing and recovers", Covers: "PROBE-5 PROBE-10 POD-6 web",
		Run: func(s *Space) {
			s.App("p", listening+`, readinessProbe: {`+often("ready")+`, failureThreshold: 2}`, server)
			ready := s.AwaitReady("p")
			s.Exec("p", "", "touch /tmp/ready.fails")
			unready := s.AwaitSince(ready.At, "p", "unready", func(p Sight) bool { return !p.IsReady() })
			condition := unready.Condition(corev1.PodReady)
			Equal(s, "the pod", []string{unready.Columns, condition.Reason, condition.Message},
				[]string{"0/1 Running", "ContainersNotReady", "containers with unready status: [app]"})
			s.Exec("p", "", "rm /tmp/ready.fails")
			s.AwaitSince(unready.At, "p", "ready again", Sight.IsReady)
			s.undisturbed("p")
		}},
	Case{Name: "a startup probe protects a slow start", Covers: "PROBE-6 slow-start", Run: func(s *Space) {
		s.App("p",
			`startupProbe: {`+often("startup")+`, failureThreshold: 200}, livenessProbe: {`+often(
				"live")+`, failureThreshold: 1},
			readinessProbe: {`+often("ready")+`}`, "sleep 8; "+server)
		log := s.Follow("p", "app")
		log.AwaitLines("^live", 4)
		s.AwaitReady("p")
		s.AwaitEvent("p",
			`^Warning Unhealthy: Startup probe failed: Get "http://[\d.]+:8080/cgi-bin/p/startup": dial tcp [\d.]+:8080: connect: connection refused$`)
		s.NoEvent("p", "Liveness|Readiness")
		Equal(s, "startup probes that were answered", len(log.Lines("^startup")), 1)
		s.undisturbed("p")
	}},
	Case{Name: "liveness alone kills a slow start for ever",
		Covers: "PROBE-5 PROBE-9 RESTART-4 RESTART-5 slow-start probe-edges", Slow: true, Run: func(s *Space) {
			s.App("p",
				`livenessProbe: {`+often(
					"live")+`, initialDelaySeconds: 2, failureThreshold: 2}, readinessProbe: {`+often("ready")+`}`,
				`trap 'exit 143' TERM; sleep 3600 & wait`)
			if waiting := s.AwaitShown("p", "CrashLoopBackOff").Container("app"); waiting.RestartCount != 2 {
				s.Mistimed("the first back-off came after %d restarts, want 2", waiting.RestartCount)
			}
			s.awaitRestarts("p", "app", 3)
			s.neverReady("p")
			for _, p := range s.Sights("p") {
				if p.Shown() == "Error" {
					s.Mistimed("STATUS showed the exit of a probe's kill")
				}
			}
		}},
	Case{Name: "liveness does not wait for readiness", Covers: "PROBE-6", Run: func(s *Space) {
		s.App("p", listening+`, readinessProbe: {`+closedPort+`}, livenessProbe: {`+often("live")+`}`, server)
		s.Follow("p", "app").AwaitLines("^live", 2)
		s.neverReady("p")
	}},
	Case{Name: "a failed startup probe restarts the container", Covers: "PROBE-8 PROBE-9", Run: func(s *Space) {
		s.Pod("p",
			`{terminationGracePeriodSeconds: 2, containers: [{name: app, startupProbe: {`+closedPort+`, initialDelaySeconds: 2}}]}`, polite)
		s.AwaitEvent("p", "^Normal Killing: Container app failed startup probe, will be restarted$")
		s.awaitRestarts("p", "app", 1)
		s.neverReady("p")
	}},
	Case{Name: "a liveness kill runs preStop and keeps the pod", Covers: "PROBE-8 HOOK-3 RESTART-1 web",
		Run: func(s *Space) {
			s.App("p", listening+`, livenessProbe: {`+often("live")+`}, lifecycle: {preStop: {`+ask("hook?4")+`}}`,
				server)
			log := s.started("p", "app")
			before := s.AwaitReady("p")
			s.Exec("p", "", "touch /tmp/live.fails")
			s.NotBefore("TERM", log.Await("^hook"), log.Await("TERM"), 3)
			after := s.Await("p", "ready after a restart", func(p Sight) bool {
				return p.Container("app").RestartCount == 1 && p.IsReady()
			})
			Equal(s, "the address", after.Status.PodIP, before.Status.PodIP)
			Equal(s, "files of the first run", s.Exec("p", "", "ls /tmp"), "")
		}},
	Case{Name: "a probe's own grace period applies to its kill", Covers: "PROBE-8", Run: func(s *Space) {
		s.Pod("p", `{terminationGracePeriodSeconds: 600, containers: [{name: app, `+listening+`,
			livenessProbe: {`+often("live")+`, failureThreshold: 1, terminationGracePeriodSeconds: 4}}]}`,
			listen+stubborn)
		s.started("p", "app")
		failing := time.Now()
		s.Exec("p", "", "touch /tmp/live.fails")
		restarted := s.awaitRestarts("p", "app", 1)
		s.NotBefore("the restart", failing, restarted.At, 4)
		Equal(s, "the last state", state(restarted.Container("app").LastTerminationState), "Error:137")
		s.Delete("p", 1)
	}},
	Case{Name: "a probe's own grace period does not apply to deletion", Covers: "PROBE-8", Run: func(s *Space) {
		s.Pod("p", `{terminationGracePeriodSeconds: 8, containers: [{name: app, `+listening+`,
			livenessProbe: {`+often("live")+`, terminationGracePeriodSeconds: 1}}]}`, listen+stubborn)
		s.started("p", "app")
		s.NotBefore("the kill", s.Delete("p"), s.AwaitGone("p").At, 8)
	}},
	Case{Name: "under Never a liveness kill ends the pod", Covers: "PROBE-9 POD-2", Run: func(s *Space) {
		s.Pod("p", `{restartPolicy: Never, containers: [{name: app, `+listening+`, livenessProbe: {`+closedPort+`}}]}`,
			`trap 'exit 5' TERM; `+listen+stay)
		Equal(s, "the end", ending(s.Await("p", "final", isFinal)), "Error Failed Error:5")
		s.AwaitEvent("p", "^Normal Killing: Stopping container app$")
	}},
	Case{Name: "under Never a liveness kill spares the other containers", Covers: "PROBE-9 POD-1", Run: func(s *Space) {
		s.Pod("p",
			`{restartPolicy: Never, containers: [{name: other}, {name: app, `+listening+`, livenessProbe: {`+closedPort+`}}]}`, polite, `trap 'exit 5' TERM; `+listen+stay)
		Equal(s, "the phase", s.AwaitShown("p", "Error").Status.Phase, corev1.PodRunning)
		s.AwaitEvent("p", "^Normal Killing: Container app failed liveness probe$")
	}},
	Case{Name: "a liveness kill that ends the pod has the pod's grace period", Covers: "PROBE-8 PROBE-9",
		Run: func(s *Space) {
			s.Pod("p", `{restartPolicy: Never, terminationGracePeriodSeconds: 9, containers: [{name: app, `+listening+`,
			livenessProbe: {`+closedPort+`, terminationGracePeriodSeconds: 1}}]}`,
				`trap 'echo TERM' TERM; `+listen+stay)
			s.NotBefore("the kill", s.Follow("p", "app").Await("^TERM$"), s.Await("p", "final", isFinal).At, 6)
		}},
	Case{Name: "a sidecar that fails liveness restarts alone", Covers: "PROBE-9 INIT-3", Run: func(s *Space) {
		s.Pod("p",
			`{initContainers: [{name: side, restartPolicy: Always, `+listening+`, livenessProbe: {`+often(
				"live")+`}}], containers: [{name: app}]}`, server, polite)
		s.AwaitReady("p")
		s.Exec("p", "side", "touch /tmp/live.fails")
		killing := s.AwaitEvent("p", "^Normal Killing: Init container side failed liveness probe$")
		Equal(s, "the event's field", killing.Object.InvolvedObject.FieldPath, "spec.initContainers{side}")
		Equal(s, "restarts of app", s.awaitRestarts("p", "side", 1).Container("app").RestartCount, 0)
	}},
	Case{Name: "a misspelt port name switches liveness off", Covers: "PROBE-11 unknown-port-name", Run: func(s *Space) {
		s.App("p",
			`ports: [{name: web, containerPort: 8080}], livenessProbe: {httpGet: {port: wbe}, periodSeconds: 1, failureThreshold: 1}`, server)
		s.awaitRepeats("p", `^Warning Unhealthy: Liveness probe errored and resulted in unknown state: .*"wbe"`, 4)
		s.AwaitReady("p")
		s.undisturbed("p")
	}},
	Case{Name: "a misspelt port name never passes readiness or startup", Covers: "PROBE-11 unknown-port-name",
		Run: func(s *Space) {
			s.Pod("p", `containers: [{name: a, readinessProbe: {tcpSocket: {port: wbe}, periodSeconds: 1}},
			{name: b, startupProbe: {httpGet: {port: wbe}, periodSeconds: 1, failureThreshold: 1}}]`, polite, polite)
			s.awaitRepeats("p", `Readiness probe errored and resulted in unknown state: .*"wbe"`, 3)
			s.awaitRepeats("p", `Startup probe errored and resulted in unknown state: .*"wbe"`, 3)
			now := s.Latest("p")
			Equal(s, "the pod", now.Columns+" "+now.Restarts, "0/2 Running 0")
			Equal(s, "b has started", *now.Container("b").Started, false)
		}},
	Case{Name: "a pause kills only under a strict probe", Covers: "PROBE-5 HTTP-2 pause", Run: func(s *Space) {
		s.App("strict", listening+`, livenessProbe: {httpGet: {port: 8080}, periodSeconds: 1, failureThreshold: 1}`,
			server)
		s.App("tolerant",
			listening+`, livenessProbe: {httpGet: {port: 8080}, periodSeconds: 1, timeoutSeconds: 30}`, server)
		for _, pod := range []string{"strict", "tolerant"} {
			s.AwaitReady(pod)
			_, _ = s.TryExec(pod, "", `killall -STOP httpd; sleep 3; killall -CONT httpd`) // the kill ends it
		}
		s.AwaitEvent("strict", `Liveness probe failed: .*Client.Timeout exceeded while awaiting headers`)
		s.awaitRestarts("strict", "app", 1)
		s.undisturbed("tolerant")
		s.NoEvent("tolerant", "Liveness")
	}},
)
