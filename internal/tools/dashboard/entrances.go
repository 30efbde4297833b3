package dashboard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/acme"
	"github.com/evenkeel-project/evenkeel/internal/kube/gatewayapi"
	"github.com/evenkeel-project/evenkeel/internal/kube/support"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

// entranceChips are the ways in: Ingresses, routes and Gateways.
func (m *moment) entranceChips() (chips []*chip) {
	links := graph.FromObjects(slices.DeleteFunc(slices.Clone(m.objects), func(object kube.Object) bool {
		switch object.(type) {
		case *corev1.Service, *networkingv1.Ingress, *gatewayv1.Gateway, *gatewayv1.HTTPRoute, *gatewayv1.GRPCRoute:
			return false
		}
		return true
	}))
	targets := map[kube.Object][]target{}
	for _, service := range links.Services {
		pods := target{service.Object.GetNamespace(), graph.Selector(service.Object)}
		for _, route := range service.Routes {
			targets[route.Ingress] = append(targets[route.Ingress], pods)
		}
		for _, rule := range service.GatewayRules {
			targets[rule.Route.Object] = append(targets[rule.Route.Object], pods)
		}
	}
	for _, ingress := range all[*networkingv1.Ingress](m) {
		chips = append(chips, &chip{m.ingressState(ingress, links), targets[ingress]})
	}
	for _, route := range links.GatewayRoutes {
		chips = append(chips, &chip{m.routeState(route, links), targets[route.Object]})
	}
	for _, gateway := range all[*gatewayv1.Gateway](m) {
		if gateway.Namespace == cmp.Or(m.namespace, gateway.Namespace) {
			chips = append(chips, &chip{state: m.gatewayState(gateway)})
		}
	}
	return chips
}

var ingressProblems = map[string]string{
	support.AccessRuleNotEnforced: "closed",
	support.PathUnusable:          "a path does not work",
	support.ClassNotServed:        "not served",
	support.CertificateUnusable:   "faulty certificate",
	support.CertificateMismatch:   "faulty certificate",
}

func (m *moment) ingressState(ingress *networkingv1.Ingress, links *graph.Graph) state {
	s := state{ref: ref{ingress.Namespace, "ingress", ingress.Name}}
	if m.onEvenkeel { // on another cluster the note is a stale copy
		for _, problem := range support.ProblemsOf(ingress) {
			s.Status = cmp.Or(s.Status, ingressProblems[problem.Reason])
			s.say(bad, "%s.", capitalised(problem.Message))
		}
	}
	var hosts []string
	backends := []*networkingv1.IngressBackend{ingress.Spec.DefaultBackend}
	for _, rule := range ingress.Spec.Rules {
		if rule.Host != "" {
			hosts = append(hosts, rule.Host)
		}
		if rule.HTTP != nil {
			for i := range rule.HTTP.Paths {
				backends = append(backends, &rule.HTTP.Paths[i].Backend)
			}
		}
	}
	for _, backend := range backends {
		if m.lacksService(ingress.Namespace, backend, links) {
			s.Status = cmp.Or(s.Status, "broken")
			s.say(bad, "Service %s does not exist.", backend.Service.Name)
		}
	}
	var secrets []string
	for _, entry := range ingress.Spec.TLS {
		secrets = append(secrets, acme.SecretOf(ingress, entry))
	}
	m.describeCertificates(&s, ingress, secrets)
	s.Status = cmp.Or(s.Status, describeHosts(hosts))
	return s
}

func (m *moment) lacksService(namespace string, backend *networkingv1.IngressBackend, links *graph.Graph) bool {
	// With this port, the name is that of an action of AWS's ALB.
	const action = "use-annotation"
	if backend == nil || backend.Service == nil || backend.Service.Port.Name == action || m.mayNotList("services") {
		return false
	}
	return !slices.ContainsFunc(links.Services, func(service *graph.Service) bool {
		return service.Object.GetNamespace() == namespace && service.Object.GetName() == backend.Service.Name
	})
}

func describeHosts(hosts []string) string {
	slices.Sort(hosts)
	hosts = slices.Compact(hosts)
	switch len(hosts) {
	case 0:
		return "any host"
	case 1:
		return hosts[0]
	}
	return fmt.Sprintf("%s and %d more", hosts[0], len(hosts)-1)
}

func capitalised(sentence string) string {
	if sentence == "" || sentence[0] < 'a' || sentence[0] > 'z' {
		return sentence
	}
	return strings.ToUpper(sentence[:1]) + sentence[1:]
}

func (m *moment) routeState(route *graph.GatewayRoute, links *graph.Graph) state {
	s := state{ref: ref{route.Object.GetNamespace(), strings.ToLower(route.Kind()), route.Object.GetName()}}
	faults := route.ParentFaults()
	if !m.mayNotList("services") {
		faults = append(faults, links.BackendFaults(route)...)
	}
	for _, fault := range faults {
		h := busy
		if fault.Certain {
			h = bad
		}
		s.say(h, "%s.", capitalised(fault.Message))
	}
	rules := text.Count(len(route.Spec.Rules), "rule")
	s.Status = [...]string{good: rules, busy: "may not work", bad: "broken or closed"}[s.Health]
	return s
}

func (m *moment) gatewayState(gateway *gatewayv1.Gateway) state {
	s := state{ref: ref{gateway.Namespace, "gateway", gateway.Name}}
	accepted := meta.FindStatusCondition(gateway.Status.Conditions, string(gatewayv1.GatewayConditionAccepted))
	if accepted == nil || accepted.Status == metav1.ConditionUnknown {
		s.say(busy, "No controller has taken it up. Its class is %s.", gateway.Spec.GatewayClassName)
	}
	for _, listener := range gateway.Status.Listeners {
		if failed := firstFalse(listener.Conditions); failed != nil {
			s.say(bad, "Listener %s: %s.", listener.Name, cmp.Or(failed.Message, failed.Reason))
		}
	}
	if failed := firstFalse(gateway.Status.Conditions); failed != nil && s.Health != bad {
		s.say(bad, "It is not served: %s.", cmp.Or(failed.Message, failed.Reason))
	}
	onHost := meta.FindStatusCondition(gateway.Status.Conditions, gatewayapi.OnHostCondition)
	if onHost != nil && onHost.Reason == "ListenFailed" {
		s.say(bad, "%s.", capitalised(onHost.Message))
	}
	var secrets []string
	for _, listener := range gateway.Spec.Listeners {
		if listener.TLS != nil {
			for _, certificate := range listener.TLS.CertificateRefs {
				secrets = append(secrets, string(certificate.Name))
			}
		}
	}
	m.describeCertificates(&s, gateway, secrets)
	s.Status = cmp.Or(s.Status, text.Count(len(gateway.Spec.Listeners), "listener"))
	return s
}

func firstFalse(conditions []metav1.Condition) *metav1.Condition {
	for _, kind := range []string{"Accepted", "ResolvedRefs", "Programmed"} {
		if meta.IsStatusConditionFalse(conditions, kind) {
			return meta.FindStatusCondition(conditions, kind)
		}
	}
	return nil
}
