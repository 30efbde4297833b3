//go:build linux

package parity

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

var _ = group("status",
	Case{Name: "a readiness gate holds Ready but not the READY column", Covers: "POD-4 POD-7 STATUS-5 gate",
		Run: func(s *Space) {
			s.Pod("p", `{readinessGates: [{conditionType: example.com/approved}], containers: [{name: app}]}`, polite)
			held := s.awaitColumns("p", "1/1 Running").Condition(corev1.PodReady)
			Equal(s, "Ready", []string{string(held.Status), held.Reason, held.Message},
				[]string{
					"False", "ReadinessGatesNotReady",
					`corresponding condition of pod readiness gate "example.com/approved" does not exist.`,
				})
			s.patchPod("p", `{"status":{"conditions":[{"type":"example.com/approved","status":"True"}]}}`, "status")
			ready := s.AwaitReady("p")
			s.patchPod("p", `{"status":{"conditions":[{"type":"example.com/approved","status":"False"}]}}`, "status")
			Equal(s, "the message",
				s.AwaitSince(ready.At, "p", "unready",
					func(p Sight) bool { return !p.IsReady() }).Condition(corev1.PodReady).Message,
				`the status of pod readiness gate "example.com/approved" is not "True", but False`)
		}},
	Case{Name: "a pod past its deadline is stopped and fails", Covers: "POD-9 STATUS-1", Run: func(s *Space) {
		s.Pod("p", `{activeDeadlineSeconds: 8, terminationGracePeriodSeconds: 2, containers: [{name: app}]}`, stubborn)
		end := s.Await("p", "final", isFinal)
		s.NotBefore("the end", end.Status.StartTime.Time, end.At, 8)
		Equal(s, "the pod", []string{string(end.Status.Phase), end.Status.Reason, end.Status.Message},
			[]string{"Failed", "DeadlineExceeded", "Pod was active on the node longer than the specified deadline"})
		s.AwaitEvent("p", "^Normal DeadlineExceeded: ")
	}},
	Case{Name: "a scheduling gate shows until it is removed", Covers: "STATUS-1", Run: func(s *Space) {
		s.Pod("p", `{schedulingGates: [{name: hold}], containers: [{name: app}]}`, polite)
		s.AwaitShown("p", "SchedulingGated")
		s.patchPod("p", `{"spec":{"schedulingGates":null}}`)
		s.AwaitReady("p")
	}},
	Case{Name: "a completed container beside a running one is NotReady", Covers: "STATUS-3 POD-1", Run: func(s *Space) {
		s.Pod("p", `{restartPolicy: Never, containers: [{name: a}, {name: b}]}`, "true", polite)
		Equal(s, "the phase", s.awaitColumns("p", "1/2 NotReady").Status.Phase, corev1.PodRunning)
	}},
	Case{Name: "requests and limits decide the QoS class", Covers: "POD-10", Run: func(s *Space) {
		for class, resources := range map[corev1.PodQOSClass]string{
			"BestEffort": "", "Burstable": "requests: {cpu: 1m}", "Guaranteed": "limits: {cpu: 10m, memory: 32Mi}",
		} {
			name := fmt.Sprint("p", len(resources))
			s.Pod(name, `{schedulingGates: [{name: hold}], containers: [{name: app, resources: {`+resources+`}}]}`)
			Equal(s, "the class", s.Latest(name).Status.QOSClass, class)
		}
	}},
	Case{Name: "similar events are combined from the tenth", Covers: "EVENT-2", Run: func(s *Space) {
		s.App("p",
			`readinessProbe: {exec: {command: [sh, -c, "echo >>/tmp/n; wc -l </tmp/n; false"]}, initialDelaySeconds: 2, periodSeconds: 1, timeoutSeconds: 30}`, polite)
		s.AwaitEvent("p", `^Warning Unhealthy: \(combined from similar events\): Readiness probe failed: 10\s*$`)
		s.AwaitEvent("p", `^Warning Unhealthy: Readiness probe failed: 9\s*$`)
	}},
	Case{Name: "a source may write 25 events about an object", Covers: "EVENT-3", Slow: true, Run: func(s *Space) {
		s.App("p", `readinessProbe: {`+often("ready")+`}`, "touch /tmp/ready.fails; "+server)
		s.Follow("p", "app").AwaitLines("^ready", 32)
		s.awaitRepeats("p", "^Warning", 25)
		var written int32
		for _, event := range s.Events("p") {
			if event.Type == corev1.EventTypeWarning {
				written += event.Count
			}
		}
		Equal(s, "warnings", written, 25)
	}},
)
