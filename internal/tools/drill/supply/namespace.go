package supply

import (
	"slices"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
)

// AsApplied finds the namespace that files were written to be applied in, as with `kubectl apply -n`. That shows
// when a pod which names no namespace reads an object that is only in one other. It returns the files with that
// namespace filled in, or else as they are and "".
func AsApplied(files *manifest.Set) (_ *manifest.Set, namespace string, err error) {
	p := &planner{held: map[key]source{}}
	p.read(files, false)
	var candidates []string
	for _, pod := range p.pods {
		for _, use := range manifest.Uses(pod.spec, pod.path) {
			k := key{use.Kind, pod.Namespace(), use.Name}
			if pod.Object.GetNamespace() == "" && !use.Optional && p.lacks(k, pod.source) {
				candidates = append(candidates, p.namespacesOf(k)...)
			}
		}
	}
	// Helm gives a chart's objects their namespace.
	if candidates = slices.Compact(candidates); len(candidates) != 1 || len(files.Charts) > 0 {
		return files, "", nil
	}
	files, err = inNamespace(files, candidates[0])
	return files, candidates[0], err
}

// namespacesOf lists the other namespaces that have an object of the same kind and name.
func (p *planner) namespacesOf(k key) (namespaces []string) {
	for _, s := range p.sources {
		if other := s.key(); other.kind == k.kind && other.name == k.name && other != k {
			namespaces = append(namespaces, other.namespace)
		}
	}
	return namespaces
}
