package volume

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/files"
	"github.com/evenkeel-project/evenkeel/internal/server/control/loop"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

func localName(claim *corev1.PersistentVolumeClaim) string { return "pvc-" + string(claim.UID) }

func (c *controller) directory(name string) string { return filepath.Join(c.root, "volumes", name) }

// isLocal reports whether the volume's directory is one that provision made.
// Nothing else is ever removed, whatever a volume's annotations say.
func (c *controller) isLocal(v *corev1.PersistentVolume) bool {
	return v.Annotations[volumehelper.AnnDynamicallyProvisioned] == registry.LocalProvisioner &&
		v.Spec.Local != nil && v.Spec.Local.Path == c.directory(v.Name)
}

func (c *controller) provision(
	claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass,
) (*corev1.PersistentVolume, error) {
	name := localName(claim)
	if v, ok := c.reg.PersistentVolumes.Get("", name); ok {
		return v, nil
	}
	if err := makeDirectory(c.directory(name)); err != nil {
		return nil, err
	}
	policy := corev1.PersistentVolumeReclaimDelete
	if class.ReclaimPolicy != nil {
		policy = *class.ReclaimPolicy
	}
	anyNode := corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpExists}
	return c.reg.PersistentVolumes.Create(&corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{
			Name:        name,
			Annotations: map[string]string{volumehelper.AnnDynamicallyProvisioned: registry.LocalProvisioner},
		},
		Spec: corev1.PersistentVolumeSpec{
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				Local: &corev1.LocalVolumeSource{Path: c.directory(name)},
			},
			Capacity: corev1.ResourceList{
				corev1.ResourceStorage: *claim.Spec.Resources.Requests.Storage(),
			},
			AccessModes:                   slices.Clone(claim.Spec.AccessModes),
			ClaimRef:                      referenceTo(claim),
			PersistentVolumeReclaimPolicy: policy,
			StorageClassName:              class.Name,
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{
					{MatchExpressions: []corev1.NodeSelectorRequirement{anyNode}},
				},
			}},
		},
	})
}

// makeDirectory makes a directory that any user of a container can write to,
// inside one that keeps the host's other users out.
func makeDirectory(path string) error {
	if !filepath.IsAbs(path) {
		return errors.New("this cluster has no directory for volumes")
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	return os.Chmod(path, 0o777)
}

// expand follows a claim that has grown. A directory has no size to change.
func (c *controller) expand(
	v *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim,
) (*corev1.PersistentVolume, error) {
	wanted := claim.Spec.Resources.Requests.Storage()
	if !c.isLocal(v) || v.Spec.Capacity.Storage().Cmp(*wanted) >= 0 {
		return v, nil
	}
	return workload.Update(c.reg.PersistentVolumes, v, func(v *corev1.PersistentVolume) {
		v.Spec.Capacity[corev1.ResourceStorage] = *wanted
	})
}

func (c *controller) syncVolume(key loop.Key) error {
	v, ok := c.reg.PersistentVolumes.Get("", key.Name)
	if !ok {
		return nil
	}
	phase := corev1.VolumeAvailable
	if ref := v.Spec.ClaimRef; ref != nil && ref.UID != "" {
		phase = corev1.VolumeReleased
		if claim, ok := c.reg.PersistentVolumeClaims.Get(ref.Namespace, ref.Name); ok && claim.UID == ref.UID {
			phase = corev1.VolumeBound
		}
	}
	var message string
	if phase == corev1.VolumeReleased && v.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain {
		if c.isLocal(v) && v.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete {
			return c.reclaim(v)
		}
		phase, message = corev1.VolumeFailed, "evenkeel deletes only the volumes that it made; remove the data yourself"
	}
	if v.DeletionTimestamp != nil && phase != corev1.VolumeBound {
		return workload.RemoveFinalizer(c.reg.PersistentVolumes, v, registry.VolumeProtection)
	}
	return c.setPhase(v, phase, message)
}

func (c *controller) setPhase(v *corev1.PersistentVolume, phase corev1.PersistentVolumePhase, message string) error {
	if v.Status.Phase == phase {
		return nil
	}
	return workload.UpdateStatus(c.reg.PersistentVolumes, v, func(v *corev1.PersistentVolume) {
		v.Status = corev1.PersistentVolumeStatus{
			Phase: phase, Message: message, LastPhaseTransitionTime: new(metav1.Now()),
		}
	})
}

// reclaim removes the data before the object, so that a crash leaves a record of what remains.
func (c *controller) reclaim(v *corev1.PersistentVolume) error {
	if err := files.RemoveTree(v.Spec.Local.Path); err != nil {
		c.events.Event(v, corev1.EventTypeWarning, "VolumeFailedDelete", err.Error())
		return cmp.Or(c.setPhase(v, corev1.VolumeFailed, err.Error()), fmt.Errorf("reclaim volume %s: %w", v.Name, err))
	}
	if err := workload.Delete(c.reg.PersistentVolumes, v); err != nil {
		return err
	}
	return workload.RemoveFinalizer(c.reg.PersistentVolumes, v, registry.VolumeProtection)
}
