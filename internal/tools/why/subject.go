package why

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
)

// subject is the object asked about, and the pods that bear on it.
type subject struct {
	target Target
	object kube.Object
	pods   []*pod // for a pod, itself and then its siblings
	// listed is set in a survey, where its neighbours answer for themselves.
	listed bool
}

// NotFoundError says that the object asked about does not exist.
type NotFoundError struct {
	Target    Target
	Namespace string
	similar   []string
}

func (e *NotFoundError) Error() string {
	advice := "-n chooses another namespace"
	if len(e.similar) > 0 {
		advice = "did you mean " + listed(e.similar, "or") + "?"
	}
	return fmt.Sprintf("there is no %s in namespace %s; %s", e.Target, e.Namespace, advice)
}

func (s *snapshot) notFound(target Target) error {
	err := &NotFoundError{Target: target, Namespace: s.namespace}
	for _, object := range s.objects {
		other := targetOf(object)
		longerName := other.Kind == target.Kind && strings.HasPrefix(other.Name, target.Name)
		similar := other.Name == target.Name || longerName
		if similar && shortNames[other.Kind] != "" {
			err.similar = append(err.similar, other.String())
		}
	}
	return err
}

func (s *snapshot) resolve(target Target) (*subject, error) {
	if s.allPods == nil {
		s.allPods = s.pods()
	}
	pods := slices.Clone(s.allPods)
	if target.Kind == "Pod" {
		return s.resolvePod(target, pods), nil
	}
	object := s.find(target)
	if object == nil {
		return nil, s.notFound(target)
	}
	belongs := func(p *pod) bool { return slices.Contains(p.owners, object) }
	switch o := object.(type) {
	case *corev1.Service:
		belongs = func(p *pod) bool { return graph.Selects(o, p.Labels) }
	case *networkingv1.Ingress:
		belongs = func(p *pod) bool { return s.leadsTo(o, p) }
	case *gatewayv1.HTTPRoute, *gatewayv1.GRPCRoute:
		belongs = func(p *pod) bool { return s.routeLeadsTo(s.routeOf(o), p) }
	case *autoscalingv2.HorizontalPodAutoscaler:
		scaled := s.find(scaleTargetOf(o))
		belongs = func(p *pod) bool { return !p.gone && slices.Contains(p.owners, scaled) }
	case *policyv1.PodDisruptionBudget:
		belongs = func(p *pod) bool { return !p.gone && graph.Selects(o, p.Labels) }
	}
	pods = slices.DeleteFunc(pods, func(p *pod) bool { return !belongs(p) })
	return &subject{target: target, object: object, pods: pods}, nil
}

func (s *snapshot) resolvePod(target Target, pods []*pod) *subject {
	// Of a pod that left no trace in the snapshot, the cluster may still have a timeline.
	asked := s.gonePod(target.Name, "")
	if i := slices.IndexFunc(pods, func(p *pod) bool { return p.Name == target.Name }); i >= 0 {
		asked = pods[i]
	}
	siblings := slices.DeleteFunc(pods, func(p *pod) bool {
		return p == asked || p.gone || len(p.owners) == 0 || len(asked.owners) == 0 || p.owners[0] != asked.owners[0]
	})
	return &subject{target: target, object: asked.Pod, pods: append([]*pod{asked}, siblings...)}
}

// pods returns those that exist, unready ones first, and then those that are gone, latest first.
func (s *snapshot) pods() []*pod {
	var live, gone []*pod
	known := map[types.UID]bool{}
	for _, object := range all[*corev1.Pod](s) {
		live, known[object.UID] = append(live, s.newPod(object)), true
	}
	for _, history := range s.seen {
		if history.Namespace == s.namespace && !known[history.UID] {
			p := s.newPod(history.Object)
			p.gone, p.watched, p.records = true, true, history.Records
			gone, known[history.UID] = append(gone, p), true
		}
	}
	for uid, events := range s.events {
		if about := events[0].InvolvedObject; about.Kind == "Pod" && !known[uid] {
			gone = append(gone, s.gonePod(about.Name, uid))
		}
	}
	slices.SortStableFunc(live, func(a, b *pod) int { return cmp.Compare(a.healthRank(), b.healthRank()) })
	slices.SortFunc(gone, func(a, b *pod) int {
		return cmp.Or(b.lastRecordTime().Compare(a.lastRecordTime()), cmp.Compare(a.Name, b.Name))
	})
	return append(live, gone...)
}

var (
	randomSuffix  = regexp.MustCompile(`^[b-df-hj-np-tv-xz24-9]{5}$`)
	ordinalSuffix = regexp.MustCompile(`^\d+$`)
)

// gonePod makes a pod anew from the template that its name points to.
func (s *snapshot) gonePod(name string, uid types.UID) *pod {
	object := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: name, UID: uid}}
	for _, owner := range s.objects {
		suffix, made := strings.CutPrefix(name, owner.GetName()+"-")
		switch owner.(type) {
		case *appsv1.ReplicaSet, *appsv1.DaemonSet, *batchv1.Job:
			made = made && randomSuffix.MatchString(suffix)
		case *appsv1.StatefulSet:
			made = made && ordinalSuffix.MatchString(suffix)
		default:
			made = false
		}
		if made {
			template, _ := kube.PodTemplate(owner)
			object.Labels, object.Spec = template.Labels, template.Spec
			object.OwnerReferences = []metav1.OwnerReference{
				*metav1.NewControllerRef(owner, owner.GetObjectKind().GroupVersionKind()),
			}
		}
	}
	p := s.newPod(object)
	p.gone = true
	return p
}

func (p *pod) healthRank() int {
	switch {
	case p.Status.Phase == corev1.PodSucceeded:
		return 3
	case !kube.IsReady(p.Pod) || p.DeletionTimestamp != nil:
		return 0
	case p.restarts() > 0:
		return 1
	}
	return 2
}

func (sub *subject) livePods() []*pod {
	return slices.DeleteFunc(slices.Clone(sub.pods), func(p *pod) bool { return p.gone })
}
