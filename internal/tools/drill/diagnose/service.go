package diagnose

import (
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
)

// ServiceChange is how a release parted the load's Service from its pods.
type ServiceChange struct {
	// What follows "the release", as in "changed the targetPort of port 80 in Service web from 8080 to 9090".
	What string
	// Edited is set if the Service itself was changed, and not only the pods' labels.
	Edited bool
	// MissesNewPods is set if the selector leaves out the new version, which then can never serve.
	MissesNewPods bool
}

// serviceMissesPort reports whether pods that nobody stopped were refusing connections after such a release.
// A refusal by a stopping pod is then no sign that it has closed its port.
func (e *examination) serviceMissesPort() bool {
	if e.Release.Service == nil {
		return false
	}
	inService := pick.If(e.losses, func(l *loss) bool {
		if l.pod == nil || l.failure != refused {
			return false
		}
		deletion, deleted := l.pod.First(timeline.PodDeleted, time.Time{})
		return !deleted || l.Ended.Before(deletion.Time)
	})
	return len(inService) >= enoughToTell
}

// blameService covers the connections that found no pod, or no open port on a running one, after such a release.
func (e *examination) blameService() {
	change := e.Release.Service
	if change == nil {
		return
	}
	cause := e.add(&instance{id: ServiceMismatch, text: "the release " + change.What, always: change.MissesNewPods})
	cause.proven = change.MissesNewPods
	cause.take(pick.If(e.losses, func(l *loss) bool {
		reachedNoPod := e.Traced && l.pod == nil && !l.is(errorAnswer)
		unreached := l.is(noEndpoint|refused) || reachedNoPod
		return l.cause == nil && unreached && l.Ended.After(e.Since)
	})...)
	outlastsUndo := change.Edited && !e.Release.ByHelm
	if !cause.reported() || !outlastsUndo || e.Release.UndoStalled == "" {
		return
	}
	for _, other := range e.instances {
		if other.id == RollbackBroken {
			other.text += "; the undo leaves Service " + e.Service + " as the release changed it"
			other.remedy = "To go back, apply the earlier Service as well."
		}
	}
}
