package diagnose

import (
	"slices"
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

// HeldClaim is a PersistentVolumeClaim that cannot be attached to an old and a new pod at once.
type HeldClaim struct {
	Name, AccessMode string
	// OldNode and NewNode are where the two pods were placed, if that was on different nodes.
	OldNode, NewNode string
}

func (e *examination) examineRelease() {
	release := e.Release
	if claim := release.Claim; claim != nil {
		text := "the rollout keeps an old pod until a new one is ready, and both need the " + claim.AccessMode +
			" PersistentVolumeClaim " + claim.Name
		switch {
		case claim.AccessMode == "ReadWriteOncePod":
			text += ", which only one pod may use"
		case claim.NewNode != "":
			text += "; the new pod went to " + claim.NewNode + " while the old one held it on " + claim.OldNode +
				", and a disk cannot be attached to both"
		default:
			text += "; nothing keeps them on one node, and on another the new pod cannot attach it"
		}
		e.add(&instance{id: VolumeBlocksRollout, always: true, text: text})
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
