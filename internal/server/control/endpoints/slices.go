package endpoints

import (
	"maps"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
)

const endpointsPerSlice = 100

// content is what one slice should hold. existing is nil for a slice to be made.
type content struct {
	group
	existing *discoveryv1.EndpointSlice
}

type identity struct {
	address string
	target  types.UID
}

func identify(endpoint discoveryv1.Endpoint) identity {
	id := identity{target: value(endpoint.TargetRef).UID}
	if len(endpoint.Addresses) > 0 {
		id.address = endpoint.Addresses[0]
	}
	return id
}

func sortedKeys(found groups) []string { return slices.Sorted(maps.Keys(found)) }

// arrange spreads endpoints over slices. An endpoint stays in the slice it is
// in, so one pod's change rewrites one slice and no reader sees it vanish.
// With placeholder, a Service without endpoints keeps one empty slice.
func arrange(
	found groups, existing []*discoveryv1.EndpointSlice, placeholder bool,
) (wanted []*content, spare []*discoveryv1.EndpointSlice) {
	kept := map[*discoveryv1.EndpointSlice]bool{}
	for _, key := range sortedKeys(found) {
		own := slices.DeleteFunc(slices.Clone(existing), func(slice *discoveryv1.EndpointSlice) bool {
			return signature(slice.AddressType, slice.Ports) != key
		})
		for _, c := range arrangeGroup(found[key], own) {
			wanted, kept[c.existing] = append(wanted, c), true
		}
	}
	if len(wanted) == 0 && placeholder {
		wanted = []*content{{group: group{addressType: discoveryv1.AddressTypeIPv4}}}
	}
	spare = slices.DeleteFunc(slices.Clone(existing), func(slice *discoveryv1.EndpointSlice) bool {
		return kept[slice]
	})
	for _, c := range wanted {
		i := slices.IndexFunc(spare, func(slice *discoveryv1.EndpointSlice) bool {
			return slice.AddressType == c.addressType
		})
		if c.existing == nil && i >= 0 {
			c.existing = spare[i]
			spare = slices.Delete(spare, i, i+1)
		}
	}
	return wanted, spare
}

func arrangeGroup(g *group, existing []*discoveryv1.EndpointSlice) []*content {
	unplaced := make(map[identity]discoveryv1.Endpoint, len(g.endpoints))
	for _, endpoint := range g.endpoints {
		unplaced[identify(endpoint)] = endpoint
	}
	var contents []*content
	open := func(slice *discoveryv1.EndpointSlice) *content {
		contents = append(contents, &content{group: group{addressType: g.addressType, ports: g.ports}, existing: slice})
		return contents[len(contents)-1]
	}
	for _, slice := range existing {
		c := open(slice)
		for _, former := range slice.Endpoints {
			if endpoint, ok := unplaced[identify(former)]; ok {
				c.endpoints = append(c.endpoints, endpoint)
				delete(unplaced, identify(former))
			}
		}
	}
	for _, endpoint := range g.endpoints {
		if _, ok := unplaced[identify(endpoint)]; !ok {
			continue
		}
		delete(unplaced, identify(endpoint))
		i := slices.IndexFunc(contents, func(c *content) bool { return len(c.endpoints) < endpointsPerSlice })
		if i < 0 {
			i = len(contents)
			open(nil)
		}
		contents[i].endpoints = append(contents[i].endpoints, endpoint)
	}
	return slices.DeleteFunc(contents, func(c *content) bool { return len(c.endpoints) == 0 })
}
