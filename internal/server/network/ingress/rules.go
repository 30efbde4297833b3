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
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/nginx"
	"github.com/evenkeel-project/evenkeel/internal/kube/support"
	"github.com/evenkeel-project/evenkeel/internal/server/network/access"
	"github.com/evenkeel-project/evenkeel/internal/server/network/proxy"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
	"github.com/evenkeel-project/evenkeel/internal/server/network/router"
)

// Cluster finds the objects that an Ingress names.
type Cluster struct {
	Class     func(namespace, name string) (*networkingv1.IngressClass, bool)
	Service   func(namespace, name string) (*corev1.Service, bool)
	Secret    func(namespace, name string) (*corev1.Secret, bool)
	ConfigMap func(namespace, name string) (*corev1.ConfigMap, bool)
	Routes    *route.Table
	// AuthTransports reach the services that auth-url names.
	AuthTransports *access.Transports
	// ServeEverything ignores classes, access rules and redirects,
	// for a throwaway cluster that only its own load reaches.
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
	users        map[usersKey]*access.Users
}

type usersKey struct {
	secret *corev1.Secret
	isMap  bool
}

// source is an Ingress with what its annotations come to.
type source struct {
	*networkingv1.Ingress
	settings *nginx.Settings
	policy   *access.Policy // nil if everyone may pass
	// closed says that an access rule cannot be enforced, and closesHosts that it guards all paths of the hosts.
	closed, closesHosts bool
}

type compiler struct {
	*rules
	cluster  Cluster
	previous *rules
	lastGood *lastGood
	now      time.Time

	hostNames   map[string]bool
	regexpHosts map[string]bool
	paths       map[string][]*pathRule // by host
	good        map[string]*keyPair    // what lastGood is to keep
	problems    []Problem
}

func newCompiler(cluster Cluster, previous *rules, kept *lastGood) *compiler {
	compiled := &rules{
		table:        router.Table{Hosts: map[string]*router.Host{}},
		certificates: map[string]*tls.Certificate{},
		parsed:       map[*corev1.Secret]*keyPair{},
		users:        map[usersKey]*access.Users{},
	}
	compiled.table.Certified = func(name string) bool {
		_, listed := byHost(compiled.certificates, name)
		return listed
	}
	return &compiler{
		rules: compiled, cluster: cluster, previous: previous, lastGood: kept, now: time.Now(),
		hostNames: map[string]bool{}, regexpHosts: map[string]bool{},
		paths: map[string][]*pathRule{}, good: map[string]*keyPair{},
	}
}

// compile lets the older Ingress win where two claim the same thing.
func compile(ingresses []*networkingv1.Ingress, cluster Cluster, previous *rules, kept *lastGood) *compiler {
	c := newCompiler(cluster, previous, kept)
	byAge := func(a, b *networkingv1.Ingress) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }
	var sources, canaries []*source
	for _, ingress := range slices.SortedStableFunc(slices.Values(ingresses), byAge) {
		if from := c.read(ingress); from.settings.Canary != nil {
			canaries = append(canaries, from)
		} else {
			sources = append(sources, from)
		}
	}
	for _, from := range sources {
		c.checkAccess(from)
		c.addRules(from)
		c.addCertificates(from.Ingress)
	}
	for _, from := range canaries {
		c.checkAccess(from)
		c.addCanary(from)
		c.addCertificates(from.Ingress)
	}
	for name, paths := range c.paths {
		order := orderLiterals
		if c.regexpHosts[name] {
			order = orderRegexps
		}
		c.table.Hosts[name].Rules = order(paths)
	}
	for _, from := range slices.Backward(sources) { // the last redirect to be added goes first
		c.addHostRedirects(from)
	}
	return c
}

// read also notes what the Ingress means for the others of its hosts.
func (c *compiler) read(ingress *networkingv1.Ingress) *source {
	settings := nginx.Read(ingress.Annotations)
	for _, spec := range ingress.Spec.Rules {
		c.hostNames[spec.Host] = true
		c.regexpHosts[spec.Host] = c.regexpHosts[spec.Host] || settings.HasRegexps()
	}
	if len(support.HTTPSOnlyAnnotations(ingress)) > 0 {
		settings.ForceSSLRedirect = true
	}
	if c.cluster.ServeEverything {
		// A drill would count a redirect as an answer, though no pod gave it.
		settings.Redirect, settings.AppRoot, settings.ForceSSLRedirect = nil, "", false
		// Nor may a part of a drill's load go to another workload.
		settings.Canary = nil
	}
	return &source{Ingress: ingress, settings: settings}
}

