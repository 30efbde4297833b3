package network

import (
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
	"github.com/evenkeel-project/evenkeel/internal/server/network/carrier"
	"github.com/evenkeel-project/evenkeel/internal/server/network/feed"
	"github.com/evenkeel-project/evenkeel/internal/server/network/gateway"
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
		reg.OnAnyChange(n.notePolicy),
	}
}

func (n *Network) gatewayInput(door frontDoor) gateway.Input {
	reg, policies := n.config.Registry, n.foreignPolicies()
	input := gateway.Input{
		Classes:  listInto(door, feed.GatewayClasses, reg.GatewayClasses),
		Gateways: listInto(door, feed.Gateways, marked(reg.Gateways, policies)),
		Grants:   listInto(door, feed.ReferenceGrants, reg.ReferenceGrants),
		Service:  reg.Services.Get, Port: n.table.Port, ServeEverything: n.config.ServeEveryIngress,
		NamespaceLabels: func(name string) labels.Set {
			if namespace, found := reg.Namespaces.Get("", name); found {
				return namespace.Labels
			}
			return nil
		},
		Certificate: func(name types.NamespacedName) (*tls.Certificate, error) {
			secret, found := getInto(door, feed.Secrets, reg.Secrets)(name.Namespace, name.Name)
			if !found {
				return nil, errors.New("does not exist")
			}
			n.queue.AddAfter(theIngress, carrier.CertificateCheck)
			return n.gatewayKeys.Certificate(secret)
		},
	}
	for _, object := range listInto(door, feed.HTTPRoutes, marked(reg.HTTPRoutes, policies)) {
		input.Routes = append(input.Routes, gatewayapi.RouteOf(object))
	}
	for _, object := range listInto(door, feed.GRPCRoutes, marked(reg.GRPCRoutes, policies)) {
		input.Routes = append(input.Routes, gatewayapi.RouteOf(object))
	}
	return input
}

func (n *Network) serveGateways(ctx context.Context, plan *gateway.Plan) (err error) {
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
			spec:    feed.Listener{Role: feed.ForGateway, Owner: name, Port: number, Secure: port.Secure},
		})
	}
	return wants
}

func (n *Network) wantedOnHostByGateways(plan *gateway.Plan) (wants []wanted) {
	for _, number := range slices.Sorted(maps.Keys(plan.Host)) {
		if !isSharedPort(number) {
			wants = append(wants, wanted{
				purpose: newPurpose(ViaGateway, corev1.ProtocolTCP, number, n.config.Bind, number),
				spec:    feed.Listener{Role: feed.ForHostGateways, Port: number, Secure: plan.Host[number].Secure},
			})
		}
	}
	if plan.StandIn != nil {
		number := int32(gatewayapi.StandIn.Port())
		wants = append(wants, wanted{
			purpose: newPurpose("", corev1.ProtocolTCP, number, gatewayapi.StandIn.Addr(), number),
			spec:    feed.Listener{Role: feed.ForStandIn},
		})
	}
	return wants
}

// needsSharedPorts reports whether a Gateway is served on the Ingress's listeners.
func needsSharedPorts(plan *gateway.Plan) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(plan.Host)), isSharedPort)
}
