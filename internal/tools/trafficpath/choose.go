package trafficpath

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
)

// ParseNames checks the values of --behind, and returns the paths that they stand for, each once.
func ParseNames(behind []string) (names []string, err error) {
	for _, name := range behind {
		if name != All && !slices.Contains(Names(), name) {
			return nil, fmt.Errorf("--behind: there is no path %q; give %s or %s",
				name, strings.Join(Names(), ", "), All)
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if slices.Contains(names, All) {
		return Names(), nil
	}
	return names, nil
}

// Choose returns the paths that behind names or, if it is empty, the one that the manifests show.
// Each has the settings that the manifests give it, and then the overrides. service may be nil.
func Choose(
	g *graph.Graph, w *graph.Workload, service *graph.Service, behind []string, overrides Overrides,
) ([]Path, error) {
	names, err := ParseNames(behind)
	if err != nil {
		return nil, err
	}
	site := &site{graph: g, workload: w, service: service}
	hops := site.hops()
	var paths []Path
	if len(names) == 0 {
		paths = append(paths, site.shown(hops))
	}
	for _, name := range names {
		paths = append(paths, site.named(name, hops))
	}
	for i := range paths {
		if err := overrides.apply(&paths[i]); err != nil {
			return nil, err
		}
	}
	return paths, nil
}

// site is a workload and the objects around it.
type site struct {
	graph    *graph.Graph
	workload *graph.Workload
	service  *graph.Service
}

// shown returns the path that the manifests show. Of several it takes the one that drops a pod last.
func (s *site) shown(hops []hop) Path {
	var candidates []Path
	for _, h := range hops {
		if h.path != "" {
			candidates = append(candidates, s.build(h))
		}
	}
	if len(candidates) == 0 {
		inside := hop{path: KubeProxy, why: "the manifests show no other"}
		if mesh, why := s.mesh(); mesh != "" {
			inside = hop{path: mesh, why: why}
		}
		candidates = append(candidates, s.build(inside))
	}
	p := slices.MaxFunc(candidates, func(a, b Path) int { return cmp.Compare(a.DropLag, b.DropLag) })
	for _, h := range hops {
		switch h.path {
		case "":
			p.note("%s; name its path with --behind", h.why)
		case p.Name:
		default:
			p.note("%s, so check --behind %s too", h.why, h.path)
		}
	}
	for _, n := range s.unreadWaysIn(hops) {
		p.note("%s names %s, and may be a way in that is not modelled; name its path with --behind",
			n.Name(), s.service.Name())
	}
	for _, other := range candidates {
		if other.Name == p.Name && !slices.Equal(other.Figures(), p.Figures()) {
			p.note("%s sets %s up differently, and is not modelled", other.Entry.Object, p.Name)
		}
	}
	return p
}

// named sets a path up from its own way in or, failing that, from one that does not show its controller.
func (s *site) named(name string, hops []hop) Path {
	i := slices.IndexFunc(hops, func(h hop) bool { return h.path == name })
	if p, _ := Named(name); i < 0 && p.SpeaksHTTP() {
		i = slices.IndexFunc(hops, func(h hop) bool { return h.path == "" && h.node != s.service.Node })
	}
	var h hop
	if i >= 0 {
		h = hops[i]
	}
	h.assumed = h.path != name
	h.path, h.why = name, "--behind names it"
	return s.build(h)
}

func (s *site) build(h hop) Path {
	p, _ := Named(h.path)
	p.Why = h.why
	if h.node != nil {
		p.Entry = &Entry{Object: h.node.Name(), Host: h.host, Path: h.urlPath}
	}
	if h.caveat != "" {
		p.note("%s", h.caveat)
	}
	b := &builder{site: s, hop: h, p: &p}
	setUp := map[string]func(){
		KubeProxy: func() {}, IngressNginx: b.setUpNginx, Traefik: b.setUpTraefik, HAProxy: b.setUpHAProxy,
		Envoy: b.setUpEnvoy, Istio: b.setUpIstio, Linkerd: b.setUpLinkerd,
		ALB: b.setUpALB, NLB: b.setUpNLB, GKE: b.setUpGKE, AGIC: b.setUpAGIC,
	}
	setUp[h.path]()
	b.applyRouteRule()
	b.addSidecar()
	if s.service != nil && s.service.Spec.PublishNotReadyAddresses {
		p.note("%s: publishNotReadyAddresses is not in the path's figures", s.service.Name())
	}
	return p
}
