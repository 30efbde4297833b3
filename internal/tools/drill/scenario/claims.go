package scenario

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
	"github.com/evenkeel-project/evenkeel/internal/tools/role"
)

// checkClaims looks for a PersistentVolumeClaim that two pods need at once: an old one and the new one that the
// rollout waits for, or two replicas. Logical nodes share their disk, so a throwaway cluster lets such a rollout
// through where a real one would not.
func (s *scenarioRun) checkClaims(ctx context.Context, old []follow.PodHistory) error {
	for _, volume := range s.current.Template.Spec.Volumes {
		source := volume.PersistentVolumeClaim
		if source == nil {
			continue
		}
		heldByOld := waitsForNewPod(s.current) && mountsClaim(&s.Target.Template.Spec, source.ClaimName)
		if !heldByOld && s.current.Replicas < 2 {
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
		if held := s.heldClaim(claim, old, heldByOld); held != nil {
			s.seen.Release.Claim = held
		}
	}
	return nil
}

func (s *scenarioRun) heldClaim(
	claim *corev1.PersistentVolumeClaim, old []follow.PodHistory, heldByOld bool,
) *diagnose.HeldClaim {
	modes := claim.Spec.AccessModes
	held := &diagnose.HeldClaim{
		Name: claim.Name, AccessMode: string(corev1.ReadWriteOnce),
		Replicas: s.current.Replicas, AmongReplicas: !heldByOld,
	}
	switch {
	case slices.Contains(modes, corev1.ReadWriteOncePod):
		held.AccessMode = string(corev1.ReadWriteOncePod)
		return held
	case slices.Contains(modes, corev1.ReadWriteMany), slices.Contains(modes, corev1.ReadOnlyMany):
		return nil
	case role.StaysOnOneNode(&s.current.Template.Spec), s.isNodeLocal(claim):
		return nil
	}
	placed := pick.If(s.pods, func(pod follow.PodHistory) bool {
		return !includes(old, pod) && pod.Object.Spec.NodeName != ""
	})
	holder := old[0]
	if !heldByOld && len(placed) > 0 {
		holder = placed[0]
	}
	for _, pod := range placed {
		if node := pod.Object.Spec.NodeName; node != holder.Object.Spec.NodeName {
			held.OldNode, held.NewNode = holder.Object.Spec.NodeName, node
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
	if !ok {
		return false
	}
	_, unavailable := kube.RolloutLimits(deployment.Spec.Strategy, w.Replicas)
	return unavailable < w.Replicas
}

func mountsClaim(spec *corev1.PodSpec, name string) bool {
	return slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == name
	})
}

func (s *scenarioRun) isNodeLocal(claim *corev1.PersistentVolumeClaim) bool {
	var objects []kube.Object
	if s.Files != nil {
		for _, document := range s.Files.Documents {
			objects = append(objects, document.Object)
		}
	}
	return role.IsNodeLocal(claim, objects)
}

func noOverlap(w *workload.Workload) string {
	return role.NoOverlap(w.Object, &w.Template.Spec, w.Replicas)
}
