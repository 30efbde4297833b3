package why

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

func (s *snapshot) diagnoseService(service *corev1.Service, pods []*pod) (state string, found []Finding) {
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		return "a DNS alias of " + service.Spec.ExternalName, nil
	}
	if service.Namespace == metav1.NamespaceDefault && service.Name == "kubernetes" {
		return "leads to the API server, which has just answered", nil
	}
	ready, total := graph.CountEndpoints(service, all[*discoveryv1.EndpointSlice](s))
	if s.forbidden["EndpointSlice"] {
		total = len(pods)
		ready = len(slices.DeleteFunc(slices.Clone(pods), func(p *pod) bool {
			return !kube.IsReady(p.Pod) || p.DeletionTimestamp != nil
		}))
	}
	state = fmt.Sprintf("%d of %s ready", ready, text.Count(total, "endpoint"))
	switch {
	case len(service.Spec.Selector) == 0 && s.forbidden["EndpointSlice"]:
		return "has no selector, and its endpoints cannot be read", nil
	case len(service.Spec.Selector) == 0 && ready == 0:
		return state, []Finding{
			newFinding(cause.ServiceSelectsNothing, "The Service has no selector, and nobody has given it endpoints.").
				withRemedy("Add a selector, or create an EndpointSlice for it."),
		}
	case len(service.Spec.Selector) == 0:
		return state, nil
	case len(pods) == 0:
		return state, []Finding{
			s.whyNoPods(service.Name, service.Spec.Selector, graph.Selector(service), "every connection is refused"),
		}
	}
	for _, port := range service.Spec.Ports {
		if port.TargetPort.Type == intstr.String &&
			!slices.ContainsFunc(pods, func(p *pod) bool { return p.declares(port) }) {
			found = append(found, newFinding(cause.ServicePortUnmatched,
				fmt.Sprintf("No selected pod has a %s port named %q, so port %d has no endpoints.",
					port.Protocol, port.TargetPort.StrVal, port.Port)))
		}
	}
	serving := func(p *pod) bool { return kube.IsReady(p.Pod) && p.DeletionTimestamp == nil }
	if ready == 0 && len(found) == 0 && slices.ContainsFunc(pods, serving) {
		found = append(found, newFinding(cause.CannotTell,
			"The Service selects a ready pod, yet it has no ready endpoint. I cannot tell why.").
			withRemedy("If the pod has only just become ready, ask again. Otherwise look at the EndpointSlices."))
	}
	if ready == 0 && len(found) == 0 {
		found = append(found, newFinding(cause.NoReadyPods,
			fmt.Sprintf("The Service selects %s, and none is ready.", text.Count(len(pods), "pod"))).
			withRemedy("Fix the pods. Each gets traffic as soon as it is ready."))
	}
	return state, found
}

func (p *pod) declares(port corev1.ServicePort) bool {
	return slices.ContainsFunc(p.containers(), func(c *container) bool {
		return !c.oneShot() && slices.ContainsFunc(c.Ports, func(own corev1.ContainerPort) bool {
			return graph.LeadsTo(port, own)
		})
	})
}

// whyNoPods tells a wrong selector from a workload that has no pods.
func (s *snapshot) whyNoPods(name string, wanted labels.Set, selector labels.Selector, effect string) Finding {
	f := newFinding(cause.ServiceSelectsNothing,
		fmt.Sprintf("The selector %s matches no pod, so %s.", selector, effect))
	for _, object := range s.objects {
		template, _ := kube.PodTemplate(object)
		if template == nil || metav1.GetControllerOfNoCopy(object) != nil {
			continue
		}
		if selector.Matches(labels.Set(template.Labels)) {
			if scaledToZero(object) {
				return newFinding(cause.ScaledToZero,
					fmt.Sprintf("%s is scaled to 0, so %s.", targetOf(object), effect)).
					withRemedy(fmt.Sprintf("Run `kubectl scale -n %s %s --replicas=N`.", s.namespace, targetOf(object)))
			}
			return newFinding(cause.NoReadyPods, fmt.Sprintf("%s has no pods, so %s.", targetOf(object), effect)).
				withRemedy(fmt.Sprintf("Run `evenkeel why -n %s %s`.", s.namespace, targetOf(object)))
		}
		near := object.GetName() == name
		for key, value := range wanted {
			near = near || template.Labels[key] == value
		}
		if near && len(f.Evidence) < 3 {
			f.note("The pods of %s have the labels %s.", targetOf(object), labels.Set(template.Labels))
		}
	}
	return f
}

func scaledToZero(object kube.Object) bool {
	switch o := object.(type) {
	case *appsv1.Deployment:
		return ptr.Deref(o.Spec.Replicas, 1) == 0
	case *appsv1.StatefulSet:
		return ptr.Deref(o.Spec.Replicas, 1) == 0
	}
	return false
}
