// Package nginx reads the annotations of ingress-nginx that the built-in Ingress honours. The server acts on them,
// and the tools warn of faulty ones and follow rewrites.
package nginx

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// Prefix starts the key of every annotation.
const Prefix = "nginx.ingress.kubernetes.io/"

// RoutingAnnotations and AccessAnnotations are the names that Read knows, without Prefix.
var (
	RoutingAnnotations = []string{
		"app-root", "backend-protocol", "canary", "canary-by-cookie", "canary-by-header", "canary-by-header-pattern",
		"canary-by-header-value", "canary-weight", "canary-weight-total",
		"force-ssl-redirect", "from-to-www-redirect", "permanent-redirect", "permanent-redirect-code",
		"proxy-body-size", "proxy-connect-timeout", "proxy-read-timeout", "proxy-send-timeout", "rewrite-target",
		"ssl-redirect", "temporal-redirect", "temporal-redirect-code", "upstream-vhost", "use-regex",
		"x-forwarded-prefix",
	}
	AccessAnnotations = []string{
		"allowlist-source-range", "auth-always-set-cookie", "auth-method", "auth-proxy-set-headers", "auth-realm",
		"auth-request-redirect", "auth-response-headers", "auth-secret", "auth-secret-type", "auth-signin",
		"auth-signin-redirect-param", "auth-type", "auth-url", "denylist-source-range", "satisfy",
		"whitelist-source-range",
	}
)

// Knows reports whether Read acts on an annotation.
func Knows(key string) bool {
	name, found := strings.CutPrefix(key, Prefix)
	known := slices.Contains(RoutingAnnotations, name) || slices.Contains(AccessAnnotations, name)
	return found && known
}

// Settings are what an Ingress's annotations ask for. A faulty annotation leaves its field at the default.
type Settings struct {
	Access Access

	UseRegex bool
	// RewriteTarget is a path, in which $1 to $9 stand for the groups of the Ingress's path.
	RewriteTarget string

	SSLRedirect, ForceSSLRedirect bool
	Redirect                      *Redirect
	AppRoot                       string
	FromToWWW                     bool

	// Canary is set for an Ingress that only takes a part of another's requests.
	Canary *Canary
	// BackendProtocol is HTTPS, GRPC or GRPCS. If it is empty, the Service's port decides.
	BackendProtocol string
	// UpstreamHost and ForwardedPrefix, if set, are the pod's headers Host and X-Forwarded-Prefix.
	UpstreamHost, ForwardedPrefix string

	// Zero sets no limit.
	MaxBodyBytes                             int64
	ConnectTimeout, SendTimeout, ReadTimeout time.Duration

	Faults []Fault
}

// Redirect answers in place of the Service.
type Redirect struct {
	Status int
	To     Template
	// Rewrites says that it comes from rewrite-target, so the request's query is added to To.
	Rewrites bool
}

// Fault is an annotation that cannot be honoured as written.
type Fault struct {
	// Annotation is the whole key, and Message follows it in a sentence.
	Annotation, Message string
	// Closes says that it is part of an access rule.
	Closes bool
}

// HasRegexps reports whether the Ingress makes every path of its hosts a regular expression.
func (s *Settings) HasRegexps() bool {
	redirectsByRewrite := s.Redirect != nil && s.Redirect.Rewrites
	return s.UseRegex || s.RewriteTarget != "" || redirectsByRewrite
}

// reader collects the faults of what it reads.
type reader struct {
	annotations map[string]string
	faults      []Fault
}

// Read never fails: what is wrong is in Faults.
func Read(annotations map[string]string) *Settings {
	r := &reader{annotations: annotations}
	s := &Settings{
		Access:           r.access(),
		UseRegex:         r.flag("use-regex", false),
		SSLRedirect:      r.flag("ssl-redirect", true),
		ForceSSLRedirect: r.flag("force-ssl-redirect", false),
		FromToWWW:        r.flag("from-to-www-redirect", false),
		AppRoot:          r.appRoot(),
		Canary:           r.canary(),
		BackendProtocol:  r.backendProtocol(),
		UpstreamHost:     r.headerValue("upstream-vhost", httpguts.ValidHostHeader),
		ForwardedPrefix:  r.headerValue("x-forwarded-prefix", httpguts.ValidHeaderFieldValue),
		MaxBodyBytes:     r.size("proxy-body-size"),
		ConnectTimeout:   r.seconds("proxy-connect-timeout"),
		SendTimeout:      r.seconds("proxy-send-timeout"),
		ReadTimeout:      r.seconds("proxy-read-timeout"),
	}
	s.RewriteTarget, s.Redirect = r.rewriteTarget()
	if permanent := r.redirect("permanent-redirect", http.StatusMovedPermanently); permanent != nil {
		s.Redirect = permanent
	}
	if temporal := r.redirect("temporal-redirect", http.StatusFound); temporal != nil {
		s.Redirect = temporal
	}
	s.Faults = r.faults
	return s
}

