package scheduler

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/evenkeel-project/evenkeel/internal/server/control/volume"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
)

// storage is the state of a pod's claims.
type storage struct {
	bound   []*corev1.PersistentVolume
	waiting []*corev1.PersistentVolumeClaim // for their first consumer
}

// storageOf reads a pod's claims. An error is a reason why no node will do.
func (s *scheduler) storageOf(pod *corev1.Pod, c *cluster) (storage, error) {
	var found storage
	for i := range pod.Spec.Volumes {
		source := &pod.Spec.Volumes[i]
		name, ok := volume.ClaimName(pod, source)
		if !ok {
			continue
		}
		claim, ok := s.reg.PersistentVolumeClaims.Get(pod.Namespace, name)
		switch {
		case !ok && source.Ephemeral != nil:
			return found, fmt.Errorf("waiting for ephemeral volume controller to create the persistentvolumeclaim %q",
				name)
		case !ok:
			return found, fmt.Errorf("persistentvolumeclaim %q not found", name)
		case claim.DeletionTimestamp != nil:
			return found, fmt.Errorf("persistentvolumeclaim %q is being deleted", name)
		case source.Ephemeral != nil && !metav1.IsControlledBy(claim, pod):
			return found, ephemeral.VolumeIsForPod(pod, claim)
		case slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod) && c.uses(claim):
			return found, errors.New(
				"node has pod using PersistentVolumeClaim with the same name and ReadWriteOncePod access mode")
		}
		bound, exists := s.reg.PersistentVolumes.Get("", claim.Spec.VolumeName)
		switch {
		case exists && claim.Status.Phase == corev1.ClaimBound:
			found.bound = append(found.bound, bound)
		case claim.Status.Phase == corev1.ClaimLost:
			return found, fmt.Errorf("persistentvolumeclaim %q bound to non-existent persistentvolume %q",
				name, claim.Spec.VolumeName)
		case volume.WaitsForConsumer(s.reg, claim):
			found.waiting = append(found.waiting, claim)
		default:
			return found, errors.New("pod has unbound immediate PersistentVolumeClaims")
		}
	}
	return found, nil
}

func (c *cluster) uses(claim *corev1.PersistentVolumeClaim) bool {
	return slices.ContainsFunc(c.hosts, func(h *host) bool {
		return slices.ContainsFunc(h.pods, func(pod *corev1.Pod) bool { return volume.Uses(pod, claim) })
	})
}

func (s *scheduler) storageFilter(st storage) filter {
	return func(h *host) []string {
		for _, bound := range st.bound {
			if volumehelper.CheckNodeAffinity(bound, h.Labels) != nil {
				return []string{"node(s) didn't match PersistentVolume's node affinity"}
			}
		}
		for _, claim := range st.waiting {
			if !volume.CanBind(s.reg, claim, h.Node) {
				return []string{"node(s) didn't find available persistent volumes to bind"}
			}
		}
		return nil
	}
}

// selectNode tells waiting claims where their pod is going. Their binding brings the pod back.
func (s *scheduler) selectNode(claims []*corev1.PersistentVolumeClaim, node string) error {
	for _, claim := range claims {
		_, err := workload.Update(s.reg.PersistentVolumeClaims, claim, func(claim *corev1.PersistentVolumeClaim) {
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volumehelper.AnnSelectedNode, node)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
