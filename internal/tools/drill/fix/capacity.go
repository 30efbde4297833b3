package fix

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// keepCapacity keeps enough pods in service during a drain or a rollout.
func (f *fixer) keepCapacity() error {
	if f.problem.inDrain {
		return f.fixDisruptionBudget()
	}
	return f.surgeFirst()
}

// mayAddPod reports whether one more pod of the target is harmless. If it is not, the user gets advice instead.
// A drill cannot see the harm: two databases behind one Service both answer.
func (f *fixer) mayAddPod() bool {
	statefulSet, isStatefulSet := f.target.Object.(*appsv1.StatefulSet)
	deployment, isDeployment := f.target.Object.(*appsv1.Deployment)
	volumes := f.target.Template.Spec.Volumes
	var why string
	switch {
	case isStatefulSet && len(statefulSet.Spec.VolumeClaimTemplates) > 0:
		why = "has volumeClaimTemplates, so another replica would start with an empty volume of its own"
	case slices.ContainsFunc(volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil }):
		why = "mounts a PersistentVolumeClaim, so another pod would be a second writer, or could not attach it"
	case isDeployment && deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType:
		why = "has the Recreate strategy, which says that its pods must not overlap"
	case f.facts.Store != "":
		why = "is a store (" + f.facts.Store + "), so another pod would have data of its own"
	default:
		return true
	}
	f.withhold("No pod was added, because %s %s. Run more pods only if the application is built for that; "+
		"otherwise plan for the gap, and have clients retry.", f.target.Ref, why)
	return false
}

// autoscaler returns the target's HorizontalPodAutoscaler and its place among the documents, or nil.
func (f *fixer) autoscaler() (*autoscalingv2.HorizontalPodAutoscaler, int) {
	for i := range f.Files.Documents {
		var hpa *autoscalingv2.HorizontalPodAutoscaler
		switch object := f.Files.Documents[i].Defaulted().(type) {
		case *autoscalingv1.HorizontalPodAutoscaler:
			hpa = kube.HPAFromV1(object)
		case *autoscalingv2.HorizontalPodAutoscaler:
			hpa = object
		default:
			continue
		}
		scaled, err := workload.ParseRef(hpa.Spec.ScaleTargetRef.Kind + "/" + hpa.Spec.ScaleTargetRef.Name)
		scaled.Namespace = hpa.Namespace
		if err == nil && scaled == f.target.Ref {
			return hpa, i
		}
	}
	return nil, 0
}

// leaveReplicasToAutoscaler keeps the apply of a release from removing the pods that an autoscaler added.
func (f *fixer) leaveReplicasToAutoscaler() error {
	hpa, _ := f.autoscaler()
	released := f.released()
	if hpa == nil || released == nil || f.problem.inDrain || !setsReplicas(released) {
		return nil
	}
	if !setsReplicas(&f.Files.Documents[f.document]) {
		f.withhold("Remove replicas from %s, since a HorizontalPodAutoscaler sets it.", released.Where())
		return nil
	}
	return f.patch(f.document, "spec:\n  replicas: null\n", "no replicas, which the HorizontalPodAutoscaler sets "+
		"(in a live cluster, first remove it with `kubectl apply edit-last-applied`, or the next apply scales to 1)")
}

func setsReplicas(document *manifest.Document) bool {
	switch object := document.Typed().(type) {
	case *appsv1.Deployment:
		return object.Spec.Replicas != nil
	case *appsv1.StatefulSet:
		return object.Spec.Replicas != nil
	default:
		return false
	}
}

// replicas is the fewest pods that the target runs with.
func (f *fixer) replicas() int {
	if hpa, _ := f.autoscaler(); hpa != nil {
		return int(ptr.Deref(hpa.Spec.MinReplicas, 1))
	}
	return f.target.Replicas
}

func (f *fixer) single() bool { return f.replicas() < 2 && f.target.Kind != workload.DaemonSet }

