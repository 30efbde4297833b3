package diagnose

import (
	"slices"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

// examineUnsettled covers a workload that had not come back when the drill gave up.
func (e *examination) examineUnsettled() {
	if e.Unsettled == "" {
		return
	}
	cause := e.add(&instance{
		id: NeverReady, always: true, needsCPU: e.Until,
		text: "the workload did not come back in time: " + e.Unsettled,
	})
	if len(e.losses) == 0 || !e.allReadyAtEnd() {
		return
	}
	cause.remedy = "The pods are ready, so their logs must say why requests still fail. " +
		"If they only need longer, make the readiness probe wait for that."
	const recently = 2 * time.Second
	if last := e.losses[len(e.losses)-1]; last.counts() && e.Until.Sub(last.Ended) < recently+e.longestLull() {
		cause.followsFrom = last.cause
	}
}

func (e *examination) allReadyAtEnd() bool {
	someNotReady := slices.ContainsFunc(e.Pods, func(pod Pod) bool {
		spans := pod.Spans()
		return len(spans) > 0 && spans[len(spans)-1].To.IsZero() && spans[len(spans)-1].State != timeline.Ready
	})
	return !someNotReady && e.census[len(e.census)-1].ready >= e.Safeguards.Replicas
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
