// Package ingress is the built-in Ingress controller: it turns Ingress objects
// into rules and certificates, and hands each request to the proxy.
//
// It opens no listener and may not import the store.
package ingress

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/server/network/proxy"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

// ControllerName is the controller of an IngressClass that asks for the built-in Ingress.
const ControllerName = "evenkeel/ingress"

const (
	classAnnotation    = "kubernetes.io/ingress.class"
	redirectAnnotation = "nginx.ingress.kubernetes.io/ssl-redirect"
)

// Cluster finds the objects that an Ingress names.
type Cluster struct {
	Class   func(namespace, name string) (*networkingv1.IngressClass, bool)
	Service func(namespace, name string) (*corev1.Service, bool)
	Secret  func(namespace, name string) (*corev1.Secret, bool)
	Routes  *route.Table
}

// Serves reports that no other controller claims the Ingress's class.
func (c Cluster) Serves(ingress *networkingv1.Ingress) bool {
	class, defined := c.Class("", ptr.Deref(ingress.Spec.IngressClassName, ingress.Annotations[classAnnotation]))
	return !defined || class.Spec.Controller == ControllerName
}

// Problem is a part of an Ingress that cannot work as written.
type Problem struct {
	Ingress         *networkingv1.Ingress
	Reason, Message string
}

// rules is never changed once it is in use. Hosts are keyed as written: a name, a wildcard, or "" for any.
type rules struct {
	hosts        map[string]*host
	certificates map[string]*tls.Certificate
	parsed       map[*corev1.Secret]*tls.Certificate
	fallback     *rule
}

type host struct {
	paths    []*rule // the best match first
	fallback *rule
}

type rule struct {
	path     string
	kind     networkingv1.PathType
	target   proxy.Target // with no Port if the Service or its port is missing
	redirect bool
	owner    *networkingv1.Ingress
}

type compiler struct {
	*rules
	cluster  Cluster
	previous *rules
	problems []Problem
}

// compile lets the older Ingress win where two claim the same thing.
func compile(ingresses []*networkingv1.Ingress, cluster Cluster, previous *rules) (*rules, []Problem) {
	c := compiler{cluster: cluster, previous: previous, rules: &rules{
		hosts:        map[string]*host{},
		certificates: map[string]*tls.Certificate{},
		parsed:       map[*corev1.Secret]*tls.Certificate{},
	}}
	byAge := func(a, b *networkingv1.Ingress) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }
	for _, ingress := range slices.SortedStableFunc(slices.Values(ingresses), byAge) {
		c.addRules(ingress)
		c.addCertificates(ingress)
	}
	for _, h := range c.hosts {
		slices.SortStableFunc(h.paths, func(a, b *rule) int { return cmp.Compare(b.precedence(), a.precedence()) })
	}
	return c.rules, c.problems
}

func (c *compiler) addRules(ingress *networkingv1.Ingress) {
	var fallback *rule
	if backend := ingress.Spec.DefaultBackend; backend != nil {
		fallback = c.newRule(ingress, *backend)
		c.fallback = cmp.Or(c.fallback, fallback)
	}
	for _, spec := range ingress.Spec.Rules {
		h := c.hosts[spec.Host]
		if h == nil {
			h = &host{}
			c.hosts[spec.Host] = h
		}
		h.fallback = cmp.Or(h.fallback, fallback)
		if spec.HTTP == nil {
			continue
		}
		for _, path := range spec.HTTP.Paths {
			r := c.newRule(ingress, path.Backend)
			r.path, r.kind = path.Path, ptr.Deref(path.PathType, networkingv1.PathTypeImplementationSpecific)
			if r.kind == networkingv1.PathTypePrefix {
				r.path = strings.TrimRight(r.path, "/")
			}
			i := slices.IndexFunc(h.paths, func(other *rule) bool {
				return other.path == r.path && other.kind == r.kind
			})
			if i < 0 {
				h.paths = append(h.paths, r)
				continue
			}
			owner := h.paths[i].owner
			c.report(ingress, "PathTaken",
				"host %q and path %q are already served by Ingress %s/%s, so this rule is unused",
				spec.Host, path.Path, owner.Namespace, owner.Name)
		}
	}
}

func (c *compiler) newRule(ingress *networkingv1.Ingress, backend networkingv1.IngressBackend) *rule {
	r := &rule{
		owner:    ingress,
		redirect: ingress.Annotations[redirectAnnotation] != "false",
		target:   proxy.Target{Rewrite: setForwarded},
	}
	named := backend.Service
	if named == nil {
		c.report(ingress, "BackendUnusable", "a resource backend is not supported and answers 503; name a Service")
		return r
	}
	service, found := c.cluster.Service(ingress.Namespace, named.Name)
	if !found {
		c.report(ingress, "BackendUnusable", "Service %q does not exist, so its paths answer 503", named.Name)
		return r
	}
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		c.report(ingress, "BackendUnusable",
			"Service %q is of type ExternalName, so its paths answer 503; use a Service with an EndpointSlice",
			named.Name)
		return r
	}
	for _, port := range service.Spec.Ports {
		if port.Protocol == corev1.ProtocolTCP &&
			(port.Port == named.Port.Number || named.Port.Name != "" && port.Name == named.Port.Name) {
			r.target.Port = c.cluster.Routes.Port(
				types.NamespacedName{Namespace: service.Namespace, Name: service.Name}, port.Name)
			r.target.Protocol = proxy.ProtocolOf(port)
			return r
		}
	}
	c.report(ingress, "BackendUnusable", "Service %q has no TCP port %s, so its paths answer 503",
		named.Name, cmp.Or(named.Port.Name, fmt.Sprint(named.Port.Number)))
	return r
}

func (c *compiler) report(ingress *networkingv1.Ingress, reason, format string, args ...any) {
	c.problems = append(c.problems, Problem{Ingress: ingress, Reason: reason, Message: fmt.Sprintf(format, args...)})
}

// match finds the rule for a lower-case host name and a clean path, or nil.
func (r *rules) match(name, path string) *rule {
	h, found := byHost(r.hosts, name)
	if !found {
		return r.fallback
	}
	for _, candidate := range h.paths {
		if candidate.matches(path) {
			return candidate
		}
	}
	return cmp.Or(h.fallback, r.fallback)
}

// precedence puts the longest path first, and among equals an exact one.
func (r *rule) precedence() int {
	if r.kind == networkingv1.PathTypeExact {
		return 2*len(r.path) + 1
	}
	return 2 * len(r.path)
}

func (r *rule) matches(path string) bool {
	rest, ok := strings.CutPrefix(path, r.path)
	switch r.kind {
	case networkingv1.PathTypeExact:
		return ok && rest == ""
	case networkingv1.PathTypePrefix:
		return ok && (rest == "" || rest[0] == '/')
	}
	return ok
}

// byHost tries the name itself, a wildcard for its first label, and the entry for any host.
func byHost[T any](entries map[string]T, name string) (T, bool) {
	if entry, ok := entries[name]; ok {
		return entry, true
	}
	if dot := strings.IndexByte(name, '.'); dot > 0 {
		if entry, ok := entries["*"+name[dot:]]; ok {
			return entry, true
		}
	}
	entry, ok := entries[""]
	return entry, ok
}
