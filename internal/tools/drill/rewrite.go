package drill

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/kube/nginx"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

// requestPathOf is a path that a route of an Ingress passes on to its Service.
// It is empty for a regular expression that drill finds no path for.
func requestPathOf(route *graph.Route) string {
	settings, path := nginx.Read(route.Ingress.Annotations), cmp.Or(route.Path, "/")
	if settings.HasRegexps() {
		path = nginx.SamplePath(path)
	}
	if path == "/" {
		return cmp.Or(settings.AppRoot, path)
	}
	return path
}

// routesOf lists the Ingresses' routes from a host to the port.
func (e *endpoint) routesOf(host string) []graph.Route {
	return pick.If(e.node.Routes, func(route graph.Route) bool {
		byName := e.port.Name != "" && route.Port.Name == e.port.Name
		toPort := byName || route.Port.Number == e.port.Port
		return toPort && route.Host == host
	})
}

// nginxRouteOf returns the route by which a path is entered, if ingress-nginx's annotations hold there, or nil.
func (e *endpoint) nginxRouteOf(path trafficpath.Path, options Options) *graph.Route {
	// What --behind names may stand before, or in place of, the controller that the annotations are for.
	if path.Name != trafficpath.IngressNginx && len(options.Behind) == 0 {
		return nil
	}
	entry := entryOf(path, e)
	routes := e.routesOf(entry.Host)
	if i := slices.IndexFunc(routes, func(route graph.Route) bool { return route.Path == entry.Path }); i >= 0 {
		return &routes[i]
	}
	return nil
}

// rewritten is a plan as the pods get it from the routes of a host. A path that none of them rewrites stays as it is.
func (e *endpoint) rewritten(plan load.Plan, host string) load.Plan {
	routes := e.routesOf(host)
	slices.SortStableFunc(routes, func(a, b graph.Route) int { return len(b.Path) - len(a.Path) })
	return withPaths(plan, func(target string) string { return rewriteBy(routes, target) })
}

// withPaths changes each of a plan's paths, which may have a query.
func withPaths(plan load.Plan, change func(target string) string) load.Plan {
	rewrite := func(target string) string {
		if target == "" {
			return ""
		}
		return change(target)
	}
	if plan.Path == "" && plan.Protocol != load.GRPC && rewrite("/") != "/" {
		plan.Path = "/"
	}
	plan.Path = rewrite(plan.Path)
	plan.OtherPaths, plan.Requests = slices.Clone(plan.OtherPaths), slices.Clone(plan.Requests)
	for i := range plan.OtherPaths {
		plan.OtherPaths[i] = rewrite(plan.OtherPaths[i])
	}
	for i := range plan.Requests {
		plan.Requests[i].Path = rewrite(plan.Requests[i].Path)
	}
	return plan
}

// rewriteBy follows the first route that matches a path with any query.
func rewriteBy(routes []graph.Route, target string) string {
	asked, err := url.ParseRequestURI(target)
	if err != nil {
		return target
	}
	for _, route := range routes {
		pattern, err := nginx.PathRegexp(route.Path)
		if err != nil || !pattern.MatchString(asked.Path) {
			continue
		}
		substitution := nginx.Read(route.Ingress.Annotations).Substitution(route.Path)
		if substitution == nil || route.Path == "" { // a default backend's requests are not rewritten
			break
		}
		path, query := substitution.Apply(asked.Path, asked.RawQuery)
		return (&url.URL{Path: "/" + strings.TrimLeft(path, "/"), RawQuery: query}).RequestURI()
	}
	return target
}

// planForPods is the load for asking a pod directly, past an Ingress that the load itself goes through.
func (d *Drill) planForPods() load.Plan {
	throughIngress := d.options.URL != nil || d.options.Via == ViaIngress
	if d.model != nil || !throughIngress || d.endpoint == nil {
		return d.plan
	}
	if d.endpoint.route == nil {
		return d.endpoint.rewrittenByRoutes(d.plan)
	}
	return d.endpoint.rewritten(d.plan, d.endpoint.route.Host)
}

// followRewrites gives the load the paths that the pods would get, where no real Ingress is there to rewrite them.
func (d *Drill) followRewrites() {
	route := d.endpoint.nginxRouteOf(d.path, d.options)
	if route == nil {
		return
	}
	if d.options.Plan.Path == "" && cmp.Or(d.plan.Protocol, load.HTTP1) != load.GRPC {
		if path := requestPathOf(route); path != "/" {
			d.plan.Path = cmp.Or(path, d.plan.Path)
		}
	}
	before := d.plan.EmptyTallies()
	d.plan = d.endpoint.rewritten(d.plan, route.Host)
	for i, after := range d.plan.EmptyTallies() {
		if after.Path != before[i].Path {
			d.note("ingress/%s rewrites %s to %s, so that is what the pods got.",
				route.Ingress.Name, cmp.Or(before[i].Path, "/"), after.Path)
		}
	}
}
