package gateway

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
	"github.com/evenkeel-project/evenkeel/internal/kube/support"
)

// The host's ports that Gateways share with the Ingress, each for its usual protocol alone.
const (
	HTTPPort  = 80
	HTTPSPort = 443
)

// addGateway returns nil for a Gateway of another controller.
func (c *compiler) addGateway(object *gatewayv1.Gateway) *Gateway {
	class, ours := c.plan.Classes[string(object.Spec.GatewayClassName)]
	if !ours && !c.ServeEverything {
		return nil
	}
	g := &Gateway{Object: object, Ports: Ports{}, listeners: make([][]*listener, len(object.Spec.Listeners))}
	c.plan.Gateways = append(c.plan.Gateways, g)
	reason, refusal := c.refusalOf(object, class)
	var unserved []gatewayv1.SectionName
	for i, spec := range object.Spec.Listeners {
		status := c.addListener(g, i, refusal)
		g.Listeners = append(g.Listeners, status)
		if meta.IsStatusConditionFalse(status.Conditions, string(gatewayv1.ListenerConditionAccepted)) {
			unserved = append(unserved, spec.Name)
		}
	}
	switch accepted := gatewayv1.GatewayConditionAccepted; {
	case refusal != "":
		g.Accepted = condition(object, accepted, false, reason, refusal)
	case len(unserved) > 0:
		g.Accepted = condition(object, accepted, len(unserved) < len(g.Listeners),
			gatewayv1.GatewayReasonListenersNotValid, fmt.Sprintf("the listeners %v are not served", unserved))
	default:
		g.Accepted = holds(object, accepted)
	}
	return g
}

// refusalOf says why none of a Gateway is served. Each of these settings may be what keeps it private.
func (c *compiler) refusalOf(
	object *gatewayv1.Gateway, class []metav1.Condition,
) (reason gatewayv1.GatewayConditionReason, message string) {
	infrastructure, rules := object.Spec.Infrastructure, support.GatewayAccessRules(object)
	switch {
	case c.opens(object):
		return "", ""
	case meta.IsStatusConditionFalse(class, string(gatewayv1.GatewayClassConditionStatusAccepted)):
		return gatewayv1.GatewayReasonInvalidParameters, "its GatewayClass has parameters, which evenkeel does not take"
	case infrastructure != nil && infrastructure.ParametersRef != nil:
		return gatewayv1.GatewayReasonInvalidParameters,
			"evenkeel takes no parameters; remove spec.infrastructure.parametersRef"
	case len(object.Spec.Addresses) > 0:
		return gatewayv1.GatewayReasonUnsupportedAddress, "evenkeel chooses the address; remove spec.addresses"
	case len(rules) > 0:
		return gatewayv1.GatewayReasonInvalid, unenforced(rules[0])
	}
	return "", ""
}

// opens reports whether an object is to be served in spite of its access rules.
func (c *compiler) opens(object metav1.Object) bool {
	return c.ServeEverything || support.IgnoresAccessRules(object)
}

func unenforced(rule support.AccessRule) string {
	return fmt.Sprintf("the annotation %s %s, which evenkeel does not enforce", rule.Annotation, rule.Purpose)
}

func (c *compiler) addListener(g *Gateway, index int, gatewayRefusal string) gatewayv1.ListenerStatus {
	object, spec := g.Object, g.Object.Spec.Listeners[index]
	status := gatewayv1.ListenerStatus{Name: spec.Name, SupportedKinds: []gatewayv1.RouteGroupKind{}}
	for _, kind := range gatewayapi.KindsOf(spec) {
		status.SupportedKinds = append(status.SupportedKinds,
			gatewayv1.RouteGroupKind{Group: new(gatewayv1.Group(gatewayv1.GroupName)), Kind: kind})
	}
	certificates, resolved := c.certificatesOf(object, spec)
	if len(status.SupportedKinds) < len(spec.AllowedRoutes.Kinds) {
		resolved = condition(object, gatewayv1.ListenerConditionResolvedRefs, false,
			gatewayv1.ListenerReasonInvalidRouteKinds, "only HTTPRoute and GRPCRoute are served")
	}
	accepted := holds(object, gatewayv1.ListenerConditionAccepted)
	conflicted := condition(object, gatewayv1.ListenerConditionConflicted, false,
		gatewayv1.ListenerReasonNoConflicts, "")
	reason, refusal := c.listenerRefusal(object, spec)
	if refusal != "" {
		accepted = condition(object, gatewayv1.ListenerConditionAccepted, false, reason, refusal)
	}
	conflicts := reason == gatewayv1.ListenerReasonProtocolConflict
	if conflicts {
		conflicted = condition(object, gatewayv1.ListenerConditionConflicted, true, reason, refusal)
	}

	if gatewayapi.SpeaksHTTP(spec) && !conflicts && gatewayRefusal == "" {
		// A listener that is refused still takes its host, so that no wider listener answers in its place.
		places := c.placesOf(g, spec)
		for _, place := range places {
			place.certificates = append(place.certificates, certificates...)
		}
		if refusal == "" {
			g.listeners[index] = places
		}
	}

	fault := cmp.Or(gatewayRefusal, refusal)
	lacksCertificate := spec.Protocol == gatewayv1.HTTPSProtocolType && len(certificates) == 0
	if fault == "" && lacksCertificate && !c.ServeEverything {
		fault = "it has no usable certificate, so clients get a self-signed one"
	}
	programmed := holds(object, gatewayv1.ListenerConditionProgrammed)
	if fault != "" {
		programmed = condition(object, programmed.Type, false, gatewayv1.ListenerReasonInvalid, fault)
	}
	status.Conditions = []metav1.Condition{accepted, resolved, conflicted, programmed}
	return status
}

