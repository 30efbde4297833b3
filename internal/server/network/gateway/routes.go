package gateway

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
)

// addRoute attaches a route to the listeners that take it.
func (c *compiler) addRoute(route *gatewayapi.Route) (parents []gatewayv1.RouteParentStatus) {
	compiled := c.compileRoute(route)
	counted := map[*gatewayv1.ListenerStatus]bool{}
	for _, parent := range route.Parents {
		g, exists := c.plan.byName[types.NamespacedName{
			Namespace: gatewayapi.NamespaceOf(parent.Namespace, route), Name: string(parent.Name),
		}]
		var fault *gatewayapi.Fault
		switch {
		case g != nil && gatewayapi.IsGateway(parent):
			fault = c.attach(compiled, parent, g, counted)
		case !exists && gatewayapi.IsGateway(parent) && c.ServeEverything:
			c.attachToStandIn(compiled)
		default:
			continue
		}
		parents = append(parents, gatewayv1.RouteParentStatus{
			ParentRef: parent, ControllerName: kube.GatewayController, Conditions: compiled.conditions(fault),
		})
	}
	return parents
}

// attach skips the listeners in counted, which have the route through another of its parentRefs.
func (c *compiler) attach(
	route *compiledRoute, parent gatewayv1.ParentReference, g *Gateway, counted map[*gatewayv1.ListenerStatus]bool,
) *gatewayapi.Fault {
	var namespace labels.Set // unknown in a throwaway cluster, whose files seldom hold the Namespace
	if !c.ServeEverything {
		namespace = labels.Merge(c.NamespaceLabels(route.GetNamespace()), nil)
	}
	attachments, fault := gatewayapi.Attach(route.Route, parent, g.Object, namespace)
	for _, attachment := range attachments {
		status := &g.Listeners[attachment.Listener]
		if counted[status] {
			continue
		}
		counted[status] = true
		status.AttachedRoutes++
		for _, place := range g.listeners[attachment.Listener] {
			place.add(attachment.Hosts, route.rules)
		}
	}
	return fault
}

// attachToStandIn leaves out redirects to HTTPS. They belong to another listener than the rules that they lead to,
// and the stand-in has only one.
func (c *compiler) attachToStandIn(route *compiledRoute) {
	if c.plan.StandIn == nil {
		c.plan.StandIn = &Port{}
	}
	rules := slices.DeleteFunc(slices.Clone(route.rules),
		func(r rankedRule) bool { return r.Redirect != nil && r.Redirect.Scheme != "" })
	c.plan.StandIn.listenerNamed("").add(gatewayapi.CommonHosts("", route.Hostnames), rules)
}

// conditions are the route's for one parent. refusal is why that parent does not take it, or nil.
func (r *compiledRoute) conditions(refusal *gatewayapi.Fault) []metav1.Condition {
	accepted, resolved := holds(r, gatewayv1.RouteConditionAccepted), holds(r, gatewayv1.RouteConditionResolvedRefs)
	if r.unresolved != nil {
		resolved = condition(r, resolved.Type, false, r.unresolved.Reason, r.unresolved.Message)
	}
	closed := strings.Join(r.closed, "; ")
	switch {
	case refusal != nil:
		accepted = condition(r, accepted.Type, false, refusal.Reason, refusal.Message)
	case len(r.closed) == 0:
	case len(r.closed) == len(r.Rules):
		accepted = condition(r, accepted.Type, false, gatewayv1.RouteReasonUnsupportedValue, closed)
	default:
		// The API fixes how this message begins.
		partly := condition(r, gatewayv1.RouteConditionPartiallyInvalid, true,
			gatewayv1.RouteReasonUnsupportedValue, "Dropped Rule: "+closed)
		return []metav1.Condition{accepted, resolved, partly}
	}
	return []metav1.Condition{accepted, resolved}
}
