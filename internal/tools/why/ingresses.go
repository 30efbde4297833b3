package why

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/support"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

var ingressCauses = map[string]cause.Cause{
	support.AccessRuleNotEnforced: cause.AccessRuleNotEnforced,
	support.PathUnusable:          cause.IngressPathUnusable,
	support.ClassNotServed:        cause.IngressClassNotServed,
	support.CertificateUnusable:   cause.CertificateUnusable,
	support.CertificateMismatch:   cause.CertificateUnusable,
}

// problemsOf gives what evenkeel's server noted on an Ingress. On another cluster, the note is a stale copy.
func (s *snapshot) problemsOf(ingress *networkingv1.Ingress) (found []Finding) {
	for _, problem := range support.ProblemsOf(ingress) {
		if c, known := ingressCauses[problem.Reason]; known && s.recorded {
			found = append(found, newFinding(c, fmt.Sprintf("Ingress %s: %s.", ingress.Name, problem.Message)))
		}
	}
	return found
}

func (s *snapshot) diagnoseIngress(ingress *networkingv1.Ingress, pods []*pod) (state string, found []Finding) {
	found = s.problemsOf(ingress)
	names := backendsOf(ingress)
	for _, name := range names {
		service, exists := s.find(Target{"Service", name}).(*corev1.Service)
		switch {
		case exists:
			found = slices.Concat(found, missingPorts(ingress, service), s.diagnoseBackend(service, pods))
		case !s.forbidden["Service"]:
			found = append(found, newFinding(cause.BackendMissing, fmt.Sprintf("Service %s does not exist.", name)))
		}
	}
	state = "leads to " + text.Count(len(names), "Service")
	if len(ingress.Status.LoadBalancer.Ingress) > 0 || s.recorded {
		return state, found
	}
	if event := s.lastWarning(ingress.UID); event != nil {
		f := newFinding(cause.CannotTell, fmt.Sprintf("Ingress %s has no address, and its controller has warned of "+
			"it. I cannot tell whether it is served.", ingress.Name)).withRemedy("Deal with what the message names.")
		f.note("The controller says: %s", event.Message)
		found = append(found, f)
	}
	return state + "; no controller has given it an address, so it may not be served", found
}

func missingPorts(ingress *networkingv1.Ingress, service *corev1.Service) (found []Finding) {
	for _, backend := range serviceBackends(ingress) {
		isMeant := func(port corev1.ServicePort) bool {
			byName := port.Name != "" && port.Name == backend.Port.Name
			return byName || port.Port == backend.Port.Number
		}
		isAlias := service.Spec.Type == corev1.ServiceTypeExternalName
		if backend.Name == service.Name && !isAlias && !slices.ContainsFunc(service.Spec.Ports, isMeant) {
			port := cmp.Or(backend.Port.Name, strconv.Itoa(int(backend.Port.Number)))
			found = append(found, newFinding(cause.BackendMissing,
				fmt.Sprintf("Service %s has no port %s.", service.Name, port)).
				withRemedy("Name one of the Service's own ports in the Ingress, and not the container's."))
		}
	}
	return found
}

// diagnoseBackend gives the findings about a Service behind an Ingress or a route.
func (s *snapshot) diagnoseBackend(service *corev1.Service, pods []*pod) []Finding {
	selected := slices.DeleteFunc(slices.Clone(pods), func(p *pod) bool { return !graph.Selects(service, p.Labels) })
	_, found := s.diagnoseService(service, selected)
	for i := range found {
		found[i].note("This is about Service %s.", service.Name)
	}
	return found
}

// problemsOfIngressesTo gives the problems of the Ingresses in front of a Service or a workload.
func (s *snapshot) problemsOfIngressesTo(sub *subject) (found []Finding) {
	for _, ingress := range all[*networkingv1.Ingress](s) {
		var inFront bool
		switch sub.target.Kind {
		case "Service":
			inFront = slices.Contains(backendsOf(ingress), sub.target.Name)
		case "Deployment", "StatefulSet", "DaemonSet":
			inFront = slices.ContainsFunc(sub.livePods(), func(p *pod) bool { return s.leadsTo(ingress, p) })
		}
		if inFront {
			found = append(found, s.problemsOf(ingress)...)
		}
	}
	return found
}

func (s *snapshot) leadsTo(ingress *networkingv1.Ingress, p *pod) bool {
	return slices.ContainsFunc(backendsOf(ingress), func(name string) bool {
		service, exists := s.find(Target{"Service", name}).(*corev1.Service)
		return exists && graph.Selects(service, p.Labels)
	})
}

// backendsOf lists the names of an Ingress's Services, whether or not they exist.
func backendsOf(ingress *networkingv1.Ingress) (names []string) {
	for _, backend := range serviceBackends(ingress) {
		if !slices.Contains(names, backend.Name) {
			names = append(names, backend.Name)
		}
	}
	return names
}

func serviceBackends(ingress *networkingv1.Ingress) (backends []networkingv1.IngressServiceBackend) {
	add := func(backend *networkingv1.IngressBackend) {
		if backend == nil || backend.Service == nil {
			return
		}
		isAction := backend.Service.Port.Name == "use-annotation" // AWS's ALB names its actions as if Services
		if !isAction && !slices.Contains(backends, *backend.Service) {
			backends = append(backends, *backend.Service)
		}
	}
	add(ingress.Spec.DefaultBackend)
	for _, rule := range ingress.Spec.Rules {
		if rule.HTTP != nil {
			for _, path := range rule.HTTP.Paths {
				add(&path.Backend)
			}
		}
	}
	return backends
}
