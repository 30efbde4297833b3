package drill

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
)

// Profile is what the files show of a workload, for whoever writes its settings.
type Profile struct {
	*workload.Workload
	// Store names the database, cache or broker that it is, or is empty.
	Store string
	// Service and Protocol are those of its load. They are empty if it would get none.
	Service  string
	Protocol load.Protocol
	// Paths may be ones that it answers. The likeliest come first.
	Paths []PathSign
}

// PathSign is a path, and where the files show it.
type PathSign struct{ Path, Source string }

// Profiles describes each workload as a drill with no options would take it.
func Profiles(files *manifest.Set) (profiles []Profile, _ error) {
	files, err := files.WithoutRollouts()
	if err != nil {
		return nil, err
	}
	all := inventoryOf(files, "")
	for _, w := range all.workloads {
		profile := Profile{Workload: w, Store: all.storeOf(w)}
		e, err := all.endpointOf(w, Options{})
		if err != nil {
			return nil, err
		}
		if e != nil {
			profile.Service, profile.Paths = e.service.Name, e.pathSigns(&w.Template.Spec)
			profile.Protocol, _ = protocolOf(e.port)
		}
		profiles = append(profiles, profile)
	}
	return profiles, nil
}

// pathSigns puts a prefix late, since it may be no page itself, and readiness last, since it may fail on purpose.
func (e *endpoint) pathSigns(spec *corev1.PodSpec) []PathSign {
	var exact, liveness, prefixes, readiness []PathSign
	for _, route := range e.node.Routes {
		isLiteral := strings.HasPrefix(route.Path, "/") && !strings.ContainsAny(route.Path, `*()[]{}|^$+?\`)
		namesPort := route.Port.Name != "" && route.Port.Name == e.port.Name
		leadsHere := namesPort || route.Port.Number == e.port.Port
		sign := PathSign{route.Path, "the Ingress " + route.Ingress.Name}
		switch {
		case !isLiteral, !leadsHere:
		case isExact(route):
			exact = append(exact, sign)
		default:
			prefixes = append(prefixes, sign)
		}
	}
	_, number := servedBy(spec, e.port.TargetPort)
	probed := func(probe *corev1.Probe, source string) []PathSign {
		if probe == nil || probe.HTTPGet == nil {
			return nil
		}
		if _, port := servedBy(spec, probe.HTTPGet.Port); port != number {
			return nil
		}
		path, _, _ := strings.Cut(probe.HTTPGet.Path, "?") // a query may hold a credential
		return []PathSign{{"/" + strings.TrimPrefix(path, "/"), source}}
	}
	for c := range kube.Containers(spec) {
		liveness = append(liveness, probed(c.LivenessProbe, "the liveness probe")...)
		readiness = append(readiness, probed(c.ReadinessProbe, "the readiness probe")...)
	}
	return slices.Concat(exact, liveness, prefixes, readiness)
}

func isExact(route graph.Route) bool {
	return slices.ContainsFunc(route.Ingress.Spec.Rules, func(rule networkingv1.IngressRule) bool {
		return rule.HTTP != nil && slices.ContainsFunc(rule.HTTP.Paths, func(p networkingv1.HTTPIngressPath) bool {
			return p.Path == route.Path && ptr.Deref(p.PathType, "") == networkingv1.PathTypeExact
		})
	})
}
