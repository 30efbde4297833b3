package route

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// PodState is all that the node can say of a pod, for a table in another process.
type PodState struct {
	// Withdrawn is the effect of Withdraw, and Draining that of Drain.
	Withdrawn bool `json:"withdrawn,omitempty"`
	Draining  bool `json:"draining,omitempty"`
	// Ready is the argument of OverrideReadiness, and Delay that of DelayAnswers.
	Ready *bool         `json:"ready,omitempty"`
	Delay time.Duration `json:"delayNanos,omitempty"`
}

// SetPodState replaces the state of a pod that the table knows.
func (t *Table) SetPodState(uid types.UID, state PodState) {
	t.change(uid, func(p *pod) {
		p.withdrawn, p.unwrittenReady = state.Withdrawn, state.Ready
		p.draining.Store(state.Draining)
	})
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.pods[uid]
	if p == nil {
		return
	}
	if delay := p.delay.Load(); delay == nil || delay.length != state.Delay {
		p.setDelay(state.Delay)
	}
}

// AwaitFlows is the last step of Drain: it returns when nothing is in flight to a pod, or ctx ends.
func (t *Table) AwaitFlows(ctx context.Context, uid types.UID) {
	t.mu.Lock()
	p := t.pods[uid]
	t.mu.Unlock()
	if p != nil {
		p.awaitQuiet(ctx)
	}
}
