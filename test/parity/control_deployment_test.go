//go:build linux

package parity

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

const (
	webDeployment = "deployments/web"
	replicaCounts = "{.status.replicas} {.status.updatedReplicas} {.status.readyReplicas} " +
		"{.status.availableReplicas} {.status.unavailableReplicas}"
	oneAtATime   = "strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 1}}"
	stallExample = "replicas: 10, strategy: {rollingUpdate: {maxSurge: 3, maxUnavailable: 2}}"
)

func setAnnotation(name string) string {
	return `{.items[*].metadata.annotations.deployment\.kubernetes\.io/` + name + `}`
}

var _ = group("deployments",
	Case{Name: "defaults", Covers: "DEPLOY-1", Run: func(s *Space) {
		s.workload("Deployment", "web", "", puppetSpec)
		s.get(webDeployment).
			has("{.spec.replicas} {.spec.strategy.type} {.spec.strategy.rollingUpdate.maxSurge} "+
				"{.spec.strategy.rollingUpdate.maxUnavailable} "+
				"{.spec.revisionHistoryLimit} {.spec.progressDeadlineSeconds}", "1 RollingUpdate 25% 25% 10 600")
	}},
	Case{Name: "the surge rounds up and the unavailable down", Covers: "DEPLOY-1 DEPLOY-3 DEPLOY-4",
		Run: func(s *Space) {
			sets := s.puppetDeployment("replicas: 3")
			s.release(webDeployment, "broken")
			sets.went("broken=1")
		}},
	Case{Name: "a set is named and labelled by its template's hash", Covers: "DEPLOY-2 DEPLOY-12 RS-1",
		Run: func(s *Space) {
			s.puppetDeployment("replicas: 2")
			set := s.get("replicasets")
			hash := set.pick("{.items[0].metadata.labels.pod-template-hash}")
			set.has("{.items[*].metadata.name} {.items[0].spec.selector.matchLabels.pod-template-hash} "+
				"{.items[0].spec.template.metadata.labels.pod-template-hash}", "web-"+hash+" "+hash+" "+hash).
				has(setAnnotation("revision")+" "+setAnnotation("desired-replicas")+" "+setAnnotation("max-replicas"),
					"1 2 3")
			s.Match("a pod's name", s.activePods("pod-template-hash="+hash, 2)[0], "^web-"+hash+`-\w{5}$`)
		}},
	Case{Name: "only a template change starts a rollout", Covers: "DEPLOY-2", Run: func(s *Space) {
		sets := s.puppetDeployment("replicas: 1")
		s.merge(webDeployment,
			`{metadata: {labels: {a: b}, annotations: {c: d}}, spec: {replicas: 2, revisionHistoryLimit: 3, strategy: {rollingUpdate: {maxSurge: 2}}}}`)
		sets.went("v1=2")
		s.get("replicasets").has(setAnnotation("revision"), "1")
	}},
	Case{Name: "a rollout of pods that never get ready stalls", Covers: "DEPLOY-3 DEPLOY-4 DEPLOY-5 DEPLOY-15",
		Run: func(s *Space) {
			sets := s.puppetDeployment(stallExample)
			s.release(webDeployment, "broken")
			sets.went("broken=3 v1=8 broken=5")
			s.reaches(webDeployment, replicaCounts, "13 5 8 8 5")
			s.AwaitEvent("web", `^Normal ScalingReplicaSet: Scaled up replica set web-\w+ from 0 to 3$`)
			s.AwaitEvent("web", `^Normal ScalingReplicaSet: Scaled down replica set web-\w+ from 10 to 8$`)
		}},
	Case{Name: "a stalled rollout is scaled in proportion", Covers: "DEPLOY-6", Run: func(s *Space) {
		sets := s.puppetDeployment(stallExample)
		s.release(webDeployment, "broken")
		sets.went("broken=3 v1=8 broken=5")
		s.resize(webDeployment, 15)
		sets.went("broken=3 v1=8 broken=5 v1=11 broken=7")
	}},
	Case{Name: "a new template in mid-rollout replaces the unfinished set", Covers: "DEPLOY-4 DEPLOY-5",
		Run: func(s *Space) {
			sets := s.puppetDeployment("replicas: 4, " + oneAtATime)
			s.release(webDeployment, "broken")
			sets.went("broken=1 v1=3 broken=2")
			s.release(webDeployment, "worse")
			sets.went("broken=1 v1=3 broken=2 broken=0 worse=2")
		}},
	Case{Name: "each ready pod buys one step", Covers: "DEPLOY-3 DEPLOY-4 DEPLOY-9", Run: func(s *Space) {
		sets := s.puppetDeployment("replicas: 2, strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}")
		s.release(webDeployment, "v2")
		sets.went("v2=1")
		s.poseReady(s.activePods("version=v2", 1)...)
		sets.went("v2=1 v1=1 v2=2")
		s.get(webDeployment).has(conditionOf("Progressing"), "True ReplicaSetUpdated")
		s.poseReady(s.activePods("version=v2", 2)...)
		sets.went("v2=1 v1=1 v2=2 v1=0")
		s.rolledOut("web")
	}},
	Case{Name: "minReadySeconds paces a rollout", Covers: "DEPLOY-7 web", Run: func(s *Space) {
		sets := s.puppetDeployment("replicas: 3, minReadySeconds: 5, " + oneAtATime)
		s.release(webDeployment, "v2")
		sets.went("v2=1 v1=2 v2=2")
		posed := time.Now().Truncate(time.Second)
		s.readyAsTheyCome("v2")
		next := sets.Await("the next step", func(c Change[appsv1.ReplicaSet]) bool {
			return c.Object.Labels["version"] == "v1" && *c.Object.Spec.Replicas < 2
		})
		s.NotBefore("the next step", posed, next.At, 5)
		s.kubectlSays("rollout status deploy/web", true, `deployment "web" successfully rolled out`)
	}},
	Case{Name: "a pod within minReadySeconds is ready and not available", Covers: "DEPLOY-7 DEPLOY-8",
		Run: func(s *Space) {
			s.readyAsTheyCome("v1")
			s.workload("Deployment", "web", "replicas: 2, minReadySeconds: 500", puppetSpec)
			s.settlesAt(webDeployment, replicaCounts+" "+conditionOf("Available"),
				"2 2 2  2 False MinimumReplicasUnavailable")
		}},
	Case{Name: "Available needs replicas less maxUnavailable", Covers: "DEPLOY-8", Run: func(s *Space) {
		s.puppetDeployment("replicas: 3, " + oneAtATime)
		pods := s.activePods("app=web", 3)
		s.poseUnready(corev1.PodRunning, pods[0])
		s.reaches(webDeployment, "{.status.availableReplicas} "+conditionOf("Available"),
			"2 True MinimumReplicasAvailable")
		s.poseUnready(corev1.PodRunning, pods[1])
		s.reaches(webDeployment, "{.status.availableReplicas} "+conditionOf("Available"),
			"1 False MinimumReplicasUnavailable")
	}},
	Case{Name: "Progressing goes from created to available", Covers: "DEPLOY-9", Run: func(s *Space) {
		deployments := Watch[appsv1.Deployment](s, s.Client.AppsV1().RESTClient(), "deployments")
		s.workload("Deployment", "web", "replicas: 1", puppetSpec)
		s.reaches(webDeployment, "{.status.replicas} "+conditionOf("Progressing"), "1 True ReplicaSetUpdated")
		s.poseReady(s.activePods("app=web", 1)...)
		s.Until("all three reasons", func() error {
			var reasons []string
			for _, change := range deployments.All() {
				for _, condition := range change.Object.Status.Conditions {
					reasons = append(reasons, condition.Reason)
				}
			}
			return lacksInOrder(reasons, "NewReplicaSetCreated", "ReplicaSetUpdated", "NewReplicaSetAvailable")
		})
	}},
	Case{Name: "a stuck rollout passes its deadline and stays, until it is undone",
		Covers: "DEPLOY-4 DEPLOY-10 stuck-rollout", Run: func(s *Space) {
			sets := s.puppetDeployment("replicas: 4, " + oneAtATime)
			released := time.Now().Truncate(time.Second)
			s.merge(webDeployment,
				`{spec: {progressDeadlineSeconds: 5, template: {metadata: {labels: {version: broken}}}}}`)
			s.reaches(webDeployment, conditionOf("Progressing"), "False ProgressDeadlineExceeded")
			s.NotBefore("the deadline", released, time.Now(), 5)
			sets.went("broken=1 v1=3 broken=2")
			s.reaches(webDeployment, conditionOf("Progressing")+" "+conditionOf("Available"),
				"False ProgressDeadlineExceeded True MinimumReplicasAvailable")
			s.Match("the message", s.get(webDeployment).pick("{.status.conditions[*].message}"),
				`ReplicaSet "web-\w+" has timed out progressing\.`)
			s.kubectlSays("rollout status deploy/web", false, `error: deployment "web" exceeded its progress deadline`)
			s.kubectlSays("rollout undo deploy/web", true, "rolled back")
			sets.went("broken=1 v1=3 broken=2 broken=0 v1=4")
			s.rolledOut("web")
		}},
	Case{Name: "a completed rollout never times out", Covers: "DEPLOY-10", Run: func(s *Space) {
		s.puppetDeployment("replicas: 1")
		s.merge(webDeployment, `{spec: {progressDeadlineSeconds: 1}}`)
		s.poseUnready(corev1.PodRunning, s.activePods("app=web", 1)...)
		linger()
		s.settlesAt(webDeployment, conditionOf("Available")+" "+conditionOf("Progressing"),
			"False MinimumReplicasUnavailable True NewReplicaSetAvailable")
	}},
	Case{Name: "a paused Deployment scales and does not roll", Covers: "DEPLOY-11 stuck-rollout", Run: func(s *Space) {
		sets := s.puppetDeployment("replicas: 2", "v2")
		s.kubectlSays("rollout pause deploy/web", true, "paused")
		s.reaches(webDeployment, conditionOf("Progressing"), "Unknown DeploymentPaused")
		s.merge(webDeployment,
			`{spec: {replicas: 3, progressDeadlineSeconds: 1, template: {metadata: {labels: {version: v2}}}}}`)
		sets.went("v1=3")
		s.settlesAt(webDeployment, "{.status.replicas} {.status.updatedReplicas} "+conditionOf("Progressing"),
			"3  Unknown DeploymentPaused")
		s.merge(webDeployment, `{spec: {paused: false, progressDeadlineSeconds: 600}}`)
		s.rolledOut("web")
		s.activePods("version=v2", 3)
	}},
	Case{Name: "a Deployment created paused has no set", Covers: "DEPLOY-11", Run: func(s *Space) {
		s.workload("Deployment", "web", "paused: true", puppetSpec)
		s.settlesAt(webDeployment, conditionOf("Progressing"), "Unknown DeploymentPaused")
		s.get("replicasets").has(itemNames, "")
	}},
	Case{Name: "undo reuses the old set under a new revision", Covers: "DEPLOY-12 web", Run: func(s *Space) {
		s.puppetDeployment("replicas: 1", "v2")
		first := s.get(setOf("v1")).pick("{.items[*].metadata.uid}")
		s.release(webDeployment, "v2")
		s.rolledOut("web")
		s.kubectlSays("rollout undo deploy/web", true, "rolled back")
		s.rolledOut("web")
		s.get(setOf("v1")).has("{.items[*].metadata.uid} "+setAnnotation("revision")+
			" "+setAnnotation("revision-history"), first+" 3 1")
		s.kubectlSays("rollout history deploy/web", true, `CHANGE-CAUSE\n2 +<none>\n3 +<none>\n`)
	}},
	Case{Name: "history is cut when a rollout completes, and not while it is stuck", Covers: "DEPLOY-13",
		Run: func(s *Space) {
			s.puppetDeployment("replicas: 1, revisionHistoryLimit: 0")
			s.release(webDeployment, "broken")
			s.activePods("version=broken", 1)
			s.release(webDeployment, "v3")
			pod := s.activePods("version=v3", 1)
			s.settlesAt(setOf("broken"), "{.items[*].status.replicas}", "0")
			s.poseReady(pod...)
			s.reaches("replicasets", "{.items[*].metadata.labels.version}", "v3")
		}},
	Case{Name: "Recreate waits until the old pods are gone", Covers: "DEPLOY-8 DEPLOY-14", Run: func(s *Space) {
		sets := s.watchedDeployment("replicas: 2, strategy: {type: Recreate}", deafSpec)
		old := s.activePods("app=web", 2)
		s.release(webDeployment, "v2")
		s.AwaitShown(old[0], "Terminating")
		s.dismiss(old[0])
		s.AwaitGone(old[0])
		sets.went("v1=0")
		s.reaches(webDeployment, conditionOf("Available"), "False MinimumReplicasUnavailable")
		s.dismiss(old[1])
		sets.went("v1=0 v2=2")
	}},
	Case{Name: "terminating pods come on top of the surge", Covers: "DEPLOY-1 DEPLOY-3 DEPLOY-4 surge-and-terminating",
		Run: func(s *Space) {
			sets := s.puppetDeployment("replicas: 15")
			var releases []func()
			for _, pod := range s.activePods("app=web", 15) {
				releases = append(releases, s.hold("pods/"+pod))
			}
			s.release(webDeployment, "broken")
			sets.went("broken=4 v1=12 broken=7")
			s.reaches(webDeployment, replicaCounts+" "+conditionOf("Available"),
				"19 7 12 12 7 True MinimumReplicasAvailable")
			Equal(s, "the number of pods", len(decoded[corev1.PodList](s.get("pods")).Items), 22)
			for _, release := range releases {
				release()
			}
			Equal(s, "the number of pods later", len(decoded[corev1.PodList](s.get("pods")).Items), 19)
		}},
	Case{Name: "one replica without a surge is left with nothing ready",
		Covers: "DEPLOY-1 DEPLOY-8 surge-and-terminating", Run: func(s *Space) {
			sets := s.puppetDeployment("replicas: 1, strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 25%}}")
			defer s.hold("pods/" + s.activePods("app=web", 1)[0])()
			s.release(webDeployment, "broken")
			sets.went("v1=0 broken=1")
			s.reaches(webDeployment, replicaCounts+" "+conditionOf("Available"),
				"1 1   1 True MinimumReplicasAvailable")
		}},
	Case{Name: "pods that are refused show as ReplicaFailure", Covers: "RS-1", Run: func(s *Space) {
		s.workload("Deployment", "web", "", `spec: {serviceAccountName: absent, `+puppetFields+`}`)
		s.reaches(webDeployment, conditionOf("ReplicaFailure"), "True FailedCreate")
		s.AwaitEvent("", `^Warning FailedCreate: Error creating: pods "web-.*serviceaccount "absent" not found$`)
	}},
)
