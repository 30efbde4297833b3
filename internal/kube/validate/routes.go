package validate

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
)

// The Gateway API's limits on a route.
const (
	maxParents = 32
	// maxRouteItems is for hostnames, rules, filters, backends, and the headers of a match or a filter.
	maxRouteItems   = 16
	maxRuleMatches  = 64
	maxRouteMatches = 128
	maxWeight       = 1_000_000
	maxPathLength   = 1024
	maxValueLength  = 4096
)

var (
	routePath     = regexp.MustCompile(`^/([\w\-/.~!$&'()*+,;=:@]|%[[:xdigit:]]{2})*$`)
	routeDuration = regexp.MustCompile(`^(\d{1,5}(ms|s|m|h)){1,4}$`)
)

// route checks an HTTPRoute, or a GRPCRoute in the form of one.
func (c *checker) route(route *gatewayapi.Route) {
	c.parents(route.Parents)
	c.atMost(specPath.Child("hostnames"), len(route.Hostnames), maxRouteItems)
	for i, name := range route.Hostnames {
		c.match(specPath.Child("hostnames").Index(i), string(name), hostOrWildcard)
	}
	c.atMost(specPath.Child("rules"), len(route.Rules), maxRouteItems)
	matches := 0
	for i, rule := range route.Rules {
		c.routeRule(specPath.Child("rules").Index(i), rule)
		matches += len(rule.Matches)
	}
	if matches > maxRouteMatches {
		c.forbidden(specPath.Child("rules"), fmt.Sprintf("may have at most %d matches in all", maxRouteMatches))
	}
}

func (c *checker) parents(parents []gatewayv1.ParentReference) {
	c.atMost(specPath.Child("parentRefs"), len(parents), maxParents)
	seen := map[string]bool{}
	for i, parent := range parents {
		at := specPath.Child("parentRefs").Index(i)
		c.reference(at, parent.Name, parent.Namespace)
		if parent.Port != nil {
			c.port(at.Child("port"), *parent.Port)
		}
		unique(c, at, seen, fmt.Sprintf("%s %s/%s, section %s, port %d", *parent.Kind, ptr.Deref(parent.Namespace, "."),
			parent.Name, ptr.Deref(parent.SectionName, "*"), ptr.Deref(parent.Port, 0)))
	}
}

func (c *checker) routeRule(at *field.Path, rule gatewayv1.HTTPRouteRule) {
	c.atMost(at.Child("matches"), len(rule.Matches), maxRuleMatches)
	for i, match := range rule.Matches {
		c.headerMatches(at.Child("matches").Index(i).Child("headers"), match.Headers)
	}
	c.filters(at.Child("filters"), rule.Filters, rule.Matches)
	redirects := slices.ContainsFunc(rule.Filters,
		func(filter gatewayv1.HTTPRouteFilter) bool { return filter.RequestRedirect != nil })
	if redirects && len(rule.BackendRefs) > 0 {
		c.forbidden(at.Child("backendRefs"), "a rule that redirects sends nothing to a backend")
	}
	c.atMost(at.Child("backendRefs"), len(rule.BackendRefs), maxRouteItems)
	for i, backend := range rule.BackendRefs {
		c.routeBackend(at.Child("backendRefs").Index(i), backend.BackendRef)
		c.filters(at.Child("backendRefs").Index(i).Child("filters"), backend.Filters, rule.Matches)
	}
	if timeouts := rule.Timeouts; timeouts != nil {
		whole := c.routeTimeout(at.Child("timeouts", "request"), timeouts.Request)
		attempt := c.routeTimeout(at.Child("timeouts", "backendRequest"), timeouts.BackendRequest)
		if whole > 0 && attempt > whole {
			c.invalid(at.Child("timeouts", "backendRequest"), *timeouts.BackendRequest, "may not exceed request")
		}
	}
}

func (c *checker) headerMatches(at *field.Path, headers []gatewayv1.HTTPHeaderMatch) {
	c.atMost(at, len(headers), maxRouteItems)
	seen := map[gatewayv1.HTTPHeaderName]bool{}
	for i, header := range headers {
		c.header(at.Index(i), header.Name, header.Value)
		unique(c, at.Index(i).Child("name"), seen, header.Name)
		oneOfIfSet(c, at.Index(i).Child("type"), header.Type,
			gatewayv1.HeaderMatchExact, gatewayv1.HeaderMatchRegularExpression)
	}
}

