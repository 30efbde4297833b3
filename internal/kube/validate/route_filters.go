package validate

import (
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

var redirectCodes = []int{
	http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther,
	http.StatusTemporaryRedirect, http.StatusPermanentRedirect,
}

func (c *checker) filters(listAt *field.Path, filters []gatewayv1.HTTPRouteFilter, matches []gatewayv1.HTTPRouteMatch) {
	c.atMost(listAt, len(filters), maxRouteItems)
	seen := map[gatewayv1.HTTPRouteFilterType]bool{}
	for i, filter := range filters {
		at := listAt.Index(i)
		c.filterType(at, filter)
		if filter.RequestMirror == nil && filter.ExtensionRef == nil && filter.ExternalAuth == nil {
			unique(c, at.Child("type"), seen, filter.Type)
		}
		c.headerFilter(at.Child("requestHeaderModifier"), filter.RequestHeaderModifier)
		c.headerFilter(at.Child("responseHeaderModifier"), filter.ResponseHeaderModifier)
		if redirect := filter.RequestRedirect; redirect != nil {
			c.redirect(at.Child("requestRedirect"), redirect)
			c.newURL(at.Child("requestRedirect"), redirect.Hostname, redirect.Path, matches)
		}
		if rewrite := filter.URLRewrite; rewrite != nil {
			c.newURL(at.Child("urlRewrite"), rewrite.Hostname, rewrite.Path, matches)
		}
	}
	if seen[gatewayv1.HTTPRouteFilterRequestRedirect] && seen[gatewayv1.HTTPRouteFilterURLRewrite] {
		c.forbidden(listAt, "may redirect or rewrite, not both")
	}
}

// filterType checks that a filter has the settings of its type, and no others.
func (c *checker) filterType(at *field.Path, filter gatewayv1.HTTPRouteFilter) {
	var known []gatewayv1.HTTPRouteFilterType
	for _, settings := range []struct {
		choice
		of gatewayv1.HTTPRouteFilterType
	}{
		{choice{"requestHeaderModifier", filter.RequestHeaderModifier != nil}, "RequestHeaderModifier"},
		{choice{"responseHeaderModifier", filter.ResponseHeaderModifier != nil}, "ResponseHeaderModifier"},
		{choice{"requestMirror", filter.RequestMirror != nil}, "RequestMirror"},
		{choice{"requestRedirect", filter.RequestRedirect != nil}, "RequestRedirect"},
		{choice{"urlRewrite", filter.URLRewrite != nil}, "URLRewrite"},
		{choice{"cors", filter.CORS != nil}, "CORS"},
		{choice{"externalAuth", filter.ExternalAuth != nil}, "ExternalAuth"},
		{choice{"extensionRef", filter.ExtensionRef != nil}, "ExtensionRef"},
	} {
		known = append(known, settings.of)
		if settings.of == filter.Type && !settings.set {
			c.required(at.Child(settings.name), "a filter of type "+string(filter.Type)+" needs it")
		}
		if settings.of != filter.Type && settings.set {
			c.forbidden(at.Child(settings.name), "belongs to a filter of type "+string(settings.of))
		}
	}
	mustBeOneOf(c, at.Child("type"), filter.Type, known...)
}

func (c *checker) headerFilter(at *field.Path, filter *gatewayv1.HTTPHeaderFilter) {
	if filter == nil {
		return
	}
	c.headers(at.Child("set"), filter.Set)
	c.headers(at.Child("add"), filter.Add)
	c.atMost(at.Child("remove"), len(filter.Remove), maxRouteItems)
	seen := map[string]bool{}
	for i, name := range filter.Remove {
		unique(c, at.Child("remove").Index(i), seen, name)
	}
}

func (c *checker) headers(at *field.Path, headers []gatewayv1.HTTPHeader) {
	c.atMost(at, len(headers), maxRouteItems)
	seen := map[gatewayv1.HTTPHeaderName]bool{}
	for i, header := range headers {
		c.header(at.Index(i), header.Name, header.Value)
		unique(c, at.Index(i).Child("name"), seen, header.Name)
	}
}

func (c *checker) redirect(at *field.Path, redirect *gatewayv1.HTTPRequestRedirectFilter) {
	oneOfIfSet(c, at.Child("scheme"), redirect.Scheme, "http", "https")
	if redirect.Port != nil {
		c.port(at.Child("port"), *redirect.Port)
	}
	if !slices.Contains(redirectCodes, *redirect.StatusCode) {
		c.invalid(at.Child("statusCode"), *redirect.StatusCode, "must be 301, 302, 303, 307 or 308")
	}
}

// newURL checks what a redirect and a rewrite have in common.
func (c *checker) newURL(
	at *field.Path, host *gatewayv1.PreciseHostname, path *gatewayv1.HTTPPathModifier,
	matches []gatewayv1.HTTPRouteMatch,
) {
	if host != nil {
		c.match(at.Child("hostname"), string(*host), dnsSubdomain)
	}
	if path == nil {
		return
	}
	at = at.Child("path")
	mustBeOneOf(c, at.Child("type"), path.Type,
		gatewayv1.FullPathHTTPPathModifier, gatewayv1.PrefixMatchHTTPPathModifier)
	if (path.Type == gatewayv1.FullPathHTTPPathModifier) != (path.ReplaceFullPath != nil) {
		c.invalid(at.Child("replaceFullPath"), field.OmitValueType{},
			"goes with the type ReplaceFullPath, and no other")
	}
	if (path.Type == gatewayv1.PrefixMatchHTTPPathModifier) != (path.ReplacePrefixMatch != nil) {
		c.invalid(at.Child("replacePrefixMatch"), field.OmitValueType{},
			"goes with the type ReplacePrefixMatch, and no other")
	}
	if len(ptr.Deref(path.ReplaceFullPath, ""))+len(ptr.Deref(path.ReplacePrefixMatch, "")) > maxPathLength {
		c.add(field.TooLong(at, "", maxPathLength))
	}
	onePrefix := len(matches) == 1 && *matches[0].Path.Type == gatewayv1.PathMatchPathPrefix
	if path.ReplacePrefixMatch != nil && !onePrefix {
		c.forbidden(at.Child("replacePrefixMatch"), "needs a rule with exactly one match, of type PathPrefix")
	}
}
