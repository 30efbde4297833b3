package ingress

import (
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path"
	"strconv"
	"strings"
	"sync/atomic"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/evenkeel-project/evenkeel/internal/server/network/proxy"
)

// The ports that the Ingress asks for.
const (
	HTTPPort  = 80
	HTTPSPort = 443
)

// Ingress serves every Ingress object that is its to serve.
type Ingress struct {
	proxy *proxy.Proxy
	rules atomic.Pointer[rules]
}

// New returns an Ingress with no rules.
func New(p *proxy.Proxy) *Ingress {
	i := &Ingress{proxy: p}
	i.rules.Store(&rules{})
	return i
}

// Update replaces the rules and certificates, and says what is wrong with them.
func (i *Ingress) Update(ingresses []*networkingv1.Ingress, cluster Cluster) []Problem {
	compiled, problems := compile(ingresses, cluster, i.rules.Load())
	i.rules.Store(compiled)
	return problems
}

// Handler serves requests. httpsPort says where a client that is redirected to HTTPS finds it.
func (i *Ingress) Handler(httpsPort func() uint16) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		rules, name := i.rules.Load(), hostName(r.Host)
		r.URL.Path = resolveDots(r.URL.Path)
		rule := rules.match(name, r.URL.Path)
		_, secured := byHost(rules.certificates, name)
		switch {
		case rule == nil:
			http.Error(w, "no Ingress rule matches this host and path", http.StatusNotFound)
		case r.TLS == nil && secured && rule.redirect && name != "":
			// 308 keeps the method and the body.
			host := strings.TrimSuffix(net.JoinHostPort(name, strconv.Itoa(int(httpsPort()))), ":443")
			w.Header().Set("Location", "https://"+host+r.URL.RequestURI())
			w.WriteHeader(http.StatusPermanentRedirect)
		case rule.target.Port == nil:
			proxy.Unavailable(w)
		default:
			i.proxy.Forward(w, r, rule.target)
		}
	})
}

func hostName(header string) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: header}).Hostname(), "."))
}

// resolveDots makes the rule and the pod see the same path, so /public/../admin is not taken for public.
func resolveDots(p string) string {
	if p == "" {
		return "/"
	}
	if !strings.Contains(p, "/./") && !strings.Contains(p, "/../") &&
		!strings.HasSuffix(p, "/.") && !strings.HasSuffix(p, "/..") {
		return p
	}
	clean := path.Clean(p)
	if clean != "/" && strings.HasSuffix(p, "/") {
		clean += "/"
	}
	return clean
}

// setForwarded replaces what the client claimed, since nothing trusted stands before the Ingress.
func setForwarded(r *httputil.ProxyRequest) {
	r.SetXForwarded()
	port := (&url.URL{Host: r.In.Host}).Port()
	if port == "" {
		port = "80"
		if r.In.TLS != nil {
			port = "443"
		}
	}
	r.Out.Header["X-Forwarded-Port"] = []string{port}
	r.Out.Header["X-Real-Ip"] = r.Out.Header["X-Forwarded-For"]
}