func (r *reader) text(name string) string { return strings.TrimSpace(r.annotations[Prefix+name]) }

func (r *reader) refuse(name, format string, args ...any) {
	r.faults = append(r.faults, Fault{
		Annotation: Prefix + name, Message: fmt.Sprintf(format, args...),
		Closes: slices.Contains(AccessAnnotations, name),
	})
}

func (r *reader) flag(name string, otherwise bool) bool {
	if r.text(name) == "" {
		return otherwise
	}
	value, err := strconv.ParseBool(r.text(name))
	if err != nil {
		r.refuse(name, `is neither "true" nor "false"`)
		return otherwise
	}
	return value
}

func (r *reader) seconds(name string) time.Duration {
	if r.text(name) == "" {
		return 0
	}
	seconds, err := strconv.ParseUint(r.text(name), 10, 32)
	if err != nil {
		r.refuse(name, `is not a number of seconds with no unit, such as "120"`)
		return 0
	}
	return time.Duration(seconds) * time.Second
}

func (r *reader) size(name string) int64 {
	digits, unit := strings.ToLower(r.text(name)), int64(1)
	if digits == "" {
		return 0
	}
	if power := strings.IndexByte("kmg", digits[len(digits)-1]); power >= 0 {
		digits, unit = digits[:len(digits)-1], 1<<(10*(power+1))
	}
	count, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || count < 0 || count > math.MaxInt64/unit {
		r.refuse(name, "is not a size such as 512k, 8m or 1g")
		return 0
	}
	return count * unit
}

func (r *reader) backendProtocol() string {
	switch protocol := strings.ToUpper(r.text("backend-protocol")); protocol {
	case "HTTPS", "GRPC", "GRPCS":
		return protocol
	case "", "HTTP", "AUTO_HTTP":
	default:
		r.refuse("backend-protocol", "is not HTTP, HTTPS, GRPC or GRPCS")
	}
	return ""
}

func (r *reader) headerValue(name string, isValid func(string) bool) string {
	if value := r.text(name); !isValid(value) || strings.Contains(value, "$") {
		r.refuse(name, "is not a fixed value of that header, with no variables")
		return ""
	}
	return r.text(name)
}

func (r *reader) appRoot() string {
	root := r.text("app-root")
	if root == "" {
		return ""
	}
	if root == "/" || root[0] != '/' || hasSpaceOrControl(root) {
		r.refuse("app-root", "is not a path below the root, such as /app")
		return ""
	}
	return root
}

func (r *reader) redirect(name string, usualStatus int) *Redirect {
	if r.text(name) == "" {
		return nil
	}
	to, ok := r.location(name)
	if !ok {
		return nil
	}
	redirect := &Redirect{Status: usualStatus, To: to}
	if code := r.text(name + "-code"); code != "" {
		status, _ := strconv.Atoi(code) // 0 if it is no number
		if status < http.StatusMultipleChoices || status > http.StatusPermanentRedirect {
			r.refuse(name+"-code", "is not a status from 300 to 308")
		} else {
			redirect.Status = status
		}
	}
	return redirect
}

// location reads a URL or a path to send a client to.
func (r *reader) location(name string) (_ Template, ok bool) {
	text := r.text(name)
	startsWell := isURL(text) || strings.HasPrefix(text, "/")
	if !startsWell || hasSpaceOrControl(text) {
		r.refuse(name, "is not a URL such as https://example.com/page")
		return nil, false
	}
	return r.template(name, text)
}

func (r *reader) template(name, text string) (_ Template, ok bool) {
	template, err := ParseTemplate(text)
	if err != nil {
		r.refuse(name, "%v", err)
	}
	return template, err == nil
}

// rewriteTarget returns a redirect for a whole URL, which is what nginx makes of one.
func (r *reader) rewriteTarget() (path string, _ *Redirect) {
	const name = "rewrite-target"
	target := r.text(name)
	switch {
	case isURL(target):
		if to, ok := r.location(name); ok {
			return "", &Redirect{Status: http.StatusFound, To: to, Rewrites: true}
		}
		return "", nil
	case hasSpaceOrControl(target) || strings.Contains(group.ReplaceAllString(target, ""), "$"):
		r.refuse(name, "is not a path such as /$2, with no space and no variables but $1 to $9")
		return "", nil
	}
	return target, nil
}

func isURL(text string) bool {
	scheme, _, found := strings.Cut(text, "://")
	return found && slices.Contains([]string{"http", "https", "$scheme", "$pass_access_scheme"}, scheme)
}

func hasSpaceOrControl(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r == 0x7f })
}
