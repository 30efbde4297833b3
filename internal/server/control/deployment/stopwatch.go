package deployment

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Stopwatch times rollouts, from a new revision to its completion or its progress deadline.
type Stopwatch struct {
	*prometheus.HistogramVec

	mu      sync.Mutex
	started map[types.UID]time.Time
}

// NewStopwatch returns a Stopwatch, which is also a Prometheus collector.
func NewStopwatch() *Stopwatch {
	return &Stopwatch{
		HistogramVec: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "evenkeel_rollout_duration_seconds",
			Help:    "Time from a Deployment's new revision until it completed or passed its progress deadline.",
			Buckets: prometheus.ExponentialBuckets(0.125, 2, 15),
		}, []string{"result"}),
		started: map[types.UID]time.Time{},
	}
}

func (s *Stopwatch) observe(old, now *appsv1.Deployment) {
	if old == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if now == nil {
		delete(s.started, old.UID)
		return
	}
	revision := now.Annotations[revisionAnnotation]
	if revision != "" && revision != old.Annotations[revisionAnnotation] {
		s.started[now.UID] = time.Now()
	}
	start, running := s.started[now.UID]
	condition := findCondition(&now.Status, appsv1.DeploymentProgressing)
	if !running || condition == nil {
		return
	}
	if result, over := results[condition.Reason]; over {
		s.WithLabelValues(result).Observe(time.Since(start).Seconds())
		delete(s.started, now.UID)
	}
}

var results = map[string]string{reasonComplete: "completed", reasonTimedOut: "deadline_exceeded"}
