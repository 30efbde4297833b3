// Package ingress is the built-in Ingress controller: it turns Ingress objects
// into rules and certificates, and hands each request to the router.
//
// It opens no listener and may not import the store.
package ingress

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/server/network/proxy"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
	"github.com/evenkeel-project/evenkeel/internal/server/network/router"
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
	table        router.Table
	certificates map[string]*tls.Certificate
	parsed       map[*corev1.Secret]*keyPair
}

// pathRule is a rule with what was written for it.
type pathRule struct {
	*router.Rule
	owner *networkingv1.Ingress
	path  string // in plain form
	kind  networkingv1.PathType
}

type compiler struct {
	*rules
	cluster  Cluster
	previous *rules
	lastGood *lastGood
	now      time.Time

	paths    map[string][]*pathRule // by host
	good     map[string]*keyPair    // what lastGood is to keep
	problems []Problem
}

// compile lets the older Ingress win where two claim the same thing.
func compile(ingresses []*networkingv1.Ingress, cluster Cluster, previous *rules, kept *lastGood) *compiler {
	c := &compiler{cluster: cluster, previous: previous, lastGood: kept, now: time.Now(), good: map[string]*keyPair{}}
	c.rules = &rules{
		table:        router.Table{Hosts: map[string]*router.Host{}},
		certificates: map[string]*tls.Certificate{},
		parsed:       map[*corev1.Secret]*keyPair{},
	}
	c.paths = map[string][]*pathRule{}
	certificates := c.certificates
	c.table.Certified = func(name string) bool {
		_, listed := byHost(certificates, name)
		return listed
	}
	byAge := func(a, b *networkingv1.Ingress) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }
	for _, ingress := range slices.SortedStableFunc(slices.Values(ingresses), byAge) {
		c.addRules(ingress)
		c.addCertificates(ingress)
	}
	for name, paths := range c.paths {
		slices.SortStableFunc(paths, compareRules)
		host := c.table.Hosts[name]
		for _, path := range paths {
			host.Rules = append(host.Rules, path.Rule)
		}
	}
	return c
}

func (c *compiler) addRules(ingress *networkingv1.Ingress) {
	closed, wholeHost := c.checkIngressAccess(ingress)
	var fallback *router.Rule
	if backend := ingress.Spec.DefaultBackend; backend != nil {
		fallback = c.newRule(ingress, *backend, closed)
		c.table.Fallback = cmp.Or(c.table.Fallback, fallback)
	}
	for _, spec := range ingress.Spec.Rules {
		h := c.table.Hosts[spec.Host]
		if h == nil {
			h = &router.Host{}
			c.table.Hosts[spec.Host] = h
		}
		h.Fallback = cmp.Or(h.Fallback, fallback)
		// A host with no paths is how NGINX's controller sets rules for all Ingresses of that host.
		hostOnly := spec.HTTP == nil && fallback == nil
		guardsHost := wholeHost || hostOnly
		if closed && guardsHost {
			h.ClosedBy = &router.Rule{Route: routeOf(ingress), Closed: true}
		}
		if spec.HTTP == nil {
			continue
		}
		for _, path := range spec.HTTP.Paths {
			c.addPath(spec.Host, path, &pathRule{Rule: c.newRule(ingress, path.Backend, closed), owner: ingress})
		}
	}
}

// addPath lets a closed rule take a path from an older one, whose backend may be what the access rule guards.
func (c *compiler) addPath(hostName string, path networkingv1.HTTPIngressPath, r *pathRule) {
	r.path = router.PlainForm(path.Path)
	r.kind = ptr.Deref(path.PathType, networkingv1.PathTypeImplementationSpecific)
	if r.kind == networkingv1.PathTypePrefix {
		r.path = strings.TrimRight(r.path, "/")
	}
	r.Match.Path = router.PathMatch{Kind: pathKinds[r.kind], Value: r.path}
	if r.Closed {
		r.Match.Path.Kind, r.Match.Path.Regexp = router.PathRegexp, closedPattern(path.Path, r.kind)
	}
	paths := c.paths[hostName]
	i := slices.IndexFunc(paths, func(other *pathRule) bool { return other.path == r.path && other.kind == r.kind })
	if i < 0 {
		c.paths[hostName] = append(paths, r)
		return
	}
	unused := r
	if r.Closed && !paths[i].Closed {
		paths[i], unused = r, paths[i]
	}
	owner := paths[i].owner
	c.report(unused.owner, "PathTaken",
		"host %q and path %q are already served by Ingress %s/%s, so this rule is unused",
		hostName, path.Path, owner.Namespace, owner.Name)
}

func (c *compiler) newRule(ingress *networkingv1.Ingress, backend networkingv1.IngressBackend, closed bool) *router.Rule {
	r := &router.Rule{Route: routeOf(ingress), Closed: closed, Backends: []router.Backend{{Weight: 1}}}
	if ingress.Annotations[redirectAnnotation] != "false" {
		r.HTTPS = router.HTTPSIfCertified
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
	r.Closed = c.checkServiceAccess(ingress, service) || closed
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
			r.Backends[0].Port = c.cluster.Routes.Port(
				types.NamespacedName{Namespace: service.Namespace, Name: service.Name}, port.Name)
			r.Backends[0].Protocol = proxy.ProtocolOf(port)
			return r
		}
	}
	c.report(ingress, "BackendUnusable", "Service %q has no TCP port %s, so its paths answer 503",
		named.Name, cmp.Or(named.Port.Name, fmt.Sprint(named.Port.Number)))
	return r
}

func routeOf(ingress *networkingv1.Ingress) router.Route {
	return router.Route{Kind: "Ingress", Namespace: ingress.Namespace, Name: ingress.Name}
}

var pathKinds = map[networkingv1.PathType]router.PathKind{
	networkingv1.PathTypeExact:                  router.PathExact,
	networkingv1.PathTypePrefix:                 router.PathPrefix,
	networkingv1.PathTypeImplementationSpecific: router.PathStringPrefix,
}

// compareRules puts the longest path first. Among equals, an exact one goes first, and then a closed one.
func compareRules(a, b *pathRule) int {
	return cmp.Or(cmp.Compare(b.rank(), a.rank()), cmp.Compare(len(b.path), len(a.path)))
}

func (r *pathRule) rank() int {
	rank := 4 * r.Match.Path.Length()
	if r.kind == networkingv1.PathTypeExact {
		rank += 2
	}
	if r.Closed {
		rank++
	}
	return rank
}

func (c *compiler) report(ingress *networkingv1.Ingress, reason, format string, args ...any) {
	problem := Problem{Ingress: ingress, Reason: reason, Message: fmt.Sprintf(format, args...)}
	if !slices.Contains(c.problems, problem) {
		c.problems = append(c.problems, problem)
	}
}
