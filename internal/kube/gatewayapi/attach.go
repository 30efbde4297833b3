package gatewayapi

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// Fault is why a reference of a route does not work, with the reason that the route's status gives for it.
type Fault struct {
	Reason  gatewayv1.RouteConditionReason
	Message string
}

func faultf(reason gatewayv1.RouteConditionReason, format string, args ...any) *Fault {
	return &Fault{reason, fmt.Sprintf(format, args...)}
}

// Attachment is a listener that takes a route.
type Attachment struct {
	// Listener is an index into the Gateway's listeners.
	Listener int
	// Hosts are those that the listener and the route have in common: names, wildcards, or "" for any.
	Hosts []string
}

// Attach finds the listeners of gateway that take a route through one of its parentRefs, or says why none does.
// namespace holds the labels of the route's namespace. If they are not known it is nil, and every selector passes.
func Attach(
	route *Route, parent gatewayv1.ParentReference, gateway *gatewayv1.Gateway, namespace labels.Set,
) (attachments []Attachment, fault *Fault) {
	var named, allowed bool
	for i, listener := range gateway.Spec.Listeners {
		if ptr.Deref(parent.SectionName, listener.Name) != listener.Name {
			continue
		}
		if ptr.Deref(parent.Port, listener.Port) != listener.Port {
			continue
		}
		named = true
		if !slices.Contains(KindsOf(listener), route.Kind) || !admits(gateway, listener, route, namespace) {
			continue
		}
		allowed = true
		if hosts := CommonHosts(HostOf(listener), route.Hostnames); len(hosts) > 0 {
			attachments = append(attachments, Attachment{Listener: i, Hosts: hosts})
		}
	}
	name := "Gateway " + gateway.Namespace + "/" + gateway.Name
	switch {
	case !named:
		return nil, faultf(gatewayv1.RouteReasonNoMatchingParent, "%s has no listener%s", name, describeSection(parent))
	case !allowed:
		return nil, faultf(gatewayv1.RouteReasonNotAllowedByListeners,
			"no listener%s of %s allows %ss from the namespace %s; see its protocol and allowedRoutes",
			describeSection(parent), name, route.Kind, route.GetNamespace())
	case len(attachments) == 0:
		return nil, faultf(gatewayv1.RouteReasonNoMatchingListenerHostname,
			"no listener%s of %s has a hostname that matches %v", describeSection(parent), name, route.Hostnames)
	}
	return attachments, nil
}

func describeSection(parent gatewayv1.ParentReference) (text string) {
	if parent.SectionName != nil {
		text = fmt.Sprintf(" named %q", *parent.SectionName)
	}
	if parent.Port != nil {
		text += fmt.Sprintf(" on port %d", *parent.Port)
	}
	return text
}

// SpeaksHTTP reports whether a listener's protocol is HTTP or HTTPS.
func SpeaksHTTP(listener gatewayv1.Listener) bool {
	return listener.Protocol == gatewayv1.HTTPProtocolType || listener.Protocol == gatewayv1.HTTPSProtocolType
}

// KindsOf lists those of HTTPRoute and GRPCRoute that a listener takes.
func KindsOf(listener gatewayv1.Listener) []gatewayv1.Kind {
	if !SpeaksHTTP(listener) {
		return nil
	}
	kinds, listed := []gatewayv1.Kind{HTTPRoute, GRPCRoute}, listener.AllowedRoutes.Kinds
	if len(listed) == 0 {
		return kinds
	}
	return slices.DeleteFunc(kinds, func(kind gatewayv1.Kind) bool {
		return !slices.ContainsFunc(listed, func(entry gatewayv1.RouteGroupKind) bool {
			return entry.Kind == kind && *entry.Group == gatewayv1.GroupName
		})
	})
}

func admits(gateway *gatewayv1.Gateway, listener gatewayv1.Listener, route *Route, namespace labels.Set) bool {
	allowed := listener.AllowedRoutes.Namespaces
	switch *allowed.From {
	case gatewayv1.NamespacesFromAll:
		return true
	case gatewayv1.NamespacesFromSame:
		return gateway.Namespace == route.GetNamespace()
	case gatewayv1.NamespacesFromSelector:
		selector, err := metav1.LabelSelectorAsSelector(allowed.Selector)
		if err != nil {
			return false
		}
		return namespace == nil || selector.Matches(namespace)
	}
	return false
}

// HostOf is a listener's hostname, or "" if it takes any.
func HostOf(listener gatewayv1.Listener) string { return string(ptr.Deref(listener.Hostname, "")) }

// CommonHosts lists what a listener's hostname and a route's have in common.
func CommonHosts(ofListener string, ofRoute []gatewayv1.Hostname) (hosts []string) {
	if len(ofRoute) == 0 {
		return []string{ofListener}
	}
	for _, name := range ofRoute {
		if Covers(ofListener, string(name)) {
			hosts = append(hosts, string(name))
		} else if Covers(string(name), ofListener) {
			hosts = append(hosts, ofListener)
		}
	}
	return hosts
}

// Covers reports whether pattern matches all that host does. Unlike an Ingress's, a wildcard spans several labels.
func Covers(pattern, host string) bool {
	if suffix, isWildcard := strings.CutPrefix(pattern, "*"); isWildcard {
		return len(host) > len(suffix) && strings.HasSuffix(host, suffix)
	}
	return pattern == "" || pattern == host
}
