package lint

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
)

// checkIngress reports each backend that leads nowhere, once.
func (l *linter) checkIngress(n *graph.Node, ingress *networkingv1.Ingress) {
	if l.midApply { // its Services may follow
		return
	}
	seen := map[networkingv1.IngressServiceBackend]bool{}
	check := func(at *field.Path, backend *networkingv1.IngressBackend) {
		if backend == nil {
			return
		}
		for _, target := range graph.TargetsOf(ingress, backend.Service) {
			if !seen[target] {
				seen[target] = true
				l.checkBackend(n, at.Child("service"), target)
			}
		}
	}
	for i, rule := range ingress.Spec.Rules {
		if rule.HTTP == nil {
			continue
		}
		for j, path := range rule.HTTP.Paths {
			check(specPath.Child("rules").Index(i).Child("http", "paths").Index(j).Child("backend"), &path.Backend)
		}
	}
	check(specPath.Child("defaultBackend"), ingress.Spec.DefaultBackend)
}

func (l *linter) checkBackend(n *graph.Node, at *field.Path, target networkingv1.IngressServiceBackend) {
	route := graph.Route{Port: target.Port}
	var ports []corev1.ServicePort
	exists := false
	for _, s := range l.Services {
		if s.Object.GetName() != target.Name || !n.SharesNamespace(s.Node) {
			continue
		}
		if s.Spec.Type == corev1.ServiceTypeExternalName { // it need not list its ports
			return
		}
		exists, ports = true, append(ports, s.Spec.Ports...)
	}
	if !exists && l.mayBeUnread(n, "Service") {
		return
	}
	if !exists {
		l.add(errorOnlyIf(false, cause.BackendMissing), n, at.Child("name"),
			fmt.Sprintf("there is no Service %s here, so its paths answer 503 unless it is defined elsewhere",
				target.Name),
			generalRemedy)
		return
	}
	if slices.ContainsFunc(ports, route.LeadsTo) {
		return
	}
	// Some controllers, such as ingress-nginx, also accept the pods' port.
	isPodsPort := slices.ContainsFunc(ports, func(p corev1.ServicePort) bool {
		return p.TargetPort.String() == route.PortText()
	})
	effect := "its paths answer 503"
	if isPodsPort {
		effect += " unless the controller accepts a targetPort"
	}
	l.add(errorOnlyIf(!isPodsPort, cause.BackendMissing), n, at.Child("port"),
		fmt.Sprintf("Service %s has no port %s, so %s", target.Name, route.PortText(), effect),
		"name one of the Service's own ports")
}
