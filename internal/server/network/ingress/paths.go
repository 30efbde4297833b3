package ingress

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube/nginx"
	"github.com/evenkeel-project/evenkeel/internal/kube/support"
	"github.com/evenkeel-project/evenkeel/internal/server/network/router"
)

// pathRule is a rule with what was written for it.
type pathRule struct {
	*router.Rule
	owner *networkingv1.Ingress
	path  string // in plain form, unless it is a regular expression
	kind  networkingv1.PathType

	written   string
	hasCanary bool
}

var pathKinds = map[networkingv1.PathType]router.PathKind{
	networkingv1.PathTypeExact:                  router.PathExact,
	networkingv1.PathTypePrefix:                 router.PathPrefix,
	networkingv1.PathTypeImplementationSpecific: router.PathStringPrefix,
}

func (c *compiler) addPath(from *source, host string, path networkingv1.HTTPIngressPath) {
	r := &pathRule{Rule: c.newRule(from, path.Backend), owner: from.Ingress, written: path.Path}
	r.kind = ptr.Deref(path.PathType, networkingv1.PathTypeImplementationSpecific)
	if c.regexpHosts[host] {
		if !c.matchRegexp(from, r, path.Path) {
			return
		}
	} else {
		r.matchLiteral(path.Path)
	}
	c.claim(host, path.Path, r)
}

func (r *pathRule) matchLiteral(written string) {
	r.path = router.PlainForm(written)
	if r.kind == networkingv1.PathTypePrefix {
		r.path = strings.TrimRight(r.path, "/")
	}
	r.Match.Path = router.PathMatch{Kind: pathKinds[r.kind], Value: r.path}
	switch {
	case r.Closed:
		r.Match.Path.Kind, r.Match.Path.Regexp = router.PathRegexp, closedPattern(written, r.kind)
	case r.Access != nil:
		r.Guards = closedPattern(written, r.kind)
	}
}

// matchRegexp reports whether the rule is to be used.
func (c *compiler) matchRegexp(from *source, r *pathRule, written string) bool {
	r.path = cmp.Or(written, "/")
	pattern, err := nginx.PathRegexp(r.path)
	if err != nil && !from.settings.HasRegexps() {
		pattern, err = nginx.PathRegexp(regexp.QuoteMeta(r.path)) // it was another Ingress that asked for them
	}
	if err != nil {
		effect := "it is not served"
		if r.isGuarded() {
			r.Closed, effect = true, "all that it may guard answers 503"
		}
		c.report(from.Ingress, support.PathUnusable,
			"path %q is not a regular expression in RE2's syntax, which has no lookahead, so %s", written, effect)
		if !r.Closed {
			return false
		}
		pattern = closedPattern(written, r.kind)
	}
	r.Match.Path = router.PathMatch{Kind: router.PathRegexp, Value: nginx.LiteralPrefix(r.path), Regexp: pattern}
	if r.isGuarded() {
		r.Guards = either(pattern, closedPattern(written, r.kind))
	}
	if r.Closed {
		r.Match.Path.Regexp, r.Guards = r.Guards, nil
	}
	if substitution := from.settings.Substitution(r.path); substitution != nil {
		r.PathRewrite = &router.PathRewrite{Substitution: substitution}
	}
	if r.Redirect != nil {
		r.Redirect = redirectTo(from.settings.Redirect, pattern)
	}
	return true
}

func either(a, b *regexp.Regexp) *regexp.Regexp {
	both, err := regexp.Compile("(?:" + a.String() + ")|(?:" + b.String() + ")")
	if err != nil {
		return regexp.MustCompile("") // too long to compile, so everything is guarded
	}
	return both
}

// claim lets a guarded rule take a path from an older one, whose backend may be what the access rule guards.
func (c *compiler) claim(host, written string, r *pathRule) {
	paths := c.paths[host]
	i := slices.IndexFunc(paths, func(other *pathRule) bool { return other.path == r.path && other.kind == r.kind })
	if i < 0 {
		c.paths[host] = append(paths, r)
		return
	}
	unused := r
	if r.strictness() > paths[i].strictness() {
		paths[i], unused = r, paths[i]
	}
	owner := paths[i].owner
	c.report(unused.owner, "PathTaken",
		"host %q and path %q are already served by Ingress %s/%s, so this rule is unused",
		host, written, owner.Namespace, owner.Name)
}

func (r *pathRule) isGuarded() bool { return r.strictness() > 0 }

func (r *pathRule) strictness() int {
	switch {
	case r.Closed:
		return 2
	case r.Access != nil:
		return 1
	}
	return 0
}

// orderLiterals puts the longest path first. Among equals, an exact one goes first, and then a guarded one.
func orderLiterals(paths []*pathRule) (rules []*router.Rule) {
	exactness := func(r *pathRule) int {
		if r.kind == networkingv1.PathTypeExact {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(paths, func(a, b *pathRule) int {
		return cmp.Or(b.Match.Path.Length()-a.Match.Path.Length(), exactness(b)-exactness(a),
			b.strictness()-a.strictness(), len(b.path)-len(a.path))
	})
	for _, path := range paths {
		rules = append(rules, path.Rule)
	}
	return rules
}

// orderRegexps puts the longest text first, as ingress-nginx does. There /shop(/|$)(.*) silently takes requests from
// a guarded /shop/admin. Here it still serves them, but only after that rule's checks.
func orderRegexps(paths []*pathRule) (rules []*router.Rule) {
	slices.SortStableFunc(paths, func(a, b *pathRule) int {
		return cmp.Or(len(b.path)-len(a.path), b.strictness()-a.strictness(), strings.Compare(b.path, a.path))
	})
	for _, path := range paths {
		firstWider := slices.IndexFunc(rules, func(earlier *router.Rule) bool {
			return earlier.Match.Path.Length() < path.Match.Path.Length()
		})
		if path.isGuarded() && firstWider >= 0 {
			guard := *path.Rule
			guard.GuardOnly = !guard.Closed
			rules = slices.Insert(rules, firstWider, &guard)
		}
		rules = append(rules, path.Rule)
	}
	return rules
}
