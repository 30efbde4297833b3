package graph

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
)

// RouteFault is a part of a route that does not work.
type RouteFault struct {
	Field   *field.Path
	Message string
	// Certain is false if something that is not among the objects could put it right.
	Certain bool
}

var specPath = field.NewPath("spec")

// ParentFaults says which Gateways do not take the route. In a cluster, the word of their controllers comes first.
func (r *GatewayRoute) ParentFaults() (faults []RouteFault) {
	for _, parent := range r.Parents {
		at := specPath.Child("parentRefs").Index(parent.Index)
		name := "Gateway " + gatewayapi.NamespaceOf(parent.Ref.Namespace, r.Object) + "/" + string(parent.Ref.Name)
		conditions, reported := r.statusFor(parent.Ref)
		accepted := r.current(conditions, gatewayv1.RouteConditionAccepted)
		if taken := r.current(conditions, gatewayapi.OnHostCondition); taken != nil {
			faults = append(faults, RouteFault{at, taken.Message, false})
		}
		switch {
		case accepted != nil && accepted.Status == metav1.ConditionFalse:
			faults = append(faults, RouteFault{at, name + " does not accept the route: " + explanation(accepted), true})
		case accepted != nil:
			if partly := r.current(conditions, gatewayv1.RouteConditionPartiallyInvalid); partly != nil {
				faults = append(faults,
					RouteFault{at, name + " serves only a part of the route: " + explanation(partly), true})
			}
		case parent.Refusal != nil:
			faults = append(faults, RouteFault{at, parent.Refusal.Message, true})
		case r.Doc != nil || reported:
		case parent.Gateway != nil:
			message := fmt.Sprintf("no controller has accepted the route for %s, whose class is %s",
				name, parent.Gateway.Spec.GatewayClassName)
			faults = append(faults, RouteFault{at, message, false})
		default:
			faults = append(faults,
				RouteFault{at, "no controller has accepted the route for " + name + ", which may not exist", false})
		}
	}
	return faults
}

func explanation(condition *metav1.Condition) string {
	if condition.Message == "" {
		return condition.Reason
	}
	return condition.Message
}

// statusFor ignores the status in a file, which is a stale copy.
func (r *GatewayRoute) statusFor(ref gatewayv1.ParentReference) (conditions []metav1.Condition, reported bool) {
	for _, entry := range r.Spec.Status.Parents {
		// Controllers differ on which defaults they fill in.
		other := entry.ParentRef
		sameGateway := other.Name == ref.Name &&
			gatewayapi.NamespaceOf(other.Namespace, r.Object) == gatewayapi.NamespaceOf(ref.Namespace, r.Object)
		sameSection := ptr.Deref(other.SectionName, "") == ptr.Deref(ref.SectionName, "")
		samePort := other.Port == nil || ptr.Equal(other.Port, ref.Port)
		if r.Doc == nil && sameGateway && sameSection && samePort {
			return entry.Conditions, true
		}
	}
	return nil, false
}

// current returns nil for a condition that is missing, or is about an earlier spec.
func (r *GatewayRoute) current(conditions []metav1.Condition, kind gatewayv1.RouteConditionType) *metav1.Condition {
	condition := meta.FindStatusCondition(conditions, string(kind))
	if condition == nil || condition.ObservedGeneration != r.Object.GetGeneration() {
		return nil
	}
	return condition
}

// BackendFaults says which of a route's backends lead nowhere. It expects the objects of a cluster to include the
// Services of the route's namespace. What lies in other namespaces it takes from the route's status.
func (g *Graph) BackendFaults(route *GatewayRoute) (faults []RouteFault) {
	for i, rule := range route.Spec.Rules {
		for j, ref := range rule.BackendRefs {
			fault := g.backendFault(route, ref.BackendRef)
			isNew := !slices.ContainsFunc(faults, func(known RouteFault) bool { return known.Message == fault.Message })
			if fault.Message != "" && isNew {
				fault.Field = specPath.Child("rules").Index(i).Child("backendRefs").Index(j)
				faults = append(faults, fault)
			}
		}
	}
	for _, parent := range route.Parents {
		conditions, _ := route.statusFor(parent.Ref)
		resolved := route.current(conditions, gatewayv1.RouteConditionResolvedRefs)
		if len(faults) == 0 && resolved != nil && resolved.Status == metav1.ConditionFalse {
			faults = append(faults, RouteFault{specPath.Child("rules"), explanation(resolved), true})
		}
	}
	return faults
}

// backendFault has no message if there is none.
func (g *Graph) backendFault(route *GatewayRoute, ref gatewayv1.BackendRef) RouteFault {
	target, inCluster := ref.BackendObjectReference, route.Doc == nil
	elsewhere := gatewayapi.NamespaceOf(target.Namespace, route.Object) != route.Object.GetNamespace()
	if !gatewayapi.IsService(target) || target.Port == nil || *ref.Weight == 0 {
		return RouteFault{}
	}
	service := g.serviceOf(route, target)
	if elsewhere && inCluster {
		return RouteFault{}
	}
	if elsewhere && service == nil {
		return RouteFault{} // another namespace's objects are seldom in the same files
	}
	if service != nil && route.mayShareNamespace(service.Node) {
		target.Namespace = nil
	}
	_, fault := gatewayapi.Resolve(route.Spec, target, g.grants(), func(_, _ string) (*corev1.Service, bool) {
		if service == nil {
			return nil, false
		}
		return service.Object.(*corev1.Service), true
	})
	switch {
	case fault == nil:
		return RouteFault{}
	case service == nil && !inCluster:
		return RouteFault{Message: fmt.Sprintf("Service %s is not in these files", target.Name)}
	}
	return RouteFault{Message: fault.Message, Certain: fault.Reason != gatewayv1.RouteReasonRefNotPermitted}
}

func (g *Graph) grants() (grants gatewayapi.Grants) {
	for _, n := range g.Nodes {
		if grant, ok := n.Object.(*gatewayv1.ReferenceGrant); ok {
			grants = append(grants, grant)
		}
	}
	return grants
}