func (f *fixer) secondReplica() error {
	if !f.single() || !f.mayAddPod() {
		return nil
	}
	if hpa, document := f.autoscaler(); hpa != nil {
		body := fmt.Sprintf("minReplicas: 2\nmaxReplicas: %d\n", max(hpa.Spec.MaxReplicas, 2))
		return f.patch(document, nest(body, "spec"), "a HorizontalPodAutoscaler that keeps 2 replicas")
	}
	return f.patch(f.document, "spec:\n  replicas: 2\n", "2 replicas")
}

// pods resolves a number or a percentage of the target's replicas.
func (f *fixer) pods(amount *intstr.IntOrString, roundUp bool) int {
	count, _ := intstr.GetScaledValueFromIntOrPercent(amount, f.replicas(), roundUp) // validation has read it
	return count
}

// surgeFirst makes a rollout start a new pod before it stops an old one.
func (f *fixer) surgeFirst() error {
	const description = "a rollout that stops an old pod only when a new one is ready"
	switch object := f.target.Object.(type) {
	case *appsv1.Deployment:
		surge, unavailable := kube.RolloutLimits(object.Spec.Strategy, f.replicas())
		surges := surge > 0
		if surges && unavailable == 0 {
			return nil
		}
		if !f.mayAddPod() {
			return nil
		}
		body := "maxUnavailable: 0\n"
		if !surges {
			body += "maxSurge: 1\n"
		}
		strategy := "rollingUpdate"
		if f.target.Kind == workload.Rollout {
			strategy = "canary" // a blue-green one surges already
		}
		return f.patch(f.document, nest(body, "spec", "strategy", strategy), description)
	case *appsv1.DaemonSet:
		rolling := object.Spec.UpdateStrategy.RollingUpdate
		if rolling == nil || f.pods(rolling.MaxSurge, true) > 0 || !f.mayAddPod() {
			return nil
		}
		body := nest("maxSurge: 1\nmaxUnavailable: 0\n", "spec", "updateStrategy", "rollingUpdate")
		return f.patch(f.document, body, description)
	default:
		return f.secondReplica()
	}
}

// fixDisruptionBudget lets a drain evict one replica at a time.
func (f *fixer) fixDisruptionBudget() error {
	// A lone pod cannot be kept in service, and a budget that blocks its eviction may be meant to.
	if f.single() && !f.mayAddPod() {
		return nil
	}
	replicas := max(f.replicas(), 2)
	if err := f.secondReplica(); err != nil {
		return err
	}
	const description = "a PodDisruptionBudget that lets one pod go at a time"
	for i := range f.Files.Documents {
		budget, is := f.Files.Documents[i].Defaulted().(*policyv1.PodDisruptionBudget)
		if !is || budget.Namespace != f.target.Namespace {
			continue
		}
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err != nil || !selector.Matches(labels.Set(f.target.Template.Labels)) {
			continue
		}
		if evictable(budget, replicas) == 1 {
			return nil
		}
		return f.patch(i, "spec:\n  maxUnavailable: 1\n  minAvailable: null\n", description)
	}

	var selector *metav1.LabelSelector
	switch object := f.target.Object.(type) {
	case *appsv1.Deployment:
		selector = object.Spec.Selector
	case *appsv1.StatefulSet:
		selector = object.Spec.Selector
	default:
		return nil // a drain leaves a DaemonSet's pods alone
	}
	selectorText, err := yaml.Marshal(selector)
	if err != nil {
		return err
	}
	identity, err := identify(&f.Files.Documents[f.document])
	if err != nil {
		return err
	}
	spec := nest("maxUnavailable: 1\n"+nest(string(selectorText), "selector"), "spec")
	return f.patch(-1, "apiVersion: policy/v1\nkind: PodDisruptionBudget\n"+identity+spec, description)
}

// evictable is how many of a workload's ready replicas a PodDisruptionBudget lets go at once.
func evictable(budget *policyv1.PodDisruptionBudget, replicas int) int {
	unavailable, err := intstr.GetScaledValueFromIntOrPercent(budget.Spec.MaxUnavailable, replicas, true)
	if err == nil {
		return unavailable
	}
	available, _ := intstr.GetScaledValueFromIntOrPercent(budget.Spec.MinAvailable, replicas, true) // 0 if it is absent
	return replicas - available
}
