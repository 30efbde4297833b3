package openapi

import (
	"reflect"
	"strings"
)

// gatewayDescriptions are what `kubectl explain` says of the Gateway API's types, which carry no text of their own.
// The empty key describes the type itself.
var gatewayDescriptions = map[string]map[string]string{
	"GatewayClass": {"": "A GatewayClass says which controller serves the Gateways that name it."},
	"GatewayClassSpec": {
		"controllerName": "The controller of this class. evenkeel's is evenkeel/gateway. It cannot be changed.",
		"description":    "A few words for people who choose a class.",
		"parametersRef":  "Settings for the controller. evenkeel accepts no class that has them.",
	},
	"Gateway": {"": "A Gateway opens ports for HTTP and HTTPS. Routes attach to it and say where requests go."},
	"GatewaySpec": {
		"gatewayClassName": "The GatewayClass. The built-in one is evenkeel.",
		"listeners":        "The ports and host names on which requests are taken.",
		"addresses":        "Addresses to ask for. evenkeel serves no Gateway that has them.",
	},
	"Listener": {
		"name":          "The name by which a route's sectionName picks this listener.",
		"hostname":      "A host name, or a wildcard such as *.example.com. Without it, any host is taken.",
		"port":          "The port. Listeners with one protocol and different host names can share it.",
		"protocol":      "evenkeel serves HTTP and HTTPS.",
		"tls":           "The certificate of an HTTPS listener.",
		"allowedRoutes": "Which routes may attach. By default, those in the Gateway's namespace.",
	},
	"ListenerTLSConfig": {
		"certificateRefs": "Secrets with tls.crt and tls.key. One in another namespace needs a ReferenceGrant there.",
	},
	"HTTPRoute": {"": "An HTTPRoute sends the HTTP requests that reach a Gateway to Services."},
	"GRPCRoute": {"": "A GRPCRoute sends the gRPC calls that reach a Gateway to Services."},
	"CommonRouteSpec": {
		"parentRefs": "The Gateways to attach to. sectionName or port picks some of a Gateway's listeners.",
	},
	"HTTPRouteSpec": {
		"hostnames": "The host names to serve. Without them, all of the listener's.",
		"rules":     "Which requests go where. The most specific match wins.",
	},
	"HTTPRouteRule": {
		"matches":     "The rule takes a request that meets any one of these. By default it takes all.",
		"filters":     "Changes to the request or its answer, or a redirect.",
		"backendRefs": "The Services that share the requests, by weight.",
		"timeouts":    "How long a request may take before it is answered with 504.",
	},
	"GRPCRouteSpec": {
		"hostnames": "The host names to serve. Without them, all of the listener's.",
		"rules":     "Which calls go where, by service, method and headers.",
	},
	"BackendRef": {"weight": "This backend's share of the requests, against the sum of the rule's weights."},
	"BackendObjectReference": {
		"name":      "The name of the Service.",
		"namespace": "The Service's namespace. Another than the route's needs a ReferenceGrant there.",
		"port":      "The number of the Service's port.",
	},
	"ReferenceGrant": {
		"": "A ReferenceGrant lets Gateways or routes of other namespaces use Secrets or Services of its own.",
	},
	"ReferenceGrantSpec": {
		"from": "The kinds and namespaces that may refer.",
		"to":   "The kinds, and perhaps the names, that they may refer to.",
	},
}

func isGatewayAPI(t reflect.Type) bool {
	return strings.HasPrefix(t.PkgPath(), "sigs.k8s.io/gateway-api/")
}
