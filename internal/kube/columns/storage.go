package columns

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/kubectl/pkg/util/storage"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

func init() {
	type claim = *corev1.PersistentVolumeClaim
	define(
		text("Status", func(c claim) string { return unlessTerminating(c, string(c.Status.Phase)) }),
		text("Volume", func(c claim) string { return c.Spec.VolumeName }),
		text("Capacity", func(c claim) string { return capacity(c.Status.Capacity) }),
		text("Access Modes", func(c claim) string { return storage.GetAccessModesAsString(c.Status.AccessModes) }),
		text("StorageClass", volume.GetPersistentVolumeClaimClass),
		text("VolumeAttributesClass", func(c claim) string {
			return ptr.Deref(c.Spec.VolumeAttributesClassName, unset)
		}),
		age[claim](),
		text("VolumeMode",
			func(c claim) corev1.PersistentVolumeMode { return ptr.Deref(c.Spec.VolumeMode, unset) }).wide(),
	)

	type persistent = *corev1.PersistentVolume
	define(
		text("Capacity", func(v persistent) string { return capacity(v.Spec.Capacity) }),
		text("Access Modes", func(v persistent) string { return storage.GetAccessModesAsString(v.Spec.AccessModes) }),
		text("Reclaim Policy", func(v persistent) corev1.PersistentVolumeReclaimPolicy {
			return v.Spec.PersistentVolumeReclaimPolicy
		}),
		text("Status", func(v persistent) string { return unlessTerminating(v, string(v.Status.Phase)) }),
		text("Claim", func(v persistent) string {
			if v.Spec.ClaimRef == nil {
				return ""
			}
			return v.Spec.ClaimRef.Namespace + "/" + v.Spec.ClaimRef.Name
		}),
		text("StorageClass", volume.GetPersistentVolumeClass),
		text("VolumeAttributesClass", func(v persistent) string {
			return ptr.Deref(v.Spec.VolumeAttributesClassName, unset)
		}),
		text("Reason", func(v persistent) string { return v.Status.Reason }),
		age[persistent](),
		text("VolumeMode",
			func(v persistent) corev1.PersistentVolumeMode { return ptr.Deref(v.Spec.VolumeMode, unset) }).wide(),
	)

	type class = *storagev1.StorageClass
	markedName := text("Name", func(c class) string {
		if storage.IsDefaultAnnotationText(c.ObjectMeta) == "Yes" {
			return c.Name + " (default)"
		}
		return c.Name
	})
	markedName.Format = "name"
	defineAll(
		markedName,
		text("Provisioner", func(c class) string { return c.Provisioner }),
		text("ReclaimPolicy", func(c class) corev1.PersistentVolumeReclaimPolicy {
			return ptr.Deref(c.ReclaimPolicy, "")
		}),
		text("VolumeBindingMode", func(c class) storagev1.VolumeBindingMode {
			return ptr.Deref(c.VolumeBindingMode, "")
		}),
		flag("AllowVolumeExpansion", func(c class) bool { return ptr.Deref(c.AllowVolumeExpansion, false) }),
		age[class](),
	)
}

func unlessTerminating(object kube.Object, phase string) string {
	if object.GetDeletionTimestamp() != nil {
		return "Terminating"
	}
	return phase
}

func capacity(resources corev1.ResourceList) string {
	if size, ok := resources[corev1.ResourceStorage]; ok {
		return size.String()
	}
	return ""
}
