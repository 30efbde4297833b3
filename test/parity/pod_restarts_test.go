//go:build linux

package parity

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func (s *Space) patchPod(pod, patch string, subresource ...string) {
	s.Helper()
	_, err := s.Pods.Patch(s.ctx, pod, types.StrategicMergePatchType,
		[]byte(patch), metav1.PatchOptions{}, subresource...)
	s.Must(err)
}

// awaitBackOff returns the first state in which app waits out a delay.
func (s *Space) awaitBackOff(pod, delay string) Sight {
	s.Helper()
	return s.Await(pod, "backing off for "+delay, func(p Sight) bool {
		waiting := p.Container("app").State.Waiting
		return waiting != nil && waiting.Reason == "CrashLoopBackOff" &&
			waiting.Message == fmt.Sprintf("back-off %s restarting failed container=app pod=%s_%s(%s)",
				delay, pod, s.Namespace, p.UID)
	})
}

// runs returns the runs of app that have ended, as far as the status has shown them.
func (s *Space) runs(pod string) (runs []corev1.ContainerStateTerminated) {
	seen := map[string]bool{}
	for _, p := range s.Sights(pod) {
		app := p.Container("app")
		for _, run := range []*corev1.ContainerStateTerminated{
			app.LastTerminationState.Terminated, app.State.Terminated,
		} {
			if run != nil && !seen[run.ContainerID] {
				seen[run.ContainerID], runs = true, append(runs, *run)
			}
		}
	}
	return runs
}

func (s *Space) once(name, fields, script string) {
	s.Helper()
	s.Pod(name, `{restartPolicy: Never, containers: [{name: app, `+fields+`}]}`, script)
}

const refusedImage = "127.0.0.1:1/absent:1"

