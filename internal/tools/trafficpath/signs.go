package trafficpath

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
)

// hop is one way in that the manifests show.
type hop struct {
	// path is empty if the controller cannot be told, or is not one that is modelled.
	path, why string
	// caveat says how the controller may differ from the path.
	caveat string
	// assumed is set if only --behind says that the hop is of this path.
	assumed bool

	// node is the Ingress, route or Service. It is nil for traffic from inside the cluster.
	node          *graph.Node
	host, urlPath string
	rule          int
	// gateway is the name of a route's Gateway.
	gateway    string
	controller string
}

const (
	jcmoraisjrController = "haproxy-ingress.github.io/controller"
	contourController    = "projectcontour.io/"
)

// sign is a text that shows a path.
type sign struct{ text, path string }

// controllers are how the controller of an IngressClass or a GatewayClass begins.
var controllers = []sign{
	{"k8s.io/ingress-nginx", IngressNginx}, {"traefik.io/", Traefik},
	{"haproxy.org/", HAProxy}, {jcmoraisjrController, HAProxy},
	{"gateway.envoyproxy.io/", Envoy}, {contourController, Envoy}, {"istio.io/", Istio},
	{"ingress.k8s.aws/alb", ALB}, {"gateway.k8s.aws/alb", ALB}, {"eks.amazonaws.com/alb", ALB},
	{"gateway.k8s.aws/nlb", NLB}, {"networking.gke.io/gateway", GKE}, {"azure/application-gateway", AGIC},
}

// classWords are the words by which classes are usually named.
var classWords = []sign{
	{"azure-application-gateway", AGIC}, {"azure-alb", ""}, {"nginx", IngressNginx}, {"traefik", Traefik},
	{"haproxy", HAProxy}, {"contour", Envoy}, {"envoy", Envoy}, {"eg", Envoy}, {"istio", Istio},
	{"alb", ALB}, {"gce", GKE}, {"gke-l7", GKE},
}

// annotationPrefixes are those that only one path's controllers read.
var annotationPrefixes = []sign{
	{albPrefix, ALB}, {agicPrefix, AGIC}, {"networking.gke.io/", GKE},
	{"kubernetes.io/ingress.global-static-ip-name", GKE}, {nginxPrefix, IngressNginx}, {traefikPrefix, Traefik},
	{"haproxy.org/", HAProxy}, {"haproxy.com/", HAProxy}, {jcmoraisjrPrefix, HAProxy}, {contourPrefix, Envoy},
}

func pathOfController(controller string) string {
	for _, s := range controllers {
		if strings.HasPrefix(controller, s.text) {
			return s.path
		}
	}
	return ""
}

func pathOfClass(class string) string {
	words := "-" + strings.NewReplacer("/", "-", ".", "-").Replace(class) + "-"
	for _, s := range classWords {
		if strings.Contains(words, "-"+s.text+"-") {
			return s.path
		}
	}
	return ""
}

// annotationWith returns the first key that has a prefix, or "".
func annotationWith(annotations map[string]string, prefix string) string {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if strings.HasPrefix(key, prefix) {
			return key
		}
	}
	return ""
}

// hops lists the ways in to the Service from outside the cluster.
func (s *site) hops() (hops []hop) {
	if s.service == nil {
		return nil
	}
	add := func(h hop) {
		seen := slices.ContainsFunc(hops, func(other hop) bool { return other.node == h.node })
		if h.why != "" && !seen && s.graph.Belongs(h.node, s.service.Node) {
			hops = append(hops, h)
		}
	}
	for _, route := range s.service.Routes {
		add(s.ingressHop(route))
	}
	for _, route := range s.service.CustomRoutes {
		add(s.routeHop(route))
	}
	add(s.serviceHop())
	for _, binding := range s.find("", targetGroupBinding) {
		add(s.bindingHop(binding))
	}
	return hops
}

