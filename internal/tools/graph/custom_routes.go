package graph

import (
	"regexp"
	"slices"
)

// The API groups, or their ends, of the kinds that route to a Service.
const (
	GatewayGroup = "gateway.networking.k8s.io"
	ContourGroup = "projectcontour.io"
	IstioGroup   = "networking.istio.io"
	// TraefikGroup is empty because Traefik has had two: traefik.io and traefik.containo.us.
	TraefikGroup = ""
)

// CustomRoute is one rule of an HTTPRoute, a GRPCRoute, Traefik's IngressRoute or Contour's HTTPProxy.
type CustomRoute struct {
	From *Node
	// Rule is its index among the object's rules or routes.
	Rule       int
	Host, Path string
}

type backend struct{ Kind, Name, Namespace string }

// routing is what the four kinds say of where requests go. Each fills in its own fields.
type routing struct {
	Spec struct {
		Hostnames []string
		Rules     []struct {
			Matches     []struct{ Path struct{ Type, Value string } }
			BackendRefs []backend
		}
		VirtualHost struct{ FQDN string }
		Routes      []struct {
			Match      string
			Conditions []struct{ Prefix, Exact string }
			Services   []backend
		}
	}
}

var (
	traefikHost = regexp.MustCompile("\\bHost\\(`([^`]*)`")
	traefikPath = regexp.MustCompile("\\bPath(?:Prefix)?\\(`([^`]*)`")
)

func (g *Graph) addCustomRoutes(from *Node) {
	routes := from.Is(GatewayGroup, "HTTPRoute") || from.Is(GatewayGroup, "GRPCRoute") ||
		from.Is(TraefikGroup, "IngressRoute") || from.Is(ContourGroup, "HTTPProxy")
	if !routes {
		return
	}
	var object routing
	// A field of the wrong type is skipped and the rest is read. Whoever reads the route's settings reports it.
	_ = from.Decode(&object)
	spec := object.Spec
	for i, rule := range spec.Rules {
		route := CustomRoute{From: from, Rule: i}
		if len(spec.Hostnames) > 0 {
			route.Host = spec.Hostnames[0]
		}
		if len(rule.Matches) > 0 && rule.Matches[0].Path.Type != "RegularExpression" {
			route.Path = rule.Matches[0].Path.Value
		}
		g.addCustomRoute(route, rule.BackendRefs)
	}
	for i, rule := range spec.Routes {
		route := CustomRoute{From: from, Rule: i, Host: spec.VirtualHost.FQDN}
		if found := traefikHost.FindStringSubmatch(rule.Match); found != nil {
			route.Host = found[1]
		}
		if found := traefikPath.FindStringSubmatch(rule.Match); found != nil {
			route.Path = found[1]
		}
		for _, condition := range rule.Conditions {
			route.Path += condition.Prefix + condition.Exact
		}
		g.addCustomRoute(route, rule.Services)
	}
}

func (g *Graph) addCustomRoute(route CustomRoute, backends []backend) {
	for _, s := range g.Services {
		if slices.ContainsFunc(backends, func(b backend) bool { return b.is(s, route.From) }) {
			s.CustomRoutes = append(s.CustomRoutes, route)
		}
	}
}

func (b backend) is(s *Service, from *Node) bool {
	isService := b.Kind == "" || b.Kind == "Service"
	return isService && from.Refers(b.Namespace, b.Name, s.Node)
}

// Refers reports whether a reference in n, whose namespace may be empty, is to target.
func (n *Node) Refers(namespace, name string, target *Node) bool {
	if name != target.Object.GetName() {
		return false
	}
	if namespace == "" {
		return n.SharesNamespace(target)
	}
	return target.MayBeIn(namespace)
}

// MayBeIn reports whether the object is in a namespace, or is from a file that leaves its namespace open.
func (n *Node) MayBeIn(namespace string) bool {
	if n.Doc != nil && n.Doc.Object.GetNamespace() == "" {
		return true
	}
	return n.Object.GetNamespace() == namespace
}
