package cause

var rollouts = &Topic{Name: "Rollouts and workloads", Page: "reference/controllers.md#deployments"}

var (
	RolloutTakesAll = rollouts.add(Cause{
		Lint: "rollout-takes-all", Severity: Warning, Why: "rollout-took-all",
		Title: "maxUnavailable comes to every replica",
		Explanation: `The strategy lets a rollout stop every old pod before a new one is ready. If the new version is
			broken, nothing serves until it is undone.`,
		Remedy: "Use a rolling update with maxUnavailable: 0 and maxSurge: 1.",
	})
	RecreateBehindService = rollouts.add(Cause{
		Lint: "recreate-behind-service", Severity: Warning,
		Title: "The Recreate strategy leaves a Service with no pods",
		Explanation: `Recreate stops all old pods before it starts a new one, so every update is an outage. That may
			be the right price where two versions must not share a volume.`,
		Remedy: RolloutTakesAll.Remedy,
	})
	SingleReplica = rollouts.add(Cause{
		Lint: "single-replica", Severity: Warning, Title: "A Service depends on one pod",
		Explanation: `Any eviction or crash is an outage until a new pod is ready. Lint also counts an autoscaler's
			minimum. It gives only an info for a store, a singleton or a controller that elects a leader.`,
		Remedy: "Run 2 replicas or more, if its pods can share their work.",
	})
	ProgressDeadlineTooShort = rollouts.add(Cause{
		Lint: "progress-deadline-too-short", Severity: Error,
		Title: "The progress deadline is below the time allowed for start-up",
		Explanation: `A healthy rollout is reported as failed. Lint gives an error when no pod can be ready in time,
			and an info when only the start-up allowance is longer.`,
		Remedy: "Raise progressDeadlineSeconds to well above the slowest start.",
	})
	MutableImageTag = rollouts.add(Cause{
		Lint: "mutable-image-tag", Severity: Info,
		Title: "An image's tag moves, so a rollback does not bring the old image back",
		Explanation: `The tag is missing, or is one such as latest or main. Replicas can then run different images,
			and a new push starts no rollout.`,
		Remedy: "Use a version tag or a digest.",
	})
	ReplicasUnderAutoscaler = rollouts.add(Cause{
		Lint: "replicas-under-autoscaler", Severity: Warning,
		Title: "Each apply resets the count that an autoscaler chose",
		Explanation: `The manifest sets replicas, which a HorizontalPodAutoscaler owns. A deploy at a busy time
			removes the pods that the autoscaler added.`,
		Remedy: "Remove replicas from the manifest.",
	})
	CapacityLost = rollouts.add(Cause{
		Drill: "capacity-lost", Title: "The pods that were left could not carry the load",
		Explanation: `The disruption took some pods away, and the others failed or slowed down under their share of
			the requests.`,
		Remedy: `Keep more pods in service: use maxUnavailable 0 in the rollout strategy and a
			PodDisruptionBudget that lets one go at a time, and leave replicas out of the manifest if an autoscaler
			owns it.`,
	})
	OldVersionBroken = rollouts.add(Cause{
		Drill: "old-version-broken", Title: "The old version began to answer with errors",
		Explanation: `Its pods stayed ready, but something that the release changed, such as a schema or a shared
			ConfigMap, no longer suits them.`,
		Remedy: `Make each migration and change of configuration work with the old version too. Remove what the
			old version needs only in a later release.`,
	})
	NewVersionBroken = rollouts.add(Cause{
		Drill: "new-version-broken", Title: "The new version is ready and answers with errors",
		Explanation: `Its readiness probe passes although real requests fail, so the rollout goes on and replaces the
			pods that worked.`,
		Remedy: `Fix the new version or what it depends on, and make its readiness probe fail when it cannot
			answer real requests.`,
	})
	RollbackBroken = rollouts.add(Cause{
		Drill: "rollback-broken", Title: "Undoing the rollout does not bring the service back",
		Explanation: `"kubectl rollout undo" restores only the pod template. ConfigMaps, Secrets and data stay as the
			release left them, and a StatefulSet may wait until its broken pod is deleted by hand.`,
		Remedy: `Give each version of a ConfigMap or Secret its own name, and keep migrations compatible with
			the old version. In a StatefulSet, delete the pod that is stuck.`,
	})
	ServiceMismatch = rollouts.add(Cause{
		Drill: "service-mismatch", Title: "A release leaves the Service pointing past its pods",
		Explanation: `A change to a Service's selector or ports takes effect at once, for old and new pods alike.
			"kubectl rollout undo" does not put it back.`,
		Remedy: `Keep the Service right for both versions: select only labels that both have, keep its ports, and
			give targetPort as a name that each version's container declares.`,
	})
	VolumeBlocksRollout = rollouts.add(Cause{
		Lint: "volume-blocks-rollout", Severity: Warning, Drill: "volume-blocks-rollout",
		Title: "A new pod waits for a volume that an old pod holds",
		Explanation: `A ReadWriteOnce volume attaches to one node at a time. A surge pod on another node cannot start
			until the old pod goes, and the old pod stays until the new one is ready.`,
		Remedy: `Use the Recreate strategy or a StatefulSet, so that the old pod releases the
			PersistentVolumeClaim first, or use ReadWriteMany storage if the application can share it.`,
	})
	NoRoomToSurge = rollouts.add(Cause{
		Lint: "no-room-to-surge", Severity: Warning, Why: "no-room-to-surge",
		Title: "Anti-affinity leaves a rollout's new pod no node",
		Explanation: `Required anti-affinity keeps the new pod off every node that has an old one, and with
			maxUnavailable at 0 no old pod goes first. Without a spare node the rollout never moves. Lint does not know
			the number of nodes, and gives only an info for one replica.`,
		Remedy: "Set maxUnavailable: 1, or add matchLabelKeys: [pod-template-hash] to the anti-affinity term.",
	})
	LatencyTooHigh = rollouts.add(Cause{
		Drill: "latency-too-high", Title: "Requests became too slow during the disruption",
		Explanation: "A request took longer than the limit that was given with --max-latency.",
		Remedy: `Give calls to a dependency a timeout below the limit. In a rollout, keep enough pods in service,
			and let a new pod warm up before it is ready.`,
	})
	NeverReady = rollouts.add(Cause{
		Drill: "never-ready", Title: "The workload did not come back in time",
		Explanation: "Drill waited for the pods to be ready again after the disruption, and gave up.",
		Remedy: `See why the pods are not ready in their events and logs. If they only need longer, raise
			--wait.`,
	})
	RolloutWaiting = rollouts.add(Cause{
		Why: "rollout-waiting", Title: "A rollout is waiting for its new pods",
		Explanation: "It replaces more old pods only when the new ones are available.",
		Remedy:      "Wait, if they are only starting. If not, fix the template.",
	})
	RolloutStuck = rollouts.add(Cause{
		Why: "rollout-stuck", Title: "A rollout is past its progress deadline",
		Explanation: "Kubernetes reports the failure, and does not roll back by itself.",
		Remedy:      "Fix the new pods, or go back with `kubectl rollout undo`.",
	})
	ReleaseFailsRequests = rollouts.add(Cause{
		Why: "release-fails-requests", Title: "A release failed more requests than the one before",
		Explanation: `Its first pod was ready, and its answers were worse than those of the old pods over the same time.
			With evenkeel/rollback-on-failure, evenkeel rolls such a release back.`,
		Remedy: "Find out why the new version fails, and release again.",
	})
	RolloutPaused = rollouts.add(Cause{
		Why: "rollout-paused", Title: "A rollout is paused",
		Explanation: "Changes to the pod template reach no pod until it is resumed.",
		Remedy:      "Run `kubectl rollout resume`.",
	})
	StalePod = rollouts.add(Cause{
		Why: "stale-pod", Title: "A broken pod of an earlier revision holds up a StatefulSet",
		Explanation: `The StatefulSet waits for that pod to be ready before it replaces anything, even after the
			template has been corrected.`,
		Remedy: "Delete the pod. It comes back with the current template.",
	})
	PodsRefused = rollouts.add(Cause{
		Why: "pods-refused", Title: "The API refuses to create a workload's pods",
		Explanation: `The workload was accepted but its pods are not, for example because their ServiceAccount is
			missing.`,
		Remedy: "Create or correct what the message names. The controller keeps trying.",
	})
	JobHeldOpen = rollouts.add(Cause{
		Lint: "job-held-open", Severity: Warning, Why: "job-held-open",
		Title: "A second container keeps a Job from completing",
		Explanation: `A pod completes only when all its ordinary containers have exited. A proxy or an agent beside the
			work never does.`,
		Remedy: `Make the helper a native sidecar: move it to initContainers, with restartPolicy: Always. It is then
			stopped when the work ends.`,
	})
	AutoscalerCannotScale = rollouts.add(Cause{
		Why: "autoscaler-cannot-scale", Title: "An autoscaler cannot do its work",
		Explanation: "It cannot read its target or its metrics, so the number of pods stays as it is.",
		Remedy: `Correct what the message names. A utilization target needs a resource request in every container, and
			a source of metrics in the cluster.`,
	})
	AutoscalerAtMaximum = rollouts.add(Cause{
		Why: "autoscaler-at-maximum", Title: "An autoscaler wants more pods than it may have",
		Explanation: "Its metrics ask for more than maxReplicas, so each pod carries more than its target.",
		Remedy:      "Raise maxReplicas, or the resource requests if they are far below what a pod uses.",
	})
	Rescaled = rollouts.add(Cause{
		Why: "rescaled", Title: "An autoscaler changed the number of pods",
		Explanation: "This is no fault. Why mentions it for an hour, since it may explain what else happened.",
		Remedy:      "Nothing, if the load changed at that time.",
	})
	ScaledOnStartup = rollouts.add(Cause{
		Why: "scaled-on-startup", Title: "An autoscaler added pods for the CPU that new pods use to start",
		Explanation: `An autoscaler counts a pod's CPU from the moment that it is ready. If it is still warming up by
			then, each start can add more pods.`,
		Remedy: `Keep a pod unready until its start-up work is done, with a startup or readiness probe that waits for
			it. Or set behavior.scaleUp.stabilizationWindowSeconds to longer than a start takes.`,
	})
	JobFailed = rollouts.add(Cause{
		Why: "job-failed", Title: "A Job has given up",
		Explanation: "It reached a limit, such as backoffLimit or its deadline, and starts no more pods.",
		Remedy:      "Fix what ended its pods, and create the Job again.",
	})
)
