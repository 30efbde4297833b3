//go:build linux

package parity

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

const (
	storeSet    = "statefulsets/store"
	podVersions = "{.items[*].metadata.labels.version}"
)

// comingsAndGoings lists when pods appeared, became ready and went, as in "+store-0 ready -store-0".
func (s *Space) comingsAndGoings() string {
	var story []string
	known, ready := map[types.UID]bool{}, map[types.UID]bool{}
	for _, pod := range s.Sights("") {
		switch {
		case pod.Gone:
			story = append(story, "-"+pod.Name)
		case !known[pod.UID]:
			story = append(story, "+"+pod.Name)
		case pod.IsReady() && !ready[pod.UID]:
			story, ready[pod.UID] = append(story, "ready"), true
		}
		known[pod.UID] = true
	}
	return strings.Join(story, " ")
}

func (s *Space) podsWent(steps ...string) {
	s.Helper()
	want := strings.Join(steps, " ")
	s.await("the pods to go "+want, func() bool { return len(s.comingsAndGoings()) >= len(want) })
	linger()
	Equal(s, "the pods", s.comingsAndGoings(), want)
}

const storeStarts = "+store-0 ready +store-1 ready +store-2 ready"

func (s *Space) puppetStore(fields string) {
	s.Helper()
	s.readyAsTheyCome("v1", "v2")
	s.workload("StatefulSet", "store", "serviceName: members, replicas: 3, "+fields, puppetSpec)
	s.reaches(storeSet, "{.status.availableReplicas}", "3")
}

