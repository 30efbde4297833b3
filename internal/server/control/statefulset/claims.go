package statefulset

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
)

func claimName(template corev1.PersistentVolumeClaim, pod string) string {
	return template.Name + "-" + pod
}

// mountClaims gives the pod a volume for each claim template, in place of any of the same name.
func mountClaims(set *appsv1.StatefulSet, pod *corev1.Pod) {
	var volumes []corev1.Volume
	for _, template := range set.Spec.VolumeClaimTemplates {
		pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
			return v.Name == template.Name
		})
		volumes = append(volumes, corev1.Volume{Name: template.Name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claimName(template, pod.Name)},
		}})
	}
	pod.Spec.Volumes = append(volumes, pod.Spec.Volumes...)
}

// claimOwners applies the retention policy: the garbage collector deletes a claim with its owner.
func claimOwners(set *appsv1.StatefulSet, pod *corev1.Pod, surplus bool) []metav1.OwnerReference {
	switch policy := set.Spec.PersistentVolumeClaimRetentionPolicy; {
	case policy == nil:
	case surplus && policy.WhenScaled == appsv1.DeletePersistentVolumeClaimRetentionPolicyType:
		return workload.ControlledBy(pod)
	case policy.WhenDeleted == appsv1.DeletePersistentVolumeClaimRetentionPolicyType:
		return workload.ControlledBy(set)
	}
	return nil
}

// syncClaims makes an ordinal's claims and keeps their owners right. pod is nil if it is about to be made.
func (c *controller) syncClaims(set *appsv1.StatefulSet, ordinal int, pod *corev1.Pod) error {
	first, end := ordinalRange(set)
	name, surplus := podName(set, ordinal), ordinal < first || ordinal >= end
	owners := claimOwners(set, pod, surplus)
	ours := func(ref metav1.OwnerReference) bool {
		isPod := ref.Kind == "Pod" && ref.Name == name
		return isPod || ref.UID == set.UID
	}
	sameOwner := func(a, b metav1.OwnerReference) bool { return a.UID == b.UID }

	unscheduled := pod == nil || pod.Spec.NodeName == ""
	for _, template := range set.Spec.VolumeClaimTemplates {
		var err error
		switch claim, exists := c.reg.PersistentVolumeClaims.Get(set.Namespace, claimName(template, name)); {
		case !exists && !surplus && unscheduled:
			_, err = c.reg.PersistentVolumeClaims.Create(&corev1.PersistentVolumeClaim{
				ObjectMeta: metav1.ObjectMeta{
					Namespace: set.Namespace, Name: claimName(template, name), OwnerReferences: owners,
					Labels:      labels.Merge(template.Labels, set.Spec.Selector.MatchLabels),
					Annotations: maps.Clone(template.Annotations),
				},
				Spec: template.Spec,
			})
			err = c.recordEvent(set, "Create", "create Claim "+claimName(template, name)+" Pod "+name, err)
		case !exists, metav1.GetControllerOfNoCopy(claim) != nil && !ours(*metav1.GetControllerOfNoCopy(claim)):
		case !slices.EqualFunc(workload.Filter(claim.OwnerReferences, ours), owners, sameOwner):
			_, err = workload.Update(c.reg.PersistentVolumeClaims, claim, func(claim *corev1.PersistentVolumeClaim) {
				claim.OwnerReferences = append(slices.DeleteFunc(claim.OwnerReferences, ours), owners...)
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
