// Package control runs the controllers and the scheduler. Each has a package
// of its own below this one, reads the registry directly, and is woken by
// changes and its own deadlines. They know nothing of HTTP or processes.
package control

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/evenkeel-project/evenkeel/internal/server/control/autoscaler"
	"github.com/evenkeel-project/evenkeel/internal/server/control/cronjob"
	"github.com/evenkeel-project/evenkeel/internal/server/control/daemonset"
	"github.com/evenkeel-project/evenkeel/internal/server/control/deployment"
	"github.com/evenkeel-project/evenkeel/internal/server/control/disruption"
	"github.com/evenkeel-project/evenkeel/internal/server/control/endpoints"
	"github.com/evenkeel-project/evenkeel/internal/server/control/expiry"
	"github.com/evenkeel-project/evenkeel/internal/server/control/garbage"
	"github.com/evenkeel-project/evenkeel/internal/server/control/job"
	"github.com/evenkeel-project/evenkeel/internal/server/control/namespace"
	"github.com/evenkeel-project/evenkeel/internal/server/control/nodehealth"
	"github.com/evenkeel-project/evenkeel/internal/server/control/replicaset"
	"github.com/evenkeel-project/evenkeel/internal/server/control/scheduler"
	"github.com/evenkeel-project/evenkeel/internal/server/control/serviceaccount"
	"github.com/evenkeel-project/evenkeel/internal/server/control/statefulset"
	"github.com/evenkeel-project/evenkeel/internal/server/control/volume"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

// Config is what the controllers need. Only Registry is required.
type Config struct {
	Registry *registry.Registry
	Logger   *slog.Logger
	Metrics  prometheus.Registerer
	// RootCA is the PEM certificate that pods check the API against.
	RootCA []byte
	// VolumeRoot is the absolute directory below which claims get theirs, as volumes/pvc-UID.
	VolumeRoot string
	// Usage returns a pod's measured CPU and memory, if there is a measurement.
	Usage func(*corev1.Pod) (metricsv1beta1.PodMetrics, bool)
	// Answers reads the proxy's counts. Without it no rollout is judged by its errors.
	Answers deployment.AnswersFunc
}

// Run runs every controller until ctx ends, and returns when all have stopped.
func Run(ctx context.Context, config Config) error {
	stopwatch := deployment.NewStopwatch()
	if config.Metrics != nil {
		if err := config.Metrics.Register(stopwatch); err != nil {
			return fmt.Errorf("register the rollout metric: %w", err)
		}
		defer config.Metrics.Unregister(stopwatch)
	}
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	reg := config.Registry
	log := func(name string) *slog.Logger { return config.Logger.With("controller", name) }

	var running sync.WaitGroup
	running.Go(func() { scheduler.Run(ctx, reg, log("scheduler")) })
	running.Go(func() { serviceaccount.Run(ctx, reg, log("serviceaccount"), config.RootCA) })
	running.Go(func() { replicaset.Run(ctx, reg, log("replicaset")) })
	running.Go(func() { deployment.Run(ctx, reg, log("deployment"), stopwatch, config.Answers) })
	running.Go(func() { autoscaler.Run(ctx, reg, log("autoscaler"), config.Usage) })
	running.Go(func() { cronjob.Run(ctx, reg, log("cronjob")) })
	running.Go(func() { daemonset.Run(ctx, reg, log("daemonset")) })
	running.Go(func() { job.Run(ctx, reg, log("job")) })
	running.Go(func() { statefulset.Run(ctx, reg, log("statefulset")) })
	running.Go(func() { endpoints.Run(ctx, reg, log("endpoints")) })
	running.Go(func() { disruption.Run(ctx, reg, log("disruption")) })
	running.Go(func() { volume.Run(ctx, reg, log("volume"), config.VolumeRoot) })
	running.Go(func() { nodehealth.Run(ctx, reg, log("nodehealth")) })
	running.Go(func() { garbage.Run(ctx, reg, log("garbage")) })
	running.Go(func() { namespace.Run(ctx, reg, log("namespace")) })
	running.Go(func() { expiry.Run(ctx, reg, log("expiry")) })
	running.Wait()
	return nil
}
