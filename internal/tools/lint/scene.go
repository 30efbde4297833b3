package lint

import (
	"cmp"
	"math"
	"path/filepath"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
)

// subject is a defaulted object and, unless it is from a cluster, its source.
type subject struct {
	object kube.Object
	doc    *manifest.Document
}

func (s *subject) kind() string { return s.object.GetObjectKind().GroupVersionKind().Kind }

func (s *subject) name() string {
	return s.kind() + "/" + cmp.Or(s.object.GetName(), s.object.GetGenerateName())
}

func (s *subject) waives(id string) bool {
	waived := s.object.GetAnnotations()[IgnoreAnnotation]
	if template, _ := kube.PodTemplate(s.object); template != nil {
		waived += "," + template.Annotations[IgnoreAnnotation]
	}
	return slices.Contains(strings.Fields(strings.ReplaceAll(waived, ",", " ")), id)
}

// sharesNamespace allows for Helm's output, where an object that names no namespace goes to the release's.
func (s *subject) sharesNamespace(other *subject) bool {
	inRelease := func(s *subject) bool {
		return s.doc != nil && s.doc.Template != "" && s.doc.Object.GetNamespace() == ""
	}
	return s.object.GetNamespace() == other.object.GetNamespace() || inRelease(s) || inRelease(other)
}

// closeness grows with the directories that two subjects' files have in common.
func (s *subject) closeness(other *subject) int {
	if s.doc == nil || other.doc == nil || s.doc.File == other.doc.File {
		return math.MaxInt
	}
	a, b := strings.Split(filepath.ToSlash(s.doc.File), "/"), strings.Split(filepath.ToSlash(other.doc.File), "/")
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

type service struct {
	*subject
	spec     *corev1.ServiceSpec
	selected []*workload
}

type budget struct {
	*subject
	spec     *policyv1.PodDisruptionBudgetSpec
	selected []*workload
}

type autoscaler struct {
	*subject
	spec *autoscalingv2.HorizontalPodAutoscalerSpec
}

// scene is the objects and how they refer to each other.
type scene struct {
	workloads []*workload
	services  []*service
	budgets   []*budget
	ingresses []*subject
	// alternatives is set when the files define some object twice. They are
	// then not one deployment, so an object is tied only to its nearest matches.
	alternatives bool
}

func newScene(subjects []*subject) *scene {
	sc := &scene{}
	var autoscalers []*autoscaler
	seen := map[string]bool{}
	for _, s := range subjects {
		if s.doc != nil && s.doc.Hook == nil && s.object.GetName() != "" {
			id := s.object.GetNamespace() + "/" + s.name()
			sc.alternatives, seen[id] = sc.alternatives || seen[id], true
		}
		switch o := s.object.(type) {
		case *corev1.Service:
			sc.services = append(sc.services, &service{subject: s, spec: &o.Spec})
		case *policyv1.PodDisruptionBudget:
			sc.budgets = append(sc.budgets, &budget{subject: s, spec: &o.Spec})
		case *autoscalingv2.HorizontalPodAutoscaler:
			autoscalers = append(autoscalers, &autoscaler{s, &o.Spec})
		case *networkingv1.Ingress:
			sc.ingresses = append(sc.ingresses, s)
		default:
			if w := newWorkload(s); w != nil {
				sc.workloads = append(sc.workloads, w)
			}
		}
	}
	for _, s := range sc.services {
		if s.selects() {
			selector := labels.SelectorFromValidatedSet(s.spec.Selector)
			s.selected = sc.find(s.subject, func(w *workload) bool { return w.matches(selector) })
			for _, w := range s.selected {
				w.services = append(w.services, s)
			}
		}
	}
	for _, b := range sc.budgets {
		if selector, err := metav1.LabelSelectorAsSelector(b.spec.Selector); err == nil {
			b.selected = sc.find(b.subject, func(w *workload) bool { return w.matches(selector) })
			for _, w := range b.selected {
				w.budgets = append(w.budgets, b)
			}
		}
	}
	for _, a := range autoscalers {
		target := a.spec.ScaleTargetRef
		for _, w := range sc.find(a.subject, func(w *workload) bool {
			return w.kind() == target.Kind && w.object.GetName() == target.Name
		}) {
			w.autoscaler = a
		}
	}
	return sc
}

func (sc *scene) find(from *subject, match func(*workload) bool) []*workload {
	var found []*workload
	nearest := 0
	for _, w := range sc.workloads {
		if from.sharesNamespace(w.subject) && match(w) {
			found = append(found, w)
			if sc.alternatives {
				nearest = max(nearest, from.closeness(w.subject))
			}
		}
	}
	return slices.DeleteFunc(found, func(w *workload) bool {
		return sc.alternatives && from.closeness(w.subject) < nearest
	})
}

func (s *service) selects() bool {
	return len(s.spec.Selector) > 0 && s.spec.Type != corev1.ServiceTypeExternalName
}

// routesTo reports whether a port of a Service leads to a container's port.
func routesTo(from corev1.ServicePort, to corev1.ContainerPort) bool {
	if from.TargetPort.Type == intstr.String {
		return from.TargetPort.StrVal == to.Name && from.Protocol == to.Protocol
	}
	return from.TargetPort.IntVal == to.ContainerPort
}

// hasIngress reports whether an Ingress sends requests to a port of the Service.
func (sc *scene) hasIngress(s *service, port corev1.ServicePort) bool {
	uses := func(backend *networkingv1.IngressBackend) bool {
		return backend != nil && backend.Service != nil && backend.Service.Name == s.object.GetName() &&
			(backend.Service.Port.Number == port.Port || port.Name != "" && backend.Service.Port.Name == port.Name)
	}
	return slices.ContainsFunc(sc.ingresses, func(ingress *subject) bool {
		spec := &ingress.object.(*networkingv1.Ingress).Spec
		return ingress.sharesNamespace(s.subject) &&
			(uses(spec.DefaultBackend) || slices.ContainsFunc(spec.Rules, func(rule networkingv1.IngressRule) bool {
				return rule.HTTP != nil &&
					slices.ContainsFunc(rule.HTTP.Paths, func(path networkingv1.HTTPIngressPath) bool {
						return uses(&path.Backend)
					})
			}))
	})
}

// generatedLabels are added to pods by their controllers,
// so a template cannot show whether a selector's use of them matches.
var generatedLabels = []string{
	appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel,
	appsv1.ControllerRevisionHashLabelKey, appsv1.DefaultDeploymentUniqueLabelKey,
}

func usesGeneratedLabel(selector labels.Set) bool {
	return slices.ContainsFunc(generatedLabels, selector.Has)
}
