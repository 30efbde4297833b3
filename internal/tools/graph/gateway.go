package graph

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
)

// GatewayRoute is an HTTPRoute or a GRPCRoute, and the Gateways that it names.
type GatewayRoute struct {
	*Node
	Spec    *gatewayapi.Route
	Parents []Parent

	graph *Graph
}

// Parent is one of a route's parentRefs that names a Gateway.
type Parent struct {
	// Index is its place among the parentRefs.
	Index int
	Ref   gatewayv1.ParentReference
	// Gateway is nil if it is not among the objects. Attachments and Refusal are then unknown, and empty.
	Gateway     *gatewayv1.Gateway
	Attachments []gatewayapi.Attachment
	Refusal     *gatewayapi.Fault
}

// GatewayRule is a rule of a route that gives a Service's port some of its requests.
type GatewayRule struct {
	Route *GatewayRoute
	Index int
	Spec  gatewayv1.HTTPRouteRule
	Port  int32
	// Share is the part of the rule's requests that the port gets, above 0 and up to 1.
	Share float64
}

func (g *Graph) addGatewayRoute(n *Node) {
	spec := gatewayapi.RouteOf(n.Object)
	if spec == nil {
		return
	}
	route := &GatewayRoute{Node: n, Spec: spec, graph: g}
	g.GatewayRoutes = append(g.GatewayRoutes, route)
	for i, ref := range spec.Parents {
		if gatewayapi.IsGateway(ref) {
			route.Parents = append(route.Parents, g.parentOf(route, i))
		}
	}
	if len(route.Parents) == 0 { // it is a mesh's, and no way in
		return
	}
	for i, rule := range spec.Rules {
		var total float64
		for _, ref := range rule.BackendRefs {
			total += float64(*ref.Weight)
		}
		for _, ref := range rule.BackendRefs {
			if s := g.serviceOf(route, ref.BackendObjectReference); s != nil && ref.Port != nil && *ref.Weight > 0 {
				share := float64(*ref.Weight) / total
				s.GatewayRules = append(s.GatewayRules, GatewayRule{route, i, rule, *ref.Port, share})
			}
		}
	}
}

func (g *Graph) parentOf(route *GatewayRoute, index int) Parent {
	ref := route.Spec.Parents[index]
	parent := Parent{Index: index, Ref: ref}
	for _, n := range g.OfKind(GatewayGroup, "Gateway", route.Node) {
		gateway, typed := n.Object.(*gatewayv1.Gateway)
		if !typed || !route.refersTo(ref.Namespace, ref.Name, n) {
			continue
		}
		parent.Gateway = gateway
		placed := *gateway
		if route.mayShareNamespace(n) {
			placed.Namespace = route.Object.GetNamespace()
		}
		parent.Attachments, parent.Refusal = gatewayapi.Attach(route.Spec, ref, &placed, g.namespaceLabels(route.Node))
		break
	}
	return parent
}

func (r *GatewayRoute) refersTo(namespace *gatewayv1.Namespace, name gatewayv1.ObjectName, target *Node) bool {
	if namespace == nil {
		return r.Refers("", string(name), target)
	}
	return r.Refers(string(*namespace), string(name), target)
}

// mayShareNamespace gives the benefit of the doubt to files that leave a namespace open.
func (n *Node) mayShareNamespace(other *Node) bool {
	return n.MayBeIn(other.Object.GetNamespace()) || other.MayBeIn(n.Object.GetNamespace())
}

// namespaceLabels is nil if the object's Namespace is not among the objects.
func (g *Graph) namespaceLabels(of *Node) labels.Set {
	for _, n := range g.Nodes {
		if namespace, ok := n.Object.(*corev1.Namespace); ok && namespace.Name == of.Object.GetNamespace() {
			return labels.Merge(namespace.Labels, nil)
		}
	}
	return nil
}

func (g *Graph) serviceOf(route *GatewayRoute, ref gatewayv1.BackendObjectReference) *Service {
	for _, s := range g.Services {
		named := gatewayapi.IsService(ref) && route.refersTo(ref.Namespace, ref.Name, s.Node)
		if named && g.Belongs(s.Node, route.Node) {
			return s
		}
	}
	return nil
}

// GatewayRulesTo lists the rules that lead to one of the Service's ports, those that give it most first.
func (s *Service) GatewayRulesTo(port corev1.ServicePort) []GatewayRule {
	rules := slices.DeleteFunc(slices.Clone(s.GatewayRules),
		func(rule GatewayRule) bool { return rule.Port != port.Port })
	slices.SortStableFunc(rules, func(a, b GatewayRule) int { return cmp.Compare(b.Share, a.Share) })
	return rules
}