func (s *site) ingressHop(route graph.Route) hop {
	h := hop{node: route.From, host: route.Host, urlPath: route.Path}
	name, annotations := route.From.Name(), route.Ingress.Annotations
	class := cmp.Or(ptr.Deref(route.Ingress.Spec.IngressClassName, ""), annotations["kubernetes.io/ingress.class"])
	if object := s.ingressClass(class); object != nil {
		h.byController(fmt.Sprintf("%s has the class %s", name, object.Name), object.Spec.Controller)
		return h
	}
	h.path, h.why = pathOfClass(class), fmt.Sprintf("%s has the class %s", name, class)
	if key := annotationWith(annotations, "nginx.org/"); key != "" && h.path == IngressNginx {
		h.path, h.why = "", fmt.Sprintf("%s has the annotation %s of F5's controller, which is not modelled", name, key)
		return h
	}
	if h.path != "" {
		return h
	}
	for _, prefix := range annotationPrefixes {
		if key := annotationWith(annotations, prefix.text); key != "" {
			h.path, h.why = prefix.path, fmt.Sprintf("%s has the annotation %s", name, key)
			return h
		}
	}
	if class != "" {
		h.why += ", which does not show its controller"
		return h
	}
	h.why = name + " does not show its controller"
	h.byGKEAnnotations(s.service)
	return h
}

// ingressClass finds a class by its name, or the default one. Evenkeel's own says nothing of production.
func (s *site) ingressClass(name string) *networkingv1.IngressClass {
	for _, n := range s.find(networkingv1.GroupName, "IngressClass") {
		class, typed := n.Object.(*networkingv1.IngressClass)
		if !typed || strings.HasPrefix(class.Spec.Controller, "evenkeel/") {
			continue
		}
		isDefault := name == "" && class.Annotations[networkingv1.AnnotationIsDefaultIngressClass] == "true"
		if isDefault || class.Name == name {
			return class
		}
	}
	return nil
}

func (h *hop) byController(subject, controller string) {
	h.path, h.controller = pathOfController(controller), controller
	h.why = fmt.Sprintf("%s, whose controller is %s", subject, controller)
	if h.path == "" {
		h.why += ", and that is not modelled"
	}
	if strings.HasPrefix(controller, "eks.amazonaws.com/") {
		h.caveat = "EKS Auto Mode is taken to have the defaults of the AWS Load Balancer Controller"
	}
}

func (h *hop) byGKEAnnotations(service *graph.Service) {
	annotations := service.Object.GetAnnotations()
	// GKE adds the neg annotation to every Service of a cluster, so only one in a file is a sign.
	if annotations[gkeBackendConfig] != "" {
		h.path, h.why = GKE, fmt.Sprintf("%s has the annotation %s", service.Name(), gkeBackendConfig)
	} else if annotations[gkeNEG] != "" && service.Doc != nil {
		h.path, h.why = GKE, fmt.Sprintf("%s has the annotation %s", service.Name(), gkeNEG)
	}
}

func (s *site) routeHop(route graph.CustomRoute) hop {
	h := hop{node: route.From, host: route.Host, urlPath: route.Path, rule: route.Rule}
	switch route.From.Kind() {
	case "IngressRoute":
		h.path, h.why = Traefik, route.From.Name()+" is Traefik's kind of route"
		return h
	case "HTTPProxy":
		h.path, h.why, h.controller = Envoy, route.From.Name()+" is Contour's kind of route", contourController
		return h
	}
	var object struct {
		Spec struct {
			ParentRefs []struct{ Kind, Name, Namespace string }
		}
	}
	if err := route.From.Decode(&object); err != nil {
		h.why = route.From.Name() + " has parentRefs that cannot be read"
		return h
	}
	// A route whose parent is a Service is a mesh's, and is no way in.
	for _, parent := range object.Spec.ParentRefs {
		if h.path == "" && cmp.Or(parent.Kind, "Gateway") != "Service" {
			h.gateway = parent.Name
			s.byGateway(&h, parent.Namespace)
		}
	}
	return h
}

