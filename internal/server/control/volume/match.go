package volume

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

// ClaimName returns the claim behind one of a pod's volumes, if it has one.
func ClaimName(pod *corev1.Pod, source *corev1.Volume) (string, bool) {
	switch {
	case source.PersistentVolumeClaim != nil:
		return source.PersistentVolumeClaim.ClaimName, true
	case source.Ephemeral != nil:
		return ephemeral.VolumeClaimName(pod, source), true
	}
	return "", false
}

// Uses reports whether the pod mounts the claim.
func Uses(pod *corev1.Pod, claim *corev1.PersistentVolumeClaim) bool {
	return pod.Namespace == claim.Namespace && slices.ContainsFunc(pod.Spec.Volumes, func(source corev1.Volume) bool {
		name, ok := ClaimName(pod, &source)
		return ok && name == claim.Name
	})
}

func classOf(reg *registry.Registry, claim *corev1.PersistentVolumeClaim) (*storagev1.StorageClass, bool) {
	return reg.StorageClasses.Get("", volumehelper.GetPersistentVolumeClaimClass(claim))
}

// WaitsForConsumer reports whether the claim is bound only once a pod has been given a node.
func WaitsForConsumer(reg *registry.Registry, claim *corev1.PersistentVolumeClaim) bool {
	class, ok := classOf(reg, claim)
	if !ok || class.VolumeBindingMode == nil ||
		*class.VolumeBindingMode != storagev1.VolumeBindingWaitForFirstConsumer {
		return false
	}
	_, selected := claim.Annotations[volumehelper.AnnSelectedNode]
	binding := selected && claim.Status.Phase == corev1.ClaimPending
	return claim.Spec.VolumeName == "" || binding
}

// CanBind reports whether a volume exists, or can be made, for a claim whose pod goes to node.
func CanBind(reg *registry.Registry, claim *corev1.PersistentVolumeClaim, node *corev1.Node) bool {
	class, ok := classOf(reg, claim)
	canProvision := ok && refusal(claim, class) == ""
	return canProvision || bestVolume(reg, claim, node, false) != nil
}

// refusal says why no volume can be made for a claim, if that is so.
func refusal(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) string {
	switch {
	case class.Provisioner != registry.LocalProvisioner && class.Provisioner != registry.LocalPathProvisioner:
		return "storage class " + class.Name + " has provisioner " + class.Provisioner +
			", which evenkeel does not run; give the class the provisioner " +
			registry.LocalProvisioner + ", or create a matching PersistentVolume"
	case claim.Spec.VolumeMode != nil && *claim.Spec.VolumeMode == corev1.PersistentVolumeBlock:
		return "local volumes are directories, so volumeMode must be Filesystem"
	case claim.Spec.Selector != nil:
		return "no PersistentVolume matches the claim's selector"
	case claim.Spec.DataSource != nil || claim.Spec.DataSourceRef != nil:
		return "local volumes cannot be filled from a dataSource"
	}
	return ""
}

// bestVolume returns the volume reserved for the claim, or else the smallest free one that suits it.
func bestVolume(
	reg *registry.Registry, claim *corev1.PersistentVolumeClaim, node *corev1.Node, reservedOnly bool,
) *corev1.PersistentVolume {
	candidates := workload.Filter(reg.PersistentVolumes.List(""), func(v *corev1.PersistentVolume) bool {
		available := v.Spec.ClaimRef == nil || volumehelper.IsVolumeBoundToClaim(v, claim)
		return available && volumehelper.CheckAccessModes(claim, v)
	})
	// a malformed selector matches nothing
	found, _ := volumehelper.FindMatchingVolume(claim, candidates, node, nil, reservedOnly, true)
	return found
}
