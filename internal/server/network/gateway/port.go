package gateway

import (
	"cmp"
	"crypto/tls"
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
	"github.com/evenkeel-project/evenkeel/internal/server/network/router"
)

// Ports are the ports of one address, by number.
type Ports map[int32]*Port

// Port is the listeners that share a socket. A nil one serves nothing.
type Port struct {
	Secure    bool
	listeners []*listener // the most specific host first
}

// listener serves the requests whose host it matches more closely than any other does, and only by its own routes.
type listener struct {
	host         string
	certificates []*tls.Certificate
	table        router.Table
	rules        map[string][]rankedRule // by host, until finish puts them into the table
}

func (p Ports) open(number int32, secure bool) *Port {
	if p[number] == nil {
		p[number] = &Port{Secure: secure}
	}
	return p[number]
}

func (p *Port) listenerNamed(host string) *listener {
	if i := slices.IndexFunc(p.listeners, func(l *listener) bool { return l.host == host }); i >= 0 {
		return p.listeners[i]
	}
	l := &listener{host: host, rules: map[string][]rankedRule{}}
	p.listeners = append(p.listeners, l)
	return l
}

func (l *listener) add(hosts []string, rules []rankedRule) {
	for _, host := range hosts {
		l.rules[host] = append(l.rules[host], rules...)
	}
}

func (p Ports) finish() {
	for _, port := range p {
		port.finish()
	}
}

func (p *Port) finish() {
	slices.SortFunc(p.listeners,
		func(a, b *listener) int { return cmp.Compare(specificity(b.host), specificity(a.host)) })
	for _, l := range p.listeners {
		l.table = router.Table{Hosts: map[string]*router.Host{}, DeepWildcards: true, FallThrough: true}
		for name, rules := range l.rules {
			// The sort is stable, and older routes were added first.
			slices.SortStableFunc(rules, func(a, b rankedRule) int { return slices.Compare(b.rank, a.rank) })
			liftClosed(rules)
			host := &router.Host{}
			for _, rule := range rules {
				host.Rules = append(host.Rules, rule.Rule)
			}
			l.table.Hosts[name] = host
		}
		l.rules = nil
	}
}

// specificity is 0 for any host, grows with a wildcard's length, and is highest for a name.
func specificity(host string) int {
	if host == "" || strings.HasPrefix(host, "*") {
		return len(host)
	}
	return math.MaxInt
}

func (p *Port) listenerFor(name string) *listener {
	if p == nil {
		return nil
	}
	for _, l := range p.listeners {
		if gatewayapi.Covers(l.host, name) {
			return l
		}
	}
	return nil
}

var noRules = &router.Table{}

// Serve answers a request by the routes of the listener for its host.
func (p *Port) Serve(with *router.Router, w http.ResponseWriter, r *http.Request) {
	table := noRules
	// A connection may date from when the port had the other protocol.
	if l := p.listenerFor(router.HostName(r.Host)); l != nil && p.Secure == (r.TLS != nil) {
		table = &l.table
		// A browser reuses a connection for every host in its certificate. This answer makes it open another.
		if r.TLS != nil && r.TLS.ServerName != "" && p.listenerFor(router.HostName(r.TLS.ServerName)) != l {
			http.Error(w, "this connection was opened for another host", http.StatusMisdirectedRequest)
			return
		}
	}
	with.Serve(w, r, table, nil)
}

// Certificate returns the one for a client, or nil.
func (p *Port) Certificate(hello *tls.ClientHelloInfo) *tls.Certificate {
	l := p.listenerFor(router.HostName(hello.ServerName))
	if l == nil || len(l.certificates) == 0 {
		return nil
	}
	for _, certificate := range l.certificates {
		if hello.SupportsCertificate(certificate) == nil {
			return certificate
		}
	}
	return l.certificates[0]
}

// Takes reports whether a host is the Gateways' on a port that they share with the Ingress. It goes whole to the
// side whose rules name it more closely, so that neither's paths are a way round the other's access rules.
// The Ingress wins a tie, and the Gateways get a host that it has no rules for.
func (p *Port) Takes(name string, ingress *router.Table) bool {
	l := p.listenerFor(name)
	if l == nil {
		return false
	}
	claim := closeness(ingress, name)
	return claim == unclaimed || closeness(&l.table, name) > claim
}

const unclaimed = -1

// closeness is the specificity of the table's closest host to a name.
func closeness(table *router.Table, name string) int {
	if table.Hosts[name] != nil {
		return specificity(name)
	}
	for rest := name; strings.Contains(rest, "."); {
		_, rest, _ = strings.Cut(rest, ".")
		if wildcard := "*." + rest; table.Hosts[wildcard] != nil {
			return specificity(wildcard)
		}
		if !table.DeepWildcards {
			break
		}
	}
	if table.Hosts[""] != nil || table.Fallback != nil {
		return specificity("")
	}
	return unclaimed
}
