// Package ingress is the built-in Ingress controller: it turns Ingress objects
// into rules and certificates, and hands each request to the proxy.
//
// It opens no listener and may not import the store.
package ingress

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/server/network/proxy"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

const redirectAnnotation = "nginx.ingress.kubernetes.io/ssl-redirect"

// Cluster finds the objects that an Ingress names.
type Cluster struct {
	Class   func(namespace, name string) (*networkingv1.IngressClass, bool)
	Service func(namespace, name string) (*corev1.Service, bool)
	Secret  func(namespace, name string) (*corev1.Secret, bool)
	Routes  *route.Table
	// ServeEverything ignores classes and access rules, for a throwaway cluster that only its own load reaches.
	ServeEverything bool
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
	parsed       map[*corev1.Secret]*keyPair
	fallback     *rule
}

type host struct {
	paths    []*rule // the best match first
	fallback *rule
	closedBy *rule // set if an access rule guards the whole host
}

type rule struct {
	path     string
	kind     networkingv1.PathType
	target   proxy.Target // with no Port if the Service or its port is missing
	redirect bool
	owner    *networkingv1.Ingress
	// closed says that an access rule guards the path. pattern then decides what the rule matches.
	closed  bool
	pattern *regexp.Regexp
}

type compiler struct {
	*rules
	cluster  Cluster
	previous *rules
	lastGood *lastGood
	now      time.Time

	good     map[string]*keyPair // what lastGood is to keep
	problems []Problem
}

// compile lets the older Ingress win where two claim the same thing.
func compile(ingresses []*networkingv1.Ingress, cluster Cluster, previous *rules, kept *lastGood) *compiler {
	c := &compiler{cluster: cluster, previous: previous, lastGood: kept, now: time.Now(), good: map[string]*keyPair{}}
	c.rules = &rules{
		hosts:        map[string]*host{},
		certificates: map[string]*tls.Certificate{},
		parsed:       map[*corev1.Secret]*keyPair{},
	}
	byAge := func(a, b *networkingv1.Ingress) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }
	for _, ingress := range slices.SortedStableFunc(slices.Values(ingresses), byAge) {
		c.addRules(ingress)
		c.addCertificates(ingress)
	}
	for _, h := range c.hosts {
		slices.SortStableFunc(h.paths, compareRules)
	}
	return c
}

func (c *compiler) addRules(ingress *networkingv1.Ingress) {
	closed, wholeHost := c.checkIngressAccess(ingress)
	var fallback *rule
	if backend := ingress.Spec.DefaultBackend; backend != nil {
		fallback = c.newRule(ingress, *backend, closed)
		c.fallback = cmp.Or(c.fallback, fallback)
	}
	for _, spec := range ingress.Spec.Rules {
		h := c.hosts[spec.Host]
		if h == nil {
			h = &host{}
			c.hosts[spec.Host] = h
		}
		h.fallback = cmp.Or(h.fallback, fallback)
		// A host with no paths is how NGINX's controller sets rules for all Ingresses of that host.
		hostOnly := spec.HTTP == nil && fallback == nil
		guardsHost := wholeHost || hostOnly
		if closed && guardsHost {
			h.closedBy = &rule{owner: ingress, closed: true}
		}
		if spec.HTTP == nil {
			continue
		}
		for _, path := range spec.HTTP.Paths {
			c.addPath(h, spec.Host, path, c.newRule(ingress, path.Backend, closed))
		}
	}
}

// addPath lets a closed rule take a path from an older one, whose backend may be what the access rule guards.
func (c *compiler) addPath(h *host, hostName string, path networkingv1.HTTPIngressPath, r *rule) {
	r.path, r.kind = plainForm(path.Path), ptr.Deref(path.PathType, networkingv1.PathTypeImplementationSpecific)
	if r.kind == networkingv1.PathTypePrefix {
		r.path = strings.TrimRight(r.path, "/")
	}
	if r.closed {
		r.pattern = closedPattern(path.Path, r.kind)
	}
	i := slices.IndexFunc(h.paths, func(other *rule) bool { return other.path == r.path && other.kind == r.kind })
	if i < 0 {
		h.paths = append(h.paths, r)
		return
	}
	unused := r
	if r.closed && !h.paths[i].closed {
		h.paths[i], unused = r, h.paths[i]
	}
	owner := h.paths[i].owner
	c.report(unused.owner, "PathTaken",
		"host %q and path %q are already served by Ingress %s/%s, so this rule is unused",
		hostName, path.Path, owner.Namespace, owner.Name)
}

func (c *compiler) newRule(ingress *networkingv1.Ingress, backend networkingv1.IngressBackend, closed bool) *rule {
	r := &rule{
		owner:    ingress,
		closed:   closed,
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
	r.closed = c.checkServiceAccess(ingress, service) || closed
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		c.report(ingress, "BackendUnusable",
			"Service %q is of type ExternalName, so its paths answer 503; use a Service with an EndpointSlice",
			named.Name)
		return r
	}
	for _, port := range service.Spec.Ports {
		byName := named.Port.Name != "" && port.Name == named.Port.Name
		isNamed := byName || port.Port == named.Port.Number
		if isNamed && port.Protocol == corev1.ProtocolTCP {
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
	problem := Problem{Ingress: ingress, Reason: reason, Message: fmt.Sprintf(format, args...)}
	if !slices.Contains(c.problems, problem) {
		c.problems = append(c.problems, problem)
	}
}
