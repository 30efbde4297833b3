package defaults

import (
	"net/http"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

func defaultGateway(spec *gatewayv1.GatewaySpec) {
	for i := range spec.Addresses {
		orPointTo(&spec.Addresses[i].Type, gatewayv1.IPAddressType)
	}
	for i := range spec.Listeners {
		defaultListener(&spec.Listeners[i])
	}
	if allowed := spec.AllowedListeners; allowed != nil {
		orPointTo(&allowed.Namespaces, gatewayv1.ListenerNamespaces{})
		orPointTo(&allowed.Namespaces.From, gatewayv1.NamespacesFromNone)
	}
}

func defaultListener(listener *gatewayv1.Listener) {
	orPointTo(&listener.AllowedRoutes, gatewayv1.AllowedRoutes{})
	allowed := listener.AllowedRoutes
	orPointTo(&allowed.Namespaces, gatewayv1.RouteNamespaces{})
	orPointTo(&allowed.Namespaces.From, gatewayv1.NamespacesFromSame)
	for i := range allowed.Kinds {
		orPointTo(&allowed.Kinds[i].Group, gatewayv1.GroupName)
	}
	if tls := listener.TLS; tls != nil {
		orPointTo(&tls.Mode, gatewayv1.TLSModeTerminate)
		for i := range tls.CertificateRefs {
			orPointTo(&tls.CertificateRefs[i].Group, "")
			orPointTo(&tls.CertificateRefs[i].Kind, "Secret")
		}
	}
}

func defaultHTTPRoute(spec *gatewayv1.HTTPRouteSpec) {
	defaultParents(spec.ParentRefs)
	if len(spec.Rules) == 0 {
		spec.Rules = []gatewayv1.HTTPRouteRule{{}}
	}
	for i := range spec.Rules {
		rule := &spec.Rules[i]
		if len(rule.Matches) == 0 {
			rule.Matches = []gatewayv1.HTTPRouteMatch{{}}
		}
		for j := range rule.Matches {
			defaultHTTPMatch(&rule.Matches[j])
		}
		defaultHTTPFilters(rule.Filters)
		for j := range rule.BackendRefs {
			defaultBackend(&rule.BackendRefs[j].BackendRef)
			defaultHTTPFilters(rule.BackendRefs[j].Filters)
		}
	}
}

func defaultHTTPMatch(match *gatewayv1.HTTPRouteMatch) {
	orPointTo(&match.Path, gatewayv1.HTTPPathMatch{})
	orPointTo(&match.Path.Type, gatewayv1.PathMatchPathPrefix)
	orPointTo(&match.Path.Value, "/")
	for i := range match.Headers {
		orPointTo(&match.Headers[i].Type, gatewayv1.HeaderMatchExact)
	}
	for i := range match.QueryParams {
		orPointTo(&match.QueryParams[i].Type, gatewayv1.QueryParamMatchExact)
	}
}

func defaultHTTPFilters(filters []gatewayv1.HTTPRouteFilter) {
	for _, filter := range filters {
		if filter.RequestRedirect != nil {
			orPointTo(&filter.RequestRedirect.StatusCode, http.StatusFound)
		}
		if filter.RequestMirror != nil {
			defaultBackendKind(&filter.RequestMirror.BackendRef)
		}
	}
}

func defaultGRPCRoute(spec *gatewayv1.GRPCRouteSpec) {
	defaultParents(spec.ParentRefs)
	for _, rule := range spec.Rules {
		for _, match := range rule.Matches {
			if match.Method != nil {
				orPointTo(&match.Method.Type, gatewayv1.GRPCMethodMatchExact)
			}
			for i := range match.Headers {
				orPointTo(&match.Headers[i].Type, gatewayv1.GRPCHeaderMatchExact)
			}
		}
		for i := range rule.BackendRefs {
			defaultBackend(&rule.BackendRefs[i].BackendRef)
		}
	}
}

func defaultParents(parents []gatewayv1.ParentReference) {
	for i := range parents {
		orPointTo(&parents[i].Group, gatewayv1.GroupName)
		orPointTo(&parents[i].Kind, "Gateway")
	}
}

func defaultBackend(backend *gatewayv1.BackendRef) {
	defaultBackendKind(&backend.BackendObjectReference)
	orPointTo(&backend.Weight, 1)
}

func defaultBackendKind(backend *gatewayv1.BackendObjectReference) {
	orPointTo(&backend.Group, "")
	orPointTo(&backend.Kind, "Service")
}