var _ = group("restarts",
	Case{Name: "restarts come at once, then after 10 and 20 seconds",
		Covers: "RESTART-1 RESTART-2 RESTART-4 failures", Slow: true, Run: func(s *Space) {
			s.App("p", ``, "exit 3")
			s.await("four runs", func() bool { return len(s.runs("p")) >= 4 })
			runs := s.runs("p")
			for i, delay := range []float64{0, 10, 20} {
				s.NotBefore(fmt.Sprint("restart ", i+1), runs[i].FinishedAt.Time, runs[i+1].StartedAt.Time, delay)
				// Kubernetes looks again only every 15 s.
				s.Between(fmt.Sprint("restart ", i+1), runs[i].FinishedAt.Time,
					runs[i+1].StartedAt.Time, delay, delay+min(2*delay, 15)+9)
			}
			Equal(s, "the last state",
				state(s.awaitBackOff("p", "20s").Container("app").LastTerminationState), "Error:3")
			s.InOrder("STATUS", s.Sequence("p", Sight.Shown), "Error", "CrashLoopBackOff")
			s.AwaitEvent("p", `^Warning BackOff: Back-off restarting failed container app in pod p_`+s.Namespace+`\(`)
		}},
	Case{Name: "Always backs off after a success too", Covers: "RESTART-1 RESTART-2 POD-2 failures", Slow: true,
		Run: func(s *Space) {
			s.App("p", ``, "true")
			waiting := s.AwaitShown("p", "CrashLoopBackOff")
			Equal(s, "the phase", waiting.Status.Phase, corev1.PodRunning)
			Equal(s, "the last state", state(waiting.Container("app").LastTerminationState), "Completed:0")
		}},
	Case{Name: "OnFailure retries until it succeeds and keeps its volumes",
		Covers: "RESTART-1 POD-2 failures", Slow: true, Run: func(s *Space) {
			s.Pod("p",
				`{restartPolicy: OnFailure, volumes: [{name: v, emptyDir: {}}], containers: [{name: app, volumeMounts: [{name: v, mountPath: /v}]}]}`,
				`echo >>/v/runs; [ $(wc -l </v/runs) = 3 ]`)
			end := s.Await("p", "final", isFinal)
			Equal(s, "the end", ending(end), succeeded)
			Equal(s, "restarts", end.Container("app").RestartCount, 2)
		}},
	Case{Name: "Never ends as Succeeded or Failed", Covers: "RESTART-1 POD-2 POD-6 EXIT-1 failures",
		Run: func(s *Space) {
			s.once("good", ``, "true")
			s.once("bad", ``, "exit 3")
			for pod, want := range map[string]string{"good": succeeded +
				" PodCompleted", "bad": "Error Failed Error:3 PodFailed"} {
				end := s.Await(pod, "final", isFinal)
				Equal(s, pod, ending(end)+" "+end.Condition(corev1.ContainersReady).Reason, want)
			}
		}},
	Case{Name: "a new image clears the back-off", Covers: "RESTART-3", Slow: true, Run: func(s *Space) {
		s.App("p", ``, "[ -e /usr/sbin/nginx ] || exit 1; "+polite)
		s.awaitRestarts("p", "app", 3)
		waiting := s.awaitBackOff("p", "40s")
		s.patchPod("p", `{"spec":{"containers":[{"name":"app","image":"nginx:1.25"}]}}`)
		s.Between("the restart", waiting.Container("app").LastTerminationState.Terminated.FinishedAt.Time,
			s.awaitRestarts("p", "app", 4).At, 0, 38)
	}},
	Case{Name: "a probe kill under OnFailure restarts after exit 0 until it meets back-off",
		Covers: "RESTART-5 probe-edges", Slow: true, Run: func(s *Space) {
			s.Pod("p",
				`{restartPolicy: OnFailure, containers: [{name: app, livenessProbe: {`+closedPort+`, initialDelaySeconds: 3}}]}`, polite)
			end := s.Await("p", "final", isFinal)
			if got := fmt.Sprint(ending(end), " ", end.Container("app").RestartCount); got != succeeded+" 2" {
				s.Mistimed("the pod ended as %s, want 2 restarts", got)
			}
		}},
	Case{Name: "probe kills far apart escape the back-off", Covers: "RESTART-5 probe-edges", Slow: true,
		Run: func(s *Space) {
			s.App("p", `livenessProbe: {`+closedPort+`, initialDelaySeconds: 12}`, polite)
			if restarts := s.AwaitShown("p", "CrashLoopBackOff").Container("app").RestartCount; restarts != 3 {
				s.Mistimed("the first back-off came after %d restarts, want 3", restarts)
			}
			s.awaitBackOff("p", "20s")
		}},
	Case{Name: "a new image restarts a container in place even under Never", Covers: "RESTART-6", Run: func(s *Space) {
		s.once("p", ``, polite)
		s.started("p", "app")
		before := s.AwaitReady("p")
		s.patchPod("p", `{"spec":{"containers":[{"name":"app","image":"nginx:1.25"}]}}`)
		s.AwaitEvent("p", "^Normal Killing: Container app definition changed, will be restarted$")
		after := s.awaitRestarts("p", "app", 1)
		s.Match("the image", after.Container("app").Image, "nginx:1.25$")
		Equal(s, "the address", after.Status.PodIP, before.Status.PodIP)
	}},
	Case{Name: "a container over its memory limit is OOMKilled", Covers: "EXIT-1 failures", Run: func(s *Space) {
		s.needsLimits()
		s.once("p", `resources: {limits: {memory: 32Mi}}`, "sleep 2; exec dd if=/dev/zero of=/dev/null bs=128M count=1")
		if end := ending(s.Await("p", "final", isFinal)); end != "OOMKilled Failed OOMKilled:137" {
			s.Mistimed("the pod ended as %s", end) // containerd can hear of the exit before the cause
		}
	}},
	Case{Name: "a missing program is a StartError", Covers: "EXIT-1 failures", Run: func(s *Space) {
		s.App("p", `command: [no-such-program]`, "")
		failed := s.AwaitShown("p", "RunContainerError")
		last := failed.Container("app").LastTerminationState
		Equal(s, "the pod", []string{string(failed.Status.Phase), state(last)}, []string{"Running", "StartError:128"})
		Equal(s, "the year of its start", last.Terminated.StartedAt.UTC().Year(), 1970)
		s.AwaitEvent("p", `^Warning Failed: Error: .*"no-such-program": executable file not found in \$PATH`)
		s.awaitRestarts("p", "app", 1)
		s.NoEvent("p", "Started")
	}},
	Case{Name: "the termination message is the end of its file", Covers: "EXIT-2", Run: func(s *Space) {
		s.once("p", `terminationMessagePath: /tmp/why`, `printf '%5000s' end >/tmp/why`)
		Equal(s, "the message", s.Await("p", "final", isFinal).Container("app").State.Terminated.Message,
			fmt.Sprintf("%4096s", "end"))
	}},
	Case{Name: "the log stands in for the message only after a failure", Covers: "EXIT-2", Run: func(s *Space) {
		const fallback = `terminationMessagePolicy: FallbackToLogsOnError`
		s.Pod("p", `{restartPolicy: Never, containers: [{name: bad, `+fallback+`}, {name: good, `+fallback+`}]}`,
			"seq 100; sleep 1; exit 1", "seq 100")
		end := s.Await("p", "final", isFinal)
		s.Match("after a failure", end.Container("bad").State.Terminated.Message, `^21\n22\n.*\n100\n$`)
		Equal(s, "after a success", end.Container("good").State.Terminated.Message, "")
	}},
)

