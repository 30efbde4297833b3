package cause

var starting = &Topic{Name: "A pod does not start", Page: "reference/lifecycle.md#starting"}

var (
	InvalidObject = starting.add(Cause{
		Lint: "invalid-object", Severity: Error, Title: "The API server would refuse the object",
		Explanation: "A field has a value that the API server does not accept, so applying the object fails.",
		Remedy:      "Correct this field.",
	})
	UnknownKind = starting.add(Cause{
		Lint: "unknown-kind", Severity: Error, Title: "Kubernetes has no such kind in this API group",
		Explanation: "The group is one of Kubernetes' own, so applying the object fails.",
		Remedy:      "Correct the kind, or give the apiVersion of the custom resource that is meant.",
	})
	UnknownWaiver = starting.add(Cause{
		Lint: "unknown-waiver", Severity: Warning, Title: "A waiver names no rule",
		Explanation: "An id in the annotation evenkeel/lint-ignore is not one of lint's, so it waives nothing.",
		Remedy:      "Use an id that `evenkeel lint --rules` lists.",
	})
	Unschedulable = starting.add(Cause{
		Why: "unschedulable", Title: "No node can take the pod",
		Explanation: `The pod stays Pending until a node has room for its requests and meets its selectors, affinity,
			tolerations and volumes.`,
		Remedy: "Add a node that meets the pod's needs.",
	})
	ImageUnavailable = starting.add(Cause{
		Why: "image-unavailable", Title: "The node cannot get the container's image",
		Explanation: "The container waits, usually in ImagePullBackOff, while the node tries again.",
		Remedy: `Check the image's name and tag, that the node can reach the registry, and the pod's
			imagePullSecrets.`,
	})
	ConfigMissing = starting.add(Cause{
		Why: "config-missing", Title: "A ConfigMap, Secret or key that the container needs is missing",
		Explanation: "The node cannot build the container's environment, and reports CreateContainerConfigError.",
		Remedy:      "Create or correct what the message names. The container then starts by itself.",
	})
	VolumeNotMounted = starting.add(Cause{
		Why: "volume-not-mounted", Title: "A volume cannot be mounted",
		Explanation: `No container starts until every volume is mounted. Usually a ConfigMap, Secret or
			PersistentVolumeClaim is missing.`,
		Remedy: "Create or repair what the volume refers to. The pod then starts by itself.",
	})
	CannotStart = starting.add(Cause{
		Why: "cannot-start", Title: "The container's program cannot be run",
		Explanation: "The runtime failed before the program began, so the container has no log.",
		Remedy:      "Correct the container's command, mounts or user, as the message says.",
	})
	InitRunning = starting.add(Cause{
		Why: "init-running", Title: "An init container has not finished",
		Explanation: `Init containers run one after another, and the application starts only when the last has exited
			with code 0.`,
		Remedy: "Its log should say what it is waiting for.",
	})
	PostStartRunning = starting.add(Cause{
		Why: "poststart-running", Title: "The postStart hook has not returned",
		Explanation: "The container does not count as running until its hook returns.",
		Remedy: `Keep the hook short: it has no time limit, and holds back the probes and all later containers.
			Waiting belongs in a startup probe.`,
	})
	PostStartFailed = starting.add(Cause{
		Why: "poststart-failed", Title: "The postStart hook fails",
		Explanation: "The node stops a container whose postStart hook fails, and does so again at each restart.",
		Remedy: `Correct the hook. It runs at once, beside the program, so it must not count on the server being
			up.`,
	})
	Creating = starting.add(Cause{
		Why: "creating", Title: "The node is still setting the pod up",
		Explanation: "Nothing has failed so far. The node may be pulling an image or mounting a volume.",
		Remedy:      "Ask again shortly. If this lasts, look at the node.",
	})
)
