package gatewayapi

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// Grants are the ReferenceGrants of a cluster.
type Grants []*gatewayv1.ReferenceGrant

// Permit reports whether a Gateway or a route in a namespace may refer to a Secret or a Service.
func (g Grants) Permit(
	fromKind gatewayv1.Kind, fromNamespace string, toKind gatewayv1.Kind, to types.NamespacedName,
) bool {
	if fromNamespace == to.Namespace {
		return true
	}
	from := gatewayv1.ReferenceGrantFrom{
		Group: gatewayv1.GroupName, Kind: fromKind, Namespace: gatewayv1.Namespace(fromNamespace),
	}
	name := gatewayv1.ObjectName(to.Name)
	isTarget := func(entry gatewayv1.ReferenceGrantTo) bool {
		return entry.Group == "" && entry.Kind == toKind && ptr.Deref(entry.Name, name) == name
	}
	return slices.ContainsFunc(g, func(grant *gatewayv1.ReferenceGrant) bool {
		return grant.Namespace == to.Namespace &&
			slices.Contains(grant.Spec.From, from) && slices.ContainsFunc(grant.Spec.To, isTarget)
	})
}

// Backend is the port of a Service that a route leads to.
type Backend struct {
	Service *corev1.Service
	Port    corev1.ServicePort
}

// FindService looks a Service up.
type FindService func(namespace, name string) (*corev1.Service, bool)

// Resolve follows one of a route's backendRefs.
func Resolve(route *Route, ref gatewayv1.BackendObjectReference, grants Grants, find FindService) (Backend, *Fault) {
	if !IsService(ref) {
		return Backend{}, faultf(gatewayv1.RouteReasonInvalidKind,
			"the backend %s is of the kind %s; name a Service", ref.Name, ptr.Deref(ref.Kind, ""))
	}
	name := types.NamespacedName{Namespace: NamespaceOf(ref.Namespace, route), Name: string(ref.Name)}
	if !grants.Permit(route.Kind, route.GetNamespace(), "Service", name) {
		return Backend{}, faultf(gatewayv1.RouteReasonRefNotPermitted,
			"no ReferenceGrant in the namespace %s lets %ss of %s use the Service %s",
			name.Namespace, route.Kind, route.GetNamespace(), name.Name)
	}
	service, found := find(name.Namespace, name.Name)
	if !found {
		return Backend{}, faultf(gatewayv1.RouteReasonBackendNotFound, "Service %s does not exist", name)
	}
	number := ptr.Deref(ref.Port, 0)
	for _, port := range service.Spec.Ports {
		if port.Port == number && port.Protocol == corev1.ProtocolTCP {
			return Backend{service, port}, nil
		}
	}
	return Backend{Service: service},
		faultf(gatewayv1.RouteReasonBackendNotFound, "Service %s has no TCP port %d", name, number)
}