func (c *checker) routeTimeout(at *field.Path, written *gatewayv1.Duration) time.Duration {
	if written == nil {
		return 0
	}
	timeout, err := time.ParseDuration(string(*written))
	if err != nil || !routeDuration.MatchString(string(*written)) {
		c.invalid(at, *written, "must be whole numbers with the units h, m, s or ms, such as 1m30s")
	}
	return timeout
}

func (c *checker) routeBackend(at *field.Path, backend gatewayv1.BackendRef) {
	c.reference(at, backend.Name, backend.Namespace)
	c.matchIfSet(at.Child("group"), string(*backend.Group), dnsSubdomain)
	c.match(at.Child("kind"), strings.ToLower(string(*backend.Kind)), dnsLabel)
	if backend.Port != nil {
		c.port(at.Child("port"), *backend.Port)
	} else if gatewayapi.IsService(backend.BackendObjectReference) {
		c.required(at.Child("port"), "give the number of the Service's port")
	}
	if outside(*backend.Weight, 0, maxWeight) {
		c.invalid(at.Child("weight"), *backend.Weight, fmt.Sprintf("must be between 0 and %d", maxWeight))
	}
}

func (c *checker) httpMatches(rules []gatewayv1.HTTPRouteRule) {
	for i, rule := range rules {
		for j, match := range rule.Matches {
			at := specPath.Child("rules").Index(i).Child("matches").Index(j)
			c.pathMatch(at.Child("path"), *match.Path.Type, *match.Path.Value)
			oneOfIfSet(c, at.Child("method"), match.Method, http.MethodGet, http.MethodHead, http.MethodPost,
				http.MethodPut, http.MethodDelete, http.MethodConnect, http.MethodOptions, http.MethodTrace,
				http.MethodPatch)
			c.atMost(at.Child("queryParams"), len(match.QueryParams), maxRouteItems)
			seen := map[gatewayv1.HTTPHeaderName]bool{}
			for k, parameter := range match.QueryParams {
				unique(c, at.Child("queryParams").Index(k).Child("name"), seen, parameter.Name)
				c.header(at.Child("queryParams").Index(k), parameter.Name, parameter.Value)
				oneOf(c, at.Child("queryParams").Index(k).Child("type"), *parameter.Type,
					gatewayv1.QueryParamMatchExact, gatewayv1.QueryParamMatchRegularExpression)
			}
		}
	}
}

func (c *checker) pathMatch(at *field.Path, kind gatewayv1.PathMatchType, path string) {
	oneOf(c, at.Child("type"), kind,
		gatewayv1.PathMatchExact, gatewayv1.PathMatchPathPrefix, gatewayv1.PathMatchRegularExpression)
	segments := strings.ToLower(path) + "/"
	switch {
	case len(path) > maxPathLength:
		c.add(field.TooLong(at.Child("value"), "", maxPathLength))
	case kind == gatewayv1.PathMatchRegularExpression:
	case !routePath.MatchString(path):
		c.invalid(at.Child("value"), path, "must start with / and hold only the characters of a URL's path")
	case strings.Contains(path, "//"), strings.Contains(segments, "%2f"),
		strings.Contains(segments, "/./"), strings.Contains(segments, "/../"):
		c.invalid(at.Child("value"), path, "may not hold //, an escaped slash, or a segment . or ..")
	}
}

func (c *checker) grpcMatches(rules []gatewayv1.GRPCRouteRule) {
	for i, rule := range rules {
		for j, match := range rule.Matches {
			if match.Method == nil {
				continue
			}
			at := specPath.Child("rules").Index(i).Child("matches").Index(j).Child("method")
			oneOf(c, at.Child("type"), *match.Method.Type,
				gatewayv1.GRPCMethodMatchExact, gatewayv1.GRPCMethodMatchRegularExpression)
			names := ptr.Deref(match.Method.Service, "") + ptr.Deref(match.Method.Method, "")
			if names == "" {
				c.required(at, "name a service, a method or both")
			}
			if len(names) > 2*maxPathLength {
				c.add(field.TooLong(at, "", 2*maxPathLength))
			}
		}
	}
}

func (c *checker) header(at *field.Path, name gatewayv1.HTTPHeaderName, value string) {
	if !httpguts.ValidHeaderFieldName(string(name)) {
		c.invalid(at.Child("name"), name, "must be letters, digits and the signs of an HTTP token, such as X-Team")
	}
	if len(value) > maxValueLength {
		c.add(field.TooLong(at.Child("value"), "", maxValueLength))
	} else if c.present(at.Child("value"), value) && !httpguts.ValidHeaderFieldValue(value) {
		c.invalid(at.Child("value"), value, "may not hold control characters")
	}
}
