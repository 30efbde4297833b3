package network

import (
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
	"github.com/evenkeel-project/evenkeel/internal/server/network/gateway"
	"github.com/evenkeel-project/evenkeel/internal/server/network/router"
)

// theGateways owns the host's ports that Gateways ask for, other than the two that they share with the Ingress.
// Each Gateway owns the ports of its own address.
var theGateways = owner{kind: KindGateway}

func gatewayOwner(object *gatewayv1.Gateway) owner {
	return owner{KindGateway, types.NamespacedName{Namespace: object.Namespace, Name: object.Name}}
}

func isSharedPort(port int32) bool { return port == gateway.HTTPPort || port == gateway.HTTPSPort }

// subscribeToGateways queues the Ingress's key, since the two share ports and are reconciled together.
func (n *Network) subscribeToGateways() []func() {
	reg := n.config.Registry
	return []func(){
		reg.GatewayClasses.OnChange(func(_, _ *gatewayv1.GatewayClass) { n.queue.Add(theIngress) }),
		reg.Gateways.OnChange(func(_, _ *gatewayv1.Gateway) { n.queue.Add(theIngress) }),
		reg.HTTPRoutes.OnChange(func(_, _ *gatewayv1.HTTPRoute) { n.queue.Add(theIngress) }),
		reg.GRPCRoutes.OnChange(func(_, _ *gatewayv1.GRPCRoute) { n.queue.Add(theIngress) }),
		reg.ReferenceGrants.OnChange(func(_, _ *gatewayv1.ReferenceGrant) { n.queue.Add(theIngress) }),
		reg.Namespaces.OnChange(func(_, _ *corev1.Namespace) { n.queue.Add(theIngress) }),
	}
}

func (n *Network) gatewayInput() gateway.Input {
	reg := n.config.Registry
	input := gateway.Input{
		Classes: reg.GatewayClasses.List(""), Gateways: reg.Gateways.List(""), Grants: reg.ReferenceGrants.List(""),
		Service: reg.Services.Get, Port: n.Port, ServeEverything: n.config.ServeEveryIngress,
		NamespaceLabels: func(name string) labels.Set {
			if namespace, found := reg.Namespaces.Get("", name); found {
				return namespace.Labels
			}
			return nil
		},
		Certificate: func(name types.NamespacedName) (*tls.Certificate, error) {
			secret, found := reg.Secrets.Get(name.Namespace, name.Name)
			if !found {
				return nil, errors.New("does not exist")
			}
			n.queue.AddAfter(theIngress, certificateCheck)
			return n.gatewayKeys.Certificate(secret)
		},
	}
	for _, object := range reg.HTTPRoutes.List("") {
		input.Routes = append(input.Routes, gatewayapi.RouteOf(object))
	}
	for _, object := range reg.GRPCRoutes.List("") {
		input.Routes = append(input.Routes, gatewayapi.RouteOf(object))
	}
	return input
}

// reconcileFrontDoor serves the Gateways and the Ingress.
func (n *Network) reconcileFrontDoor(ctx context.Context) error {
	plan := gateway.Compile(n.gatewayInput())
	n.gateways.Store(plan)
	err := errors.Join(n.gatewayKeys.EndRound(), n.reconcileIngress(ctx))

	_, hostErr := n.ensure(ctx, theGateways, n.wantedOnHostByGateways(plan))
	listenErrs := map[owner]error{}
	for _, g := range plan.Gateways {
		key := gatewayOwner(g.Object)
		_, listenErrs[key] = n.ensure(ctx, key, n.wantedByGateway(g))
		err = errors.Join(err, listenErrs[key])
	}
	for _, key := range slices.Collect(maps.Keys(n.listeners)) {
		if key.kind == KindGateway && key != theGateways && plan.Gateway(key.NamespacedName) == nil {
			_, dropErr := n.ensure(ctx, key, nil)
			err = errors.Join(err, dropErr)
		}
	}
	return errors.Join(err, hostErr, n.publishGateways(plan, listenErrs))
}

func (n *Network) wantedByGateway(g *gateway.Gateway) (wants []wanted) {
	address, name := gatewayapi.AddressOf(g.Object), gatewayOwner(g.Object).NamespacedName
	if !address.IsValid() {
		return nil
	}
	for number, port := range g.Ports {
		wants = append(wants, wanted{
			purpose: newPurpose("", corev1.ProtocolTCP, number, address, number),
			destination: n.gatewayDestination(port.Secure, func(plan *gateway.Plan) *gateway.Port {
				if latest := plan.Gateway(name); latest != nil {
					return latest.Ports[number]
				}
				return nil
			}),
		})
	}
	return wants
}

func (n *Network) wantedOnHostByGateways(plan *gateway.Plan) (wants []wanted) {
	for _, number := range slices.Sorted(maps.Keys(plan.Host)) {
		if !isSharedPort(number) {
			wants = append(wants, wanted{
				purpose: newPurpose(ViaGateway, corev1.ProtocolTCP, number, n.config.Bind, number),
				destination: n.gatewayDestination(plan.Host[number].Secure,
					func(plan *gateway.Plan) *gateway.Port { return plan.Host[number] }),
			})
		}
	}
	if plan.StandIn != nil {
		number := int32(gatewayapi.StandIn.Port())
		wants = append(wants, wanted{
			purpose:     newPurpose("", corev1.ProtocolTCP, number, gatewayapi.StandIn.Addr(), number),
			destination: n.gatewayDestination(false, func(plan *gateway.Plan) *gateway.Port { return plan.StandIn }),
		})
	}
	return wants
}

// gatewayDestination finds its port anew for each request, since a connection outlives many plans.
func (n *Network) gatewayDestination(secure bool, find func(*gateway.Plan) *gateway.Port) *destination {
	to := &destination{handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		find(n.gateways.Load()).Serve(n.router, w, r)
	})}
	if secure {
		to.tls = preferring(n.ingress.TLSConfig(), func(hello *tls.ClientHelloInfo) *tls.Certificate {
			return find(n.gateways.Load()).Certificate(hello)
		})
	}
	return to
}

// preferring returns a configuration that uses base's certificate only where choose has none.
func preferring(base *tls.Config, choose func(*tls.ClientHelloInfo) *tls.Certificate) *tls.Config {
	config := base.Clone()
	config.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if certificate := choose(hello); certificate != nil {
			return certificate, nil
		}
		return base.GetCertificate(hello)
	}
	return config
}

// sharedWithGateways lets the Ingress's listeners serve the Gateways too, and opens them if only Gateways need them.
func (n *Network) sharedWithGateways(wants []wanted) []wanted {
	onHost := slices.Collect(maps.Keys(n.gateways.Load().Host))
	if wants == nil && slices.ContainsFunc(onHost, isSharedPort) {
		wants = n.wantedByIngress()
	}
	for i, want := range wants {
		// portFor is nil for a host that is the Ingress's.
		portFor := func(host string) *gateway.Port {
			port := n.gateways.Load().Host[want.port]
			if port.Takes(router.HostName(host), n.ingress.Table()) {
				return port
			}
			return nil
		}
		shared := *want.destination
		shared.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if port := portFor(r.Host); port != nil {
				port.Serve(n.router, w, r)
			} else {
				want.destination.handler.ServeHTTP(w, r)
			}
		})
		if shared.tls != nil {
			shared.tls = preferring(shared.tls, func(hello *tls.ClientHelloInfo) *tls.Certificate {
				return portFor(hello.ServerName).Certificate(hello)
			})
		}
		wants[i].destination = &shared
	}
	return wants
}
