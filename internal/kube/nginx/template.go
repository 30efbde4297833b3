package nginx

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
)

// Request is what a Template's variables are taken from.
type Request struct {
	*http.Request
	Client netip.Addr
	Scheme string
	// HostName is Host without its port.
	HostName string
	// Groups are what the path's regular expression matched, decoded.
	Groups []string
}

// Template is text with nginx's variables in it.
type Template []func(*Request) string

var variables = map[string]func(*Request) string{
	"scheme":              func(r *Request) string { return r.Scheme },
	"host":                func(r *Request) string { return r.HostName },
	"http_host":           func(r *Request) string { return r.Host },
	"remote_addr":         func(r *Request) string { return r.Client.String() },
	"request_method":      func(r *Request) string { return r.Method },
	"request_uri":         func(r *Request) string { return r.URL.RequestURI() },
	"escaped_request_uri": func(r *Request) string { return url.QueryEscape(r.URL.RequestURI()) },
	"uri":                 func(r *Request) string { return r.URL.EscapedPath() },
	"args":                func(r *Request) string { return r.URL.RawQuery },
	"is_args":             func(r *Request) string { return "?"[:min(1, len(r.URL.RawQuery))] },
}

var synonyms = map[string]string{
	"pass_access_scheme": "scheme", "server_name": "host", "best_http_host": "http_host", "query_string": "args",
}

var (
	group     = regexp.MustCompile(`\$[1-9]`)
	reference = regexp.MustCompile(`\$(?:[1-9]|\{\w+\}|\w*)`)
)

// ParseTemplate refuses a variable that it does not know, in words that follow the name of the text's source.
func ParseTemplate(text string) (template Template, _ error) {
	literals := reference.Split(text, -1)
	for i, written := range reference.FindAllString(text, -1) {
		value := variable(strings.Trim(written, "${}"))
		if value == nil {
			return nil, fmt.Errorf("has the variable %.60q, which evenkeel does not know", written)
		}
		template = append(template, func(*Request) string { return literals[i] }, value)
	}
	return append(template, func(*Request) string { return literals[len(literals)-1] }), nil
}

func variable(name string) func(*Request) string {
	header, isHeader := strings.CutPrefix(name, "http_")
	switch {
	case variables[name] != nil:
		return variables[name]
	case synonyms[name] != "":
		return variables[synonyms[name]]
	case isHeader:
		header = strings.ReplaceAll(header, "_", "-")
		return func(r *Request) string { return r.Header.Get(header) }
	case len(name) == 1 && group.MatchString("$"+name):
		return func(r *Request) string { return (&url.URL{Path: numbered(r.Groups, name[0])}).EscapedPath() }
	}
	return nil
}

// numbered is the group with that digit, or empty if there is none.
func numbered(groups []string, digit byte) string {
	if n := int(digit - '0'); n < len(groups) {
		return groups[n]
	}
	return ""
}

// Expand fills in the variables.
func (t Template) Expand(r *Request) string {
	var text strings.Builder
	for _, part := range t {
		text.WriteString(part(r))
	}
	return text.String()
}
