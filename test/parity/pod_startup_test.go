//go:build linux

package parity

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// onCue waits for cue, so that a case sees each stage however slow its cluster is.
const onCue = `until [ -e /tmp/go ]; do sleep 0.3; done; `

func (s *Space) cue(pod, container string) {
	s.Helper()
	s.Until("the cue for "+container, func() error {
		_, err := s.TryExec(pod, container, "touch /tmp/go")
		if s.Latest(pod).Container(container).State.Terminated != nil {
			return nil // the cue can end the container before the exec has reported
		}
		return err
	})
}

func (s *Space) awaitColumns(pod, want string) Sight {
	s.Helper()
	return s.Await(pod, want, func(p Sight) bool { return p.Columns == want })
}

const lingering = `trap 'echo TERM; sleep 2; echo leaving; exit 0' TERM; ` + stay

var _ = group("startup",
	Case{Name: "init containers run one at a time with the network up", Covers: "INIT-1 POD-1 POD-5 POD-8 STATUS-2",
		Run: func(s *Space) {
			s.Pod("p",
				`{initContainers: [{name: z}, {name: a}], containers: [{name: app, lifecycle: {postStart: {sleep: {seconds: 3}}}}]}`, onCue, onCue, polite)
			first := s.Await("p", "running z", func(p Sight) bool { return p.Container("z").State.Running != nil })
			initialized := first.Condition(corev1.PodInitialized)
			Equal(s, "the pod",
				[]string{first.Columns, string(first.Status.Phase), initialized.Reason,
					initialized.Message, first.Status.InitContainerStatuses[0].Name,
					state(first.Container("a").State), state(first.Container("app").State)},
				[]string{
					"0/1 Init:0/2", "Pending", "ContainersNotInitialized",
					"containers with incomplete status: [z a]", "z", "PodInitializing", "PodInitializing",
				})
			s.Match("the address", first.Status.PodIP, `^10\.`)
			s.cue("p", "z")
			Equal(s, "z is ready", s.awaitColumns("p", "0/1 Init:1/2").Container("z").Ready, true)
			s.cue("p", "a")
			s.AwaitReady("p")
			s.InOrder("STATUS", s.Sequence("p", Sight.Shown), "Pending",
				"Init:0/2", "Init:1/2", "PodInitializing", "Running")
		}},
	Case{Name: "nginx lives a whole life", Covers: "INIT-1 POD-4 RESTART-1 STATUS-5 lifecycle", Slow: true,
		Run: func(s *Space) {
			const page = `httpGet: {path: /index.html, port: http}, periodSeconds: 1, timeoutSeconds: 30`
			s.Pod("p",
				`{initContainers: [{name: init}], containers: [{name: app, image: "nginx:1.25", ports: [{name: http, containerPort: 80}],
			startupProbe: {`+page+`, failureThreshold: 200}, readinessProbe: {`+page+`, failureThreshold: 1}, livenessProbe: {`+page+`, failureThreshold: 5}}]}`, "true")
			var conditions []corev1.PodConditionType
			for _, condition := range s.AwaitReady("p").Status.Conditions {
				conditions = append(conditions, condition.Type)
			}
			Equal(s, "the conditions", conditions, []corev1.PodConditionType{
				"PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled",
			})
			s.Exec("p", "app", "rm /usr/share/nginx/html/index.html")
			again := s.Await("p", "ready after a restart", func(p Sight) bool {
				return p.Container("app").RestartCount == 1 && p.IsReady()
			})
			s.Match("RESTARTS", again.Restarts, `^1 \(\w+ ago\)$`)
			Equal(s, "reruns of init", again.Container("init").RestartCount, 0)
			s.Delete("p")
			Equal(s, "the end", ending(s.AwaitGone("p")), succeeded)
			s.InOrder("the columns", s.Sequence("p", columns), "0/1 Init:0/1",
				"1/1 Running", "0/1 Running", "1/1 Running", "1/1 Terminating")
		}},
	Case{Name: "only the init container that fails is retried",
		Covers: "INIT-1 STATUS-2 STATUS-5 lifecycle", Slow: true, Run: func(s *Space) {
			s.Pod("p", `{initContainers: [{name: a}, {name: b}, {name: c}], containers: [{name: app}]}`,
				"true", "sleep 1; exit 1", "true", polite)
			waiting := s.AwaitShown("p", "Init:CrashLoopBackOff")
			s.InOrder("STATUS", s.Sequence("p", Sight.Shown), "Init:0/3", "Init:Error", "Init:CrashLoopBackOff")
			Equal(s, "the others", []string{state(waiting.Container("a").State), state(waiting.Container("c").State)},
				[]string{"Completed:0", "PodInitializing"})
			Equal(s, "reruns of a", waiting.Container("a").RestartCount, 0)
			s.Match("RESTARTS", waiting.Restarts, `^[1-9] \(`)
		}},
	Case{Name: "under Never a failed init container fails the pod", Covers: "INIT-1 POD-2 lifecycle",
		Run: func(s *Space) {
			s.Pod("p", `{restartPolicy: Never, initContainers: [{name: a}, {name: b}], containers: [{name: app}]}`,
				"exit 1", "true", polite)
			end := s.Await("p", "final", isFinal)
			Equal(s, "the end", ending(end)+" "+end.Restarts, "Init:Error Failed PodInitializing 0")
		}},
	Case{Name: "the next container waits for a sidecar to start but not to be ready",
		Covers: "INIT-2 POD-6 STATUS-2 STATUS-5 sidecar", Run: func(s *Space) {
			s.Pod("p",
				`{initContainers: [{name: side, restartPolicy: Always, `+listening+`, readinessProbe: {`+often(
					"ready")+`}}, {name: setup}], containers: [{name: app}]}`,
				"touch /tmp/ready.fails; "+onCue+server, onCue, polite)
			s.awaitColumns("p", "0/2 Init:0/2")
			s.AwaitEvent("p", "Startup probe failed")
			cued := time.Now()
			s.cue("p", "side")
			s.NotBefore("setup", cued, s.awaitColumns("p", "0/2 Init:1/2").At, 0)
			s.cue("p", "setup")
			Equal(s, "why the pod is unready",
				s.awaitColumns("p", "1/2 Running").Condition(corev1.ContainersReady).Message,
				"containers with unready status: [side]")
			s.Exec("p", "side", "rm /tmp/ready.fails")
			s.awaitColumns("p", "2/2 Running")
		}},
	Case{Name: "sidecars stop last and in reverse", Covers: "TERM-4 TERM-5 sidecar", Run: func(s *Space) {
		const hook = `lifecycle: {preStop: {exec: {command: [sh, -c, "echo hook >>/proc/1/fd/1"]}}}`
		s.Pod("p",
			`{initContainers: [{name: a, restartPolicy: Always, `+hook+`}, {name: b, restartPolicy: Always, `+hook+`}], containers: [{name: app}]}`, lingering, lingering, lingering)
		a, b, app := s.started("p", "a"), s.started("p", "b"), s.started("p", "app")
		s.AwaitReady("p")
		deleted := s.Delete("p")
		s.NotBefore("TERM for b", app.Await("leaving"), b.Await("TERM"), 0)
		s.NotBefore("TERM for a", b.Await("leaving"), a.Await("TERM"), 0)
		s.Between("the hook of a", deleted, a.Await("hook"), 0, 3.9)
		Equal(s, "the end", ending(s.AwaitGone("p")), succeeded)
		s.InOrder("the columns", s.Sequence("p", columns), "3/3 Running", "3/3 Terminating", "0/3 Completed")
	}},
	Case{Name: "a sidecar's wait ends with the grace period", Covers: "TERM-4", Run: func(s *Space) {
		s.Pod("p",
			`{terminationGracePeriodSeconds: 6, initContainers: [{name: side, restartPolicy: Always}], containers: [{name: app}]}`, stubborn, stubborn)
		side := s.started("p", "side")
		s.started("p", "app")
		deleted := s.Delete("p")
		s.NotBefore("TERM for the sidecar", deleted, side.Await("TERM"), 6)
		gone := s.AwaitGone("p")
		s.NotBefore("the end", deleted, gone.At, 8)
		s.Between("the kill", deleted, gone.Container("side").State.Terminated.FinishedAt.Time, 7, 11.5)
	}},
	Case{Name: "a finished job stops its sidecar and ignores its exit code", Covers: "INIT-3 POD-3 STATUS-3 sidecar",
		Run: func(s *Space) {
			s.Pod("p",
				`{restartPolicy: Never, initContainers: [{name: side, restartPolicy: Always}], containers: [{name: app}]}`, `trap 'sleep 2; exit 1' TERM; `+stay, onCue)
			s.started("p", "side")
			s.AwaitReady("p")
			s.cue("p", "app")
			end := s.Await("p", "over", func(p Sight) bool {
				return isFinal(p) && p.Container("side").State.Terminated != nil
			})
			Equal(s, "the end", []string{string(end.Status.Phase), state(end.Container("side").State)},
				[]string{"Succeeded", "Error:1"})
			s.InOrder("the columns", s.Sequence("p", columns), "2/2 Running", "1/2 Completed", "0/2 Completed")
		}},
	Case{Name: "a sidecar restarts even under Never", Covers: "INIT-3", Run: func(s *Space) {
		s.Pod("p",
			`{restartPolicy: Never, initContainers: [{name: side, restartPolicy: Always}], containers: [{name: app}]}`,
			onCue, polite)
		s.AwaitReady("p")
		_, _ = s.TryExec("p", "side", "touch /tmp/go") // it may die with the container
		again := s.awaitRestarts("p", "side", 1)
		Equal(s, "the pod", []string{string(again.Status.Phase), state(again.Container("app").State)},
			[]string{"Running", "running"})
	}},
	Case{Name: "a container that cannot start does not block the next", Covers: "INIT-4 POD-1 POD-8 STATUS-3",
		Run: func(s *Space) {
			s.Pod("p", `containers: [{name: z, image: "absent:1", imagePullPolicy: Never}, {name: a}]`, polite, polite)
			Equal(s, "the pod", ending(s.awaitColumns("p", "1/2 ErrImageNeverPull")),
				"ErrImageNeverPull Pending running ErrImageNeverPull")
		}},
	Case{Name: "postStart holds back the status, probes and later containers", Covers: "HOOK-1 POD-8 hooks",
		Run: func(s *Space) {
			created := s.Pod("p",
				`containers: [{name: a, lifecycle: {postStart: {sleep: {seconds: 8}}}, readinessProbe: {`+often(
					"ready")+`}}, {name: b}]`, server, polite)
			s.NotBefore("Running", created, s.AwaitShown("p", "Running").At, 8)
			s.NotBefore("the first probe", created, s.Follow("p", "a").Await("^ready"), 8)
			s.NotBefore("the start of b", created, s.Follow("p", "b").Await("^up"), 8)
			s.Between("Running", s.AwaitEvent("p", "Started container a").At, s.AwaitShown("p", "Running").At, 5, 600)
			s.InOrder("the columns", s.Sequence("p", columns), "0/2 Pending", "0/2 ContainerCreating")
		}},
	Case{Name: "a failed postStart stops the container", Covers: "HOOK-2 hooks", Slow: true, Run: func(s *Space) {
		s.Pod("p",
			`{terminationGracePeriodSeconds: 3, containers: [{name: app, lifecycle: {postStart: {exec: {command: [sh, -c, "sleep 1; echo no luck; exit 7"]}}}}]}`, polite)
		failed := s.AwaitShown("p", "PostStartHookError")
		Equal(s, "the phase", failed.Status.Phase, corev1.PodRunning)
		s.Match("the message", failed.Container("app").State.Waiting.Message, `exit 7.*exited with 7.*no luck`)
		s.AwaitEvent("p", "^Warning FailedPostStartHook: PostStartHook failed$")
		s.AwaitEvent("p", "^Normal Killing: FailedPostStartHook$")
		s.AwaitShown("p", "CrashLoopBackOff")
		s.neverReady("p")
	}},
	Case{Name: "preStop does not run after an exit", Covers: "HOOK-3", Run: func(s *Space) {
		s.Pod("p",
			`{restartPolicy: Never, containers: [{name: app, lifecycle: {preStop: {exec: {command: [/bin/absent]}}}}]}`,
			"true")
		s.Await("p", "final", isFinal)
		s.Delete("p")
		s.AwaitGone("p")
		s.NoEvent("p", "PreStop|Killing")
	}},
)
