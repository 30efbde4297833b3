package router

import (
	"cmp"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/kube/nginx"
)

// PathRewrite gives a request another path. With To alone, that replaces the whole path.
type PathRewrite struct {
	// Prefix, if set, is the part that To replaces. It is what the rule's PathPrefix matches, such as "/".
	Prefix string
	// To is a decoded path.
	To string
	// Substitution, if set, stands in for both.
	Substitution *nginx.Substitution
}

// Apply rewrites u. It returns false if the new path could climb out of where To puts it.
func (p *PathRewrite) Apply(u *url.URL) (safe bool) {
	plain := PlainForm(u.Path)
	path, raw := p.To, ""
	switch {
	case p.Substitution != nil:
		path, u.RawQuery = p.Substitution.Apply(plain, u.RawQuery)
	case p.Prefix != "":
		from, to := strings.TrimRight(p.Prefix, "/"), strings.TrimRight(p.To, "/")
		path = to + strings.TrimPrefix(plain, from)
		if u.RawPath != "" {
			// An escaped slash stays one. URL ignores a RawPath that does not spell Path.
			raw = to + strings.TrimPrefix(u.RawPath, from)
		}
	}
	if !strings.HasPrefix(path, "/") {
		path = "/" + path
	}
	if len(path) > maxAmbiguousPath && hasQuirks(path) {
		return false
	}
	u.Path, u.RawPath = forwardedForm(path), raw
	return !climbs(path)
}

// fixedLength is how much of a rewritten path the client has no say in.
func (p *PathRewrite) fixedLength() int {
	fixed := p.To
	if p.Substitution != nil {
		fixed, _, _ = strings.Cut(p.Substitution.Target, "$")
	}
	return len(strings.TrimRight(fixed, "/"))
}

// Redirect answers with the request's own URL, changed in the parts that are set.
type Redirect struct {
	Status int
	// Location, if set, gives the whole answer, and the fields below are unused.
	Location func(*http.Request, Client) string

	Scheme, Host string
	// Port defaults to Scheme's usual one if that is set, and otherwise to the one that the client asked for.
	Port uint16
	Path *PathRewrite
}

func (d *Redirect) serve(w http.ResponseWriter, r *http.Request, client Client) {
	if d.Location != nil {
		w.Header().Set("Location", d.Location(r, client))
		w.WriteHeader(d.Status)
		return
	}
	target := url.URL{Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: r.URL.RawQuery}
	if d.Path != nil && !d.Path.Apply(&target) {
		refuseAmbiguous(w)
		return
	}
	w.Header().Set("Location", d.origin(client)+target.RequestURI())
	w.WriteHeader(d.Status)
}

func (d *Redirect) origin(client Client) string {
	scheme, port := cmp.Or(d.Scheme, client.Scheme), client.Port()
	switch {
	case d.Port != 0:
		port = strconv.Itoa(int(d.Port))
	case d.Scheme != "":
		port = usualPort(scheme)
	}
	host := net.JoinHostPort(cmp.Or(d.Host, HostName(client.Host)), port)
	return scheme + "://" + strings.TrimSuffix(host, ":"+usualPort(scheme))
}
