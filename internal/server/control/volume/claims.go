// Package volume binds PersistentVolumeClaims to PersistentVolumes, and makes and
// reclaims the directories of the local ones. All nodes share one disk, so a local volume
// is tied to none of them and follows its pod through a drain.
package volume

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/evenkeel-project/evenkeel/internal/server/control/loop"
	"github.com/evenkeel-project/evenkeel/internal/server/control/workload"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

type controller struct {
	reg       *registry.Registry
	events    registry.Recorder
	root      string
	claims    *loop.Queue[loop.Key]
	volumes   *loop.Queue[loop.Key]
	ephemeral *loop.Queue[loop.Key]
}

// Run looks after claims and volumes until ctx ends. Local volumes are made below root.
func Run(ctx context.Context, reg *registry.Registry, log *slog.Logger, root string) {
	c := &controller{reg: reg, events: reg.Recorder("persistentvolume-controller"), root: root}
	c.claims = loop.New(log, c.syncClaim)
	c.volumes = loop.New(log, c.syncVolume)
	c.ephemeral = loop.New(log, c.syncEphemeral)
	defer reg.PersistentVolumeClaims.OnChange(c.claimChanged)()
	defer reg.PersistentVolumes.OnChange(c.volumeChanged)()
	defer reg.StorageClasses.OnChange(func(_, _ *storagev1.StorageClass) { c.retryPending() })()
	defer reg.Pods.OnChange(c.podChanged)()

	var queues sync.WaitGroup
	for _, queue := range []*loop.Queue[loop.Key]{c.claims, c.volumes, c.ephemeral} {
		queues.Go(func() { queue.Run(ctx) })
	}
	queues.Wait()
}

func (c *controller) claimChanged(old, now *corev1.PersistentVolumeClaim) {
	if now != nil {
		c.claims.Add(loop.KeyOf(now))
		return
	}
	c.volumes.Add(loop.Key{Name: old.Spec.VolumeName})
	c.volumes.Add(loop.Key{Name: localName(old)})
	if pod, ok := workload.ControllerKey(old, "Pod"); ok {
		c.ephemeral.Add(pod)
	}
}

func (c *controller) volumeChanged(old, now *corev1.PersistentVolume) {
	loop.Self[*corev1.PersistentVolume](c.volumes)(old, now)
	loop.BothSides(func(v *corev1.PersistentVolume) {
		if ref := v.Spec.ClaimRef; ref != nil {
			c.claims.Add(loop.Key{Namespace: ref.Namespace, Name: ref.Name})
		} else {
			c.retryPending()
		}
	})(old, now)
}

func (c *controller) retryPending() {
	for _, claim := range c.reg.PersistentVolumeClaims.List("") {
		if claim.Status.Phase != corev1.ClaimBound {
			c.claims.Add(loop.KeyOf(claim))
		}
	}
}

func (c *controller) podChanged(old, now *corev1.Pod) {
	switch {
	case old == nil:
		if slices.ContainsFunc(now.Spec.Volumes, func(v corev1.Volume) bool { return v.Ephemeral != nil }) {
			c.ephemeral.Add(loop.KeyOf(now))
		}
	case now == nil:
		for i := range old.Spec.Volumes {
			if name, ok := ClaimName(old, &old.Spec.Volumes[i]); ok {
				c.claims.Add(loop.Key{Namespace: old.Namespace, Name: name})
			}
		}
	}
}

// syncEphemeral makes the claims of a pod's ephemeral volumes, which go when the pod does.
func (c *controller) syncEphemeral(key loop.Key) error {
	pod, ok := c.reg.Pods.Get(key.Namespace, key.Name)
	if !ok || pod.DeletionTimestamp != nil {
		return nil
	}
	for _, source := range pod.Spec.Volumes {
		name, _ := ClaimName(pod, &source)
		if _, exists := c.reg.PersistentVolumeClaims.Get(pod.Namespace, name); exists || source.Ephemeral == nil {
			continue
		}
		template := source.Ephemeral.VolumeClaimTemplate.DeepCopy()
		_, err := c.reg.PersistentVolumeClaims.Create(&corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: pod.Namespace, Name: name, Labels: template.Labels, Annotations: template.Annotations,
				OwnerReferences: workload.ControlledBy(pod),
			},
			Spec: template.Spec,
		})
		if err != nil {
			c.events.Event(pod, corev1.EventTypeWarning,
				"FailedBinding", fmt.Sprintf("ephemeral volume %s: %v", source.Name, err))
			return err
		}
	}
	return nil
}