var _ = group("statefulsets and daemonsets",
	Case{Name: "a StatefulSet starts each pod when the one before is ready", Covers: "STS-1 statefulset",
		Run: func(s *Space) {
			s.workload("StatefulSet", "store", "serviceName: members, replicas: 2", puppetSpec)
			s.podsWent("+store-0")
			s.poseReady("store-0")
			s.podsWent("+store-0 ready +store-1")
			s.get("pods/store-1").
				has(`{.spec.hostname}.{.spec.subdomain} {.metadata.labels.apps\.kubernetes\.io/pod-index} {.metadata.labels.statefulset\.kubernetes\.io/pod-name}`, "store-1.members 1 store-1")
			s.AwaitEvent("store", "^Normal SuccessfulCreate: create Pod store-0 in StatefulSet store successful$")
		}},
	Case{Name: "a StatefulSet shrinks from the top, one pod at a time", Covers: "STS-1", Run: func(s *Space) {
		s.puppetStore("")
		release := s.hold("pods/store-2")
		s.resize(storeSet, 1)
		s.AwaitShown("store-2", "Terminating")
		s.podsWent(storeStarts)
		release()
		s.podsWent(storeStarts, "-store-2 -store-1")
	}},
	Case{Name: "a parallel StatefulSet does not wait", Covers: "STS-1", Run: func(s *Space) {
		s.workload("StatefulSet", "store",
			"replicas: 3, podManagementPolicy: Parallel, ordinals: {start: 5}", puppetSpec)
		Equal(s, "the pods", s.activePods("app=store", 3), []string{"store-5", "store-6", "store-7"})
	}},
	Case{Name: "a StatefulSet is updated from the top down", Covers: "STS-2 statefulset", Run: func(s *Space) {
		s.puppetStore("")
		s.release(storeSet, "v2")
		s.podsWent(storeStarts, "-store-2 +store-2 ready -store-1 +store-1 ready -store-0 +store-0 ready")
		revision := s.get("pods/store-0").pick("{.metadata.labels.controller-revision-hash}")
		s.reaches(storeSet,
			"{.status.currentRevision} {.status.updateRevision} {.status.updatedReplicas}", revision+" "+revision+" 3")
	}},
	Case{Name: "pods below the partition keep their revision, even when replaced", Covers: "STS-2",
		Run: func(s *Space) {
			s.puppetStore("updateStrategy: {rollingUpdate: {partition: 2}}")
			s.release(storeSet, "v2")
			s.podsWent(storeStarts, "-store-2 +store-2 ready")
			s.Delete("store-0")
			s.settlesAt("pods", podVersions, "v1 v1 v2")
		}},
	Case{Name: "a broken pod blocks a StatefulSet until it is deleted", Covers: "STS-2 statefulset",
		Run: func(s *Space) {
			s.puppetStore("")
			s.release(storeSet, "broken")
			s.settlesAt("pods", podVersions, "v1 v1 broken")
			s.release(storeSet, "v1")
			s.settlesAt("pods", podVersions, "v1 v1 broken")
			s.Delete("store-2")
			s.reaches("pods", podVersions, "v1 v1 v1")
		}},
	Case{Name: "OnDelete updates only the pods that are deleted", Covers: "STS-2", Run: func(s *Space) {
		s.puppetStore("updateStrategy: {type: OnDelete}")
		s.release(storeSet, "v2")
		s.settlesAt(storeSet, "{.status.observedGeneration}", "2")
		s.Delete("store-1")
		s.settlesAt("pods", podVersions, "v1 v2 v1")
	}},
	Case{Name: "each pod gets a claim that outlives it", Covers: "STS-1", Run: func(s *Space) {
		s.puppetStore("volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], " +
			"resources: {requests: {storage: 1Mi}}}}]")
		s.get("pods/store-1").has(`{.spec.volumes[?(@.name=="data")].persistentVolumeClaim.claimName}`, "data-store-1")
		s.resize(storeSet, 1)
		s.activePods("app=store", 1)
		s.settlesAt("persistentvolumeclaims", itemNames+"{.items[*].metadata.deletionTimestamp}",
			"data-store-0 data-store-1 data-store-2")
	}},
	Case{Name: "a DaemonSet's pod is pinned to its node and tolerates a cordon", Covers: "DS-1", Run: func(s *Space) {
		s.workload("DaemonSet", "agent", "", puppetSpec)
		pod := s.get("pods/"+s.activePods("app=agent", 1)[0]).
			has("{.spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[*].matchFields[*].values[*]}", s.onlyNode())
		Equal(s, "a toleration of the cordon",
			slices.Contains(strings.Fields(pod.pick("{.spec.tolerations[*].key}")), "node.kubernetes.io/unschedulable"),
			true)
		s.reaches("daemonsets/agent",
			"{.status.desiredNumberScheduled} {.status.currentNumberScheduled} {.status.numberReady}", "1 1 0")
	}},
	Case{Name: "a DaemonSet starts the new pod when the old one has ended, though a finalizer keeps it", Covers: "DS-1",
		Run: func(s *Space) {
			s.workload("DaemonSet", "agent", "", deafSpec)
			s.reaches("daemonsets/agent", "{.status.numberAvailable}", "1")
			old := s.activePods("app=agent", 1)[0]
			defer s.hold("pods/" + old)()
			s.release("daemonsets/agent", "v2")
			s.AwaitShown(old, "Terminating")
			s.settlesAt("pods", podVersions, "v1")
			s.dismiss(old)
			s.activePods("version=v2", 1)
			s.reaches("daemonsets/agent", "{.status.updatedNumberScheduled} {.status.numberAvailable}", "1 1")
			s.get("pods/"+old).has("{.status.phase}", "Succeeded")
		}},
	Case{Name: "a DaemonSet with a surge keeps the old pod until the new one is ready", Covers: "DS-1",
		Run: func(s *Space) {
			s.readyAsTheyCome("v1")
			s.workload("DaemonSet", "agent",
				"updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}", puppetSpec)
			s.reaches("daemonsets/agent", "{.status.numberAvailable}", "1")
			s.release("daemonsets/agent", "v2")
			next := s.activePods("version=v2", 1)
			s.settlesAt("pods?labelSelector=version=v1", podVersions, "v1")
			s.poseReady(next...)
			s.reaches("pods", podVersions, "v2")
		}},
	Case{Name: "a DaemonSet has a pod for each node that it selects", Covers: "DS-1", Needs: SeveralNodes,
		Run: func(s *Space) {
			s.workload("DaemonSet", "agent", "", puppetSpec)
			s.activePods("app=agent", 3)
			s.merge("daemonsets/agent", `{spec: {template: {spec: {nodeSelector: {kubernetes.io/hostname: node-2}}}}}`)
			s.reaches("pods", "{.items[*].spec.affinity..matchFields[*].values[*]}", "node-2")
		}},
)
