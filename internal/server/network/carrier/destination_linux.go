package carrier

import (
	"crypto/tls"
	"net/http"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/server/network/feed"
	"github.com/evenkeel-project/evenkeel/internal/server/network/gateway"
	"github.com/evenkeel-project/evenkeel/internal/server/network/proxy"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
)

// destination is what a listener does with its clients.
type destination struct {
	port    *route.Port  // nil for the Ingress and for egress
	handler http.Handler // set if connections are read as HTTP
	tls     *tls.Config
	outside bool           // clients go where they were going before the trap caught them
	sources []netip.Prefix // if any, the clients that are let in
	// keepsClient lets the pods see the addresses of TCP clients.
	keepsClient bool
}

func (d *destination) admits(client netip.Addr) bool {
	return len(d.sources) == 0 ||
		slices.ContainsFunc(d.sources, func(p netip.Prefix) bool { return p.Contains(client) })
}

// destinationOf needs the carrier's lock.
func (c *Carrier) destinationOf(spec feed.Listener) *destination {
	switch spec.Role {
	case feed.ForService:
		return c.serviceDestination(spec)
	case feed.ForHostPort:
		return &destination{port: route.Fixed(spec.Backend)}
	case feed.ForEgress:
		return &destination{outside: true}
	case feed.ForIngress:
		return c.sharedWithGateways(spec.Port, c.ingressDestination(spec))
	case feed.ForHostGateways:
		return c.gatewayDestination(spec.Secure, func(plan *gateway.Plan) *gateway.Port { return plan.Host[spec.Port] })
	case feed.ForStandIn:
		return c.gatewayDestination(false, func(plan *gateway.Plan) *gateway.Port { return plan.StandIn })
	case feed.ForGateway:
		return c.gatewayDestination(spec.Secure, func(plan *gateway.Plan) *gateway.Port {
			if latest := plan.Gateway(spec.Owner); latest != nil {
				return latest.Ports[spec.Port]
			}
			return nil
		})
	}
	return &destination{port: route.Nowhere()}
}

func (c *Carrier) serviceDestination(spec feed.Listener) *destination {
	service, found := finder[*corev1.Service](c, feed.Services)(spec.Owner.Namespace, spec.Owner.Name)
	port := c.table.Port(spec.Owner, spec.ServicePort.Name)
	// The Service can be ahead of its listeners.
	if !found || service.UID != spec.OwnerUID || port == nil {
		return &destination{port: route.Nowhere()}
	}
	return &destination{
		port: port, handler: c.perRequest(port, spec.ServicePort), sources: spec.Sources, keepsClient: spec.KeepsClient,
	}
}

// perRequest returns a handler if safe mode knows the port to speak plain HTTP.
func (c *Carrier) perRequest(port *route.Port, spec corev1.ServicePort) http.Handler {
	target := proxy.Target{Port: port, Protocol: proxy.ProtocolOf(spec)}
	plainHTTP := target.Protocol == proxy.HTTP1 || target.Protocol == proxy.H2C
	if c.config.Mode != route.Safe || !plainHTTP {
		return nil
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { c.proxy.Forward(w, r, target) })
}
