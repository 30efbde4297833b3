package why

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

func (c *Cluster) readGatewayAPI(ctx context.Context, s *snapshot, asked Target) error {
	read, err := graph.ListGatewayAPI(ctx, c.client, s.namespace, false)
	if err != nil {
		return err
	}
	var own []kube.Object
	for _, object := range read.Objects {
		if object.GetNamespace() == s.namespace {
			own = append(own, object)
		} else {
			s.elsewhere = append(s.elsewhere, object)
		}
	}
	s.add(own)
	found := slices.ContainsFunc(own, func(object kube.Object) bool { return targetOf(object) == asked })
	if slices.Contains(read.Forbidden, asked.Kind) && !found {
		return fmt.Errorf("you may not list %ss in namespace %s", asked.Kind, s.namespace)
	}
	// RBAC refuses a kind whether or not the cluster has it, so only a route shows that something is missed.
	if slices.Contains(read.Forbidden, "Gateway") && len(own) > 0 {
		s.addNote("You may not read some Gateways, so only the routes' statuses speak for them.")
	}
	return nil
}

// links relates the snapshot's objects to each other.
func (s *snapshot) links() *graph.Graph {
	if s.graph == nil {
		s.graph = graph.FromObjects(slices.Concat(s.objects, s.elsewhere))
	}
	return s.graph
}

func (s *snapshot) routeOf(object kube.Object) *graph.GatewayRoute {
	routes := s.links().GatewayRoutes
	return routes[slices.IndexFunc(routes, func(route *graph.GatewayRoute) bool { return route.Object == object })]
}

// servicesBehind lists the namespace's Services to which a route gives requests.
func (s *snapshot) servicesBehind(route *graph.GatewayRoute) (services []*corev1.Service) {
	for _, service := range s.links().Services {
		if slices.ContainsFunc(service.GatewayRules, func(rule graph.GatewayRule) bool { return rule.Route == route }) {
			services = append(services, service.Object.(*corev1.Service))
		}
	}
	return services
}

func (s *snapshot) routeLeadsTo(route *graph.GatewayRoute, p *pod) bool {
	return slices.ContainsFunc(s.servicesBehind(route),
		func(service *corev1.Service) bool { return graph.Selects(service, p.Labels) })
}

func (s *snapshot) diagnoseRoute(route *graph.GatewayRoute, pods []*pod) (state string, found []Finding) {
	found = s.faultsOfRoute(route)
	services := s.servicesBehind(route)
	for _, service := range services {
		found = append(found, s.diagnoseBackend(service, pods)...)
	}
	return "leads to " + text.Count(len(services), "Service"), found
}

func (s *snapshot) faultsOfRoute(route *graph.GatewayRoute) (found []Finding) {
	report := func(c cause.Cause, faults []graph.RouteFault) {
		for _, fault := range faults {
			found = append(found,
				newFinding(c, fmt.Sprintf("%s %s: %s.", route.Kind(), route.Object.GetName(), fault.Message)))
		}
	}
	report(cause.RouteNotAccepted, route.ParentFaults())
	if !s.forbidden["Service"] {
		report(cause.RouteBackendUnusable, s.links().BackendFaults(route))
	}
	for _, parent := range route.Parents {
		if len(parent.Attachments) == 0 {
			continue
		}
		var listeners []gatewayv1.SectionName
		for _, attachment := range parent.Attachments {
			listeners = append(listeners, parent.Gateway.Spec.Listeners[attachment.Listener].Name)
		}
		found = append(found, faultsOfGateway(parent.Gateway, listeners)...)
	}
	return found
}

// faultsOfRoutesTo gives the faults of the routes in front of a Service or a workload.
func (s *snapshot) faultsOfRoutesTo(sub *subject) (found []Finding) {
	for _, route := range s.links().GatewayRoutes {
		var inFront bool
		switch sub.target.Kind {
		case "Service":
			inFront = slices.ContainsFunc(s.servicesBehind(route),
				func(service *corev1.Service) bool { return service.Name == sub.target.Name })
		case "Deployment", "StatefulSet", "DaemonSet":
			inFront = slices.ContainsFunc(sub.livePods(), func(p *pod) bool { return s.routeLeadsTo(route, p) })
		}
		if inFront {
			found = append(found, s.faultsOfRoute(route)...)
		}
	}
	return found
}

func diagnoseGateway(gateway *gatewayv1.Gateway) (state string, found []Finding) {
	var listeners []gatewayv1.SectionName
	for _, listener := range gateway.Spec.Listeners {
		listeners = append(listeners, listener.Name)
	}
	found = faultsOfGateway(gateway, listeners)
	onHost := meta.FindStatusCondition(gateway.Status.Conditions, gatewayapi.OnHostCondition)
	if len(found) == 0 && onHost != nil && onHost.Reason == "ListenFailed" {
		found = append(found, newFinding(cause.GatewayNotServed, "Gateway "+gateway.Name+": "+onHost.Message+"."))
	}
	return text.Count(len(listeners), "listener"), found
}

// faultsOfGateway reads from a Gateway's status what is wrong with it, or with some of its listeners.
func faultsOfGateway(gateway *gatewayv1.Gateway, listeners []gatewayv1.SectionName) (found []Finding) {
	report := func(format string, args ...any) {
		found = append(found,
			newFinding(cause.GatewayNotServed, "Gateway "+gateway.Name+fmt.Sprintf(format, args...)))
	}
	accepted := meta.FindStatusCondition(gateway.Status.Conditions, string(gatewayv1.GatewayConditionAccepted))
	if accepted == nil || accepted.Status == metav1.ConditionUnknown {
		report(": no controller has taken it up. Its class is %s.", gateway.Spec.GatewayClassName)
		return found
	}
	if accepted.Status == metav1.ConditionFalse && accepted.Reason != string(gatewayv1.GatewayReasonListenersNotValid) {
		report(" is not accepted: %s.", accepted.Message)
		return found
	}
	for _, listener := range gateway.Status.Listeners {
		failed := firstFalse(listener.Conditions, "Accepted", "ResolvedRefs", "Programmed")
		if failed != nil && slices.Contains(listeners, listener.Name) {
			report(", listener %s: %s.", listener.Name, failed.Message)
		}
	}
	if failed := firstFalse(gateway.Status.Conditions, "Programmed"); failed != nil && len(found) == 0 {
		report(" is not programmed: %s.", failed.Message)
	}
	return found
}

func firstFalse(conditions []metav1.Condition, kinds ...string) *metav1.Condition {
	for _, kind := range kinds {
		if meta.IsStatusConditionFalse(conditions, kind) {
			return meta.FindStatusCondition(conditions, kind)
		}
	}
	return nil
}
