package role

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// nodeLocalClasses are storage classes whose volumes draw every pod that uses them to one node.
var nodeLocalClasses = []string{"local-path", "local-storage", "hostpath", "microk8s-hostpath", "openebs-hostpath"}

// IsNodeLocal reports whether a claim's class, or its PersistentVolume among the objects, is no disk to attach.
func IsNodeLocal(claim *corev1.PersistentVolumeClaim, objects []kube.Object) bool {
	if slices.Contains(nodeLocalClasses, ptr.Deref(claim.Spec.StorageClassName, "")) {
		return true
	}
	return slices.ContainsFunc(objects, func(object kube.Object) bool {
		volume, ok := object.(*corev1.PersistentVolume)
		if !ok || volume.Name != claim.Spec.VolumeName {
			return false
		}
		return volume.Spec.Local != nil || volume.Spec.HostPath != nil || volume.Spec.NFS != nil
	})
}

// StaysOnOneNode reports whether a pod names its node, or requires that of other pods.
func StaysOnOneNode(spec *corev1.PodSpec) bool {
	if spec.NodeName != "" || labels.Set(spec.NodeSelector).Has(corev1.LabelHostname) {
		return true
	}
	affinity := ptr.Deref(spec.Affinity, corev1.Affinity{})
	pods := ptr.Deref(affinity.PodAffinity, corev1.PodAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution
	nodes := ptr.Deref(affinity.NodeAffinity, corev1.NodeAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution
	return namesOneNode(nodes) || slices.ContainsFunc(pods, func(term corev1.PodAffinityTerm) bool {
		return term.TopologyKey == corev1.LabelHostname
	})
}

func namesOneNode(selector *corev1.NodeSelector) bool {
	if selector == nil || len(selector.NodeSelectorTerms) != 1 {
		return false
	}
	return slices.ContainsFunc(selector.NodeSelectorTerms[0].MatchExpressions,
		func(r corev1.NodeSelectorRequirement) bool {
			return r.Key == corev1.LabelHostname && r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1
		})
}

// NoOverlap names what makes it unsafe to advise another replica or a surge pod, or returns "".
func NoOverlap(object kube.Object, spec *corev1.PodSpec, replicas int) string {
	deployment, isDeployment := object.(*appsv1.Deployment)
	set, isStatefulSet := object.(*appsv1.StatefulSet)
	switch {
	case slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil }):
		return "a PersistentVolumeClaim"
	case isDeployment && deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType:
		return "the Recreate strategy"
	case isStatefulSet && len(set.Spec.VolumeClaimTemplates) > 0 && replicas < 2:
		return "one replica with volumeClaimTemplates"
	default:
		return ""
	}
}

// KeptApartBy returns the topology key by which required anti-affinity keeps a Deployment's new pods from its old
// ones, or "".
func KeptApartBy(d *appsv1.Deployment) string {
	affinity := ptr.Deref(d.Spec.Template.Spec.Affinity, corev1.Affinity{})
	apart := ptr.Deref(affinity.PodAntiAffinity, corev1.PodAntiAffinity{})
	for _, term := range apart.RequiredDuringSchedulingIgnoredDuringExecution {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		if err != nil || !selector.Matches(labels.Set(d.Spec.Template.Labels)) {
			continue
		}
		here := len(term.Namespaces) == 0 || slices.Contains(term.Namespaces, d.Namespace)
		withinRevision := slices.Contains(term.MatchLabelKeys, appsv1.DefaultDeploymentUniqueLabelKey)
		if here && !withinRevision {
			return term.TopologyKey
		}
	}
	return ""
}
