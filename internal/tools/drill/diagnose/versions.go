package diagnose

import (
	"fmt"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

// blameVersions covers the errors of one revision's running pods during an upgrade.
func (e *examination) blameVersions() {
	if !e.Upgrade {
		return
	}
	var ofOld, ofNew []*loss
	for _, l := range unblamed(e.losses) {
		switch {
		case l.pod == nil:
		case l.pod.Revision == e.Release.OldRevision:
			ofOld = append(ofOld, l)
		default:
			ofNew = append(ofNew, l)
		}
	}
	if e.isBroken(ofOld, ofNew) {
		e.blameVersion(OldVersionBroken, "old", ofOld)
	}
	if e.isBroken(ofNew, ofOld) {
		e.blameVersion(NewVersionBroken, "new", ofNew)
	}
}

// isBroken tells a version's own errors from the stray ones of a service that is unreliable in any version.
func (e *examination) isBroken(losses, ofOtherVersion []*loss) bool {
	if len(losses) < enoughToTell {
		return false
	}
	answered := 0
	for _, ofPod := range byPod(losses) {
		answered += ofPod[0].pod.answered(ofPod[0].Sent, ofPod[len(ofPod)-1].Sent)
	}
	const oneIn = 5
	dense := e.Traced && len(losses)*oneIn*load.Rarity(e.Tally.Paths) >= answered
	return dense || len(ofOtherVersion) < enoughToTell
}

func (e *examination) blameVersion(id ID, version string, losses []*loss) {
	after := ""
	if changes := e.Release.ChangesBefore(losses[0].Ended); changes != "" {
		after = ", after the release had applied " + changes
	}
	for _, ofPod := range byPod(losses) {
		first := ofPod[0]
		cause := e.add(&instance{
			id: id, pod: first.pod, container: first.pod.Container,
			text: fmt.Sprintf("pod %s, of the %s version, was running and began to fail requests (%s) %s after %s%s",
				first.pod.Name, version, first.Detail,
				timeline.Brief(first.Sent.Sub(e.Since)), e.Scenario.Began, after),
			evidence: timeline.Interval{From: e.Since, To: first.Ended},
			// The first pod to fail shows best what came before.
			leads: first == losses[0],
		})
		cause.take(ofPod...)
	}
}
