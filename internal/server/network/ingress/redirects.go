package ingress

import (
	"net/http"
	"regexp"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/kube/nginx"
	"github.com/evenkeel-project/evenkeel/internal/server/network/router"
)

// redirectTo takes the path's regular expression, or nil.
func redirectTo(wanted *nginx.Redirect, pattern *regexp.Regexp) *router.Redirect {
	return &router.Redirect{Status: wanted.Status, Location: func(r *http.Request, client router.Client) string {
		variables := client.Variables(r)
		if pattern != nil {
			variables.Groups = pattern.FindStringSubmatch(router.PlainForm(r.URL.Path))
		}
		location := wanted.To.Expand(variables)
		if strings.HasPrefix(location, "/") {
			location = "/" + strings.TrimLeft(location, `/\`) // or the client would read a host there
		}
		switch {
		case !wanted.Rewrites:
			return location
		case r.URL.RawQuery == "" || strings.HasSuffix(location, "?"):
			return strings.TrimSuffix(location, "?")
		case strings.Contains(location, "?"):
			return location + "&" + r.URL.RawQuery
		}
		return location + "?" + r.URL.RawQuery
	}}
}

// addHostRedirects runs once every host has its paths, since these redirects go before them or give way to them.
func (c *compiler) addHostRedirects(from *source) {
	for _, spec := range from.Spec.Rules {
		if root := from.settings.AppRoot; root != "" && !from.closed {
			host := c.table.Hosts[spec.Host]
			host.Rules = append([]*router.Rule{appRootRule(from, root)}, host.Rules...)
		}
		isName := spec.Host != "" && spec.Host[0] != '*'
		if from.settings.FromToWWW && isName {
			c.addTwin(from, spec.Host)
		}
	}
}

func appRootRule(from *source, root string) *router.Rule {
	return &router.Rule{
		Route: routeOf(from.Ingress),
		Match: router.Match{Path: router.PathMatch{Kind: router.PathExact, Value: "/"}},
		Redirect: &router.Redirect{
			Status: http.StatusFound,
			Location: func(_ *http.Request, client router.Client) string {
				return client.Scheme + "://" + client.Host + root
			},
		},
	}
}

// addTwin redirects to a host from its name with, or without, www.
func (c *compiler) addTwin(from *source, host string) {
	twin, hadPrefix := strings.CutPrefix(host, "www.")
	if !hadPrefix {
		twin = "www." + host
	}
	if c.table.Hosts[twin] != nil {
		return
	}
	c.table.Hosts[twin] = &router.Host{Fallback: &router.Rule{
		Route: routeOf(from.Ingress), Redirect: &router.Redirect{Status: http.StatusPermanentRedirect, Host: host},
	}}
	certificate := c.certificates[host]
	if c.certificates[twin] == nil && certificate != nil && certificate.Leaf.VerifyHostname(twin) == nil {
		c.certificates[twin] = certificate
	}
}
