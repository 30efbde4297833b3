package lint

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
)

func (l *linter) checkRoute(route *graph.GatewayRoute) {
	if l.midApply { // its Gateway and its Services may follow, and its status says what it lacks
		return
	}
	for _, fault := range route.ParentFaults() {
		l.add(errorOnlyIf(fault.Certain, cause.RouteNotAccepted), route.Node, fault.Field, fault.Message, generalRemedy)
	}
	for _, fault := range l.BackendFaults(route) {
		effect := ", so the requests for this backend fail"
		if !fault.Certain {
			effect += " unless that is defined elsewhere"
		}
		l.add(errorOnlyIf(fault.Certain, cause.RouteBackendUnusable), route.Node, fault.Field,
			fault.Message+effect, generalRemedy)
	}
}

func hasHTTPRoute(s *graph.Service, port corev1.ServicePort) bool {
	return slices.ContainsFunc(s.GatewayRulesTo(port),
		func(rule graph.GatewayRule) bool { return rule.Route.Spec.Kind == gatewayapi.HTTPRoute })
}