func (c *compiler) addRules(from *source) {
	var fallback *router.Rule
	if backend := from.Spec.DefaultBackend; backend != nil {
		fallback = c.newRule(from, *backend)
		c.table.Fallback = cmp.Or(c.table.Fallback, fallback)
	}
	for _, spec := range from.Spec.Rules {
		h := c.table.Hosts[spec.Host]
		if h == nil {
			h = &router.Host{}
			c.table.Hosts[spec.Host] = h
		}
		h.Fallback = cmp.Or(h.Fallback, fallback)
		// A host with no paths is how NGINX's controller sets rules for all Ingresses of that host.
		hostOnly := spec.HTTP == nil && fallback == nil
		if hostOnly && from.policy != nil {
			c.report(from.Ingress, support.AccessRuleNotEnforced, "every path of host %q answers 503, because "+
				"its access rules have no path to guard; put them on the Ingresses that have the paths", spec.Host)
		}
		guarded := from.closed || from.policy != nil
		guardsHost := from.closesHosts || hostOnly
		if guarded && guardsHost {
			h.ClosedBy = &router.Rule{Route: routeOf(from.Ingress), Closed: true}
		}
		if spec.HTTP == nil {
			continue
		}
		for _, path := range spec.HTTP.Paths {
			c.addPath(from, spec.Host, path)
		}
	}
}

var backendProtocols = map[string]proxy.Protocol{"HTTPS": proxy.HTTPS, "GRPC": proxy.H2C, "GRPCS": proxy.HTTPS}

func (c *compiler) newRule(from *source, backend networkingv1.IngressBackend) *router.Rule {
	settings := from.settings
	r := &router.Rule{
		Route: routeOf(from.Ingress), Closed: from.closed, MaxBodyBytes: settings.MaxBodyBytes,
		Timeouts: router.Timeouts{
			Connect: settings.ConnectTimeout, Send: settings.SendTimeout, Read: settings.ReadTimeout,
		},
	}
	switch {
	case settings.ForceSSLRedirect:
		r.HTTPS = router.HTTPSAlways
	case settings.SSLRedirect:
		r.HTTPS = router.HTTPSIfCertified
	}
	if from.policy != nil {
		r.Access = from.policy
		if hidesPassword(from.policy) {
			r.RequestHeaders.Remove = []string{"Authorization"}
		}
	}
	r.HostRewrite = settings.UpstreamHost
	if settings.ForwardedPrefix != "" {
		r.RequestHeaders.Set = []router.Header{{Name: "X-Forwarded-Prefix", Value: settings.ForwardedPrefix}}
	}
	if settings.Redirect != nil {
		r.Redirect = redirectTo(settings.Redirect, nil)
	} else {
		c.setBackend(r, from.Ingress, backend)
		if protocol, given := backendProtocols[settings.BackendProtocol]; given {
			r.Backends[0].Protocol = protocol
		}
	}
	return r
}

func (c *compiler) setBackend(r *router.Rule, ingress *networkingv1.Ingress, backend networkingv1.IngressBackend) {
	r.Backends = []router.Backend{{Weight: 1}}
	named := backend.Service
	if named == nil {
		c.report(ingress, "BackendUnusable", "a resource backend is not supported and answers 503; name a Service")
		return
	}
	service, found := c.cluster.Service(ingress.Namespace, named.Name)
	if !found {
		c.report(ingress, "BackendUnusable", "Service %q does not exist, so its paths answer 503", named.Name)
		return
	}
	r.Closed = c.checkServiceAccess(ingress, service) || r.Closed
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		c.report(ingress, "BackendUnusable",
			"Service %q is of type ExternalName, so its paths answer 503; use a Service with an EndpointSlice",
			named.Name)
		return
	}
	for _, port := range service.Spec.Ports {
		byName := named.Port.Name != "" && port.Name == named.Port.Name
		isNamed := byName || port.Port == named.Port.Number
		if isNamed && port.Protocol == corev1.ProtocolTCP {
			r.Backends[0].Port = c.cluster.Routes.Port(
				types.NamespacedName{Namespace: service.Namespace, Name: service.Name}, port.Name)
			r.Backends[0].Protocol = proxy.ProtocolOf(port)
			return
		}
	}
	c.report(ingress, "BackendUnusable", "Service %q has no TCP port %s, so its paths answer 503",
		named.Name, cmp.Or(named.Port.Name, fmt.Sprint(named.Port.Number)))
}

func routeOf(ingress *networkingv1.Ingress) router.Route {
	return router.Route{Kind: "Ingress", Namespace: ingress.Namespace, Name: ingress.Name}
}

func (c *compiler) report(ingress *networkingv1.Ingress, reason, format string, args ...any) {
	problem := Problem{Ingress: ingress, Reason: reason, Message: fmt.Sprintf(format, args...)}
	if !slices.Contains(c.problems, problem) {
		c.problems = append(c.problems, problem)
	}
}
