// Package gatewayapi answers the questions about Gateway API objects that the server and the tools share:
// which listeners take a route, and where its backends lead. It expects objects that have their defaults.
package gatewayapi

import (
	"cmp"
	"regexp"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// The kinds of route.
const (
	HTTPRoute = "HTTPRoute"
	GRPCRoute = "GRPCRoute"
)

// Route is an HTTPRoute, or a GRPCRoute in the terms of one.
type Route struct {
	kube.Object
	Kind      gatewayv1.Kind
	Parents   []gatewayv1.ParentReference
	Hostnames []gatewayv1.Hostname
	Rules     []gatewayv1.HTTPRouteRule
	// Status points into the object.
	Status *gatewayv1.RouteStatus
}

// RouteOf returns nil for an object that is no route.
func RouteOf(object kube.Object) *Route {
	switch o := object.(type) {
	case *gatewayv1.HTTPRoute:
		return &Route{o, HTTPRoute, o.Spec.ParentRefs, o.Spec.Hostnames, o.Spec.Rules, &o.Status.RouteStatus}
	case *gatewayv1.GRPCRoute:
		route := &Route{o, GRPCRoute, o.Spec.ParentRefs, o.Spec.Hostnames, nil, &o.Status.RouteStatus}
		for _, rule := range o.Spec.Rules {
			route.Rules = append(route.Rules, httpRule(rule))
		}
		return route
	}
	return nil
}

func httpRule(rule gatewayv1.GRPCRouteRule) gatewayv1.HTTPRouteRule {
	converted := gatewayv1.HTTPRouteRule{Name: rule.Name, Filters: httpFilters(rule.Filters)}
	matches := rule.Matches
	if len(matches) == 0 {
		matches = []gatewayv1.GRPCRouteMatch{{}}
	}
	for _, match := range matches {
		kind, path := methodPath(match.Method)
		httpMatch := gatewayv1.HTTPRouteMatch{Path: &gatewayv1.HTTPPathMatch{Type: &kind, Value: &path}}
		for _, header := range match.Headers {
			httpMatch.Headers = append(httpMatch.Headers, gatewayv1.HTTPHeaderMatch{
				Type: (*gatewayv1.HeaderMatchType)(header.Type), Name: gatewayv1.HTTPHeaderName(header.Name),
				Value: header.Value,
			})
		}
		converted.Matches = append(converted.Matches, httpMatch)
	}
	for _, backend := range rule.BackendRefs {
		converted.BackendRefs = append(converted.BackendRefs,
			gatewayv1.HTTPBackendRef{BackendRef: backend.BackendRef, Filters: httpFilters(backend.Filters)})
	}
	return converted
}

// methodPath rests on gRPC's sending a call to the path /SERVICE/METHOD.
func methodPath(match *gatewayv1.GRPCMethodMatch) (gatewayv1.PathMatchType, string) {
	if match == nil {
		return gatewayv1.PathMatchPathPrefix, "/"
	}
	const anyName = "[^/]+"
	service, method := ptr.Deref(match.Service, ""), ptr.Deref(match.Method, "")
	switch {
	case ptr.Deref(match.Type, "") == gatewayv1.GRPCMethodMatchRegularExpression:
		return gatewayv1.PathMatchRegularExpression,
			"/(?:" + cmp.Or(service, anyName) + ")/(?:" + cmp.Or(method, anyName) + ")"
	case service == "":
		return gatewayv1.PathMatchRegularExpression, "/" + anyName + "/" + regexp.QuoteMeta(method)
	case method == "":
		return gatewayv1.PathMatchPathPrefix, "/" + service
	}
	return gatewayv1.PathMatchExact, "/" + service + "/" + method
}

func httpFilters(filters []gatewayv1.GRPCRouteFilter) (converted []gatewayv1.HTTPRouteFilter) {
	for _, filter := range filters {
		converted = append(converted, gatewayv1.HTTPRouteFilter{
			Type:                   gatewayv1.HTTPRouteFilterType(filter.Type),
			RequestHeaderModifier:  filter.RequestHeaderModifier,
			ResponseHeaderModifier: filter.ResponseHeaderModifier,
			RequestMirror:          filter.RequestMirror,
			ExtensionRef:           filter.ExtensionRef,
		})
	}
	return converted
}

// NameOf is empty for a rule that has no name.
func NameOf(rule gatewayv1.HTTPRouteRule) gatewayv1.SectionName { return ptr.Deref(rule.Name, "") }

// IsService reports whether a backend is a Service, and not some controller's own kind.
func IsService(backend gatewayv1.BackendObjectReference) bool {
	return ptr.Deref(backend.Group, "") == "" && ptr.Deref(backend.Kind, "Service") == "Service"
}

// IsGateway reports whether a parent is a Gateway, and not a mesh's Service or a ListenerSet.
func IsGateway(parent gatewayv1.ParentReference) bool {
	return ptr.Deref(parent.Group, gatewayv1.GroupName) == gatewayv1.GroupName &&
		ptr.Deref(parent.Kind, "Gateway") == "Gateway"
}

// NamespaceOf is the namespace that a reference in an object means.
func NamespaceOf(written *gatewayv1.Namespace, in kube.Object) string {
	return cmp.Or(string(ptr.Deref(written, "")), in.GetNamespace())
}