var _ = group("images",
	Case{Name: "the pull policy follows the tag", Covers: "IMAGE-1", Run: func(s *Space) {
		s.Pod("p",
			fmt.Sprintf(`{schedulingGates: [{name: hold}], containers: [{name: a, image: x}, {name: b, image: "x:latest"}, {name: c, image: "x:1"}, {name: d, image: "x@sha256:%064d"}]}`, 0))
		var policies []corev1.PullPolicy
		for _, c := range s.Latest("p").Spec.Containers {
			policies = append(policies, c.ImagePullPolicy)
		}
		Equal(s, "the policies", policies, []corev1.PullPolicy{"Always", "Always", "IfNotPresent", "IfNotPresent"})
	}},
	Case{Name: "a failed pull backs off even under Never", Covers: "IMAGE-2 IMAGE-3 failures", Slow: true,
		Run: func(s *Space) {
			created := s.Pod("p", `{restartPolicy: Never, containers: [{name: app, image: "`+refusedImage+`"}]}`)
			waiting := s.AwaitShown("p", "ImagePullBackOff")
			Equal(s, "the pod", string(waiting.Status.Phase)+" "+waiting.Restarts, "Pending 0")
			s.InOrder("STATUS", s.Sequence("p", Sight.Shown), "ErrImagePull", "ImagePullBackOff")
			s.AwaitEvent("p", `^Warning Failed: Failed to pull image "`+refusedImage+`": .*connection refused`)
			s.AwaitEvent("p", `^Warning Failed: Error: ErrImagePull$`)
			s.AwaitEvent("p", `^Normal BackOff: Back-off pulling image "`+refusedImage+`"$`)
			again := s.events.Await("a second pull", func(c Change[corev1.Event]) bool {
				return c.Object.Reason == "Pulling" && c.Object.Count == 2
			})
			s.NotBefore("the second pull", created, again.At, 10)
		}},
	Case{Name: "an absent image that may not be pulled says so", Covers: "IMAGE-2 failures", Run: func(s *Space) {
		s.App("p", `image: "absent:1", imagePullPolicy: Never`, polite)
		s.Match("the message", s.AwaitShown("p", "ErrImageNeverPull").Container("app").State.Waiting.Message,
			`^Container image "absent:1" is not present with pull policy of Never`)
	}},
	Case{Name: "a name that does not parse is InvalidImageName", Covers: "IMAGE-2", Run: func(s *Space) {
		s.App("p", `image: "app:${TAG}"`, polite)
		Equal(s, "the phase", s.AwaitShown("p", "InvalidImageName").Status.Phase, corev1.PodPending)
		s.AwaitEvent("p", "^Warning InspectFailed: ")
	}},
)
