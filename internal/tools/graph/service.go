package graph

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// Service is a Service, the workloads behind it and the routes that lead to it.
type Service struct {
	*Node
	Spec     *corev1.ServiceSpec
	Selected []*Workload
	Routes   []Route
	// CustomRoutes are those of other kinds than Ingress.
	CustomRoutes []CustomRoute
	GatewayRules []GatewayRule
}

// Route is one path of an Ingress or, with no host and no path, its default backend.
type Route struct {
	Ingress    *networkingv1.Ingress
	Host, Path string
	Port       networkingv1.ServiceBackendPort
	// From is the Ingress's node.
	From *Node
}

func (g *Graph) addRoutes(from *Node, ingress *networkingv1.Ingress) {
	add := func(host, path string, backend *networkingv1.IngressServiceBackend) {
		for _, target := range TargetsOf(ingress, backend) {
			for _, s := range g.Services {
				if target.Name == s.Object.GetName() && from.SharesNamespace(s.Node) {
					s.Routes = append(s.Routes, Route{ingress, host, path, target.Port, from})
				}
			}
		}
	}
	for _, rule := range ingress.Spec.Rules {
		if rule.HTTP != nil {
			for _, path := range rule.HTTP.Paths {
				add(rule.Host, path.Path, path.Backend.Service)
			}
		}
	}
	if backend := ingress.Spec.DefaultBackend; backend != nil {
		add("", "", backend.Service)
	}
}

// TargetsOf follows a backend that stands for an action of AWS's ALB to the Services that the action forwards to.
func TargetsOf(
	ingress *networkingv1.Ingress, backend *networkingv1.IngressServiceBackend,
) (targets []networkingv1.IngressServiceBackend) {
	if backend == nil {
		return nil
	}
	if backend.Port.Name != "use-annotation" {
		return []networkingv1.IngressServiceBackend{*backend}
	}
	var action struct {
		ForwardConfig struct {
			TargetGroups []struct {
				ServiceName string
				ServicePort intstr.IntOrString
			}
		}
	}
	// An action that cannot be read leads nowhere. A path's notes say if it names the Service.
	_ = json.Unmarshal([]byte(ingress.Annotations["alb.ingress.kubernetes.io/actions."+backend.Name]), &action)
	for _, group := range action.ForwardConfig.TargetGroups {
		port := networkingv1.ServiceBackendPort{Name: group.ServicePort.StrVal}
		if number := intstr.Parse(group.ServicePort.String()); number.Type == intstr.Int {
			port = networkingv1.ServiceBackendPort{Number: number.IntVal}
		}
		targets = append(targets, networkingv1.IngressServiceBackend{Name: group.ServiceName, Port: port})
	}
	return targets
}

// LeadsTo reports whether the route names a port of its Service.
func (r Route) LeadsTo(port corev1.ServicePort) bool {
	byName := port.Name != "" && r.Port.Name == port.Name
	return byName || r.Port.Number == port.Port
}

// PortText is the name or the number that the route gives for its port.
func (r Route) PortText() string { return cmp.Or(r.Port.Name, strconv.Itoa(int(r.Port.Number))) }

// SelectsNothing reports whether the Service's selector can match none of the pods that the workloads will have.
func (s *Service) SelectsNothing() bool {
	return HasSelector(s.Spec) && len(s.Selected) == 0 && !UsesGeneratedLabel(s.Spec.Selector)
}

// UsesGeneratedLabel looks for the labels that controllers add to pods, which a template does not show.
func UsesGeneratedLabel(selector labels.Set) bool {
	return slices.ContainsFunc([]string{
		appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel,
		appsv1.ControllerRevisionHashLabelKey, appsv1.DefaultDeploymentUniqueLabelKey,
	}, selector.Has)
}

// RouteTo returns the first route to one of the Service's ports, or nil.
func (s *Service) RouteTo(port corev1.ServicePort) *Route {
	for _, route := range s.Routes {
		if route.LeadsTo(port) {
			return &route
		}
	}
	return nil
}

// HasSelector reports whether a Service finds its endpoints by their labels.
func HasSelector(spec *corev1.ServiceSpec) bool {
	return len(spec.Selector) > 0 && spec.Type != corev1.ServiceTypeExternalName
}

// LeadsTo reports whether a port of a Service leads to a container's port.
func LeadsTo(from corev1.ServicePort, to corev1.ContainerPort) bool {
	if from.TargetPort.Type == intstr.String {
		return from.TargetPort.StrVal == to.Name && from.Protocol == to.Protocol
	}
	return from.TargetPort.IntVal == to.ContainerPort
}

// CountEndpoints counts a Service's endpoints in those of the slices that belong to it.
func CountEndpoints(service *corev1.Service, all []*discoveryv1.EndpointSlice) (ready, total int) {
	for _, slice := range all {
		// A dual-stack Service lists each pod once for each family.
		primary := len(service.Spec.IPFamilies) == 0 || string(slice.AddressType) == string(service.Spec.IPFamilies[0])
		if slice.Labels[discoveryv1.LabelServiceName] != service.Name || !primary {
			continue
		}
		total += len(slice.Endpoints)
		for _, endpoint := range slice.Endpoints {
			if ptr.Deref(endpoint.Conditions.Ready, true) {
				ready++
			}
		}
	}
	return ready, total
}
