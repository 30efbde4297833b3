package scenario

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
)

// nodeLocalClasses are storage classes whose volumes draw every pod that uses them to one node.
var nodeLocalClasses = []string{"local-path", "local-storage", "hostpath", "microk8s-hostpath", "openebs-hostpath"}

// checkClaims looks for a PersistentVolumeClaim that an old pod holds while the rollout waits for a new one.
// Logical nodes share their disk, so a throwaway cluster lets such a rollout through where a real one would not.
func (s *scenarioRun) checkClaims(ctx context.Context, old []follow.PodHistory) error {
	if !waitsForNewPod(s.current) {
		return nil
	}
	for _, volume := range s.current.Template.Spec.Volumes {
		source := volume.PersistentVolumeClaim
		if source == nil || !mountsClaim(&s.Target.Template.Spec, source.ClaimName) {
			continue
		}
		claim, err := s.Client.CoreV1().PersistentVolumeClaims(s.Target.Namespace).
			Get(ctx, source.ClaimName, metav1.GetOptions{})
		if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
			s.note("Whether two nodes can share the PersistentVolumeClaim %s was not checked: %v.",
				source.ClaimName, err)
			continue
		} else if err != nil {
			return err
		}
		if held := s.heldClaim(claim, old); held != nil {
			s.seen.Release.Claim = held
		}
	}
	return nil
}

func (s *scenarioRun) heldClaim(claim *corev1.PersistentVolumeClaim, old []follow.PodHistory) *diagnose.HeldClaim {
	modes := claim.Spec.AccessModes
	held := &diagnose.HeldClaim{Name: claim.Name, AccessMode: string(corev1.ReadWriteOnce)}
	switch {
	case slices.Contains(modes, corev1.ReadWriteOncePod):
		held.AccessMode = string(corev1.ReadWriteOncePod)
		return held
	case slices.Contains(modes, corev1.ReadWriteMany), slices.Contains(modes, corev1.ReadOnlyMany):
		return nil
	case staysOnOneNode(s.current.Template), s.isNodeLocal(claim):
		return nil
	}
	oldNode := old[0].Object.Spec.NodeName
	for _, pod := range s.pods {
		if node := pod.Object.Spec.NodeName; !includes(old, pod) && node != "" && node != oldNode {
			held.OldNode, held.NewNode = oldNode, node
		}
	}
	// A real cluster has real disks, so it has shown what happens.
	blocked := s.seen.Unsettled != "" && held.NewNode != ""
	if s.Disposable || blocked {
		return held
	}
	if held.NewNode == "" {
		s.note("The new pod was placed on the node that has the ReadWriteOnce PersistentVolumeClaim %s. "+
			"On another node it could not attach it, and the rollout would wait for ever.", claim.Name)
	}
	return nil
}

// waitsForNewPod reports whether a rollout keeps some old pod until a new one is ready.
func waitsForNewPod(w *workload.Workload) bool {
	deployment, ok := w.Object.(*appsv1.Deployment)
	if !ok || deployment.Spec.Strategy.RollingUpdate == nil {
		return false
	}
	strategy := deployment.Spec.Strategy.RollingUpdate
	surge := scaled(strategy.MaxSurge, w.Replicas, true)
	unavailable := scaled(strategy.MaxUnavailable, w.Replicas, false)
	if surge == 0 {
		unavailable = max(unavailable, 1)
	}
	return unavailable < w.Replicas
}

func mountsClaim(spec *corev1.PodSpec, name string) bool {
	return slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == name
	})
}

// staysOnOneNode reports whether a template names its node, or requires that of other pods.
func staysOnOneNode(template *corev1.PodTemplateSpec) bool {
	spec := &template.Spec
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

// isNodeLocal reports whether the claim's class, or its PersistentVolume in the files, is no disk to attach.
func (s *scenarioRun) isNodeLocal(claim *corev1.PersistentVolumeClaim) bool {
	if slices.Contains(nodeLocalClasses, ptr.Deref(claim.Spec.StorageClassName, "")) {
		return true
	}
	return s.Files != nil && slices.ContainsFunc(s.Files.Documents, func(d manifest.Document) bool {
		volume, ok := d.Object.(*corev1.PersistentVolume)
		if !ok || volume.Name != claim.Spec.VolumeName {
			return false
		}
		return volume.Spec.Local != nil || volume.Spec.HostPath != nil || volume.Spec.NFS != nil
	})
}
