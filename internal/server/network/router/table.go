package router

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
)

// maxAmbiguousPath bounds the work of trying a path's other readings. nginx refuses any path this long.
const maxAmbiguousPath = 8 << 10

// Table is the rules of one listener. It is never changed once it is in use.
type Table struct {
	// Hosts are keyed by a lower-case name, a wildcard such as *.example.com, or "" for any.
	Hosts map[string]*Host
	// DeepWildcards lets a wildcard stand for several labels, as in the Gateway API. In an Ingress it is one.
	DeepWildcards bool
	// FallThrough tries wider hosts' rules for a request that matches none of the closest, as the Gateway API does.
	FallThrough bool
	// Fallback, if set, takes what nothing else does.
	Fallback *Rule
	// Certified, if set, reports whether a host is served over HTTPS too.
	Certified func(name string) bool
}

// Host is the rules of one host. The first that matches wins.
type Host struct {
	Rules    []*Rule
	Fallback *Rule
	// ClosedBy, if set, is a Closed rule that takes every request.
	ClosedBy *Rule
}

// choice is the rule that serves a request, and the other rules whose Access it needs as well.
type choice struct {
	rule   *Rule
	guards []*Rule
	// ambiguous says that a pod could read the path as one that belongs to another backend.
	ambiguous bool
}

// Find returns the rule that serves a request, or nil.
func (t *Table) Find(r *http.Request) *Rule {
	return t.match(r, HostName(r.Host), PlainForm(r.URL.Path)).rule
}

// decide also tries what else a pod could take the path for. If that belongs to a closed rule, it chooses that rule.
func (t *Table) decide(r *http.Request, name, path string) choice {
	found := t.match(r, name, PlainForm(path))
	if found.rule == nil || found.rule.Closed || !hasQuirks(path) {
		return found
	}
	if len(path) > maxAmbiguousPath {
		found.ambiguous = true
		return found
	}
	for _, reading := range otherReadings(path) {
		other := t.match(r, name, reading)
		switch {
		case other.rule == nil || other.rule == found.rule:
		case other.rule.Closed || other.rule.isBroken():
			return choice{rule: other.rule}
		case !slices.EqualFunc(other.rule.Backends, found.rule.Backends, samePort):
			found.ambiguous = true
		default:
			found.guardWith(other.rule)
		}
		found.guardWith(other.guards...)
	}
	return found
}

func samePort(a, b Backend) bool { return a.Port == b.Port }

func (r *Rule) isBroken() bool {
	return r.Redirect == nil && !slices.ContainsFunc(r.Backends, func(b Backend) bool { return b.Port != nil })
}

func (c *choice) guardWith(rules ...*Rule) {
	for _, rule := range rules {
		hasIt := func(other *Rule) bool { return other != nil && other.Access == rule.Access }
		if rule.Access != nil && !hasIt(c.rule) && !slices.ContainsFunc(c.guards, hasIt) {
			c.guards = append(c.guards, rule)
		}
	}
}

// match takes a lower-case host name and a path in plain form.
func (t *Table) match(r *http.Request, name, path string) choice {
	var space [4]*Host
	hosts := t.appendHosts(space[:0], name)
	if len(hosts) == 0 {
		return choice{rule: t.Fallback}
	}
	closest := hosts[0]
	if closest.ClosedBy != nil {
		return choice{rule: closest.ClosedBy}
	}
	var best choice
	var guards []*Rule
	best.rule, guards = closest.match(r, path, nil)
	for _, wider := range hosts[1:] {
		if best.rule == nil && t.FallThrough {
			best.rule, guards = wider.match(r, path, guards)
			continue
		}
		// Some controllers apply a wildcard's paths to a host that has rules of its own, so guarded ones count.
		rule, widerGuards := wider.match(r, path, nil)
		for _, guard := range widerGuards {
			if guard.isCloserThan(best.rule) {
				guards = append(guards, guard)
			}
		}
		switch {
		case rule == nil || !rule.isCloserThan(best.rule):
		case rule.Closed:
			best.rule = rule
		case rule.Access != nil:
			guards = append(guards, rule)
		}
	}
	best.rule = cmp.Or(best.rule, closest.Fallback, t.Fallback)
	best.guardWith(guards...)
	return best
}

// match returns the first rule that matches, and appends to guards the earlier ones that guard the path.
func (h *Host) match(r *http.Request, path string, guards []*Rule) (*Rule, []*Rule) {
	for _, rule := range h.Rules {
		if !rule.GuardOnly && rule.Match.matches(r, path) {
			return rule, guards
		}
		if rule.Guards != nil && rule.Guards.MatchString(path) && rule.Match.matchesBesidesPath(r) {
			guards = append(guards, rule)
		}
	}
	return nil, guards
}

func (r *Rule) isCloserThan(other *Rule) bool {
	return other == nil || r.Match.Path.Length() > other.Match.Path.Length()
}

// appendHosts appends the hosts that cover a name, the closest first.
func (t *Table) appendHosts(hosts []*Host, name string) []*Host {
	if host := t.Hosts[name]; host != nil && name != "" {
		hosts = append(hosts, host)
	}
	var space [64]byte
	for rest := name; ; {
		label, parent, found := strings.Cut(rest, ".")
		if !found || label == "" {
			break
		}
		wildcard := append(append(space[:0], "*."...), parent...)
		if host := t.Hosts[string(wildcard)]; host != nil {
			hosts = append(hosts, host)
		}
		if !t.DeepWildcards {
			break
		}
		rest = parent
	}
	if host := t.Hosts[""]; host != nil {
		hosts = append(hosts, host)
	}
	return hosts
}

// guardRewritten keeps a rewrite from being a way round an access rule: if /app/(.*) becomes /$1, then /app/admin
// needs what /admin of the same Service needs. A guarded path that the rewrite itself spells out is meant to be open.
func (t *Table) guardRewritten(c *choice, r *http.Request, path string) (closed bool) {
	rewrite := c.rule.PathRewrite
	leadsToSamePods := func(other *Rule) bool {
		return slices.ContainsFunc(other.Backends, func(b Backend) bool {
			return slices.ContainsFunc(c.rule.Backends, func(own Backend) bool { return samePort(own, b) })
		})
	}
	readings := []string{PlainForm(path)}
	if hasQuirks(path) {
		readings = otherReadings(path)
	}
	for _, reading := range readings {
		other := t.match(r, HostName(r.Host), reading)
		for _, guard := range append(other.guards, other.rule) {
			if guard == nil || guard.Match.Path.Length() <= rewrite.fixedLength() || !leadsToSamePods(guard) {
				continue
			}
			if guard.Closed {
				return true
			}
			c.guardWith(guard)
		}
	}
	return false
}
