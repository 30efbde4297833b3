package api

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

// BenchmarkDurableWrites creates ConfigMaps from 16 clients, which share the cores with the server.
func BenchmarkDurableWrites(b *testing.B) {
	reg, err := registry.Open(filepath.Join(b.TempDir(), "store"), slog.New(slog.DiscardHandler))
	must(b, err)
	maps := startAPI(b, func(c *Config) { c.Registry = reg }).client.CoreV1().ConfigMaps("default")
	var sent atomic.Int64
	var clients errgroup.Group
	b.ResetTimer()
	for range 16 {
		clients.Go(func() (err error) {
			for n := sent.Add(1); n <= int64(b.N) && err == nil; n = sent.Add(1) {
				_, err = maps.Create(b.Context(), &corev1.ConfigMap{
					ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("c-", n)},
					Data:       map[string]string{"key": "value"},
				}, metav1.CreateOptions{})
			}
			return err
		})
	}
	must(b, clients.Wait())
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "writes/s")
}
