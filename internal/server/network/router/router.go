package router

import (
	"cmp"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/evenkeel-project/evenkeel/internal/server/network/proxy"
)

// Config is what a Router needs.
type Config struct {
	Proxy *proxy.Proxy
	// TrustedProxies are the peers whose X-Forwarded-For and X-Forwarded-Proto are believed.
	TrustedProxies Networks
	// AccessLog, if set, gets each request's line in one Write. It must be safe for concurrent use.
	AccessLog io.Writer
	Metrics   prometheus.Registerer // optional
}

// Router serves the requests of every Table.
type Router struct {
	config     Config
	metrics    *metrics
	challenges atomic.Pointer[map[string]string]
}

// New returns a Router.
func New(config Config) *Router {
	rt := &Router{config: config, metrics: newMetrics(config.Metrics)}
	rt.SetChallenges(nil)
	return rt
}

// Serve answers a request, which must come from a proxy.HTTPServer, by the table's rules.
// httpsPort says where a client finds HTTPS. It is called only for a rule with an HTTPSPolicy.
func (rt *Router) Serve(w http.ResponseWriter, r *http.Request, table *Table, httpsPort func() uint16) {
	r.URL.Path = forwardedForm(r.URL.Path)
	x := &exchange{ResponseWriter: w, start: time.Now(), path: r.URL.Path}
	x.client = clientOf(r, rt.config.TrustedProxies)
	defer rt.record(x, r) // also when a broken answer ends the handler with a panic

	if rt.answerChallenge(x, r) {
		return
	}
	name := HostName(r.Host)
	if len(name) > maxHostName {
		http.Error(x, "the host's name is too long", http.StatusBadRequest)
		return
	}
	chosen := table.decide(r, name, r.URL.Path)
	rule := chosen.rule
	x.rule = rule
	switch {
	case rule == nil:
		http.Error(x, "no rule matches this host and path", http.StatusNotFound)
	case rule.Closed:
		refuseClosed(x)
	case chosen.ambiguous || r.URL.Opaque != "": // a target such as http:admin has no path to match
		refuseAmbiguous(x)
	case x.client.Scheme == "http" && table.wantsHTTPS(rule, name):
		// 308 keeps the method and the body.
		toHTTPS := Redirect{Status: http.StatusPermanentRedirect, Scheme: "https"}
		if !x.client.Proxied {
			toHTTPS.Port = httpsPort()
		}
		toHTTPS.serve(x, r, x.client)
	case rule.Redirect != nil:
		rule.Redirect.serve(x, r, x.client)
	case rule.MaxBodyBytes > 0 && r.ContentLength > rule.MaxBodyBytes:
		http.Error(x, errBodyTooLarge.Message, errBodyTooLarge.Status)
	default:
		if admit(x, r, table, chosen) {
			rt.forward(x, r)
		}
	}
}

func (t *Table) wantsHTTPS(rule *Rule, name string) bool {
	if rule.HTTPS == HTTPSOptional || name == "" {
		return false
	}
	certified := t.Certified != nil && t.Certified(name)
	return certified || rule.HTTPS == HTTPSAlways
}

// admit runs the access checks and rewrites the path. It has answered the request if it returns false.
func admit(x *exchange, r *http.Request, table *Table, chosen choice) bool {
	rule, target := chosen.rule, *r.URL
	if rule.PathRewrite != nil {
		if !rule.PathRewrite.Apply(&target) {
			refuseAmbiguous(x)
			return false
		}
		if closed := table.guardRewritten(&chosen, r, target.Path); closed {
			refuseClosed(x)
			return false
		}
	}
	for _, guard := range chosen.guards {
		if !guard.Access.Admit(x, r, x.client) {
			return false
		}
	}
	if rule.Access != nil && !rule.Access.Admit(x, r, x.client) {
		return false
	}
	*r.URL = target
	return true
}

func (rt *Router) forward(x *exchange, r *http.Request) {
	backend := pick(x.rule.Backends)
	x.backend = backend
	switch {
	case backend == nil:
		http.Error(x, "this rule has no backend", http.StatusInternalServerError)
		return
	case backend.Port == nil:
		http.Error(x, "this rule's backend is missing or cannot be used",
			cmp.Or(backend.Status, http.StatusServiceUnavailable))
		return
	}
	// After an upgrade to HTTP/2 the client could ask the pod for any path, unseen.
	if strings.Contains(strings.ToLower(r.Header.Get("Upgrade")), "h2") {
		r.Header.Del("Upgrade")
	}
	r = x.limit(r)
	defer x.limits.stop()
	rt.config.Proxy.Forward(x, r, proxy.Target{
		Port: backend.Port, Protocol: backend.Protocol, Rewrite: x.rewrite,
		ConnectTimeout: x.rule.Timeouts.Connect, Reached: &x.reached,
	})
}

// pick chooses by weight. It returns nil if there is none.
func pick(backends []Backend) *Backend {
	var total uint64
	for i := range backends {
		total += uint64(backends[i].Weight)
	}
	if total == 0 {
		return nil
	}
	lot := rand.Uint64N(total) //nolint:gosec // no secret
	for i := 0; ; i++ {
		weight := uint64(backends[i].Weight)
		if lot < weight {
			return &backends[i]
		}
		lot -= weight
	}
}

func (rt *Router) record(x *exchange, r *http.Request) {
	took := time.Since(x.start)
	gaveUp := x.status == http.StatusBadGateway && r.Context().Err() != nil
	if x.status == 0 || gaveUp {
		x.status = statusClientGone
	}
	rt.metrics.observe(x, took)
	if rt.config.AccessLog != nil {
		writeLogLine(rt.config.AccessLog, x, r, took)
	}
}

func refuseClosed(w http.ResponseWriter) {
	http.Error(w, "this path is closed: it has an access rule that is not enforced here", http.StatusServiceUnavailable)
}

func refuseAmbiguous(w http.ResponseWriter) {
	http.Error(w, "this path can be read in more than one way", http.StatusBadRequest)
}
