package route

import (
	"context"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"
)

// Answers is how a pod has dealt with the HTTP requests and gRPC calls that the proxy saw.
// All but Waiting are running totals, which start again with the proxy.
type Answers struct {
	// Total counts the requests that got an answer or were lost, and Failed those for which the pod is to blame.
	// An answer that breaks off is in Total from its start, and in Failed from its end.
	Total, Failed uint64
	// Refused counts the connections that the pod refused before its first answer, when it may have been starting.
	Refused uint64
	// Waiting is how many requests await their answer now.
	Waiting uint64
}

type tally struct{ total, failed, refused atomic.Uint64 }

// Answered counts the start of an answer.
func (f *Flow) Answered() { f.pod.tally.total.Add(1) }

// AnswerFailed counts a fault in an answer that Answered has counted.
func (f *Flow) AnswerFailed() { f.pod.tally.failed.Add(1) }

// Unanswered counts a request that reached the pod and got no answer.
func (f *Flow) Unanswered() {
	f.Answered()
	f.AnswerFailed()
}

// Refused counts a connection that the pod did not accept.
func (f *Flow) Refused() {
	if f.pod.tally.total.Load() == 0 {
		f.pod.tally.refused.Add(1)
		return
	}
	f.Unanswered()
}

// Answers returns the counts of those pods that the table knows. It never fails, though a remote table could.
func (t *Table) Answers(_ context.Context, pods []types.UID) (map[types.UID]Answers, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	counts := make(map[types.UID]Answers, len(pods))
	for _, uid := range pods {
		if p := t.pods[uid]; p != nil {
			counts[uid] = p.answers()
		}
	}
	return counts, nil
}

func (p *pod) answers() Answers {
	answers := Answers{Failed: p.tally.failed.Load(), Total: p.tally.total.Load(), Refused: p.tally.refused.Load()}
	p.mu.Lock()
	defer p.mu.Unlock()
	for flow := range p.flows {
		if flow.hold.Load() == holdAwaitingReply {
			answers.Waiting++
		}
	}
	return answers
}
