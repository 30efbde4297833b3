package network

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
	"github.com/evenkeel-project/evenkeel/internal/server/network/gateway"
)

// This file holds every write to the Gateway API's objects.

// publishGateways reports a plan that is being served. listenErrs has what failed on each Gateway's own address.
func (n *Network) publishGateways(plan *gateway.Plan, listenErrs map[owner]error) (err error) {
	reg := n.config.Registry
	for name, conditions := range plan.Classes {
		_, classErr := reg.GatewayClasses.UpdateStatus("", name, func(latest *gatewayv1.GatewayClass) error {
			latest.Status.Conditions = timed(conditions, latest.Status.Conditions)
			return nil
		})
		err = errors.Join(err, ignoreNotFound(classErr))
	}
	for _, object := range reg.Gateways.List("") {
		key := gatewayOwner(object)
		if g := plan.Gateway(key.NamespacedName); g != nil {
			err = errors.Join(err, n.publishGateway(g, listenErrs[key]))
		} else if hasOwnStatus(object) {
			err = errors.Join(err, n.disownGateway(object))
		}
	}
	for _, status := range plan.Routes {
		err = errors.Join(err, n.publishRoute(plan.Shadowed(status, n.ingress.Table())))
	}
	return errors.Join(err, n.publishMarks())
}

func hasOwnStatus(object *gatewayv1.Gateway) bool {
	return apimeta.FindStatusCondition(object.Status.Conditions, gatewayapi.OnHostCondition) != nil
}

func (n *Network) publishGateway(g *gateway.Gateway, listenErr error) error {
	object := g.Object
	if !hasOwnStatus(object) || !gatewayapi.AddressOf(object).IsValid() {
		// The write brings another pass, which listens there.
		if err := n.config.Registry.AssignGatewayAddress(object.Namespace, object.Name); err != nil {
			return err
		}
	}
	published := slices.DeleteFunc(slices.Concat(n.exposedBy(theIngress), n.exposedBy(theGateways)),
		func(e Exposure) bool { return !slices.Contains(g.OnHost, e.Port) })
	conditions := []metav1.Condition{g.Accepted, g.Programmed(listenErr), g.OnHostCondition(len(published))}
	return n.updateGateway(object, func(latest *gatewayv1.Gateway) {
		annotate(&latest.ObjectMeta, published)
		status := &latest.Status
		status.Conditions = timed(conditions, status.Conditions)
		listeners := slices.Clone(g.Listeners)
		for i := range listeners {
			var earlier []metav1.Condition
			for _, old := range status.Listeners {
				if old.Name == listeners[i].Name {
					earlier = old.Conditions
				}
			}
			listeners[i].Conditions = timed(listeners[i].Conditions, earlier)
		}
		status.Listeners = listeners
	})
}

// disownGateway clears the status of a Gateway whose class is no longer evenkeel's.
func (n *Network) disownGateway(object *gatewayv1.Gateway) error {
	return n.updateGateway(object, func(latest *gatewayv1.Gateway) {
		annotate(&latest.ObjectMeta, nil)
		latest.Status = gatewayv1.GatewayStatus{Conditions: gatewayapi.Pending("Accepted", "Programmed")}
	})
}

func (n *Network) updateGateway(object *gatewayv1.Gateway, change func(*gatewayv1.Gateway)) error {
	_, err := n.config.Registry.Gateways.UpdateStatus(object.Namespace, object.Name,
		func(latest *gatewayv1.Gateway) error {
			if latest.UID == object.UID {
				change(latest)
			}
			return nil
		})
	return ignoreNotFound(err)
}

func (n *Network) publishRoute(status gateway.RouteStatus) (err error) {
	route, reg := status.Route, n.config.Registry
	if equality.Semantic.DeepEqual(withParents(route.Status.Parents, status.Parents), route.Status.Parents) {
		return nil
	}
	update := func(latest kube.Object) error {
		if latest.GetUID() == route.GetUID() {
			current := gatewayapi.RouteOf(latest).Status
			current.Parents = withParents(current.Parents, status.Parents)
		}
		return nil
	}
	if route.Kind == gatewayapi.GRPCRoute {
		_, err = reg.GRPCRoutes.UpdateStatus(route.GetNamespace(), route.GetName(),
			func(latest *gatewayv1.GRPCRoute) error { return update(latest) })
	} else {
		_, err = reg.HTTPRoutes.UpdateStatus(route.GetNamespace(), route.GetName(),
			func(latest *gatewayv1.HTTPRoute) error { return update(latest) })
	}
	return ignoreNotFound(err)
}

// withParents replaces evenkeel's entries in a route's status, and leaves those of other controllers where they are.
func withParents(current, own []gatewayv1.RouteParentStatus) []gatewayv1.RouteParentStatus {
	merged, own := []gatewayv1.RouteParentStatus{}, slices.Clone(own)
	for _, entry := range current {
		i := slices.IndexFunc(own, func(next gatewayv1.RouteParentStatus) bool {
			return equality.Semantic.DeepEqual(next.ParentRef, entry.ParentRef)
		})
		switch {
		case entry.ControllerName != kube.GatewayController:
			merged = append(merged, entry)
		case i >= 0:
			entry.Conditions = timed(own[i].Conditions, entry.Conditions)
			merged, own = append(merged, entry), slices.Delete(own, i, i+1)
		}
	}
	for _, entry := range own {
		entry.Conditions = timed(entry.Conditions, nil)
		merged = append(merged, entry)
	}
	return merged
}

// timed gives each condition the time at which it took its status.
func timed(conditions, earlier []metav1.Condition) []metav1.Condition {
	conditions = slices.Clone(conditions)
	for i := range conditions {
		conditions[i].LastTransitionTime = metav1.Now()
		old := apimeta.FindStatusCondition(earlier, conditions[i].Type)
		if old != nil && old.Status == conditions[i].Status {
			conditions[i].LastTransitionTime = old.LastTransitionTime
		}
	}
	return conditions
}

// gatewayWarnings tells whoever writes a Gateway that nobody will serve it.
func (n *Network) gatewayWarnings(object *gatewayv1.Gateway) []string {
	name := string(object.Spec.GatewayClassName)
	if _, defined := n.config.Registry.GatewayClasses.Get("", name); defined || n.config.ServeEveryIngress {
		return nil
	}
	return []string{fmt.Sprintf("GatewayClass %q does not exist, so this Gateway is not served; name the class %s, or "+
		"apply {apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: %[1]q}, "+
		"spec: {controllerName: %[3]s}}", name, kube.DefaultGatewayClass, kube.GatewayController)}
}
