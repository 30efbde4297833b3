package ingress

import (
	"cmp"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
)

// maxAmbiguousPath bounds the work of trying a path's other readings. nginx refuses any path this long.
const maxAmbiguousPath = 8 << 10

// decide finds the rule for a request, or nil. If a pod could read the path as one that belongs to a closed rule, it
// returns that rule. ambiguous says that a pod could read it as one that belongs to another backend.
func (r *rules) decide(name, path string) (found *rule, ambiguous bool) {
	found = r.match(name, plainForm(path))
	if found == nil || found.closed || !hasQuirks(path) {
		return found, false
	}
	if len(path) > maxAmbiguousPath {
		return found, true
	}
	for _, reading := range otherReadings(path) {
		other := r.match(name, reading)
		switch {
		case other == nil:
		case other.closed || other.target.Port == nil:
			return other, false
		case other.target.Port != found.target.Port:
			ambiguous = true
		}
	}
	return found, ambiguous
}

// match finds the rule for a lower-case host name and a path in plain form, or nil.
func (r *rules) match(name, path string) *rule {
	var best, fallback *rule
	chosen := false
	for _, key := range hostKeys(name) {
		h := r.hosts[key]
		switch {
		case h == nil:
		case !chosen && h.closedBy != nil:
			return h.closedBy
		case !chosen:
			best, fallback, chosen = h.match(path), h.fallback, true
		default:
			// Some controllers apply a wildcard's paths to a host that has rules of its own, so closed ones count.
			if wider := h.match(path); wider.guardsMoreCloselyThan(best) {
				best = wider
			}
		}
	}
	return cmp.Or(best, fallback, r.fallback)
}

func (h *host) match(path string) *rule {
	for _, candidate := range h.paths {
		if candidate.matches(path) {
			return candidate
		}
	}
	return nil
}

func (r *rule) guardsMoreCloselyThan(other *rule) bool {
	if r == nil || !r.closed {
		return false
	}
	return other == nil || r.length() > other.length()
}

func (r *rule) length() int { return len(strings.TrimRight(r.path, "/")) }

// compareRules puts the longest path first. Among equals, an exact one goes first, and then a closed one.
func compareRules(a, b *rule) int {
	return cmp.Or(cmp.Compare(b.rank(), a.rank()), cmp.Compare(len(b.path), len(a.path)))
}

func (r *rule) rank() int {
	rank := 4 * r.length()
	if r.kind == networkingv1.PathTypeExact {
		rank += 2
	}
	if r.closed {
		rank++
	}
	return rank
}

func (r *rule) matches(path string) bool {
	if r.closed {
		return r.pattern.MatchString(path)
	}
	rest, ok := strings.CutPrefix(path, r.path)
	switch {
	case !ok:
		return false
	case r.kind == networkingv1.PathTypeExact:
		return rest == ""
	case r.kind == networkingv1.PathTypePrefix:
		return rest == "" || rest[0] == '/'
	}
	return true
}

// hostKeys lists the name itself, a wildcard for its first label, and the key for any host.
func hostKeys(name string) [3]string {
	if dot := strings.IndexByte(name, '.'); dot > 0 {
		return [3]string{name, "*" + name[dot:], ""}
	}
	return [3]string{name, "", ""}
}

// byHost returns the entry for the first of a name's hostKeys that has one.
func byHost[T any](entries map[string]T, name string) (entry T, found bool) {
	for _, key := range hostKeys(name) {
		if entry, ok := entries[key]; ok {
			return entry, true
		}
	}
	return entry, false
}
