package api

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	discoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeversion "k8s.io/apimachinery/pkg/version"
)

const aggregatedDiscovery = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"

// discover tells what is served, all at once or group by group (API-1).
func (cat *catalog) discover(c *call, path string) error {
	groups := cat.groups()
	core, named := groups[:1], groups[1:]
	switch {
	case path == "/api" && c.wantsAggregated():
		return c.sendAggregated(core)
	case path == "/apis" && c.wantsAggregated():
		return c.sendAggregated(named)
	case path == "/api":
		return c.sendJSON(http.StatusOK, metav1.APIVersions{
			TypeMeta: metav1.TypeMeta{Kind: "APIVersions"},
			Versions: []string{"v1"},
			ServerAddressByClientCIDRs: []metav1.ServerAddressByClientCIDR{
				{ClientCIDR: "0.0.0.0/0", ServerAddress: c.request.Host},
			},
		})
	case path == "/apis":
		all := metav1.APIGroupList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIGroupList"}}
		for _, group := range named {
			all.Groups = append(all.Groups, plainGroup(group))
		}
		return c.sendJSON(http.StatusOK, all)
	}
	for _, group := range named {
		if path == "/apis/"+group.Name {
			one := plainGroup(group)
			one.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "APIGroup"}
			return c.sendJSON(http.StatusOK, one)
		}
	}
	resources := metav1.APIResourceList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}}
	for _, r := range cat.resources {
		if path == r.prefix() {
			resources.GroupVersion = r.GroupVersion().String()
			resources.APIResources = append(resources.APIResources, r.plainDiscovery()...)
		}
	}
	if resources.GroupVersion == "" {
		return errNoSuchPath
	}
	return c.sendJSON(http.StatusOK, resources)
}

func (c *call) wantsAggregated() bool {
	c.writer.Header().Set("Vary", "Accept")
	return strings.Contains(c.request.Header.Get("Accept"), aggregatedDiscovery)
}

func (c *call) sendAggregated(groups []discoveryv2.APIGroupDiscovery) error {
	body, err := json.Marshal(discoveryv2.APIGroupDiscoveryList{
		TypeMeta: metav1.TypeMeta{APIVersion: discoveryv2.SchemeGroupVersion.String(), Kind: "APIGroupDiscoveryList"},
		Items:    groups,
	})
	if err == nil {
		c.sendBytes(http.StatusOK, aggregatedDiscovery, body)
	}
	return err
}

// groups lists the core group first, and each group's preferred version first.
func (cat *catalog) groups() []discoveryv2.APIGroupDiscovery {
	var groups []discoveryv2.APIGroupDiscovery
	for _, r := range cat.resources {
		g := slices.IndexFunc(groups, func(group discoveryv2.APIGroupDiscovery) bool { return group.Name == r.Group })
		if g < 0 {
			g = len(groups)
			groups = append(groups, discoveryv2.APIGroupDiscovery{ObjectMeta: metav1.ObjectMeta{Name: r.Group}})
		}
		versions := &groups[g].Versions
		v, found := slices.BinarySearchFunc(*versions, r.Version,
			func(have discoveryv2.APIVersionDiscovery, want string) int {
				return kubeversion.CompareKubeAwareVersionStrings(want, have.Version)
			})
		if !found {
			*versions = slices.Insert(*versions, v, discoveryv2.APIVersionDiscovery{
				Version: r.Version, Freshness: discoveryv2.DiscoveryFreshnessCurrent,
			})
		}
		(*versions)[v].Resources = append((*versions)[v].Resources, r.aggregatedDiscovery())
	}
	return groups
}

func (r *resource) aggregatedDiscovery() discoveryv2.APIResourceDiscovery {
	entry := discoveryv2.APIResourceDiscovery{
		Resource:         r.Plural,
		SingularResource: r.Singular,
		ShortNames:       r.ShortNames,
		Categories:       r.Categories,
		Scope:            discoveryv2.ScopeCluster,
	}
	if r.Namespaced {
		entry.Scope = discoveryv2.ScopeNamespace
	}
	for _, name := range slices.Sorted(maps.Keys(r.endpoints)) {
		e := r.endpoints[name]
		if kind := new(metav1.GroupVersionKind(e.body.GroupVersionKind)); name == "" {
			entry.ResponseKind, entry.Verbs = kind, e.verbNames()
		} else {
			entry.Subresources = append(entry.Subresources, discoveryv2.APISubresourceDiscovery{
				Subresource: name, ResponseKind: kind, Verbs: e.verbNames(),
			})
		}
	}
	return entry
}

func (r *resource) plainDiscovery() []metav1.APIResource {
	var entries []metav1.APIResource
	for _, name := range slices.Sorted(maps.Keys(r.endpoints)) {
		e := r.endpoints[name]
		entry := metav1.APIResource{
			Name: r.Plural + "/" + name, Namespaced: r.Namespaced, Kind: e.body.Kind, Verbs: e.verbNames(),
		}
		if name == "" {
			entry.Name = r.Plural
			entry.SingularName = r.Singular
			entry.ShortNames = r.ShortNames
			entry.Categories = r.Categories
		}
		if e.body.GroupVersion() != r.GroupVersion() {
			entry.Group, entry.Version = e.body.Group, e.body.Version
		}
		entries = append(entries, entry)
	}
	return entries
}

func plainGroup(group discoveryv2.APIGroupDiscovery) metav1.APIGroup {
	plain := metav1.APIGroup{Name: group.Name}
	for _, version := range group.Versions {
		plain.Versions = append(plain.Versions, metav1.GroupVersionForDiscovery{
			GroupVersion: group.Name + "/" + version.Version, Version: version.Version,
		})
	}
	plain.PreferredVersion = plain.Versions[0]
	return plain
}

func (e *endpoint) verbNames() []string { return slices.Sorted(maps.Keys(e.verbs)) }
