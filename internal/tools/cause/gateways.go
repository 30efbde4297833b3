package cause

var gateways = &Topic{Name: "Gateways and routes", Page: "reference/gateway.md#when-a-route-does-not-work"}

var (
	RouteBackendUnusable = gateways.add(Cause{
		Lint: "route-backend-unusable", Why: "route-backend-unusable", Severity: Error,
		Title: "A route leads to a Service or a port that it cannot use",
		Explanation: `The Service or its port does not exist, or it is in another namespace that has no ReferenceGrant
			for the route. The backend keeps its weight, so its share of the requests fails.`,
		Remedy: `Name a Service and one of its ports, not the pods' port. For a Service in another namespace, add a
			ReferenceGrant there.`,
	})
	RouteNotAccepted = gateways.add(Cause{
		Lint: "route-not-accepted", Why: "route-not-accepted", Severity: Error,
		Title: "No listener accepts a route",
		Explanation: `A listener takes a route only if the parentRef names it, its allowedRoutes let the route's kind
			and namespace in, and their host names overlap. A controller may also refuse a rule that it cannot apply.`,
		Remedy: `Correct the route's parentRefs, hostnames or filters, or the listener's hostname or allowedRoutes.`,
	})
	GatewayNotServed = gateways.add(Cause{
		Why: "gateway-not-served", Title: "A Gateway or one of its listeners is not served",
		Explanation: "No controller has its class, or the controller cannot serve it as it is written.",
		Remedy:      "Name a class that `kubectl get gatewayclass` lists, or correct what the message names.",
	})
)
