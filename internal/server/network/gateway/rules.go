package gateway

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
	"github.com/evenkeel-project/evenkeel/internal/kube/support"
	"github.com/evenkeel-project/evenkeel/internal/server/network/proxy"
	"github.com/evenkeel-project/evenkeel/internal/server/network/router"
)

// compiledRoute is a route's rules, which are the same on every listener.
type compiledRoute struct {
	*gatewayapi.Route
	rules []rankedRule
	// closed says, for each rule that answers 503, why it does.
	closed []string
	// unresolved is the first backend that does not work.
	unresolved *gatewayapi.Fault
}

func (c *compiler) compileRoute(route *gatewayapi.Route) *compiledRoute {
	compiled := &compiledRoute{Route: route}
	for i, spec := range route.Rules {
		template, guard := c.compileRule(compiled, spec)
		if c.opens(route) {
			guard = ""
		}
		fault := guard
		for _, match := range spec.Matches {
			rule := template
			ranked, err := compileMatch(&rule, match, guard != "")
			if err != nil {
				fault = cmp.Or(fault, err.Error())
			}
			compiled.rules = append(compiled.rules, ranked)
		}
		if fault != "" {
			compiled.closed = append(compiled.closed, fmt.Sprintf("spec.rules[%d] answers 503, because %s", i, fault))
		}
	}
	return compiled
}

// compileRule fills in all but the match. guard, unless it is empty, is something that may restrict access and
// is not honoured.
func (c *compiler) compileRule(route *compiledRoute, spec gatewayv1.HTTPRouteRule) (rule router.Rule, guard string) {
	rule.Route = routeOf(route.Route)
	if rules := support.GatewayAccessRules(route); len(rules) > 0 {
		guard = unenforced(rules[0])
	}
	if policy, found := support.GuardOf(route, gatewayapi.NameOf(spec)); found {
		guard = policy.String()
	}
	for _, filter := range spec.Filters {
		if !applyFilter(&rule, filter, spec.Matches) {
			guard = cmp.Or(guard, unapplied(filter))
		}
	}
	for _, ref := range spec.BackendRefs {
		backend, backendGuard := c.compileBackend(route, ref)
		rule.Backends = append(rule.Backends, backend)
		guard = cmp.Or(guard, backendGuard)
	}
	if spec.Timeouts != nil {
		// The proxy's own retries are not the route's, so the limit on one attempt covers them all.
		rule.Timeouts.Request = cmp.Or(duration(spec.Timeouts.BackendRequest), duration(spec.Timeouts.Request))
	}
	return rule, guard
}

func unapplied(filter gatewayv1.HTTPRouteFilter) string {
	return fmt.Sprintf("evenkeel does not apply its %s filter", filter.Type)
}

func duration(written *gatewayv1.Duration) time.Duration {
	if written == nil {
		return 0
	}
	parsed, _ := time.ParseDuration(string(*written)) // it has been validated
	return parsed
}

// compileBackend keeps the weight of a backend that does not work, so that its share of the requests fails.
func (c *compiler) compileBackend(
	route *compiledRoute, ref gatewayv1.HTTPBackendRef,
) (backend router.Backend, guard string) {
	backend = router.Backend{Weight: uint32(max(*ref.Weight, 0)), Status: http.StatusInternalServerError}
	if route.Kind == gatewayapi.GRPCRoute {
		backend.Status = http.StatusServiceUnavailable // which a gRPC client reads as UNAVAILABLE
	}
	for _, filter := range ref.Filters {
		if !applyHeaderFilter(filter, &backend.RequestHeaders, &backend.ResponseHeaders) {
			guard = cmp.Or(guard, unapplied(filter))
		}
	}
	target, fault := gatewayapi.Resolve(route.Route, ref.BackendObjectReference, c.Grants, c.Service)
	if fault == nil && target.Service.Spec.Type == corev1.ServiceTypeExternalName {
		fault = &gatewayapi.Fault{
			Reason:  gatewayv1.RouteReasonInvalidKind,
			Message: fmt.Sprintf("Service %s is of type ExternalName; use a Service with an EndpointSlice", ref.Name),
		}
	}
	if fault != nil {
		route.unresolved = cmp.Or(route.unresolved, fault)
		return backend, guard
	}
	service := target.Service
	if rules := support.IngressAccessRules(service); len(rules) > 0 && !c.opens(service) {
		guard = cmp.Or(guard, "on Service "+service.Name+" "+unenforced(rules[0]))
	}
	backend.Port = c.Port(types.NamespacedName{Namespace: service.Namespace, Name: service.Name}, target.Port.Name)
	backend.Protocol = proxy.ProtocolOf(target.Port)
	return backend, guard
}
