// Package gateway compiles the Gateway API's objects into the router's rules, and into the statuses to report.
//
// Compiling is a pure function of its input. The package opens no listener, writes no object and may not import
// the store.
package gateway

import (
	"cmp"
	"crypto/tls"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

// Input is the objects to compile, with their defaults, and the means to find those that they name.
type Input struct {
	Classes  []*gatewayv1.GatewayClass
	Gateways []*gatewayv1.Gateway
	Routes   []*gatewayapi.Route
	Grants   gatewayapi.Grants

	Service         gatewayapi.FindService
	NamespaceLabels func(name string) labels.Set
	// Certificate gives what to serve from a Secret, and what is wrong with the Secret. It may give both.
	Certificate func(secret types.NamespacedName) (*tls.Certificate, error)
	// Port finds where a Service port's requests go.
	Port func(service types.NamespacedName, name string) *route.Port

	// ServeEverything is for a throwaway cluster, which only its own load reaches. It ignores classes and access
	// rules, and serves the routes of missing Gateways on Plan.StandIn.
	ServeEverything bool
}

// Plan is what to serve and to report. It is never changed once it is in use.
type Plan struct {
	// Gateways are those of evenkeel's classes, the oldest first.
	Gateways []*Gateway
	// Host merges the Gateways' ports, since the machine has one address for all of them.
	Host Ports
	// StandIn is nil unless a route needs it.
	StandIn *Port

	// Classes gives the conditions of evenkeel's classes, by name. No condition in a Plan has a time.
	Classes map[string][]metav1.Condition
	// Routes has an entry for each route of the input.
	Routes []RouteStatus

	// byName has a nil entry for a Gateway of another controller.
	byName map[types.NamespacedName]*Gateway
}

// Gateway returns nil for one that evenkeel is not responsible for.
func (p *Plan) Gateway(name types.NamespacedName) *Gateway { return p.byName[name] }

// Gateway is one that evenkeel is responsible for.
type Gateway struct {
	Object *gatewayv1.Gateway
	// Ports are served on its own address.
	Ports Ports
	// OnHost lists those that are part of Plan.Host, and KeptOffHost says why any other is not.
	OnHost      []int32
	KeptOffHost string

	Accepted  metav1.Condition
	Listeners []gatewayv1.ListenerStatus

	// listeners holds, for each listener of the spec, the places that serve its routes.
	listeners [][]*listener
}

// RouteStatus is what a route's parents, among evenkeel's Gateways, make of it.
type RouteStatus struct {
	Route   *gatewayapi.Route
	Parents []gatewayv1.RouteParentStatus
}

type compiler struct {
	Input
	plan *Plan
}

// Compile lets the older object win where two claim the same thing.
func Compile(input Input) *Plan {
	c := compiler{Input: input, plan: &Plan{
		Host: Ports{}, Classes: map[string][]metav1.Condition{}, byName: map[types.NamespacedName]*Gateway{},
	}}
	for _, class := range input.Classes {
		if class.Spec.ControllerName == kube.GatewayController {
			c.plan.Classes[class.Name] = []metav1.Condition{classAccepted(class)}
		}
	}
	for _, object := range oldestFirst(input.Gateways) {
		c.plan.byName[types.NamespacedName{Namespace: object.Namespace, Name: object.Name}] = c.addGateway(object)
	}
	for _, r := range oldestFirst(input.Routes) {
		c.plan.Routes = append(c.plan.Routes, RouteStatus{Route: r, Parents: c.addRoute(r)})
	}
	c.plan.Host.finish()
	for _, g := range c.plan.Gateways {
		g.Ports.finish()
	}
	if c.plan.StandIn != nil {
		c.plan.StandIn.finish()
	}
	return c.plan
}

func classAccepted(class *gatewayv1.GatewayClass) metav1.Condition {
	if class.Spec.ParametersRef != nil {
		return condition(class, gatewayv1.GatewayClassConditionStatusAccepted, false,
			gatewayv1.GatewayClassReasonInvalidParameters, "evenkeel takes no parameters; remove spec.parametersRef")
	}
	return holds(class, gatewayv1.GatewayClassConditionStatusAccepted)
}

// oldestFirst compares whole seconds, which is all that a restart keeps.
func oldestFirst[T metav1.Object](objects []T) []T {
	return slices.SortedFunc(slices.Values(objects), func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetCreationTimestamp().Unix(), b.GetCreationTimestamp().Unix()),
			cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
}
