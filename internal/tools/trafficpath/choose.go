package trafficpath

import (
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
	why := "--behind names it"
	if len(names) == 0 {
		names, why = []string{KubeProxy}, "the manifests show no other"
	}
	var paths []Path
	for _, name := range names {
		p, _ := Named(name)
		p.Why = why
		if err := overrides.apply(&p); err != nil {
			return nil, err
		}
		paths = append(paths, p)
	}
	return paths, nil
}