func (s *site) byGateway(h *hop, namespace string) {
	h.why = fmt.Sprintf("%s belongs to Gateway/%s, whose class is not in the manifests", h.node.Name(), h.gateway)
	var gateway struct {
		Spec struct{ GatewayClassName string }
	}
	gateways := s.find(graph.GatewayGroup, "Gateway")
	i := slices.IndexFunc(gateways, func(n *graph.Node) bool { return h.node.Refers(namespace, h.gateway, n) })
	if i >= 0 && gateways[i].Decode(&gateway) == nil {
		className := gateway.Spec.GatewayClassName
		h.why = fmt.Sprintf("%s belongs to Gateway/%s of the class %s", h.node.Name(), h.gateway, className)
		var class struct {
			Spec struct{ ControllerName string }
		}
		for _, n := range s.find(graph.GatewayGroup, "GatewayClass") {
			if n.Object.GetName() == className && n.Decode(&class) == nil {
				h.byController(h.why, class.Spec.ControllerName)
				return
			}
		}
		if path := pathOfClass(className); path != "" && path != IngressNginx { // ingress-nginx has no Gateways
			h.path = path
			return
		}
		h.why += ", which does not show its controller"
	}
	if policy := s.policyFor(*h); policy != nil {
		h.path, h.why = Envoy, fmt.Sprintf("%s applies to %s", policy.Name(), h.node.Name())
	} else if policy := s.policyOfService(gkeGroup, "GCPBackendPolicy"); policy != nil {
		h.path, h.why = GKE, fmt.Sprintf("%s applies to %s", policy.Name(), s.service.Name())
	}
}

// serviceHop has no why for a Service that leaves its traffic to kube-proxy.
func (s *site) serviceHop() hop {
	h := hop{node: s.service.Node}
	if s.service.Spec.Type != corev1.ServiceTypeLoadBalancer {
		return h
	}
	class := ptr.Deref(s.service.Spec.LoadBalancerClass, "")
	kind := s.service.Object.GetAnnotations()[nlbPrefix+"type"]
	switch {
	case class == "service.k8s.aws/nlb" || class == "eks.amazonaws.com/nlb":
		h.path, h.why = NLB, fmt.Sprintf("%s has the loadBalancerClass %s", h.node.Name(), class)
	case slices.Contains([]string{"external", "nlb-ip", "nlb"}, kind):
		h.path, h.why = NLB, fmt.Sprintf("%s has the annotation %stype: %s", h.node.Name(), nlbPrefix, kind)
	case s.service.Object.GetAnnotations()[nlbPrefix+"nlb-target-type"] != "":
		h.path, h.why = NLB, fmt.Sprintf("%s has the annotation %snlb-target-type", h.node.Name(), nlbPrefix)
	case class != "" || s.service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal:
		h.why = h.node.Name() + " has a load balancer that may follow pods later than kube-proxy does"
	}
	return h
}

// find lists the objects of a kind that may be deployed with the workload.
func (s *site) find(group, kind string) []*graph.Node {
	return s.graph.OfKind(group, kind, s.workload.Node)
}

// lookUp finds an object of the workload's namespace by its name, or returns nil.
func (s *site) lookUp(group, kind, name string) *graph.Node {
	for _, n := range s.find(group, kind) {
		if s.workload.Refers("", name, n) {
			return n
		}
	}
	return nil
}

// namespace returns the workload's Namespace, or nil. A workload whose file names none goes with the only one.
func (s *site) namespace() *graph.Node {
	all := s.find("", "Namespace")
	for _, n := range all {
		if n.Object.GetName() == s.workload.Object.GetNamespace() {
			return n
		}
	}
	if len(all) == 1 && s.workload.MayBeIn(all[0].Object.GetName()) {
		return all[0]
	}
	return nil
}

// targets reports whether a policy is attached to an object of its own namespace.
func targets(policy *graph.Node, kind, name string) bool {
	type reference struct{ Kind, Name string }
	var object struct {
		Spec struct {
			TargetRef  reference
			TargetRefs []reference
		}
	}
	_ = policy.Decode(&object) // what could be read is enough to match
	return slices.Contains(append(object.Spec.TargetRefs, object.Spec.TargetRef), reference{kind, name})
}

// policyFor returns the BackendTrafficPolicy of a route or, failing that, of its Gateway.
func (s *site) policyFor(h hop) (found *graph.Node) {
	for _, policy := range s.find("gateway.envoyproxy.io", "BackendTrafficPolicy") {
		if policy.SharesNamespace(h.node) && targets(policy, h.node.Kind(), h.node.Object.GetName()) {
			return policy
		}
		if found == nil && targets(policy, "Gateway", h.gateway) {
			found = policy
		}
	}
	return found
}

func (s *site) policyOfService(group, kind string) *graph.Node {
	if s.service == nil {
		return nil
	}
	for _, policy := range s.find(group, kind) {
		if policy.SharesNamespace(s.service.Node) && targets(policy, "Service", s.service.Object.GetName()) {
			return policy
		}
	}
	return nil
}
