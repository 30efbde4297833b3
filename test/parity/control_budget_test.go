//go:build linux

package parity

import (
	"fmt"
	"net/http"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
)

const (
	webBudget = "poddisruptionbudgets/web"
	// allowance is the pods expected, healthy and needed, and the evictions allowed.
	allowance  = "{.status.expectedPods} {.status.currentHealthy} {.status.desiredHealthy} {.status.disruptionsAllowed}"
	overBudget = "Cannot evict pod as it would violate the pod's disruption budget."
)

func (s *Space) budget(name, app, fields string) {
	s.Helper()
	s.create("poddisruptionbudgets",
		fmt.Sprintf(`{metadata: {name: %s}, spec: {selector: {matchLabels: {app: %s}}, %s}}`, name, app, fields))
}

// budgeted makes ready puppets whose replacements stay Pending, and waits for their budget's allowance.
func (s *Space) budgeted(replicas int, fields, want string) (pods []string) {
	s.Helper()
	s.workload("Deployment", "web", fmt.Sprint("replicas: ", replicas), puppetSpec)
	pods = s.activePods("app=web", replicas)
	s.poseReady(pods...)
	s.budget("web", "web", fields)
	s.reaches(webBudget, allowance, want)
	return pods
}

func evictionOf(pod string) string {
	return fmt.Sprintf(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}}`, pod)
}

func (s *Space) evict(pod string) reply {
	s.Helper()
	return s.call("POST pods/"+pod+"/eviction", evictionOf(pod))
}

func (s *Space) refusesEviction(pod string, needs, has int) {
	s.Helper()
	refusal := s.evict(pod).is(http.StatusTooManyRequests, overBudget).
		has("{.reason} {.details.causes[*].reason}: {.details.causes[*].message}",
			fmt.Sprintf("TooManyRequests DisruptionBudget: The disruption budget web needs %d healthy pods and "+
				"has %d currently", needs, has))
	Equal(s, "Retry-After", refusal.header.Get("Retry-After"), "")
}

var _ = group("budgets",
	Case{Name: "minAvailable 2 of 2 allows nothing", Covers: "PDB-1 PDB-3 PDB-7 budget-rounding", Run: func(s *Space) {
		pods := s.budgeted(2, "minAvailable: 2", "2 2 2 0")
		s.get(webBudget).has(conditionOf("DisruptionAllowed"), "False InsufficientPods")
		s.refusesEviction(pods[0], 2, 2)
	}},
	Case{Name: "minAvailable 80 percent of 4 allows nothing", Covers: "PDB-2 PDB-7 budget-rounding",
		Run: func(s *Space) {
			s.refusesEviction(s.budgeted(4, "minAvailable: 80%", "4 4 4 0")[0], 4, 4)
		}},
	Case{Name: "maxUnavailable 30 percent of 1 allows the only pod to go", Covers: "PDB-2 PDB-5 budget-rounding",
		Run: func(s *Space) {
			s.evict(s.budgeted(1, "maxUnavailable: 30%", "1 1 0 1")[0]).is(http.StatusCreated)
		}},
	Case{Name: "maxUnavailable 50 percent of 7 allows 4", Covers: "PDB-2 PDB-3 budget-rounding", Run: func(s *Space) {
		s.budgeted(7, "maxUnavailable: 50%", "7 7 3 4")
		s.get(webBudget).has(conditionOf("DisruptionAllowed"), "True SufficientPods")
	}},
	Case{Name: "racing evictions spend an allowance of one once", Covers: "PDB-2 PDB-6 budget-rounding",
		Run: func(s *Space) {
			pods := s.budgeted(3, "minAvailable: 50%", "3 3 2 1")
			codes := make([]int, len(pods))
			var racing sync.WaitGroup
			for i, pod := range pods {
				racing.Go(func() {
					if response, err := s.send("POST pods/"+pod+"/eviction", []byte(evictionOf(pod))); err == nil {
						codes[i] = response.StatusCode
						response.Body.Close()
					}
				})
			}
			racing.Wait()
			slices.Sort(codes)
			Equal(s, "the answers", codes, []int{201, 429, 429})
		}},
	Case{Name: "an eviction marks the pod, and a plain delete ignores the budget",
		Covers: "PDB-5 PDB-6 PDB-7 PDB-9 web-budget", Run: func(s *Space) {
			pods := s.budgeted(3, "minAvailable: 2", "3 3 2 1")
			s.evict(pods[0]).is(http.StatusCreated).has("{.kind} {.status} {.code}", "Status Success 201")
			mark := s.AwaitGone(pods[0]).Condition(corev1.DisruptionTarget)
			Equal(s, "the condition", mark.Reason+": "+mark.Message, "EvictionByEvictionAPI: Eviction API: evicting")
			s.reaches(webBudget, allowance+"{.status.disruptedPods}", "3 2 2 0")
			s.refusesEviction(pods[1], 2, 2)
			s.remove("pods/" + pods[1])
			s.reaches(webBudget, allowance, "3 1 2 0")
		}},
	Case{Name: "a dry run of an eviction spends nothing", Covers: "PDB-6 API-10", Run: func(s *Space) {
		pods := s.budgeted(2, "minAvailable: 1", "2 2 1 1")
		s.call("POST pods/"+pods[0]+"/eviction?dryRun=All", evictionOf(pods[0])).is(http.StatusCreated)
		s.get("pods/"+pods[0]).has("{.metadata.deletionTimestamp}", "")
		s.evict(pods[1]).is(http.StatusCreated)
	}},
	Case{Name: "a percentage is of the Deployment's replicas, not its sets'", Covers: "PDB-1", Run: func(s *Space) {
		s.budgeted(4, "maxUnavailable: 1", "4 4 3 1")
		s.budget("counted", "web", "minAvailable: 1")
		s.release(webDeployment, "broken")
		s.activePods("version=broken", 2)
		s.reaches(webBudget, allowance, "4 3 3 0")
		s.reaches("poddisruptionbudgets/counted", allowance, "5 3 1 2")
	}},
	Case{Name: "a terminating pod is not healthy", Covers: "PDB-3", Run: func(s *Space) {
		pod := s.budgeted(2, "maxUnavailable: 1", "2 2 1 1")[0]
		defer s.hold("pods/" + pod)()
		s.Delete(pod)
		s.reaches(webBudget, allowance, "2 1 1 0")
		s.evict(pod).is(http.StatusCreated)
	}},
	Case{Name: "pods without a controller are not expected", Covers: "PDB-3 PDB-4", Run: func(s *Space) {
		s.puppet("alone", "web")
		s.poseReady("alone")
		s.budget("web", "web", "maxUnavailable: 1")
		s.AwaitEvent("web", "^Warning UnmanagedPods: ")
		s.reaches(webBudget, allowance, "0 1 0 0")
	}},
	Case{Name: "an empty selector takes every pod, and a missing one none", Covers: "PDB-4", Run: func(s *Space) {
		s.puppet("a", "a")
		s.puppet("b", "b")
		s.create("poddisruptionbudgets", `{metadata: {name: all}, spec: {minAvailable: 1, selector: {}}}`)
		s.create("poddisruptionbudgets", `{metadata: {name: none}, spec: {minAvailable: 1}}`)
		s.reaches("poddisruptionbudgets",
			"{.items[*].status.observedGeneration} {.items[*].status.expectedPods}", "1 1 2 0")
	}},
	Case{Name: "pending and finished pods skip the budget", Covers: "PDB-5", Run: func(s *Space) {
		s.budget("web", "web", "minAvailable: 5")
		s.puppet("pending", "web")
		s.puppet("failed", "web")
		s.poseUnready(corev1.PodFailed, "failed")
		s.evict("pending").is(http.StatusCreated)
		s.evict("failed").is(http.StatusCreated)
		s.evict("absent").is(http.StatusNotFound, `pods "absent" not found`)
	}},
	Case{Name: "an unready pod goes for free while the budget is met", Covers: "PDB-8 statefulset",
		Run: func(s *Space) {
			pods := s.budgeted(3, "maxUnavailable: 1", "3 3 2 1")
			s.poseUnready(corev1.PodRunning, pods[1])
			s.reaches(webBudget, allowance, "3 2 2 0")
			s.refusesEviction(pods[0], 2, 2)
			s.evict(pods[1]).is(http.StatusCreated)
		}},
	Case{Name: "the only pod, unready, goes only under AlwaysAllow", Covers: "PDB-8 statefulset", Run: func(s *Space) {
		pod := s.budgeted(1, "maxUnavailable: 1", "1 1 0 1")[0]
		s.poseUnready(corev1.PodRunning, pod)
		s.reaches(webBudget, allowance, "1 0 0 0")
		s.refusesEviction(pod, 0, 0)
		s.merge(webBudget, `{spec: {unhealthyPodEvictionPolicy: AlwaysAllow}}`)
		s.evict(pod).is(http.StatusCreated)
	}},
	Case{Name: "two budgets refuse an eviction though both have room", Covers: "PDB-9", Run: func(s *Space) {
		pod := s.budgeted(2, "minAvailable: 1", "2 2 1 1")[0]
		s.budget("second", "web", "minAvailable: 0")
		s.evict(pod).is(http.StatusInternalServerError,
			"This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.")
	}},
	Case{Name: "rollouts and scaling ignore a budget", Covers: "PDB-9", Run: func(s *Space) {
		s.budgeted(2, "minAvailable: 2", "2 2 2 0")
		s.resize(webDeployment, 1)
		s.activePods("app=web", 1)
		s.readyAsTheyCome("v2")
		s.release(webDeployment, "v2")
		s.activePods("version=v1", 0)
	}},
	Case{Name: "a drain with nowhere to go evicts one pod and times out",
		Covers: "PDB-7 SCHED-2 API-1 web-budget", Alone: true, Run: func(s *Space) {
			s.workload("Deployment", "drained", "replicas: 2", serverSpec("", ""))
			s.budget("web", "drained", "minAvailable: 1")
			s.reaches(webBudget, allowance, "2 2 1 1")
			node := s.onlyNode()
			defer s.merge("/api/v1/nodes/"+node, `{spec: {unschedulable: false}}`)
			s.kubectlSays("drain "+node+" --pod-selector=app=drained --timeout=8s", false,
				"cordoned.*violate the pod's disruption budget.*global timeout reached: 8s")
			s.AwaitEvent("", `^Warning FailedScheduling: 0/1 nodes are available: 1 node\(s\) were unschedulable\.`)
			s.reaches(webBudget, "{.status.currentHealthy} {.status.disruptionsAllowed}", "1 0")
			s.kubectlSays("uncordon "+node, true, "uncordoned")
			s.reaches(webBudget, allowance, "2 2 1 1")
		}},
)
