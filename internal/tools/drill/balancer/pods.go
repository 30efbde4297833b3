package balancer

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// pod is a backend, from when it is added until its last connection ends.
type pod struct {
	name, address string
	uid           types.UID
	// reachable ends when its connections are cut: its sidecar has exited, or the balancer is closed.
	reachable  context.Context
	cut        context.CancelFunc
	stopChecks context.CancelFunc

	// The balancer's lock guards these.
	deleted                    time.Time
	silent, unhealthy, removed bool
}

// SetBackends replaces the pods that get new traffic. What a removed pod has begun, it may finish.
func (b *Balancer) SetBackends(backends []Backend) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.alive.Err() != nil {
		return
	}
	var pods []*pod
	for _, backend := range backends {
		p := b.findOrAdd(backend)
		p.silent = backend.Silent
		b.noteDeletion(p, backend.Deleted)
		pods = append(pods, p)
	}
	for _, p := range b.pods {
		if !slices.Contains(pods, p) {
			p.removed = true
			p.stopChecks()
		}
	}
	b.pods = pods
	for _, conn := range slices.Clone(b.pool) {
		b.review(conn)
	}
}

func (b *Balancer) findOrAdd(backend Backend) *pod {
	for _, p := range b.pods {
		if p.uid == backend.UID && p.address == backend.Address {
			return p
		}
	}
	p := &pod{name: backend.Pod, uid: backend.UID, address: backend.Address}
	p.reachable, p.cut = context.WithCancel(b.alive)
	checks, stop := context.WithCancel(b.alive)
	p.stopChecks = stop
	if b.path.HealthCheck.Interval > 0 {
		b.running.Go(func() { b.watchHealth(checks, p, backend.Established) })
	}
	return p
}

func (b *Balancer) noteDeletion(p *pod, deleted time.Time) {
	if deleted.IsZero() || !p.deleted.IsZero() {
		return
	}
	p.deleted = deleted
	if b.path.Sidecar.Classic {
		exit := time.AfterFunc(time.Until(deleted.Add(b.path.Sidecar.Lives)), p.cut)
		context.AfterFunc(b.alive, func() { exit.Stop() })
	}
}

// sidecarRefuses must be called with the lock held.
func (b *Balancer) sidecarRefuses(p *pod) bool {
	sidecar := b.path.Sidecar
	return sidecar.Classic && !p.deleted.IsZero() && time.Since(p.deleted) >= sidecar.Serves
}

// pick chooses the pod for a try, given those of the earlier tries. It returns nil if there is none.
func (b *Balancer) pick(tried []*pod) *pod {
	if len(tried) > 0 && b.path.Retry.SamePod {
		return tried[0]
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	offered := slices.DeleteFunc(slices.Clone(b.pods), func(p *pod) bool { return p.unhealthy })
	if len(offered) == 0 && b.path.HealthCheck.FailsOpen {
		offered = b.pods
	}
	if len(offered) == 0 {
		return nil
	}
	if len(tried) == 0 {
		b.turn++
		return offered[b.turn%len(offered)]
	}
	// A repeat goes to the next pod in the ring, so it reaches each before any has had it twice.
	last := slices.Index(offered, tried[len(tried)-1])
	return offered[(last+1)%len(offered)]
}
