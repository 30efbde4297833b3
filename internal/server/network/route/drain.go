package route

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

// successorTimeout bounds the wait for a ready pod to reach its Service's slice.
const successorTimeout = 2 * time.Second

// Withdraw removes a pod's routes now, except from a Service that has no other ready endpoint.
func (t *Table) Withdraw(uid types.UID) {
	t.change(uid, func(p *pod) { p.withdrawn = true })
}

// Restore lets a pod's routes follow its readiness again.
func (t *Table) Restore(uid types.UID) {
	t.change(uid, func(p *pod) {
		p.withdrawn = false
		p.draining.Store(false)
	})
}

// Drain removes any route that a pod still has, and returns when nothing is in flight or ctx ends.
func (t *Table) Drain(ctx context.Context, uid types.UID) {
	p := t.change(uid, func(p *pod) { p.withdrawn = true })
	if p == nil {
		return
	}
	t.awaitSuccessors(ctx, p)
	t.change(uid, func(p *pod) { p.draining.Store(true) })
	p.awaitQuiet(ctx)
}

// change applies edit to a known pod in safe mode, and returns that pod.
func (t *Table) change(uid types.UID, edit func(*pod)) *pod {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.pods[uid]
	if t.config.Mode != Safe || p == nil {
		return nil
	}
	edit(p)
	t.refreshPod(p)
	return p
}

// awaitSuccessors covers the moment in a rollout when the new pod is ready, and the
// old one therefore deleted, before the endpoints controller has listed the new one.
func (t *Table) awaitSuccessors(ctx context.Context, p *pod) {
	ctx, cancel := context.WithTimeout(ctx, successorTimeout)
	defer cancel()
	for ctx.Err() == nil {
		rerouted := t.successorPending(p)
		if rerouted == nil {
			return
		}
		select {
		case <-rerouted:
		case <-ctx.Done():
		}
	}
}

func (t *Table) successorPending(p *pod) <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	for s := range p.services {
		if !s.pods[p] || len(s.object.Spec.Selector) == 0 {
			continue
		}
		selector := labels.SelectorFromValidatedSet(s.object.Spec.Selector)
		for _, other := range t.pods {
			next := other.object
			if next != nil && next.Namespace == s.key.Namespace && !s.pods[other] && !other.withdrawn &&
				kube.IsReady(next) && !isTerminating(next) && selector.Matches(labels.Set(next.Labels)) {
				if t.rerouted == nil {
					t.rerouted = make(chan struct{})
				}
				return t.rerouted
			}
		}
	}
	return nil
}

func (p *pod) awaitQuiet(ctx context.Context) {
	p.waiters.Add(1)
	defer p.waiters.Add(-1)
	for ctx.Err() == nil {
		remaining, changed := p.held()
		if remaining <= 0 {
			return
		}
		timer := time.NewTimer(remaining)
		select {
		case <-timer.C:
		case <-changed:
		case <-ctx.Done():
		}
		timer.Stop()
	}
}

// AwaitQuiet returns when nothing is in flight to any pod, or ctx ends. It removes no route.
func (t *Table) AwaitQuiet(ctx context.Context) {
	t.mu.Lock()
	pods := slices.Collect(maps.Values(t.pods))
	t.mu.Unlock()
	for _, p := range pods {
		p.awaitQuiet(ctx)
	}
}
