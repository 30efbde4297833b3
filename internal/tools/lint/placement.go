package lint

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/graph"
	"github.com/evenkeel-project/evenkeel/internal/tools/role"
)

// claimOf returns the claim that a volume names, or nil if that is not among the objects.
func (l *linter) claimOf(w *graph.Workload, volume corev1.Volume) *corev1.PersistentVolumeClaim {
	if volume.PersistentVolumeClaim == nil {
		return nil
	}
	for _, n := range l.OfKind("", "PersistentVolumeClaim", w.Node) {
		claim, ok := n.Object.(*corev1.PersistentVolumeClaim)
		if ok && claim.Name == volume.PersistentVolumeClaim.ClaimName && w.SharesNamespace(n) {
			return claim
		}
	}
	return nil
}

func isClaim(volume corev1.Volume) bool { return volume.PersistentVolumeClaim != nil }

func mountsClaim(w *graph.Workload) bool { return slices.ContainsFunc(w.Pod.Volumes, isClaim) }

// unsharedVolumes leaves out the claims that are known to be made for sharing.
func (l *linter) unsharedVolumes(w *graph.Workload) []corev1.Volume {
	return slices.DeleteFunc(slices.Clone(w.Pod.Volumes), func(volume corev1.Volume) bool {
		claim := l.claimOf(w, volume)
		return claim != nil && isShareable(claim)
	})
}

func isShareable(claim *corev1.PersistentVolumeClaim) bool {
	modes := claim.Spec.AccessModes
	return slices.Contains(modes, corev1.ReadWriteMany) || slices.Contains(modes, corev1.ReadOnlyMany)
}

// checkClaims looks for a claim that two pods need at once: two replicas, or an old pod and its successor.
func (l *linter) checkClaims(w *graph.Workload) {
	rollout := rolloutOf(w)
	keepsOldPod := rollout != nil && rollout.FewestAvailable > 0
	if !keepsOldPod && mostReplicas(w) < 2 {
		return
	}
	_, at := kube.PodSpec(w.Object)
	for i, volume := range w.Pod.Volumes {
		claim := l.claimOf(w, volume)
		if claim == nil && isClaim(volume) && keepsOldPod {
			l.checkUnseenClaim(w, volume.PersistentVolumeClaim, at.Child("volumes").Index(i))
		}
		if claim == nil || isShareable(claim) {
			continue
		}
		mode, blocked := corev1.ReadWriteOnce, "on another node cannot start"
		if slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod) {
			mode, blocked = corev1.ReadWriteOncePod, "cannot start"
		} else if role.StaysOnOneNode(w.Pod) || role.IsNodeLocal(claim, l.objects()) {
			continue
		}
		message := fmt.Sprintf("a rollout keeps the old pod, which holds the %s PersistentVolumeClaim/%s, until the "+
			"new one is ready; a new pod %s, and the rollout then waits for ever", mode, claim.Name, blocked)
		remedy := "set strategy: {type: Recreate}, or use ReadWriteMany storage if the application can share it"
		if most := mostReplicas(w); most > 1 {
			message = fmt.Sprintf("up to %s share the %s PersistentVolumeClaim/%s, and a second pod %s",
				pods(most), mode, claim.Name, blocked)
			remedy = "give each pod its own claim with a StatefulSet's volumeClaimTemplates, " +
				"or use ReadWriteMany storage if the application can share it"
		}
		if store := l.natureOf(w).store; store != "" { // a shared directory would corrupt it, and more claims split it
			remedy = "set strategy: {type: Recreate}"
			if mostReplicas(w) > 1 {
				remedy = fmt.Sprintf("run one pod with strategy: {type: Recreate}, or set up %s's own replication in "+
					"a StatefulSet with volumeClaimTemplates", store)
			}
		}
		l.add(cause.VolumeBlocksRollout, w.Node, at.Child("volumes").Index(i), message, remedy)
	}
}

// checkUnseenClaim needs no access mode: for a store of one pod, a rolling update goes wrong with any.
func (l *linter) checkUnseenClaim(w *graph.Workload, claim *corev1.PersistentVolumeClaimVolumeSource, at *field.Path) {
	store := l.natureOf(w).store
	if store == "" || claim.ReadOnly || mostReplicas(w) > 1 {
		return
	}
	l.add(cause.VolumeBlocksRollout, w.Node, at,
		fmt.Sprintf("a rollout starts a second %s while the first holds PersistentVolumeClaim/%s, so it either "+
			"waits for the volume for ever or opens the same files", store, claim.ClaimName),
		"set strategy: {type: Recreate}")
}

func (l *linter) objects() (objects []kube.Object) {
	for _, n := range l.Nodes {
		objects = append(objects, n.Object)
	}
	return objects
}

func (l *linter) checkRoomToSurge(w *graph.Workload, d *appsv1.Deployment) {
	key, rollout := role.KeptApartBy(d), rolloutOf(w)
	if key == "" || rollout.FewestAvailable < rollout.Replicas {
		return
	}
	places := "nodes"
	if key != corev1.LabelHostname {
		places = "values of " + key
	}
	remedy := generalRemedy
	if rollout.Replicas == 1 { // maxUnavailable: 1 would make each update an outage
		remedy = "add matchLabelKeys: [pod-template-hash] to the anti-affinity term, or make it preferred"
	}
	_, at := kube.PodSpec(d)
	l.add(infoIf(rollout.Replicas == 1, cause.NoRoomToSurge), w.Node, at.Child("affinity", "podAntiAffinity"),
		fmt.Sprintf("maxUnavailable comes to 0 of %s%s that must stay apart, so a rollout needs %d %s, "+
			"and with %d it never moves", pods(rollout.Replicas), atMinimum(w), rollout.Replicas+1, places,
			rollout.Replicas), remedy)
}
