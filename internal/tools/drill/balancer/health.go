package balancer

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

// watchHealth runs the path's own check of a pod.
// A pod starts healthy, since the path's AddLag covers its first checks.
func (b *Balancer) watchHealth(ctx context.Context, p *pod) {
	check := b.path.HealthCheck
	// The checks keep a beat of their own, so on average a pod's first one comes after half an interval.
	next := time.NewTimer(check.Interval / 2)
	defer next.Stop()
	tolerated := check.Failures - 1
	if check.Probation {
		tolerated = 0
	}
	var passes, failures int
	for {
		select {
		case <-next.C:
			next.Reset(check.Interval)
		case <-ctx.Done():
			return
		}
		if b.passesCheck(ctx, p) {
			passes, failures = passes+1, 0
			tolerated = min(tolerated+1, check.Failures-1)
		} else {
			passes, failures = 0, failures+1
		}
		b.mu.Lock()
		if p.unhealthy {
			p.unhealthy = passes < max(check.Passes, 1)
		} else {
			p.unhealthy = failures > max(tolerated, 0)
		}
		b.mu.Unlock()
	}
}

func (b *Balancer) passesCheck(ctx context.Context, p *pod) bool {
	check := b.path.HealthCheck
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(check.Timeout, check.Interval))
	defer cancel()
	socket, failed := b.connect(ctx, p)
	if failed != none {
		return false
	}
	defer socket.Close()
	servesPages := b.options.Protocol != load.TCP && b.options.Protocol != load.GRPC
	if check.Path == "" || !servesPages {
		return true
	}
	conn, err := b.handshake(ctx, p, socket)
	if err != nil {
		return false
	}
	defer conn.Close()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.address+check.Path, nil)
	if err != nil {
		return false
	}
	request.Host = b.options.Host
	response, err := conn.RoundTrip(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode < http.StatusBadRequest
}
