package nginx

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/net/http/httpguts"
)

// Access is who may reach an Ingress's paths.
type Access struct {
	Allow, Deny []netip.Prefix
	Basic       *BasicAuth
	External    *ExternalAuth
	// SatisfyAny lets in a request that passes one check of the address, the password and the external service.
	SatisfyAny bool
}

// Restricts reports whether there is any check.
func (a *Access) Restricts() bool {
	return len(a.Allow)+len(a.Deny) > 0 || a.Basic != nil || a.External != nil
}

// BasicAuth asks for a password.
type BasicAuth struct {
	// Secret is NAME or NAMESPACE/NAME.
	Secret string
	// IsMap says that the Secret's keys are the users. Otherwise its key "auth" is an htpasswd file.
	IsMap bool
	Realm string
}

// ExternalAuth asks a service about each request.
type ExternalAuth struct {
	// Origin is the service's scheme and host. Its Host is empty for the host that the client asked for.
	Origin url.URL
	// Target is the rest of the service's URL.
	Target Template
	Method string
	// SignIn, if set, is where a client goes in place of getting 401.
	SignIn Template
	// RequestRedirect is the value of X-Auth-Request-Redirect.
	RequestRedirect Template
	ResponseHeaders []string
	// HeadersFrom, if set, is the ConfigMap of further headers to send, as NAME or NAMESPACE/NAME.
	HeadersFrom string
}

// SwitchedOff matches, in lower case, the values that say that a rule does not apply.
var SwitchedOff = regexp.MustCompile(`^(|false|off|none|no|0)$`)

// rule is the text of an annotation that restricts access, or empty if it is switched off.
func (r *reader) rule(name string) string {
	if SwitchedOff.MatchString(strings.ToLower(r.text(name))) {
		return ""
	}
	return r.text(name)
}

func (r *reader) access() Access {
	access := Access{
		Allow: r.ranges("allowlist-source-range"), Deny: r.ranges("denylist-source-range"),
		Basic: r.basicAuth(), External: r.externalAuth(),
	}
	older := r.ranges("whitelist-source-range")
	switch {
	case access.Allow == nil:
		access.Allow = older
	case older != nil && !slices.Equal(older, access.Allow):
		r.refuse("whitelist-source-range", "differs from allowlist-source-range; keep one of the two")
	}
	satisfy := r.text("satisfy")
	access.SatisfyAny = satisfy == "any"
	if access.Restricts() && !slices.Contains([]string{"", "any", "all"}, satisfy) {
		r.refuse("satisfy", `is neither "any" nor "all"`)
	}
	return access
}

func (r *reader) ranges(name string) []netip.Prefix {
	if r.rule(name) == "" {
		return nil
	}
	ranges, err := ParseRanges(splitList(r.text(name)))
	switch {
	case err != nil:
		r.refuse(name, "%v", err)
	case ranges == nil:
		r.refuse(name, "lists no address")
	}
	return ranges
}

// ParseRanges reads addresses and ranges in CIDR notation.
func ParseRanges(items []string) (ranges []netip.Prefix, _ error) {
	for _, item := range items {
		prefix, err := netip.ParsePrefix(item)
		if addr, addrErr := netip.ParseAddr(item); addrErr == nil {
			prefix, err = addr.Prefix(addr.BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf("has %.60q, which is not an address or a range such as 192.0.2.0/24", item)
		}
		// Clients' addresses are compared as IPv4 if they are that.
		const mappedBits = 96
		if prefix.Addr().Is4In6() && prefix.Bits() >= mappedBits {
			prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-mappedBits)
		}
		ranges = append(ranges, prefix.Masked())
	}
	return ranges, nil
}

func splitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

func (r *reader) basicAuth() *BasicAuth {
	kind, form := r.rule("auth-type"), r.text("auth-secret-type")
	auth := &BasicAuth{Secret: r.rule("auth-secret"), IsMap: form == "auth-map", Realm: r.text("auth-realm")}
	switch {
	case kind == "" && auth.Secret == "":
	case kind == "":
		r.refuse("auth-secret", `needs auth-type: "basic" beside it`)
	case kind != "basic":
		r.refuse("auth-type", `is not "basic", the one type that evenkeel checks`)
	case auth.Secret == "":
		r.refuse("auth-type", "needs auth-secret beside it, to name the Secret of users")
	case !slices.Contains([]string{"", "auth-file", "auth-map"}, form):
		r.refuse("auth-secret-type", `is neither "auth-file" nor "auth-map"`)
	case !httpguts.ValidHeaderFieldValue(auth.Realm):
		r.refuse("auth-realm", "is not one line of text")
	default:
		return auth
	}
	return nil
}

// authURL parts the scheme and the host from the rest. A client must have no say in who is asked about it.
var authURL = regexp.MustCompile(
	`^(https?)://(?:\$(?:http_|best_http_)?host|([^/?#$@]+))((?:[/?]|\$request_uri|\$uri).*)?$`)

func (r *reader) externalAuth() *ExternalAuth {
	if r.rule("auth-url") == "" {
		for _, name := range []string{"auth-signin", "auth-response-headers", "auth-method", "auth-proxy-set-headers"} {
			if r.rule(name) != "" {
				r.refuse(name, "needs auth-url beside it")
			}
		}
		return nil
	}
	parts := authURL.FindStringSubmatch(r.text("auth-url"))
	if parts == nil || hasSpaceOrControl(parts[0]) || !isHost(parts[2]) {
		r.refuse("auth-url", "is not a URL such as http://auth.default.svc.cluster.local/check, "+
			"whose host is $host or has no variables")
		return nil
	}
	auth := &ExternalAuth{
		Origin:          url.URL{Scheme: parts[1], Host: strings.ToLower(parts[2])},
		Method:          cmp.Or(r.text("auth-method"), http.MethodGet),
		ResponseHeaders: splitList(r.text("auth-response-headers")),
		HeadersFrom:     r.text("auth-proxy-set-headers"),
		SignIn:          r.signIn(),
	}
	auth.Target, _ = r.template("auth-url", parts[3])
	auth.RequestRedirect, _ = r.template("auth-request-redirect",
		cmp.Or(r.text("auth-request-redirect"), "$request_uri"))
	if !httpguts.ValidHeaderFieldName(auth.Method) {
		r.refuse("auth-method", "is not an HTTP method")
	}
	for i, name := range auth.ResponseHeaders {
		if !httpguts.ValidHeaderFieldName(name) {
			r.refuse("auth-response-headers", "has %.60q, which is not the name of a header", name)
		}
		auth.ResponseHeaders[i] = http.CanonicalHeaderKey(name)
	}
	return auth
}

func isHost(text string) bool {
	_, err := url.Parse("http://" + text)
	return err == nil
}

// signIn adds the parameter that brings the client back, unless the URL has it.
func (r *reader) signIn() Template {
	text := r.rule("auth-signin")
	if text == "" {
		return nil
	}
	if _, ok := r.location("auth-signin"); !ok {
		return nil
	}
	parameter := url.QueryEscape(cmp.Or(r.text("auth-signin-redirect-param"), "rd"))
	_, query, hasQuery := strings.Cut(text, "?")
	if !strings.Contains("&"+query, "&"+parameter+"=") {
		separator := "?"
		if hasQuery {
			separator = "&"
		}
		text += separator + parameter + "=$scheme://$http_host$escaped_request_uri"
	}
	template, _ := r.template("auth-signin", text)
	return template
}
