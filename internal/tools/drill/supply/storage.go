package supply

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
)

// LocalProvisioner makes directories on this machine.
const LocalProvisioner = "evenkeel/local"

// NeedsLocalProvisioner reports whether a StorageClass of the files makes no volumes here as it is written.
func NeedsLocalProvisioner(class *storagev1.StorageClass) bool {
	served := []string{LocalProvisioner, "rancher.io/local-path", volumehelper.NotSupportedProvisioner}
	return !slices.Contains(served, class.Provisioner)
}

func (p *planner) planStorage() {
	for _, s := range p.sources {
		class, is := s.object.(*storagev1.StorageClass)
		if is && NeedsLocalProvisioner(class) && p.held[s.key()].Document == s.Document {
			p.list(Item{
				Kind: "StorageClass", Name: class.Name,
				Detail: "makes directories on this machine, in place of the volumes of " + class.Provisioner,
			})
		}
	}
	for _, pod := range p.pods {
		if set, is := pod.object.(*appsv1.StatefulSet); is {
			for i := range set.Spec.VolumeClaimTemplates {
				at := field.NewPath("spec", "volumeClaimTemplates").Index(i)
				p.planClaim(pod, pod.source, &set.Spec.VolumeClaimTemplates[i], at.Child("spec"))
			}
		}
		for i, volume := range pod.spec.Volumes {
			p.planVolume(pod, volume, pod.path.Child("volumes").Index(i))
		}
	}
}

func (p *planner) planVolume(pod podSource, volume corev1.Volume, at *field.Path) {
	v := volume.VolumeSource
	switch {
	case v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil:
		template := v.Ephemeral.VolumeClaimTemplate
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		p.planClaim(pod, pod.source, claim, at.Child("ephemeral", "volumeClaimTemplate", "spec"))
	case v.PersistentVolumeClaim != nil:
		p.planNamedClaim(pod, volume, at)
	case v.EmptyDir != nil, v.HostPath != nil, v.Secret != nil, v.ConfigMap != nil:
	case v.DownwardAPI != nil, v.Projected != nil, v.Image != nil:
	default:
		p.refuseFor(pod, at, "volume %q needs a driver that evenkeel does not have; for the drill, make it an "+
			"emptyDir, a Secret or a claim, with --set or a kustomize overlay", volume.Name)
	}
}

func (p *planner) planNamedClaim(pod podSource, volume corev1.Volume, at *field.Path) {
	// A StatefulSet's claim template takes the place of a volume of the same name.
	if set, is := pod.object.(*appsv1.StatefulSet); is {
		named := func(claim corev1.PersistentVolumeClaim) bool { return claim.Name == volume.Name }
		if slices.ContainsFunc(set.Spec.VolumeClaimTemplates, named) {
			return
		}
	}
	k := key{"PersistentVolumeClaim", pod.Namespace(), volume.PersistentVolumeClaim.ClaimName}
	if !p.lacks(k, pod.source) {
		if claim, is := p.held[k].object.(*corev1.PersistentVolumeClaim); is {
			p.planClaim(pod, p.held[k], claim, field.NewPath("spec"))
		}
		return
	}
	if pod.later || p.misspelt(k, pod, at) {
		return
	}
	p.supply(k, &corev1.PersistentVolumeClaim{Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: new("local"),
		AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany},
		Resources: corev1.VolumeResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")},
		},
	}}, Item{Detail: "an empty placeholder that any number of pods can mount, for " + pod.Name(), Placeholder: true})
}

// planClaim sees to it that a pod's claim, which is written in holder, can be bound.
func (p *planner) planClaim(pod podSource, holder source, claim *corev1.PersistentVolumeClaim, at *field.Path) {
	refuse := func(child, why string) {
		if pod.awaited() {
			p.refuse(holder, at.Child(child), "%s; for the drill, leave this field out", why)
		}
	}
	class := volumehelper.GetPersistentVolumeClaimClass(claim)
	named, volumeHeld := p.held[key{"PersistentVolume", "", claim.Spec.VolumeName}]
	static := slices.ContainsFunc(p.sources, func(s source) bool {
		volume, is := s.object.(*corev1.PersistentVolume)
		return is && volumehelper.GetPersistentVolumeClass(volume) == class
	})
	switch spec := claim.Spec; {
	case ptr.Deref(spec.VolumeMode, "") == corev1.PersistentVolumeBlock:
		refuse("volumeMode", "volumes are directories here, never block devices")
	case spec.VolumeName != "" && !volumeHeld:
		refuse("volumeName", fmt.Sprintf("it needs the PersistentVolume %q, which the files lack", spec.VolumeName))
	case volumeHeld && class == "" && spec.StorageClassName == nil:
		its := volumehelper.GetPersistentVolumeClass(named.object.(*corev1.PersistentVolume))
		if its != "local" && pod.awaited() {
			p.refuse(holder, at.Child("volumeName"), "the claim gets the cluster's default class, and so cannot bind "+
				"to this volume; give it storageClassName: %q", its)
		}
	case static, volumeHeld:
	case spec.Selector != nil:
		refuse("selector", "it selects a PersistentVolume, and the files hold none")
	case spec.DataSource != nil || spec.DataSourceRef != nil:
		refuse("dataSource", "a volume cannot be filled from a snapshot or another claim here")
	case class == "" && spec.StorageClassName != nil:
		refuse("storageClassName", "an empty class asks for a PersistentVolume, and the files hold none")
	case p.missing(key{"StorageClass", "", class}, holder):
		p.supply(key{"StorageClass", "", class}, &storagev1.StorageClass{
			Provisioner: LocalProvisioner, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
		}, Item{Detail: "makes directories on this machine, for " + holder.Name()})
	}
}
