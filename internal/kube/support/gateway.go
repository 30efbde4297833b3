package support

import (
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
)

// StoredSpecAnnotation holds, as JSON, the spec of an object that was stored as a custom resource and has parts that
// the built-in kind cannot hold. They may be access rules, so the object is closed while it has the annotation.
const StoredSpecAnnotation = "evenkeel/stored-spec"

const (
	closesRule     = "is not applied, so the rule answers 503"
	closesListener = "is not enforced, so the listener is not served"
	closesHTTPS    = "is not enforced, so the HTTPS listeners are not served"
	closesGateway  = "is not honoured, so the Gateway is not served"
	noDefaults     = "has no effect: a route attaches only to the Gateways in its parentRefs"
	noStickiness   = "has no effect: each request is balanced anew"
)

var gatewayGaps = slices.Concat(
	always[gatewayv1.GatewayClassSpec]("is not read, so the class is not accepted", "parametersRef"),
	always[gatewayv1.GatewaySpec](closesGateway, "addresses"),
	always[gatewayv1.GatewaySpec]("has no effect: ListenerSets are not served", "allowedListeners"),
	always[gatewayv1.GatewaySpec](noDefaults, "defaultScope"),
	always[gatewayv1.GatewayInfrastructure](closesGateway, "parametersRef"),
	always[gatewayv1.GatewayInfrastructure]("are put on nothing: a Gateway has no pods or Service",
		"labels", "annotations"),
	always[gatewayv1.GatewayTLSConfig](closesHTTPS, "frontend"),
	always[gatewayv1.GatewayTLSConfig]("has no effect: pods are shown no client certificate", "backend"),
	when("protocol", "other than HTTP or HTTPS", "is not served",
		func(l *gatewayv1.Listener) bool { return !gatewayapi.SpeaksHTTP(*l) }),
	always[gatewayv1.ListenerTLSConfig](closesListener, "options"),
	always[gatewayv1.CommonRouteSpec](noDefaults, "useDefaultGateways"),
	always[gatewayv1.HTTPRouteRule]("has no effect: requests are retried as through any Service", "retry"),
	always[gatewayv1.HTTPRouteRule](noStickiness, "sessionPersistence"),
	always[gatewayv1.GRPCRouteRule](noStickiness, "sessionPersistence"),
	always[gatewayv1.HTTPRouteFilter](closesRule, "requestMirror", "cors", "externalAuth", "extensionRef"),
	when("filters", "that redirect or rewrite", "are not applied, so the rule answers 503",
		func(backend *gatewayv1.HTTPBackendRef) bool {
			return slices.ContainsFunc(backend.Filters, func(filter gatewayv1.HTTPRouteFilter) bool {
				return filter.RequestRedirect != nil || filter.URLRewrite != nil
			})
		}),
	always[gatewayv1.GRPCRouteFilter](closesRule, "requestMirror", "extensionRef"),
)

// GatewayAccessRules lists the annotations of a Gateway or a route that restrict access for another controller.
func GatewayAccessRules(object metav1.Object) []AccessRule {
	rules := findAccessRules(object, isForIngressController, ingressPatterns)
	if _, unread := object.GetAnnotations()[StoredSpecAnnotation]; unread {
		rules = append(rules, AccessRule{Annotation: StoredSpecAnnotation, Purpose: mayHoldRule})
	}
	return rules
}

// privateGatewayPatterns add what other controllers pass on to the Service that they make for a Gateway.
var privateGatewayPatterns = append(slices.Clone(loadBalancerPatterns),
	pattern(keepsPrivate, `^service-type$`).unless(`loadbalancer|nodeport`))

// PrivateGatewayRules lists the annotations with which a Gateway asks a cloud's load balancer to restrict access.
func PrivateGatewayRules(gateway *gatewayv1.Gateway) []AccessRule {
	annotations := map[string]string{}
	maps.Copy(annotations, gateway.Annotations)
	if infrastructure := gateway.Spec.Infrastructure; infrastructure != nil {
		for key, value := range infrastructure.Annotations {
			annotations[string(key)] = string(value)
		}
	}
	all := &metav1.ObjectMeta{Annotations: annotations}
	return findAccessRules(all, loadBalancerPrefix.MatchString, privateGatewayPatterns)
}

func gatewayWarnings(object kube.Object) (warnings []string) {
	closed := "`evenkeel up` answers 503 on this route"
	if gateway, ok := object.(*gatewayv1.Gateway); ok {
		closed = "`evenkeel up` does not serve this Gateway"
		for _, rule := range PrivateGatewayRules(gateway) {
			if !IgnoresAccessRules(gateway) {
				warnings = append(warnings, fmt.Sprintf("the annotation %s %s, so this Gateway gets no port on the "+
					`host; to let everyone in, add the annotation %s: "true"`,
					rule.Annotation, rule.Purpose, IgnoreAccessRules))
			}
		}
	}
	for _, rule := range GatewayAccessRules(object) {
		warnings = append(warnings, rule.warning(object, closed))
	}
	return warnings
}
