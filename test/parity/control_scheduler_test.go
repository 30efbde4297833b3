//go:build linux

package parity

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// neverStarts is a container that holds its place on a node and costs it nothing.
const neverStarts = `{name: app, image: absent, imagePullPolicy: Never}`

func (s *Space) onlyNode() string { return s.get("/api/v1/nodes").pick(itemNames) }

func (s *Space) fitsNowhere(pod, why string) {
	s.Helper()
	pattern := regexp.QuoteMeta("0/1 nodes are available: 1 " + why + ".")
	condition := s.Await(pod, "unschedulable",
		func(p Sight) bool { return p.Condition(corev1.PodScheduled).Status == corev1.ConditionFalse }).
		Condition(corev1.PodScheduled)
	s.Match("the condition", condition.Reason+" "+condition.Message, "^Unschedulable "+pattern)
	s.AwaitEvent(pod, "^Warning FailedScheduling: "+pattern)
}

func (s *Space) isPlaced(pod string) {
	s.Helper()
	s.AwaitEvent(pod,
		fmt.Sprintf("^Normal Scheduled: Successfully assigned %s/%s to %s$", s.Namespace, pod, s.onlyNode()))
}

// asking is a container that requests a percentage of the node's memory.
func (s *Space) asking(name string, percent int64, fields string) string {
	node := decoded[corev1.NodeList](s.get("/api/v1/nodes")).Items[0]
	return fmt.Sprintf(`{name: %s, image: absent, imagePullPolicy: Never, resources: {requests: {memory: %dKi}}, %s}`,
		name, node.Status.Allocatable.Memory().Value()/1024*percent/100, fields)
}

var _ = group("scheduling",
	Case{Name: "a pod that asks for too much CPU says so", Covers: "SCHED-2", Run: func(s *Space) {
		s.Pod("p", `{containers: [{name: app, resources: {requests: {cpu: 5000}}}]}`)
		s.fitsNowhere("p", "Insufficient cpu")
	}},
	Case{Name: "a selector that no node matches says so", Covers: "SCHED-2", Run: func(s *Space) {
		s.Pod("p", `{nodeSelector: {disk: tape}, containers: [{name: app}]}`)
		s.fitsNowhere("p", "node(s) didn't match Pod's node affinity/selector")
	}},
	Case{Name: "sidecars add to the request, and init steps do not", Covers: "SCHED-1", Run: func(s *Space) {
		const sidecar = "restartPolicy: Always"
		s.Pod("beside", fmt.Sprintf(`{initContainers: [%s], containers: [%s]}`,
			s.asking("side", 55, sidecar), s.asking("app", 55, "")))
		s.fitsNowhere("beside", "Insufficient memory")
		s.Pod("during-init", fmt.Sprintf(`{initContainers: [%s, %s], containers: [%s]}`,
			s.asking("side", 55, sidecar), s.asking("step", 55, ""), neverStarts))
		s.fitsNowhere("during-init", "Insufficient memory")
		s.Pod("in-turn",
			fmt.Sprintf(`{initContainers: [%s], containers: [%s]}`, s.asking("step", 55, ""), s.asking("app", 55, "")))
		s.isPlaced("in-turn")
	}},
	Case{Name: "anti-affinity holds a pod back until the other is gone", Covers: "SCHED-1 SCHED-2",
		Run: func(s *Space) {
			s.Pod("first", `{containers: [`+neverStarts+`]}`)
			s.isPlaced("first")
			s.Pod("second",
				`{containers: [`+neverStarts+`], affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
			{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: first}}}]}}}`)
			s.fitsNowhere("second", "node(s) didn't match pod anti-affinity rules")
			s.Delete("first", 0)
			s.isPlaced("second")
		}},
	Case{Name: "a scheduling gate holds a pod back", Covers: "SCHED-1 STATUS-1 VALID-7", Run: func(s *Space) {
		s.Pod("p", `{schedulingGates: [{name: example.com/wait}], containers: [`+neverStarts+`]}`)
		s.AwaitShown("p", "SchedulingGated")
		s.settlesAt("pods/p", conditionOf("PodScheduled")+"{.spec.nodeName}", "False SchedulingGated")
		s.merge("pods/p", `{spec: {schedulingGates: null}}`)
		s.isPlaced("p")
	}},
	Case{Name: "a taint keeps off pods that do not tolerate it", Covers: "SCHED-2", Alone: true, Run: func(s *Space) {
		node := "/api/v1/nodes/" + s.onlyNode()
		s.merge(node, `{spec: {taints: [{key: reserved, effect: NoSchedule}]}}`)
		defer s.merge(node, `{spec: {taints: null}}`)
		linger() // for the scheduler to learn of it
		s.Pod("plain", `{containers: [`+neverStarts+`]}`)
		s.Pod("tolerant", `{tolerations: [{key: reserved, operator: Exists}], containers: [`+neverStarts+`]}`)
		s.fitsNowhere("plain", "node(s) had untolerated taint(s)")
		s.isPlaced("tolerant")
	}},
	Case{Name: "a spread constraint puts pods on every node", Covers: "SCHED-1", Needs: SeveralNodes,
		Run: func(s *Space) {
			s.workload("Deployment", "web",
				"replicas: 3", `spec: {containers: [`+neverStarts+`], topologySpreadConstraints: [
			{maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}]}`)
			s.reaches("pods", `{.items[*].status.conditions[?(@.type=="PodScheduled")].status}`, "True True True")
			Equal(s, "the nodes",
				slices.Sorted(slices.Values(strings.Fields(s.get("pods").pick("{.items[*].spec.nodeName}")))),
				[]string{"node-1", "node-2", "node-3"})
		}},
)