func (c *compiler) listenerRefusal(
	object *gatewayv1.Gateway, spec gatewayv1.Listener,
) (reason gatewayv1.ListenerConditionReason, message string) {
	conflicts := slices.ContainsFunc(object.Spec.Listeners, func(other gatewayv1.Listener) bool {
		return other.Port == spec.Port && other.Protocol != spec.Protocol && gatewayapi.SpeaksHTTP(other)
	})
	policy, guarded := support.GuardOf(object, spec.Name)
	switch {
	case !gatewayapi.SpeaksHTTP(spec):
		return gatewayv1.ListenerReasonUnsupportedProtocol, "only HTTP and HTTPS are served"
	case conflicts:
		return gatewayv1.ListenerReasonProtocolConflict,
			fmt.Sprintf("port %d is asked for both HTTP and HTTPS", spec.Port)
	case guarded && !c.opens(object):
		return gatewayv1.ListenerReasonUnsupportedValue, policy.String()
	case spec.Protocol != gatewayv1.HTTPSProtocolType || c.opens(object):
		return "", ""
	case object.Spec.TLS != nil && object.Spec.TLS.Frontend != nil:
		return gatewayv1.ListenerReasonUnsupportedValue,
			"spec.tls.frontend asks for client certificates, which evenkeel does not check"
	case spec.TLS != nil && len(spec.TLS.Options) > 0:
		return gatewayv1.ListenerReasonUnsupportedValue,
			"tls.options can hold an access rule, which evenkeel does not enforce"
	}
	return "", ""
}

// placesOf gives a listener its place on the Gateway's own address and, if it may have one, on the host.
func (c *compiler) placesOf(g *Gateway, spec gatewayv1.Listener) []*listener {
	secure, host := spec.Protocol == gatewayv1.HTTPSProtocolType, gatewayapi.HostOf(spec)
	places := []*listener{g.Ports.open(spec.Port, secure).listenerNamed(host)}
	if obstacle := c.hostObstacle(g.Object, spec.Port, secure); obstacle != "" {
		g.KeptOffHost = obstacle
		return places
	}
	if !slices.Contains(g.OnHost, spec.Port) {
		g.OnHost = append(g.OnHost, spec.Port)
	}
	return append(places, c.plan.Host.open(spec.Port, secure).listenerNamed(host))
}

func (c *compiler) hostObstacle(object *gatewayv1.Gateway, port int32, secure bool) string {
	if rules := support.PrivateGatewayRules(object); len(rules) > 0 && !c.opens(object) {
		return fmt.Sprintf("the annotation %s %s", rules[0].Annotation, rules[0].Purpose)
	}
	hostIsSecure := secure
	if taken := c.plan.Host[port]; taken != nil {
		hostIsSecure = taken.Secure
	} else if port == HTTPPort || port == HTTPSPort {
		hostIsSecure = port == HTTPSPort
	}
	if hostIsSecure != secure {
		return fmt.Sprintf("the host's port %d serves another protocol", port)
	}
	return ""
}

// certificatesOf also gives the listener's ResolvedRefs condition.
func (c *compiler) certificatesOf(
	object *gatewayv1.Gateway, spec gatewayv1.Listener,
) (certificates []*tls.Certificate, resolved metav1.Condition) {
	resolved = holds(object, gatewayv1.ListenerConditionResolvedRefs)
	if spec.Protocol != gatewayv1.HTTPSProtocolType || spec.TLS == nil {
		return nil, resolved
	}
	fail := func(reason gatewayv1.ListenerConditionReason, format string, args ...any) {
		resolved = condition(object, resolved.Type, false, reason, fmt.Sprintf(format, args...))
	}
	for _, ref := range spec.TLS.CertificateRefs {
		name := types.NamespacedName{Namespace: gatewayapi.NamespaceOf(ref.Namespace, object), Name: string(ref.Name)}
		switch {
		case *ref.Group != "" || *ref.Kind != "Secret":
			fail(gatewayv1.ListenerReasonInvalidCertificateRef, "the certificate %s is not a Secret", ref.Name)
		case !c.Grants.Permit("Gateway", object.Namespace, "Secret", name):
			fail(gatewayv1.ListenerReasonRefNotPermitted,
				"no ReferenceGrant in the namespace %s lets Gateways of %s use the Secret %s",
				name.Namespace, object.Namespace, name.Name)
		default:
			certificate, err := c.Certificate(name)
			if err != nil {
				fail(gatewayv1.ListenerReasonInvalidCertificateRef, "Secret %s %v", name, err)
			}
			if certificate != nil {
				certificates = append(certificates, certificate)
			}
		}
	}
	return certificates, resolved
}
