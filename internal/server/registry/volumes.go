package registry

import (
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/volume"
)

// RelocateVolumes points the built-in class's volumes at dir. Without it, a
// restored or moved data directory would go on using the original's data.
func (r *Registry) RelocateVolumes(dir string) error {
	for _, v := range r.PersistentVolumes.List("") {
		if v.Annotations[volume.AnnDynamicallyProvisioned] != LocalProvisioner || v.Spec.Local == nil {
			continue
		}
		_, err := r.rewrite(r.PersistentVolumes.Kind(), "", v.Name, false, func(old Object) (Object, error) {
			moved := clone(old).(*corev1.PersistentVolume)
			moved.Spec.Local.Path = filepath.Join(dir, moved.Name)
			return moved, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
