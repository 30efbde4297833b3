package network

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/kube/support"
	"github.com/evenkeel-project/evenkeel/internal/server/network/feed"
)

func (n *Network) reconcileService(ctx context.Context, key owner) error {
	service, found := n.config.Registry.Services.Get(key.Namespace, key.Name)
	if !found {
		_, err := n.ensure(ctx, key, nil)
		return err
	}
	remapped, err := n.ensure(ctx, key, n.wantedByService(key, service))
	n.announce(service, remapped, err)
	return errors.Join(err, n.publishService(key, service))
}

func (n *Network) wantedByService(key owner, service *corev1.Service) (wants []wanted) {
	clusterIP, err := netip.ParseAddr(service.Spec.ClusterIP)
	if err != nil || clusterIP == addressing.API {
		return nil
	}
	balancerSources, nodePortSources := n.admittedSources(service)
	keepsClient := n.keepsClientAddress(service)
	for _, spec := range service.Spec.Ports {
		if !isProxied(spec.Protocol) {
			continue
		}
		add := func(via Via, addr netip.Addr, number int32, to feed.Listener) {
			wants = append(wants, wanted{purpose: newPurpose(via, spec.Protocol, spec.Port, addr, number), spec: to})
		}
		to := feed.Listener{Role: feed.ForService, Owner: key.NamespacedName, OwnerUID: service.UID, ServicePort: spec}
		add("", clusterIP, spec.Port, to)
		if spec.NodePort != 0 {
			add("", addressing.Gateway, spec.NodePort, to)
			to.Sources, to.KeepsClient = nodePortSources, keepsClient
			add(ViaNodePort, n.config.Bind, spec.NodePort, to)
		}
		if hasLoadBalancer(service) {
			to.Sources, to.KeepsClient = balancerSources, keepsClient
			add(ViaLoadBalancer, n.config.Bind, spec.Port, to)
		}
	}
	return wants
}

// keepsClientAddress reports whether a Service's pods are to see the addresses of its clients on the host, and can.
func (n *Network) keepsClientAddress(service *corev1.Service) bool {
	if service.Spec.ExternalTrafficPolicy != corev1.ServiceExternalTrafficPolicyLocal {
		return false
	}
	err := n.catchAnswers()
	if err != nil {
		n.events.Event(service, corev1.EventTypeWarning, "ClientAddressLost",
			"Pods see every client as the node, so their own address rules cannot keep anyone out: "+err.Error())
	}
	return err == nil
}

func isProxied(protocol corev1.Protocol) bool {
	return protocol == corev1.ProtocolTCP || protocol == corev1.ProtocolUDP
}

// hasLoadBalancer is false for a Service with a loadBalancerClass, which belongs to that class's controller.
func hasLoadBalancer(service *corev1.Service) bool {
	return service.Spec.Type == corev1.ServiceTypeLoadBalancer && service.Spec.LoadBalancerClass == nil
}

// admittedSources says which clients may use a Service's ports on the host; nil means all.
// In a cloud the nodes are private. Here a node port is as public as the load balancer, so it follows the same rules.
func (n *Network) admittedSources(service *corev1.Service) (balancer, nodePort []netip.Prefix) {
	thisMachine := []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")}
	if !n.config.Bind.IsUnspecified() {
		thisMachine = append(thisMachine, netip.PrefixFrom(n.config.Bind, n.config.Bind.BitLen()))
	}
	if len(support.LoadBalancerAccessRules(service)) > 0 && !support.IgnoresAccessRules(service) {
		return thisMachine, thisMachine
	}
	ranges := sourceRanges(service)
	if len(ranges) == 0 {
		return nil, nil
	}
	return ranges, slices.Concat(ranges, thisMachine)
}

// sourceRanges keeps a range that does not parse as one that matches nobody.
func sourceRanges(service *corev1.Service) (ranges []netip.Prefix) {
	texts := service.Spec.LoadBalancerSourceRanges
	annotated := strings.TrimSpace(service.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey])
	if len(texts) == 0 && annotated != "" {
		texts = strings.Split(annotated, ",")
	}
	for _, text := range texts {
		prefix, _ := netip.ParsePrefix(strings.TrimSpace(text))
		ranges = append(ranges, prefix)
	}
	return ranges
}

func (n *Network) publishService(key owner, service *corev1.Service) error {
	published := slices.DeleteFunc(n.exposedBy(key), func(e Exposure) bool { return e.Via != publishedVia(service) })
	_, err := n.config.Registry.Services.UpdateStatus(key.Namespace, key.Name, func(latest *corev1.Service) error {
		annotate(&latest.ObjectMeta, published)
		if latest.Spec.LoadBalancerClass != nil {
			return nil
		}
		latest.Status.LoadBalancer.Ingress = nil
		if hasLoadBalancer(latest) && hasLoadBalancer(service) && len(published) > 0 {
			mode := corev1.LoadBalancerIPModeProxy
			entry := corev1.LoadBalancerIngress{IP: published[0].Address.Addr().String(), IPMode: &mode}
			for _, e := range published {
				entry.Ports = append(entry.Ports, corev1.PortStatus{
					Port: int32(e.Address.Port()), Protocol: e.Protocol,
				})
			}
			latest.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{entry}
		}
		return nil
	})
	return ignoreNotFound(err)
}

// publishedVia says whether the annotation lists the load balancer's addresses or the node ports'.
func publishedVia(service *corev1.Service) Via {
	if hasLoadBalancer(service) {
		return ViaLoadBalancer
	}
	return ViaNodePort
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
