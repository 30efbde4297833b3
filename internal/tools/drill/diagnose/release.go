package diagnose

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// Release is what is known of a rollout beyond its pods.
type Release struct {
	// OldRevision is the Revision of the pods that ran before it.
	OldRevision string
	// Changes are the other objects that the release created or changed, in order.
	Changes []Change
	// Undone is when the pod template was put back, as by `kubectl rollout undo`. It is zero if it was not.
	Undone time.Time
	// ByHelm is set if the undo put back all the earlier release's objects, as `helm rollback` does.
	ByHelm bool
	// UndoStalled says what the workload was still waiting for when the drill gave up on the undo.
	UndoStalled string
	// StuckPod had to be deleted before the undo went on.
	StuckPod string
	// Claim is set if a new pod needs a PersistentVolumeClaim that an old one holds.
	Claim *HeldClaim
	// Service is set if the load's Service no longer fits the pods of both versions.
	Service *ServiceChange
}

// Change is one object that a release applied.
type Change struct {
	Time time.Time
	// Name is such as "ConfigMap/settings", "Job/seed" or "the hook Job/migrate".
	Name string
	// Outlasts is set if the pod template's undo leaves its effect on the pods in place.
	Outlasts bool
	// HelmRestores is set if Helm's rollback reverses it all the same.
	HelmRestores bool
}

// ChangesBefore names the hooks, Jobs and configuration that were applied before t, or returns "".
func (r Release) ChangesBefore(t time.Time) string {
	var names []string
	for _, change := range r.Changes {
		restored := r.ByHelm && change.HelmRestores && !t.Before(r.Undone)
		if change.Outlasts && !restored && change.Time.Before(t) && !slices.Contains(names, change.Name) {
			names = append(names, change.Name)
		}
	}
	return strings.Join(names, ", ")
}

// command names the way in which the release was undone.
func (r Release) command() string {
	if r.ByHelm {
		return "`helm rollback`"
	}
	return "`kubectl rollout undo`"
}

// HeldClaim is a PersistentVolumeClaim that cannot be attached to two pods that need it at once.
type HeldClaim struct {
	Name, AccessMode string
	// OldNode and NewNode are where the two pods were placed, if that was on different nodes.
	OldNode, NewNode string
	// Replicas all mount it. AmongReplicas is set if only they contend for it, and no old pod does.
	Replicas      int
	AmongReplicas bool
}

func (c *HeldClaim) cause() *instance {
	need := " need the " + c.AccessMode + " PersistentVolumeClaim " + c.Name
	text, holder := "the rollout keeps an old pod until a new one is ready, and both"+need, "the old one"
	if c.AmongReplicas {
		text, holder = "all "+strconv.Itoa(c.Replicas)+" replicas"+need, "another"
	}
	switch {
	case c.AccessMode == "ReadWriteOncePod":
		text += ", which only one pod may use"
	case c.NewNode != "":
		text += "; the new pod went to " + c.NewNode + " while " + holder + " held it on " + c.OldNode +
			", and a disk cannot be attached to both"
	default:
		text += "; nothing keeps them on one node, and on another the new pod cannot attach it"
	}
	cause := &instance{id: VolumeBlocksRollout, always: true, text: text}
	if c.Replicas > 1 {
		cause.remedy = "Give each replica a claim of its own, with a StatefulSet's volumeClaimTemplates, or use " +
			"ReadWriteMany storage if the application can share it. Otherwise run one replica, with Recreate."
	}
	return cause
}

func (e *examination) examineRelease() {
	release := e.Release
	if release.Claim != nil {
		e.add(release.Claim.cause())
	}
	if release.StuckPod != "" {
		e.add(&instance{
			id: RollbackBroken, always: true,
			text: "after " + release.command() + ", the StatefulSet waited for its broken pod " + release.StuckPod +
				" until drill deleted it",
			remedy: "Put `kubectl delete pod` for the pod that is not ready in your rollback procedure, " +
				"or set podManagementPolicy to Parallel if the pods need no order.",
		})
	}
	if release.UndoStalled != "" {
		text := release.command() + " did not bring the old version back: " + release.UndoStalled
		if changes := release.ChangesBefore(release.Undone); changes != "" {
			text += "; the release also applied " + changes + ", which the undo does not reverse"
		}
		e.add(&instance{id: RollbackBroken, always: true, text: text})
	}
}