func (c *controller) syncClaim(key loop.Key) error {
	claim, ok := c.reg.PersistentVolumeClaims.Get(key.Namespace, key.Name)
	if !ok {
		return nil
	}
	if claim.DeletionTimestamp != nil {
		holds := func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" && Uses(pod, claim) }
		if slices.ContainsFunc(c.reg.Pods.List(claim.Namespace), holds) {
			return nil
		}
		return workload.RemoveFinalizer(c.reg.PersistentVolumeClaims, claim, registry.ClaimProtection)
	}
	if claim.Spec.VolumeName == "" {
		return c.findVolume(claim)
	}

	v, exists := c.reg.PersistentVolumes.Get("", claim.Spec.VolumeName)
	reserved := exists && volumehelper.IsVolumeBoundToClaim(v, claim)
	available := exists && v.Spec.ClaimRef == nil && suits(v, claim)
	switch {
	case reserved || available:
		return c.bind(claim, v)
	case claim.Status.Phase == corev1.ClaimBound:
		c.events.Event(claim, corev1.EventTypeWarning, "ClaimLost",
			"Bound claim has lost its PersistentVolume. Data on the volume is lost!")
		return workload.UpdateStatus(c.reg.PersistentVolumeClaims, claim, func(claim *corev1.PersistentVolumeClaim) {
			claim.Status.Phase = corev1.ClaimLost
		})
	case exists && v.Spec.ClaimRef == nil:
		c.events.Event(claim, corev1.EventTypeWarning, "VolumeMismatch",
			fmt.Sprintf("Cannot bind to requested volume %q: its class, size, "+
				"volume mode or access modes do not suit the claim", v.Name))
	case exists:
		c.events.Event(claim, corev1.EventTypeWarning,
			"FailedBinding", fmt.Sprintf("volume %q already bound to a different claim.", v.Name))
	}
	return nil
}

func suits(v *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	return v.DeletionTimestamp == nil &&
		v.Spec.Capacity.Storage().Cmp(*claim.Spec.Resources.Requests.Storage()) >= 0 &&
		volumehelper.GetPersistentVolumeClass(v) == volumehelper.GetPersistentVolumeClaimClass(claim) &&
		!volumehelper.CheckVolumeModeMismatches(&claim.Spec, &v.Spec) && volumehelper.CheckAccessModes(claim, v)
}

func (c *controller) findVolume(claim *corev1.PersistentVolumeClaim) error {
	node, selected := c.reg.Nodes.Get("", claim.Annotations[volumehelper.AnnSelectedNode])
	waiting := !selected && WaitsForConsumer(c.reg, claim)
	if v := bestVolume(c.reg, claim, node, waiting); v != nil {
		return c.bind(claim, v)
	}
	className := volumehelper.GetPersistentVolumeClaimClass(claim)
	class, known := classOf(c.reg, claim)
	switch {
	case className == "":
		c.events.Event(claim, corev1.EventTypeNormal, "FailedBinding",
			"no persistent volumes available for this claim and no storage class is set")
	case !known:
		c.events.Event(claim, corev1.EventTypeWarning, "ProvisioningFailed",
			fmt.Sprintf("storageclass.storage.k8s.io %q not found; create it with provisioner %s",
				className, registry.LocalProvisioner))
	case waiting && class.Provisioner == volumehelper.NotSupportedProvisioner, waiting && refusal(claim, class) == "":
		c.events.Event(claim, corev1.EventTypeNormal, "WaitForFirstConsumer",
			"waiting for first consumer to be created before binding")
	case refusal(claim, class) != "":
		c.events.Event(claim, corev1.EventTypeWarning, "ProvisioningFailed", refusal(claim, class))
	default:
		v, err := c.provision(claim, class)
		if err != nil {
			c.events.Event(claim, corev1.EventTypeWarning, "ProvisioningFailed", err.Error())
			return err
		}
		c.events.Event(claim, corev1.EventTypeNormal,
			"ProvisioningSucceeded", "Successfully provisioned volume "+v.Name)
		return c.bind(claim, v)
	}
	return nil
}

// bind writes the volume's side first, which settles a race between claims.
// Each step is harmless to repeat.
func (c *controller) bind(claim *corev1.PersistentVolumeClaim, v *corev1.PersistentVolume) error {
	v, err := workload.Update(c.reg.PersistentVolumes, v, func(v *corev1.PersistentVolume) {
		reservedByName := volumehelper.IsVolumeBoundToClaim(v, claim) && v.Spec.ClaimRef.UID == ""
		if v.Spec.ClaimRef == nil || reservedByName {
			v.Spec.ClaimRef = referenceTo(claim)
		}
	})
	if err != nil {
		return err
	}
	if !volumehelper.IsVolumeBoundToClaim(v, claim) {
		c.claims.Add(loop.KeyOf(claim))
		return nil
	}
	_, err = workload.Update(c.reg.PersistentVolumeClaims, claim, func(claim *corev1.PersistentVolumeClaim) {
		claim.Spec.VolumeName = v.Name
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volumehelper.AnnBindCompleted, "yes")
	})
	if err != nil {
		return err
	}
	if v, err = c.expand(v, claim); err != nil {
		return err
	}
	return workload.UpdateStatus(c.reg.PersistentVolumeClaims, claim, func(claim *corev1.PersistentVolumeClaim) {
		claim.Status.Phase = corev1.ClaimBound
		claim.Status.AccessModes = slices.Clone(v.Spec.AccessModes)
		claim.Status.Capacity = maps.Clone(v.Spec.Capacity)
	})
}

func referenceTo(claim *corev1.PersistentVolumeClaim) *corev1.ObjectReference {
	return &corev1.ObjectReference{
		APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID,
	}
}
