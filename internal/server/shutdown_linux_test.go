package server

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

func TestAHandoverLeavesAStuckRequestAndAStuckConnectionBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{registry: registry.InMemory(), logger: slog.New(slog.DiscardHandler)}
		s.feed = newFeed(nil, s.registry)
		obedient := func(ctx context.Context) error { <-ctx.Done(); return nil }
		stuck := func(context.Context) error { <-t.Context().Done(); return nil }
		parts := newParts(t.Context())
		running := runningParts{
			journal: parts.start("journal", obedient), node: parts.start("node", obedient),
			controllers: parts.start("controllers", obedient),
			api:         parts.start("API", stuck), network: parts.start("network", stuck),
		}
		ended := make(chan error)
		go func() { ended <- s.shutDown(t.Context(), running, handOver, nil) }()

		time.Sleep(releaseLimit - time.Second)
		late := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "late"}}
		if _, err := s.registry.ConfigMaps.Create(late); err == nil {
			t.Error("the server still has the store")
		}
		select {
		case err := <-ended:
			if err != nil {
				t.Error(err)
			}
		case <-time.After(drainLimit):
			t.Error("the server is still there")
		}
	})
}
