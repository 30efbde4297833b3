package api

import (
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

const traceInterval = 100 * time.Millisecond

// Traffic is what the API needs from the proxy.
type Traffic interface {
	// Trace records which pod gets each of a Service's connections and requests, until stop is called.
	// take returns what was recorded since its last call. ok is false if too many traces are open.
	Trace(service types.NamespacedName) (take func() timeline.TraceBatch, stop func(), ok bool)
	// Sync returns once every write so far is in force in the proxy, or ctx has ended.
	Sync(ctx context.Context)
}

var traceEndpoint = &endpoint{
	body:  &kube.Kind{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("ServiceTrace")},
	verbs: map[string]handler{"get": longRunning((*Server).trace)},
}

// trace streams a Service's deliveries until the client goes away.
func (s *Server) trace(c *call) error {
	if _, found := s.registry.Services.Get(c.namespace, c.name); !found {
		return apierrors.NewNotFound(c.resource.Resource(), c.name)
	}
	take, stop, ok := s.config.Traffic.Trace(types.NamespacedName{Namespace: c.namespace, Name: c.name})
	if !ok {
		return apierrors.NewTooManyRequests("too many traces are open; close one, or wait for a drill to end", 1)
	}
	defer stop()
	ticker := time.NewTicker(traceInterval)
	defer ticker.Stop()
	stream, err := c.stream(runtime.ContentTypeJSON)
	for lines := json.NewEncoder(stream); err == nil; {
		select {
		case <-ticker.C:
			err = lines.Encode(take())
		case <-c.request.Context().Done():
			return nil
		}
	}
	return nil //nolint:nilerr // a write fails when the client has gone, and then there is nobody to tell
}
