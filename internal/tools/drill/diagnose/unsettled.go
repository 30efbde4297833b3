package diagnose

import (
	"slices"
	"strings"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
)

// examineUnsettled covers a workload that had not come back when the drill gave up.
func (e *examination) examineUnsettled() {
	if e.Unsettled == "" || !e.FailingSince.IsZero() {
		return
	}
	// In an upgrade it is the rollout that stalled, and the undo came after that.
	gaveUp := e.Until
	if e.Upgrade {
		gaveUp = e.end(e.Release.Undone)
	}
	cause := e.add(&instance{
		id: NeverReady, always: true, needsCPU: gaveUp,
		text: "the workload did not come back in time: " + e.Unsettled,
	})
	if e.Safeguards.NoneUnavailable && strings.Contains(e.Unsettled, "anti-affinity") {
		cause.remedy = "Anti-affinity leaves the new pod no node, and maxUnavailable comes to 0, so no old pod " +
			"makes room. Set maxUnavailable: 1, or add a node."
	}
	for _, in := range e.instances {
		if in.id == PathCheckFails && in.proven {
			cause.followsFrom = in
			return
		}
	}
	losses := pick.If(e.losses, func(l *loss) bool { return !l.Ended.After(gaveUp) })
	if len(losses) == 0 || !e.allReadyAt(gaveUp) {
		return
	}
	cause.remedy = "The pods are ready, so their logs must say why requests still fail. " +
		"If they only need longer, make the readiness probe wait for that."
	const recently = 2 * time.Second
	if last := losses[len(losses)-1]; last.counts() && gaveUp.Sub(last.Ended) < recently+e.longestLull() {
		cause.followsFrom = last.cause
	}
}

// blameNoRecovery keeps the losses that outlasted the drill's own fault from being allowed as part of it.
func (e *examination) blameNoRecovery() {
	if e.FailingSince.IsZero() {
		return
	}
	cause := e.add(&instance{
		id: NeverReady, text: "the service did not recover: " + e.Unsettled,
		remedy: "The fault left something broken in the application, such as dead connections in a pool. " +
			"It must replace those by itself. Its log says why these requests failed.",
	})
	cause.take(pick.If(e.losses, func(l *loss) bool { return l.cause == nil && !l.Sent.Before(e.FailingSince) })...)
	cause.always = len(cause.losses) == 0
}

func (e *examination) allReadyAt(t time.Time) bool {
	someNotReady := slices.ContainsFunc(e.Pods, func(pod Pod) bool {
		return slices.ContainsFunc(pod.Spans(), func(span timeline.Span) bool {
			return span.Contains(t) && span.State != timeline.Ready
		})
	})
	counts := pick.If(e.census, func(c census) bool { return !c.at.After(t) })
	return !someNotReady && counts[len(counts)-1].ready >= e.Safeguards.Replicas
}

// demoteUnsettled makes never-ready a warning if it only says again that another error's losses went on.
func (e *examination) demoteUnsettled() {
	at := slices.IndexFunc(e.Findings, func(f Finding) bool { return f.ID == NeverReady })
	if at < 0 {
		return
	}
	root := e.Findings[at].instances[0].followsFrom
	if root != nil && slices.ContainsFunc(e.Findings, func(f Finding) bool {
		return f.ID == root.id && f.Severity == Error
	}) {
		e.Findings[at].Severity = Warning
	}
}
