package network

import (
	"context"
	"errors"
	"net/netip"

	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/server/network/feed"
)

func (n *Network) reconcileHostPorts(ctx context.Context, key owner) error {
	pod, found := n.config.Registry.Pods.Get(key.Namespace, key.Name)
	if !found {
		_, err := n.ensure(ctx, key, nil)
		return err
	}
	remapped, err := n.ensure(ctx, key, n.wantedByPod(pod))
	n.announce(pod, remapped, err)
	_, publishErr := n.config.Registry.Pods.UpdateStatus(key.Namespace, key.Name, func(latest *corev1.Pod) error {
		annotate(&latest.ObjectMeta, n.exposedBy(key))
		return nil
	})
	return errors.Join(err, ignoreNotFound(publishErr))
}

// wantedByPod follows the pod's address, whether or not it is ready.
func (n *Network) wantedByPod(pod *corev1.Pod) (wants []wanted) {
	podIP, err := netip.ParseAddr(pod.Status.PodIP)
	if err != nil || kube.IsFinished(pod) {
		return nil
	}
	for _, port := range hostPortsOf(pod) {
		to := feed.Listener{Role: feed.ForHostPort, Backend: netip.AddrPortFrom(podIP, uint16(port.ContainerPort))}
		at := func(via Via, addr netip.Addr) purpose {
			return newPurpose(via, port.Protocol, port.HostPort, addr, port.HostPort)
		}
		// hostIP can narrow --bind, but a manifest cannot expose more than the user asked for.
		addr := n.config.Bind
		hostIP, err := netip.ParseAddr(port.HostIP)
		narrows := hostIP.IsLoopback() || addr.IsUnspecified()
		if err == nil && !hostIP.IsUnspecified() && narrows {
			addr = hostIP
		}
		wants = append(wants, wanted{purpose: at(ViaHostPort, addr), spec: to})
		if !pod.Spec.HostNetwork {
			// All nodes share one address, so of a DaemonSet's pods only one can have the port there.
			wants = append(wants, wanted{purpose: at("", addressing.Gateway), spec: to, optional: true})
		}
	}
	return wants
}

func hostPortsOf(pod *corev1.Pod) (ports []corev1.ContainerPort) {
	for container := range kube.Containers(&pod.Spec) {
		for _, port := range container.Ports {
			if port.HostPort != 0 && isProxied(port.Protocol) {
				ports = append(ports, port)
			}
		}
	}
	return ports
}
