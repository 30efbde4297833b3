package ingress

import (
	"net/http"
	"sync/atomic"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/evenkeel-project/evenkeel/internal/server/network/router"
)

// The ports that the Ingress asks for.
const (
	HTTPPort  = 80
	HTTPSPort = 443
)

// Ingress serves every Ingress object that is its to serve.
type Ingress struct {
	router   *router.Router
	rules    atomic.Pointer[rules]
	lastGood lastGood
}

// New returns an Ingress with no rules. It keeps the last good certificates in certificateDir, if that is set.
func New(r *router.Router, certificateDir string) *Ingress {
	i := &Ingress{router: r, lastGood: lastGood{dir: certificateDir}}
	i.rules.Store(&rules{})
	return i
}

// SaveNothing makes it only read its directory of certificates, which another Ingress keeps.
func (i *Ingress) SaveNothing() { i.lastGood.readOnly = true }

// Update replaces the rules and certificates, and says what is wrong with them.
// An error means that the certificates, though in use, could not be saved.
func (i *Ingress) Update(ingresses []*networkingv1.Ingress, cluster Cluster) ([]Problem, error) {
	compiled := compile(ingresses, cluster, i.rules.Load(), &i.lastGood)
	i.rules.Store(compiled.rules)
	return compiled.problems, i.lastGood.replace(compiled.good)
}

// Table is the rules of the latest Update.
func (i *Ingress) Table() *router.Table { return &i.rules.Load().table }

// Handler serves requests. httpsPort says where a client that is redirected to HTTPS finds it.
func (i *Ingress) Handler(httpsPort func() uint16) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		i.router.Serve(w, r, i.Table(), httpsPort)
	})
}
