package cause

var paths = &Topic{Name: "Proxies and load balancers", Page: "reference/paths.md#traffic-paths"}

var (
	IdleTimeoutTooShort = paths.add(Cause{
		Lint: "idle-timeout-too-short", Severity: Warning, Drill: "idle-timeout-too-short",
		Title: "The server closes idle connections sooner than the proxy does",
		Explanation: `The proxy keeps connections to a pod for reuse. A request that it sends just as the server closes
			one is lost, unless the proxy repeats it. This needs no rollout, and is most common when traffic is light.
			Lint warns where the command shows the timeout, and gives an info where it can only assume a default.`,
		Remedy: "Raise the server's keep-alive timeout above the proxy's idle timeout.",
	})
	RoutedTooLate = paths.add(Cause{
		Lint: "routed-too-late", Severity: Warning, Drill: "routed-too-late",
		Title: "Old pods leave before the load balancer has added the new ones",
		Explanation: `A rollout goes on as soon as a new pod is ready, but a load balancer must first register and check
			it. A quick rollout leaves the balancer with no pod to send to. Lint gives only an info where the
			Namespace, which may turn the gate on, is not among the manifests.`,
		Remedy: `Turn on the load balancer's readiness gate, or set minReadySeconds to the time that it takes to add
			a pod.`,
	})
	PathCheckFails = paths.add(Cause{
		Drill: "path-check-fails",
		Title: "Pods fail the load balancer's own health check",
		Explanation: `A load balancer checks each pod by itself, often at / and not where the readiness probe asks. A pod
			that fails gets no traffic, and its readiness gate stays shut, so a rollout stalls. It is only a warning
			where the balancer has no gate on and sends to all pods while all fail, as AWS's do.`,
		Remedy: "Point the load balancer's health check at a page that answers 200, such as the readiness probe's.",
	})
)
