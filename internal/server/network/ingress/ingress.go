package ingress

import (
	"cmp"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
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
	proxy    *proxy.Proxy
	rules    atomic.Pointer[rules]
	lastGood lastGood
}

// New returns an Ingress with no rules. It keeps the last good certificates in certificateDir, if that is set.
func New(p *proxy.Proxy, certificateDir string) *Ingress {
	i := &Ingress{proxy: p, lastGood: lastGood{dir: certificateDir}}
	i.rules.Store(&rules{})
	return i
}

// Update replaces the rules and certificates, and says what is wrong with them.
// An error means that the certificates, though in use, could not be saved.
func (i *Ingress) Update(ingresses []*networkingv1.Ingress, cluster Cluster) ([]Problem, error) {
	compiled := compile(ingresses, cluster, i.rules.Load(), &i.lastGood)
	i.rules.Store(compiled.rules)
	return compiled.problems, i.lastGood.replace(compiled.good)
}

// Handler serves requests. httpsPort says where a client that is redirected to HTTPS finds it.
func (i *Ingress) Handler(httpsPort func() uint16) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		rules, name := i.rules.Load(), hostName(r.Host)
		r.URL.Path = forwardedForm(r.URL.Path)
		rule, ambiguous := rules.decide(name, r.URL.Path)
		_, secured := byHost(rules.certificates, name)
		switch {
		case rule == nil:
			http.Error(w, "no Ingress rule matches this host and path", http.StatusNotFound)
		case rule.closed:
			http.Error(w, "this path is closed: it has an access rule that is not enforced here",
				http.StatusServiceUnavailable)
		case ambiguous || r.URL.Opaque != "": // a target such as http:admin has no path to match
			http.Error(w, "this path can be read in more than one way", http.StatusBadRequest)
		case r.TLS == nil && secured && rule.redirect && name != "":
			// 308 keeps the method and the body.
			host := strings.TrimSuffix(net.JoinHostPort(name, strconv.Itoa(int(httpsPort()))), ":443")
			w.Header().Set("Location", "https://"+host+r.URL.RequestURI())
			w.WriteHeader(http.StatusPermanentRedirect)
		case rule.target.Port == nil:
			proxy.Unavailable(w)
		default:
			// After an upgrade to HTTP/2 the client could ask the pod for any path, unseen.
			if strings.Contains(strings.ToLower(r.Header.Get("Upgrade")), "h2") {
				r.Header.Del("Upgrade")
			}
			i.proxy.Forward(w, r, rule.target)
		}
	})
}

// setForwarded replaces what the client claimed, since nothing trusted stands before the Ingress.
func setForwarded(r *httputil.ProxyRequest) {
	r.SetXForwarded()
	usualPort := "80"
	if r.In.TLS != nil {
		usualPort = "443"
	}
	port := cmp.Or((&url.URL{Host: r.In.Host}).Port(), usualPort)
	r.Out.Header["X-Forwarded-Port"] = []string{port}
	r.Out.Header["X-Real-Ip"] = r.Out.Header["X-Forwarded-For"]
}
