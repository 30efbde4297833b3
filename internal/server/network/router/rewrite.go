package router

import (
	"cmp"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// PathRewrite gives a request another path. With neither Prefix nor Regexp, To replaces the whole path.
type PathRewrite struct {
	// Prefix, if set, is the part that To replaces. It is what the rule's PathPrefix matches, such as "/".
	Prefix string
	// Regexp, if set, leaves a path that it does not match alone. $1 to $9 in To and Query stand for its groups.
	Regexp *regexp.Regexp
	// To is a decoded path.
	To string
	// Query, if set, is encoded already, and goes before the request's own.
	Query string
}

// Apply rewrites u. It returns false if the new path could climb out of where To puts it.
func (p *PathRewrite) Apply(u *url.URL) (safe bool) {
	plain := PlainForm(u.Path)
	path, raw := p.To, ""
	switch {
	case p.Regexp != nil:
		groups := p.Regexp.FindStringSubmatch(plain)
		if groups == nil {
			return true
		}
		path = expand(p.To, groups, func(group string) string { return group })
		if p.Query != "" {
			u.RawQuery = strings.TrimSuffix(expand(p.Query, groups, url.QueryEscape)+"&"+u.RawQuery, "&")
		}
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
	fixed, _, _ := strings.Cut(p.To, "$")
	return len(strings.TrimRight(fixed, "/"))
}

// expand reads $1 as nginx does: one digit, whatever follows.
func expand(template string, groups []string, encode func(string) string) string {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(template, "$")
		out.WriteString(before)
		switch {
		case !found:
			return out.String()
		case after == "" || after[0] < '1' || after[0] > '9':
			out.WriteByte('$')
			template = after
		default:
			if n := int(after[0] - '0'); n < len(groups) {
				out.WriteString(encode(groups[n]))
			}
			template = after[1:]
		}
	}
}

// Redirect answers with the request's own URL, changed in the parts that are set.
type Redirect struct {
	Status int
	// Location, if set, is the whole answer, and the fields below are unused.
	Location string

	Scheme, Host string
	// Port defaults to Scheme's usual one if that is set, and otherwise to the one that the client asked for.
	Port      uint16
	Path      *PathRewrite
	DropQuery bool
}

func (d *Redirect) serve(w http.ResponseWriter, r *http.Request, client Client) {
	location := d.Location
	if location == "" {
		target := url.URL{Path: r.URL.Path, RawPath: r.URL.RawPath}
		if !d.DropQuery {
			target.RawQuery = r.URL.RawQuery
		}
		if d.Path != nil && !d.Path.Apply(&target) {
			refuseAmbiguous(w)
			return
		}
		location = d.origin(client) + target.RequestURI()
	}
	w.Header().Set("Location", location)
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
