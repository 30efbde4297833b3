package graph

import (
	"math"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
)

// MatchesPath reports whether a match takes a path, which has no query.
func MatchesPath(match gatewayv1.HTTPRouteMatch, path string) bool {
	value := *match.Path.Value
	switch *match.Path.Type {
	case gatewayv1.PathMatchExact:
		return path == value
	case gatewayv1.PathMatchRegularExpression:
		matches, _ := regexp.MatchString("^(?:"+value+")$", path) // one that cannot be read matches nothing
		return matches
	}
	return strings.HasPrefix(path+"/", strings.TrimRight(value, "/")+"/")
}

// Rewrite gives the path that the rule's backends get for a path, and false if the rule does not take it.
func (r GatewayRule) Rewrite(path string) (string, bool) {
	i := slices.IndexFunc(r.Spec.Matches, func(match gatewayv1.HTTPRouteMatch) bool { return MatchesPath(match, path) })
	if i < 0 {
		return path, false
	}
	for _, filter := range r.Spec.Filters {
		if filter.URLRewrite == nil || filter.URLRewrite.Path == nil {
			continue
		}
		rewritten := ptr.Deref(filter.URLRewrite.Path.ReplaceFullPath, "")
		if prefix := filter.URLRewrite.Path.ReplacePrefixMatch; prefix != nil {
			rest := strings.TrimPrefix(path, strings.TrimRight(*r.Spec.Matches[i].Path.Value, "/"))
			rewritten = strings.TrimRight(*prefix, "/") + rest
		}
		return "/" + strings.TrimPrefix(rewritten, "/"), true
	}
	return path, true
}

// Request is one that has been shaped to meet a match.
type Request struct {
	Host, Path string
	Match      gatewayv1.HTTPRouteMatch
	// PastRedirects says that the request is not subject to a redirect to HTTPS.
	PastRedirects bool
}

// Rival returns a route that may take a request away from the rule and its Service, or nil.
// A tie between routes counts, since files do not show which is older.
func (r GatewayRule) Rival(request Request, to *Service) *GatewayRoute {
	own := precedence(r.Route, request.Match, request.Host)
	for _, other := range r.Route.graph.GatewayRoutes {
		if !other.sharesListener(r.Route) || !r.Route.graph.Belongs(other.Node, r.Route.Node) {
			continue
		}
		for i, rule := range other.Spec.Rules {
			leadsThere := slices.ContainsFunc(to.GatewayRules,
				func(known GatewayRule) bool { return known.Route == other && known.Index == i })
			skipped := request.PastRedirects && redirectsScheme(rule)
			losesTies := other == r.Route && i > r.Index
			wins := func(match gatewayv1.HTTPRouteMatch) bool {
				order := slices.Compare(precedence(other, match, request.Host), own)
				if order == 0 && losesTies {
					return false
				}
				return order >= 0 && request.meets(match)
			}
			if !leadsThere && !skipped && slices.ContainsFunc(rule.Matches, wins) {
				return other
			}
		}
	}
	return nil
}

func (request Request) meets(match gatewayv1.HTTPRouteMatch) bool {
	sameMethod := match.Method == nil || *match.Method == ptr.Deref(request.Match.Method, gatewayv1.HTTPMethodGet)
	return sameMethod && MatchesPath(match, request.Path) &&
		isSubset(match.Headers, request.Match.Headers) && isSubset(match.QueryParams, request.Match.QueryParams)
}

func isSubset[T gatewayv1.HTTPHeaderMatch | gatewayv1.HTTPQueryParamMatch](part, whole []T) bool {
	return !slices.ContainsFunc(part, func(wanted T) bool {
		return !slices.ContainsFunc(whole, func(given T) bool { return reflect.DeepEqual(given, wanted) })
	})
}

// precedence is compared from the left. It begins with -1 for a route that does not serve the host.
func precedence(route *GatewayRoute, match gatewayv1.HTTPRouteMatch, host string) []int {
	hostRank := -1
	for _, name := range gatewayapi.CommonHosts("", route.Spec.Hostnames) {
		if name == host && name != "" {
			hostRank = math.MaxInt
		} else if gatewayapi.Covers(name, host) {
			hostRank = max(hostRank, len(name))
		}
	}
	pathRank := len(strings.TrimRight(*match.Path.Value, "/"))
	switch *match.Path.Type {
	case gatewayv1.PathMatchExact:
		pathRank = math.MaxInt
	case gatewayv1.PathMatchRegularExpression:
		pathRank = math.MaxInt - 1
	}
	return []int{hostRank, pathRank, len(ptr.Deref(match.Method, "")), len(match.Headers), len(match.QueryParams)}
}

func (r *GatewayRoute) sharesListener(other *GatewayRoute) bool {
	for _, a := range r.Parents {
		for _, b := range other.Parents {
			apart := a.Ref.SectionName != nil && b.Ref.SectionName != nil && *a.Ref.SectionName != *b.Ref.SectionName
			// One listener stands in for all that are unknown.
			unknown := a.Gateway == nil && b.Gateway == nil
			same := a.Gateway == b.Gateway && !apart && a.Refusal == nil
			if unknown || same {
				return true
			}
		}
	}
	return false
}

func redirectsScheme(rule gatewayv1.HTTPRouteRule) bool {
	return slices.ContainsFunc(rule.Filters, func(filter gatewayv1.HTTPRouteFilter) bool {
		return filter.RequestRedirect != nil && filter.RequestRedirect.Scheme != nil
	})
}
