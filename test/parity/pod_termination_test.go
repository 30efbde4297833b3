//go:build linux

package parity

import (
	"fmt"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
)

const killed = "Error Failed Error:137"

// stop is a deletion and what should follow, in seconds from it.
type stop struct {
	grace           int
	preStop, script string
	term, end       float64
	ending          string
	hookFails       bool
}

// lag is what a cluster may add to a configured time, in seconds.
const lag = 6

func (want stop) run(s *Space) {
	hook := ""
	if want.preStop != "" {
		hook = "lifecycle: {preStop: {" + want.preStop + "}}"
	}
	s.Pod("p", fmt.Sprintf(`{terminationGracePeriodSeconds: %d, containers: [{name: app, %s}]}`, want.grace, hook),
		want.script)
	log := s.started("p", "app")
	s.AwaitReady("p")
	deleted := s.Delete("p")
	term, gone := log.Await("TERM"), s.AwaitGone("p")
	s.NotBefore("TERM", deleted, term, want.term)
	s.NotBefore("the end", deleted, gone.At, want.end)
	s.Between("TERM", deleted, term, want.term, want.term+lag/2)
	s.Between("the exit", deleted, gone.Container("app").State.Terminated.FinishedAt.Time, want.end-1, want.end+lag/2)
	Equal(s, "the end", ending(gone), want.ending)
	s.InOrder("the columns", s.Sequence("p", columns), "1/1 Running", "1/1 Terminating", "0/1 "+gone.Shown())
	s.AwaitEvent("p", "^Normal Killing: Stopping container app$")
	if want.hookFails {
		s.AwaitEvent("p", "^Warning FailedPreStopHook: PreStopHook failed$")
	} else {
		s.NoEvent("p", "FailedPreStopHook")
	}
}

const succeeded = "Completed Succeeded Completed:0"

// ticking logs all the time, so that its last line dates its death.
const ticking = `trap 'echo TERM' TERM; echo up; while :; do echo tick; sleep 0.5 & wait; done`

