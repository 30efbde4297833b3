package gateway

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
	"github.com/evenkeel-project/evenkeel/internal/server/network/router"
)

// A prefix ranks by its length, below these.
const (
	exactRank  = math.MaxInt
	regexpRank = exactRank - 1
)

// rankedRule is a rule and its precedence. Ranks are compared from the left, and the higher wins.
type rankedRule struct {
	*router.Rule
	rank []int
	// start is what each of its paths begins with.
	start string
}

// compileMatch completes a rule. If an expression cannot be read, it closes all that the expression could mean.
func compileMatch(rule *router.Rule, spec gatewayv1.HTTPRouteMatch, closed bool) (rankedRule, error) {
	match := router.Match{Method: string(ptr.Deref(spec.Method, ""))}
	path, pathRank, err := compilePath(*spec.Path.Type, *spec.Path.Value)
	if pathRank == regexpRank && rule.Route.Kind == gatewayapi.GRPCRoute {
		pathRank = 1 // a call's service counts for more than its method
	}
	for _, header := range spec.Headers {
		isRegexp := *header.Type == gatewayv1.HeaderMatchRegularExpression
		err = errors.Join(err, addValue(&match.Headers, strings.ToLower(string(header.Name)), header.Value, isRegexp))
	}
	for _, parameter := range spec.QueryParams {
		isRegexp := *parameter.Type == gatewayv1.QueryParamMatchRegularExpression
		err = errors.Join(err, addValue(&match.Query, string(parameter.Name), parameter.Value, isRegexp))
	}
	start := path.Value
	if path.Kind == router.PathRegexp {
		start = literalStart(path.Value)
	}
	rule.Closed = closed || err != nil
	if rule.Closed {
		path = widened(path)
	}
	match.Path = path
	rule.Match = match
	// A closed rule takes its match from an older one, whose backend may be what it guards.
	rank := []int{pathRank, count(match.Method != ""), len(match.Headers), len(match.Query), count(rule.Closed)}
	return rankedRule{rule, rank, start}, err
}

// liftClosed moves each closed prefix ahead of a regular expression such as /.*, which would take its requests.
// The rules for paths below the prefix move with it, so they keep their precedence over it.
func liftClosed(rules []rankedRule) {
	for i := range rules {
		closed := rules[i]
		if !closed.Closed || closed.rank[0] >= regexpRank {
			continue
		}
		outside := func(r rankedRule) int {
			return count(!strings.HasPrefix(r.start+"/", strings.TrimRight(closed.start, "/")+"/"))
		}
		wider := slices.IndexFunc(rules[:i], func(r rankedRule) bool {
			return r.rank[0] == regexpRank && len(r.start) < closed.Match.Path.Length()
		})
		if wider >= 0 {
			slices.SortStableFunc(rules[wider:i+1], func(a, b rankedRule) int { return outside(a) - outside(b) })
		}
	}
}

func count(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

func compilePath(kind gatewayv1.PathMatchType, value string) (path router.PathMatch, rank int, err error) {
	if kind == gatewayv1.PathMatchRegularExpression {
		expression, err := wholeMatch(value)
		if err != nil {
			return router.PathMatch{Kind: router.PathStringPrefix, Value: literalStart(value)}, regexpRank, err
		}
		return router.PathMatch{Kind: router.PathRegexp, Value: value, Regexp: expression}, regexpRank, nil
	}
	path.Value = router.PlainForm(decoded(value))
	if kind == gatewayv1.PathMatchExact {
		path.Kind = router.PathExact
		return path, exactRank, nil
	}
	return path, path.Length(), nil
}

// literalStart is what every path that an expression matches begins with.
func literalStart(expression string) string {
	expression = strings.TrimPrefix(expression, "^")
	if strings.Contains(expression, "|") {
		return ""
	}
	end := strings.IndexAny(expression+"$", `\.+*?()[]{}^$`)
	// The last character may be one that what follows makes optional.
	return expression[:max(end-1, 0)]
}

// widened also matches the spellings that a pod may take for the same path: another case, or a final slash.
func widened(path router.PathMatch) router.PathMatch {
	literal := regexp.QuoteMeta(strings.TrimRight(path.Value, "/"))
	var expression string
	switch path.Kind {
	case router.PathExact:
		expression = "^" + literal + "/?$"
	case router.PathPrefix:
		expression = "^" + literal + "(/|$)"
	case router.PathStringPrefix:
		expression = "^" + literal
	case router.PathRegexp:
		expression = "^(?:" + path.Value + ")/?$"
	}
	wide, err := regexp.Compile("(?i)" + expression)
	if err != nil { // the path is not UTF-8
		return path
	}
	return router.PathMatch{Kind: router.PathRegexp, Value: path.Value, Regexp: wide}
}

// addValue leaves out a condition that it cannot read, and one on a name that has come before, as the API asks.
func addValue(list *[]router.ValueMatch, name, value string, isRegexp bool) (err error) {
	if slices.ContainsFunc(*list, func(earlier router.ValueMatch) bool { return earlier.Name == name }) {
		return nil
	}
	match := router.ValueMatch{Name: name, Value: value}
	if isRegexp {
		match.Regexp, err = wholeMatch(value)
	}
	if err == nil {
		*list = append(*list, match)
	}
	return err
}

func wholeMatch(expression string) (*regexp.Regexp, error) {
	// It is read alone first, since a stray bracket could pair with one of those put around it.
	if _, err := regexp.Compile(expression); err != nil {
		return nil, fmt.Errorf("%q is not a regular expression in RE2's syntax", expression)
	}
	return regexp.Compile("^(?:" + expression + ")$")
}
