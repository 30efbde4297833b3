// Package router serves HTTP requests by plain rules. Ingresses and the Gateway API's routes are compiled into
// its Tables, so both get the same defences, access log and metrics.
//
// It knows no Kubernetes object, opens no listener and may not import the store.
package router

import (
	"net/http"
	"regexp"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/server/network/proxy"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

// Route names the object that a rule comes from, in the access log and the metrics.
type Route struct {
	Kind, Namespace, Name string
}

// Rule says what becomes of the requests that it matches. Its fields apply in the order in which they stand.
// It is never changed once it is in use.
type Rule struct {
	Route Route
	Match Match

	// Closed answers 503, for an access rule that cannot be enforced.
	Closed   bool
	HTTPS    HTTPSPolicy
	Redirect *Redirect
	// MaxBodyBytes is the largest request body. Zero sets no limit.
	MaxBodyBytes int64

	// Access is optional. Rules that admit the same requests should share one value, which must be comparable.
	Access Access
	// Guards, if set, matches further paths that a pod may take for this rule's, such as /Admin for /admin.
	// A request for one needs Access even if a later rule serves it.
	Guards *regexp.Regexp
	// GuardOnly leaves every request to later rules, so that only Guards counts.
	GuardOnly bool

	// HostRewrite, if set, is the Host that the pod gets.
	HostRewrite     string
	PathRewrite     *PathRewrite
	RequestHeaders  HeaderChanges
	ResponseHeaders HeaderChanges
	Timeouts        Timeouts
	// Backends share the requests by weight. With no weight among them, the answer is 500.
	Backends []Backend
}

// HTTPSPolicy says when a request over plain HTTP is redirected to HTTPS.
type HTTPSPolicy int

// The policies.
const (
	HTTPSOptional    HTTPSPolicy = iota
	HTTPSIfCertified             // if Table.Certified reports the host
	HTTPSAlways
)

// Access decides whether a request may go on.
type Access interface {
	// Admit answers the request itself if it returns false. Otherwise it may have changed the request's header.
	Admit(w http.ResponseWriter, r *http.Request, client Client) bool
}

// Timeouts end a request with 504, or cut its answer short. Zero sets no limit.
type Timeouts struct {
	// Request is for the whole exchange.
	Request time.Duration
	// Connect is for each pod to accept a connection.
	Connect time.Duration
	// Send is for the pod to take each piece of the body, and Read for it to give each piece of the answer.
	Send, Read time.Duration
}

// Backend is a Service's port, or a fixed answer in place of one that is broken.
type Backend struct {
	Weight   uint32
	Port     *route.Port
	Protocol proxy.Protocol
	// Status is the answer if Port is nil. The default is 503.
	Status int

	// These apply after the rule's.
	RequestHeaders, ResponseHeaders HeaderChanges
}

// Header is a field of a header. Its name may be in any case.
type Header struct {
	Name, Value string
}

// HeaderChanges edit the header of a request or an answer.
type HeaderChanges struct {
	Set, Add []Header
	Remove   []string
}

func (c *HeaderChanges) apply(header http.Header) {
	for _, name := range c.Remove {
		header.Del(name)
	}
	for _, field := range c.Set {
		header.Set(field.Name, field.Value)
	}
	for _, field := range c.Add {
		header.Add(field.Name, field.Value)
	}
}