var _ = group("termination",
	Case{Name: "an early exit ends the wait", Covers: "TERM-1 TERM-3 TERM-5 POD-3 STATUS-4 termination",
		Run: stop{grace: 60, script: `trap 'echo TERM; sleep 2; exit 0' TERM; ` + stay, end: 2, ending: succeeded}.run},
	Case{Name: "a container that ignores TERM is killed when its grace ends",
		Covers: "TERM-2 TERM-3 POD-3 EXIT-1 termination",
		Run:    stop{grace: 10, script: stubborn, end: 10, ending: killed}.run},
	Case{Name: "a grace of 1 still leaves 2 seconds", Covers: "TERM-3",
		Run: stop{grace: 1, script: stubborn, end: 2, ending: killed}.run},
	Case{Name: "preStop comes out of the grace period", Covers: "TERM-2 TERM-3 termination prestop-and-grace",
		Run: stop{
			grace: 12, preStop: `exec: {command: [sleep, "5"]}`, script: stubborn, term: 5, end: 12, ending: killed,
		}.run},
	Case{Name: "a preStop that hangs adds 2 seconds", Covers: "TERM-2 TERM-3 HOOK-3 termination prestop-and-grace",
		Run: stop{
			grace:     7,
			preStop:   `exec: {command: [sleep, "999"]}`,
			script:    stubborn,
			term:      7,
			end:       9,
			ending:    killed,
			hookFails: true,
		}.run},
	Case{Name: "a sleep as long as the grace period adds 2 seconds", Covers: "TERM-3 HOOK-4 prestop-and-grace",
		Run: stop{grace: 5, preStop: `sleep: {seconds: 5}`, script: stubborn, term: 5, end: 7, ending: killed}.run},
	Case{Name: "a sleep hook delays TERM", Covers: "HOOK-4 hooks prestop-missing-program",
		Run: stop{grace: 30, preStop: `sleep: {seconds: 4}`, script: polite, term: 4, end: 4, ending: succeeded}.run},
	Case{Name: "a hook whose program is missing loses its pause", Covers: "HOOK-3 prestop-missing-program",
		Run: stop{
			grace:     30,
			preStop:   `exec: {command: [/bin/absent, "15"]}`,
			script:    polite,
			ending:    succeeded,
			hookFails: true,
		}.run},
	Case{Name: "an exec hook fails on a non-zero exit", Covers: "HOOK-3 HOOK-4",
		Run: stop{
			grace: 30, preStop: `exec: {command: ["false"]}`, script: polite, ending: succeeded, hookFails: true,
		}.run},
	Case{Name: "an HTTP hook that is refused fails", Covers: "HOOK-4 hooks",
		Run: stop{grace: 30, preStop: `httpGet: {port: 9}`, script: polite, ending: succeeded, hookFails: true}.run},
	Case{Name: "an HTTP hook that gets a 500 succeeds", Covers: "HOOK-4 hooks",
		Run: stop{grace: 30, preStop: ask("hook?3"), script: "touch /tmp/hook.fails; " +
			server, term: 3, end: 3, ending: succeeded}.run},
	Case{Name: "a TCP hook always fails", Covers: "HOOK-4",
		Run: stop{
			grace: 30, preStop: `tcpSocket: {port: 8080}`, script: server, ending: succeeded, hookFails: true,
		}.run},
	Case{Name: "the signal goes to the main process only", Covers: "TERM-2 termination", Run: func(s *Space) {
		s.Pod("p", `{terminationGracePeriodSeconds: 4, containers: [{name: app}]}`, `(`+polite+`); echo child ended`)
		log := s.started("p", "app")
		deleted := s.Delete("p")
		gone := s.AwaitGone("p")
		s.NotBefore("the end", deleted, gone.At, 4)
		Equal(s, "the end", ending(gone), killed)
		Equal(s, "signals to the child", log.Lines("TERM"), nil)
	}},
	Case{Name: "PID 1 without a handler ignores TERM", Covers: "TERM-3 pid-1-and-term", Run: func(s *Space) {
		s.Pod("p", `{terminationGracePeriodSeconds: 5, containers: [{name: app, command: [sleep, "3600"]}]}`)
		s.AwaitReady("p")
		s.NotBefore("the end", s.Delete("p"), s.AwaitGone("p").At, 5)
		Equal(s, "the end", ending(s.AwaitGone("p")), killed)
	}},
	Case{Name: "in a shared PID namespace TERM kills it", Covers: "TERM-3 EXIT-1 pid-1-and-term", Run: func(s *Space) {
		s.Pod("p", `{shareProcessNamespace: true, containers: [{name: app}]}`, `echo up; exec sleep 3600`)
		s.started("p", "app")
		s.Delete("p")
		Equal(s, "the end", ending(s.AwaitGone("p")), "Error Failed Error:143")
	}},
	Case{Name: "the image's stop signal replaces TERM", Covers: "TERM-2", Run: func(s *Space) {
		s.App("p", `image: "nginx:1.25"`, `trap 'exit 3' QUIT; `+polite)
		s.started("p", "app")
		s.Delete("p")
		Equal(s, "the end", ending(s.AwaitGone("p")), "Error Failed Error:3")
	}},
	Case{Name: "containers stop side by side and their exits show together", Covers: "TERM-1 TERM-5 POD-3",
		Run: func(s *Space) {
			s.Pod("p", `{terminationGracePeriodSeconds: 8, containers: [{name: a}, {name: b}, {name: c}]}`,
				stubborn, polite, stubborn)
			logs := []*Log{s.started("p", "a"), s.started("p", "b"), s.started("p", "c")}
			s.AwaitReady("p")
			deleted := s.Delete("p")
			for _, log := range logs {
				s.Between("TERM", deleted, log.Await("TERM"), 0, lag)
			}
			Equal(s, "the end", ending(s.AwaitGone("p")), "Error Failed Error:137 Completed:0 Error:137")
			s.NotBefore("the end of readiness", deleted,
				s.AwaitSince(deleted, "p", "unready", func(p Sight) bool { return !p.IsReady() }).At, 8)
		}},
	Case{Name: "a forced delete still stops the container gracefully", Covers: "TERM-6 termination",
		Run: func(s *Space) {
			s.Pod("p",
				`{terminationGracePeriodSeconds: 60, volumes: [{name: v, emptyDir: {}}], containers: [{name: app, ports: [{containerPort: 8080}], lifecycle: {preStop: {`+ask("hook?30")+`}}}]}`, listen+ticking)
			log := s.started("p", "app")
			s.AwaitReady("p")
			deleted := s.Delete("p", 0)
			Equal(s, "the last sight", s.AwaitGone("p").Columns, "1/1 Terminating")
			log.Await("^hook")
			s.NotBefore("TERM", deleted, log.Await("TERM"), 1)
			s.Between("TERM", deleted, log.Await("TERM"), 1, 1+lag)
		}},
	Case{Name: "a second delete does not hasten a stop", Covers: "TERM-6 termination", Run: func(s *Space) {
		s.Pod("p", `{terminationGracePeriodSeconds: 3, containers: [{name: app}]}`, ticking)
		log := s.started("p", "app")
		deleted := s.Delete("p", 14)
		log.Await("TERM")
		s.Delete("p", 1)
		s.await("a sign of life 10 s after the deletion", func() bool {
			ticks := log.Lines("tick")
			return ticks[len(ticks)-1].At.After(deleted.Add(10 * time.Second))
		})
	}},
	Case{Name: "a container that never ran ends with an unknown status", Covers: "TERM-7 POD-3", Run: func(s *Space) {
		s.App("p", `image: "absent:1", imagePullPolicy: Never`, polite)
		s.AwaitShown("p", "ErrImageNeverPull")
		s.Delete("p")
		Equal(s, "the end", ending(s.AwaitGone("p")), "ContainerStatusUnknown Failed ContainerStatusUnknown:137")
	}},
	Case{Name: "a terminating pod is probed for readiness but not liveness",
		Covers: "PROBE-12 TERM-5 EP-1 probes-while-terminating web", Run: func(s *Space) {
			endpoints := Watch[discoveryv1.EndpointSlice](s, s.Client.DiscoveryV1().RESTClient(), "endpointslices")
			s.Apply(
				`{apiVersion: v1, kind: Service, metadata: {name: p}, spec: {selector: {app: p}, ports: [{port: 8080}]}}`)
			s.Pod("p",
				`{terminationGracePeriodSeconds: 300, containers: [{name: app, `+listening+`, readinessProbe: {`+often(
					"ready")+`, failureThreshold: 1},
			livenessProbe: {`+often("live")+`, failureThreshold: 1}}]}`, `trap 'exit 0' USR1; `+listen+stubborn)
			log := s.started("p", "app")
			s.AwaitReady("p")
			s.Delete("p")
			term := log.Await("TERM")
			terminating := func(since time.Time, serving bool) time.Time {
				return endpoints.Await(fmt.Sprint("a terminating endpoint with serving ", serving),
					func(c Change[discoveryv1.EndpointSlice]) bool {
						e := c.Object.Endpoints
						return c.At.After(since) && len(e) == 1 && *e[0].Conditions.Terminating &&
							!*e[0].Conditions.Ready && *e[0].Conditions.Serving == serving
					}).At
			}
			at := terminating(time.Time{}, true)
			s.Exec("p", "", "touch /tmp/ready.fails")
			at = terminating(at, false)
			log.AwaitLines("^ready 500", 4)
			s.Exec("p", "", "rm /tmp/ready.fails")
			terminating(at, true)
			if live := log.Lines("^live"); len(live) > 0 {
				s.Between("the last liveness probe", term, live[len(live)-1].At, -600, 2)
			}
			_, _ = s.TryExec("p", "", "kill -USR1 1") // it may die with the container
			Equal(s, "the end", ending(s.AwaitGone("p")), succeeded)
			s.InOrder("the columns", s.Sequence("p", columns), "1/1 Terminating",
				"0/1 Terminating", "1/1 Terminating", "0/1 Completed")
		}},
)
