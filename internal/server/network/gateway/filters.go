package gateway

import (
	"cmp"
	"net/url"
	"strings"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/server/network/router"
)

// applyFilter returns false for a filter that evenkeel does not apply.
func applyFilter(rule *router.Rule, filter gatewayv1.HTTPRouteFilter, matches []gatewayv1.HTTPRouteMatch) bool {
	switch {
	case filter.Type == gatewayv1.HTTPRouteFilterRequestRedirect && filter.RequestRedirect != nil:
		redirect := filter.RequestRedirect
		rule.Redirect = &router.Redirect{
			Status: *redirect.StatusCode,
			Scheme: ptr.Deref(redirect.Scheme, ""),
			Host:   string(ptr.Deref(redirect.Hostname, "")),
			Port:   uint16(ptr.Deref(redirect.Port, 0)),
			Path:   pathRewrite(redirect.Path, matches),
		}
		return true
	case filter.Type == gatewayv1.HTTPRouteFilterURLRewrite && filter.URLRewrite != nil:
		rule.HostRewrite = cmp.Or(string(ptr.Deref(filter.URLRewrite.Hostname, "")), rule.HostRewrite)
		rule.PathRewrite = pathRewrite(filter.URLRewrite.Path, matches)
		return true
	}
	applied := applyHeaderFilter(filter, &rule.RequestHeaders, &rule.ResponseHeaders)
	for _, header := range rule.RequestHeaders.Set {
		if strings.EqualFold(header.Name, "Host") { // net/http keeps it apart from the other headers
			rule.HostRewrite = header.Value
		}
	}
	return applied
}

// applyHeaderFilter returns false for a filter of another type.
func applyHeaderFilter(filter gatewayv1.HTTPRouteFilter, request, response *router.HeaderChanges) bool {
	switch {
	case filter.Type == gatewayv1.HTTPRouteFilterRequestHeaderModifier && filter.RequestHeaderModifier != nil:
		addChanges(request, filter.RequestHeaderModifier)
	case filter.Type == gatewayv1.HTTPRouteFilterResponseHeaderModifier && filter.ResponseHeaderModifier != nil:
		addChanges(response, filter.ResponseHeaderModifier)
	default:
		return false
	}
	return true
}

func addChanges(changes *router.HeaderChanges, filter *gatewayv1.HTTPHeaderFilter) {
	for _, header := range filter.Set {
		changes.Set = append(changes.Set, router.Header{Name: string(header.Name), Value: header.Value})
	}
	for _, header := range filter.Add {
		changes.Add = append(changes.Add, router.Header{Name: string(header.Name), Value: header.Value})
	}
	changes.Remove = append(changes.Remove, filter.Remove...)
}

// pathRewrite relies on a rule that replaces a prefix having just one match.
func pathRewrite(modifier *gatewayv1.HTTPPathModifier, matches []gatewayv1.HTTPRouteMatch) *router.PathRewrite {
	switch {
	case modifier == nil:
		return nil
	case modifier.ReplacePrefixMatch != nil:
		prefix := router.PlainForm(decoded(*matches[0].Path.Value))
		return &router.PathRewrite{Prefix: prefix, To: decoded(*modifier.ReplacePrefixMatch)}
	}
	return &router.PathRewrite{To: decoded(ptr.Deref(modifier.ReplaceFullPath, ""))}
}

// decoded takes a path with a faulty escape as it stands.
func decoded(path string) string {
	plain, err := url.PathUnescape(path)
	if err != nil {
		return path
	}
	return plain
}
