package cause

var services = &Topic{Name: "Services", Page: "reference/controllers.md#endpoints"}

var (
	ServiceSelectsNothing = services.add(Cause{
		Lint: "service-selects-nothing", Severity: Warning, Why: "selects-nothing",
		Title: "A Service's selector matches no pods",
		Explanation: `The Service has no endpoints, so every connection is refused. Lint sees only the pods in its
			input.`,
		Remedy: "Make the selector match the labels of the pod template, in this namespace.",
	})
	ServicePortUnmatched = services.add(Cause{
		Lint: "service-port-unmatched", Severity: Error, Why: "unknown-target-port",
		Title: "A Service's target port matches no port of its pods",
		Explanation: `A name that none of the pods declares leaves the port with no endpoints. For a number lint only
			warns, since a server can listen on a port that it does not declare.`,
		Remedy: "Give the container's port that name, or set targetPort to its number.",
	})
	ScaledToZero = services.add(Cause{
		Why: "scaled-to-zero", Title: "The workload is scaled to 0",
		Explanation: "The selector is right, but there are no pods for it to match.",
		Remedy:      "Scale the workload up with `kubectl scale`.",
	})
	NoReadyPods = services.add(Cause{
		Drill: "no-ready-pods", Why: "no-ready-pods", Title: "No pod could take a connection",
		Explanation: "All pods of the Service were unready or gone at the same time, so it had no endpoints.",
		Remedy: `Keep a replica in service: run at least two, with maxUnavailable 0 in the rollout strategy and
			a PodDisruptionBudget that lets one go at a time.`,
	})
	ReadyButFailing = services.add(Cause{
		Why: "ready-but-failing", Title: "A pod is ready and answers with errors",
		Explanation: `Its readiness probe passes, or it has none, while real requests fail or their connections are
			refused. So it keeps its traffic.`,
		Remedy: `Its log should say why the requests fail. If a release began it, go back with kubectl rollout
			undo.`,
	})
	CannotTell = services.add(Cause{
		Why: "cannot-tell", Title: "Something is amiss, and the evidence does not show why",
		Explanation: "What the cluster shows fits no known cause, or more than one. Why lists what it saw.",
		Remedy:      "Start from the facts listed. `kubectl describe` and `kubectl logs` show the rest.",
	})
	Unexplained = services.add(Cause{
		Drill: "unexplained", Title: "A lost request fits no known cause",
		Explanation: "Nothing in the pods' timelines accounts for the loss, and drill does not guess.",
		Remedy:      "Look for these requests' ids in the application's log; each was sent as X-Request-Id.",
	})
)
