package api

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/fields"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/evenkeel-project/evenkeel/internal/server/api/auth"
	"github.com/evenkeel-project/evenkeel/internal/textsafe"
)

// call is one request on its way through the server.
type call struct {
	server  *Server
	writer  http.ResponseWriter
	request *http.Request
	query   url.Values
	location
	user auth.User

	// What the path names, once it is resolved.
	resource *resource
	endpoint *endpoint

	// reservations give back the memory that the call has reserved.
	reservations []func()
}

// handler answers a call, or returns the error to answer with.
type handler func(*Server, *call) error

// location is what a method and a URL mean.
type location struct {
	action  auth.Action
	version string
	// namespace and name locate the object. Those of action differ for a
	// Namespace, which RBAC places inside itself, and for a list of one name.
	namespace, name string
	// overlong marks a path that goes on after the subresource.
	overlong bool
}

func (s *Server) newCall(w http.ResponseWriter, r *http.Request) *call {
	query := r.URL.Query()
	return &call{server: s, writer: w, request: r, query: query, location: locate(r.Method, r.URL.Path, query)}
}

// locate reads /api/VERSION or /apis/GROUP/VERSION, then [watch/][namespaces/NAME/]RESOURCE[/NAME[/SUBRESOURCE]].
func locate(method, path string, query url.Values) location {
	var l location
	parts := strings.Split(strings.Trim(path, "/"), "/")
	switch {
	case slices.Contains(parts, ""):
	case len(parts) > 2 && parts[0] == "api":
		l.version, parts = parts[1], parts[2:]
	case len(parts) > 3 && parts[0] == "apis":
		l.action.Group, l.version, parts = parts[1], parts[2], parts[3:]
	}
	if l.version == "" {
		return location{action: auth.Action{Verb: strings.ToLower(method), Path: path}}
	}

	watchPath := parts[0] == "watch" && len(parts) > 1 && method == http.MethodGet
	if watchPath {
		parts = parts[1:]
	}
	if parts[0] == "namespaces" && len(parts) > 1 {
		l.action.Namespace = parts[1]
		if len(parts) > 2 && parts[2] != "status" && parts[2] != "finalize" {
			l.namespace, parts = parts[1], parts[2:]
		}
	}
	l.overlong = len(parts) > 3
	parts = append(parts, "", "")
	l.action.Resource, l.name, l.action.Subresource = parts[0], parts[1], parts[2]
	l.action.Name = l.name

	l.action.Verb = verbOf(method, l.name != "")
	watchQuery := l.action.Verb == "list" && isSet(query, "watch")
	if watchPath || watchQuery {
		l.action.Verb = "watch"
	}
	if l.name == "" && method == http.MethodGet {
		if selector, err := fields.ParseSelector(query.Get("fieldSelector")); err == nil {
			l.action.Name, _ = selector.RequiresExactMatch("metadata.name")
		}
	}
	return l
}

func verbOf(method string, named bool) string {
	switch {
	case method == http.MethodPost:
		return "create"
	case method == http.MethodPut:
		return "update"
	case method == http.MethodGet && !named:
		return "list"
	case method == http.MethodDelete && !named:
		return "deletecollection"
	case method == http.MethodGet, method == http.MethodPatch, method == http.MethodDelete:
		return strings.ToLower(method)
	}
	return "unsupported" // never the method's own name, which could spell a verb
}

// isSet reads a flag as Kubernetes does: anything but "false" and "0" sets it.
func isSet(query url.Values, name string) bool {
	value := query.Get(name)
	return query.Has(name) && value != "0" && !strings.EqualFold(value, "false")
}

// warn adds Warning headers, each text once.
func (c *call) warn(texts ...string) {
	header := c.writer.Header()
	for _, text := range texts {
		text = textsafe.Line(text)
		if len(text) > maxWarningBytes {
			text = strings.ToValidUTF8(text[:maxWarningBytes], "") + "…"
		}
		warning, err := utilnet.NewWarningHeader(299, "-", text)
		if sent := header["Warning"]; err == nil && len(sent) < maxWarnings && !slices.Contains(sent, warning) {
			header.Add("Warning", warning)
		}
	}
}
