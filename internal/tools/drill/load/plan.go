// Package load sends requests at a steady rate and accounts for each one.
//
// The loop is open: a request leaves on schedule whatever became of the earlier
// ones. Half go on new connections and half on kept ones. Nothing is retried.
package load

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/evenkeel-project/evenkeel/internal/kube/delivery"
)

// Protocol is what the load speaks.
type Protocol string

// The protocols.
const (
	HTTP1     Protocol = "http"
	HTTP2     Protocol = "http2"
	GRPC      Protocol = "grpc"
	WebSocket Protocol = "websocket"
	TCP       Protocol = "tcp"
)

// IDHeader carries each request's unique id.
const IDHeader = delivery.RequestIDHeader

// The bounds of a plan's rate.
const MinRate, MaxRate = 0.01, 1e7

// Plan describes a load.
type Plan struct {
	Protocol Protocol
	// Address is the host and port to connect to.
	Address string
	// Host is the name to ask for, in the Host header and in TLS. It defaults to Address.
	Host      string
	TLS       bool
	VerifyTLS bool

	Method string
	Path   string
	// OtherPaths share the load equally with Path.
	OtherPaths []string
	Header     http.Header
	// Body is the request's body, the gRPC message, or what is sent on a WebSocket or
	// TCP connection. The last two send the request's id if it is empty.
	Body   []byte
	Expect Statuses
	// Requests, if there are any, are the mix. Path stands in where one has no path. Method, Body, Expect and
	// each of Header, where they are set, hold for all of them.
	Requests []Request

	Rate    float64 // requests a second
	Timeout time.Duration
	// Connections is how many are kept open for each path and used in turn.
	// More are opened when all are busy.
	Connections int
}

// Validate reports what is wrong with the parts of a plan that a user gives.
func (p Plan) Validate() error {
	problems := []error{p.validateRequests()}
	if !slices.Contains([]Protocol{"", HTTP1, HTTP2, GRPC, WebSocket, TCP}, p.Protocol) {
		problems = append(problems, fmt.Errorf("--protocol %q is not http, http2, grpc, websocket or tcp", p.Protocol))
	}
	if !(p.Rate >= MinRate && p.Rate <= MaxRate) {
		problems = append(problems,
			fmt.Errorf("--rate %v is not between %g and %d requests a second", p.Rate, MinRate, int(MaxRate)))
	}
	if p.Timeout <= 0 {
		problems = append(problems, errors.New("--timeout must be above 0"))
	}
	for _, path := range append([]string{p.Path}, p.OtherPaths...) {
		if !ValidPath(path) {
			problems = append(problems, fmt.Errorf("--path %q is not a path such as /orders?id=1", path))
		}
	}
	if len(p.OtherPaths) >= MaxRequests {
		problems = append(problems, fmt.Errorf("--path may be given at most %d times", MaxRequests))
	}
	if p.Method != "" && !httpguts.ValidHeaderFieldName(p.Method) {
		problems = append(problems, fmt.Errorf("--method %q is not an HTTP method", p.Method))
	}
	return errors.Join(problems...)
}

// ValidPath reports whether a path, with any query, can be requested. The empty one is the protocol's default.
func ValidPath(path string) bool {
	if path == "" {
		return true
	}
	_, err := url.ParseRequestURI(path)
	return err == nil && path[0] == '/'
}

// ParseHeaders reads lines of the form "Name: value".
func ParseHeaders(lines []string) (http.Header, error) {
	header := http.Header{}
	for i, line := range lines {
		name, value, found := strings.Cut(line, ":")
		value = strings.TrimSpace(value)
		if !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			// The text is left out, since a header often holds a credential.
			return nil, fmt.Errorf("--header number %d is not of the form 'Name: value' on one line", i+1)
		}
		header.Add(name, value)
	}
	return header, nil
}

// Statuses is a set of HTTP status codes, as ranges with both ends included.
type Statuses []struct{ From, To int }

// ParseStatuses reads a list such as "200-399,404".
func ParseStatuses(text string) (Statuses, error) {
	var statuses Statuses
	for part := range strings.SplitSeq(text, ",") {
		first, last, isRange := strings.Cut(part, "-")
		if !isRange {
			last = first
		}
		from, fromErr := strconv.Atoi(strings.TrimSpace(first))
		to, toErr := strconv.Atoi(strings.TrimSpace(last))
		if fromErr != nil || toErr != nil || from < 100 || to > 599 || from > to {
			return nil, fmt.Errorf("--expect %q is not a list of statuses such as 200-399,404", text)
		}
		statuses = append(statuses, struct{ From, To int }{from, to})
	}
	return statuses, nil
}

// Contain reports whether a status is expected. The empty set stands for 200 to 399.
func (s Statuses) Contain(status int) bool {
	if len(s) == 0 {
		return status >= http.StatusOK && status < http.StatusBadRequest
	}
	return slices.ContainsFunc(s, func(r struct{ From, To int }) bool { return r.From <= status && status <= r.To })
}
