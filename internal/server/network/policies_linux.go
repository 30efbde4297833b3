package network

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/network/feed"
	"github.com/evenkeel-project/evenkeel/internal/server/network/policy"
)

// policyLimit is longer than it takes to find a carrier stuck and kill it.
const policyLimit = 20 * time.Second

// followPolicies returns with the stored policies in force on the bridge.
func (n *Network) followPolicies() {
	reg := n.config.Registry
	n.policies = policy.NewEnforcer(n.config.Bridge, n.reportUnenforced)
	n.policies.Throwaway = n.config.AnyHostPorts
	n.unsubscribe = append(n.unsubscribe,
		reg.Namespaces.OnChange(n.policies.SetNamespace),
		reg.Pods.OnChange(n.policies.SetPod),
		reg.Services.OnChange(n.policies.SetService),
		reg.EndpointSlices.OnChange(n.policies.SetSlice),
		reg.NetworkPolicies.OnChange(n.policies.SetPolicy),
	)
	_ = n.policies.Sync() // reportUnenforced has said why
}

func (n *Network) reportUnenforced(policies []*networkingv1.NetworkPolicy, err error) {
	n.config.Logger.Error("cannot enforce NetworkPolicies", "error", err)
	for _, object := range policies {
		n.events.Event(object, corev1.EventTypeWarning, "CannotEnforce", err.Error())
	}
}

// Admit returns once the NetworkPolicies hold for a pod at its new address.
func (n *Network) Admit(pod *corev1.Pod, addr netip.Addr) error {
	if pod.Spec.HostNetwork {
		return nil
	}
	// The carriers get the pod's copy first, since the node has read it from the store.
	n.editPod(pod.UID, func(state *feed.PodState) { state.Address = addr })
	if err := n.policies.Admit(pod, addr); err != nil || n.policies.Rules() == nil {
		return err
	}
	return n.syncPolicies()
}

// syncPolicies returns once the carriers have the policies too.
func (n *Network) syncPolicies() error {
	ctx, cancel := context.WithTimeout(context.Background(), policyLimit)
	defer cancel()
	n.Sync(ctx)
	if ctx.Err() != nil {
		return errors.New("the carrier has yet to confirm that the NetworkPolicies are in force")
	}
	return nil
}

// PolicyWarnings says where NetworkPolicies do not do what they seem to, for the client that writes object.
func (n *Network) PolicyWarnings(object kube.Object) (warnings []string) {
	if object, ok := object.(*networkingv1.NetworkPolicy); ok {
		if err := errors.Join(n.policies.Sync(), n.syncPolicies()); err != nil {
			warnings = append(warnings, err.Error())
		}
		return append(warnings, n.neighbourhood(object.Namespace).PolicyWarnings(object)...)
	}
	backends := policy.BackendsOf(object)
	for _, namespace := range slices.Sorted(maps.Keys(backends)) {
		warnings = append(warnings, n.neighbourhood(namespace).RouteWarnings(backends[namespace])...)
	}
	return warnings
}

func (n *Network) neighbourhood(namespace string) policy.Neighbourhood {
	reg := n.config.Registry
	around := policy.Neighbourhood{
		Policies: reg.NetworkPolicies.List(namespace), Services: reg.Services.List(namespace),
	}
	for _, object := range reg.Ingresses.List(namespace) {
		around.Routed = append(around.Routed, policy.BackendsOf(object)[namespace]...)
	}
	for _, object := range reg.HTTPRoutes.List("") {
		around.Routed = append(around.Routed, policy.BackendsOf(object)[namespace]...)
	}
	for _, object := range reg.GRPCRoutes.List("") {
		around.Routed = append(around.Routed, policy.BackendsOf(object)[namespace]...)
	}
	add := func(name string, template corev1.PodTemplateSpec) {
		around.Workloads = append(around.Workloads, policy.Workload{Name: name, Template: template})
	}
	for _, object := range reg.Deployments.List(namespace) {
		add("Deployment "+object.Name, object.Spec.Template)
	}
	for _, object := range reg.StatefulSets.List(namespace) {
		add("StatefulSet "+object.Name, object.Spec.Template)
	}
	for _, object := range reg.DaemonSets.List(namespace) {
		add("DaemonSet "+object.Name, object.Spec.Template)
	}
	for _, pod := range reg.Pods.List(namespace) {
		if len(pod.OwnerReferences) == 0 {
			add("Pod "+pod.Name, corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec})
		}
	}
	return around
}
