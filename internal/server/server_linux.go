// Package server wires the parts of a cluster together, and starts and stops
// them in order. It runs as the keeper's child, inside the cluster network.
package server

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/image"
	"github.com/evenkeel-project/evenkeel/internal/kube/nginx"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
	"github.com/evenkeel-project/evenkeel/internal/server/api"
	"github.com/evenkeel-project/evenkeel/internal/server/api/auth"
	"github.com/evenkeel-project/evenkeel/internal/server/control"
	"github.com/evenkeel-project/evenkeel/internal/server/control/deployment"
	"github.com/evenkeel-project/evenkeel/internal/server/garbage"
	"github.com/evenkeel-project/evenkeel/internal/server/journal"
	"github.com/evenkeel-project/evenkeel/internal/server/network"
	"github.com/evenkeel-project/evenkeel/internal/server/network/podnet"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
	"github.com/evenkeel-project/evenkeel/internal/server/node"
	"github.com/evenkeel-project/evenkeel/internal/server/pki"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime/driver"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime/oci"
	"github.com/evenkeel-project/evenkeel/internal/server/runtime/process"
)

// handOver is how the keeper says that a newer server is waiting for the store.
const handOver = syscall.SIGUSR1

// carrierLimit is how long a server waits for its carrier before it says that it is ready all the same.
const carrierLimit = 15 * time.Second

type server struct {
	options cluster.Options
	lint    Linter
	logger  *slog.Logger
	metrics *prometheus.Registry
	keeper  *keeper.Client

	registry *registry.Registry
	keys     *pki.Keys
	journal  *journal.Journal
	feed     *feed
	network  *network.Network
	node     *node.Node
}

// Run serves the cluster in dir until it is told to stop. SIGTERM stops the
// pods gracefully, and a second one at once. An error leaves them running for the next server.
func Run(ctx context.Context, dir cluster.Dir, lint Linter) error {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGTERM, os.Interrupt, handOver)
	options, err := dir.Options()
	if err != nil {
		return err
	}
	s := &server{options: options, lint: lint, logger: newLogger(dir), metrics: prometheus.NewRegistry()}
	s.metrics.MustRegister(collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if s.keeper, err = keeper.Connect(); err != nil {
		return err
	}
	var allowance int64
	if options.AnyHostPorts { // a throwaway cluster's server carries the traffic too
		allowance = garbage.ProxyAllowance
	}
	go garbage.Manage(ctx, allowance)
	go s.keeper.KeepAwake(ctx, func() { s.logger.Warn("the keeper had been stopped by a signal, and was resumed") })
	if s.registry, err = s.takeOverStore(); err != nil {
		return err
	}
	defer s.registry.Close()
	if err := s.assemble(ctx); err != nil {
		return err
	}
	return s.serve(ctx, signals)
}

func (s *server) assemble(ctx context.Context) (err error) {
	dir, options := s.options.DataDir, s.options
	if s.keys, err = pki.Load(dir.Keys(), certificateNames(options)); err != nil {
		return err
	}
	if err := s.registry.RelocateVolumes(dir.Volumes()); err != nil {
		return err
	}
	if err := s.openJournal(); err != nil {
		return err
	}
	s.defineCertManagerKinds()
	s.feed = newFeed(s.journal, s.registry)

	pods, err := podnet.Open()
	if err != nil {
		return fmt.Errorf("make the cluster network: %w; `evenkeel doctor` lists what this machine lacks", err)
	}
	images, err := image.Open("", image.Options{Dial: s.keeper.DialHost, RunOnHost: s.keeper.RunOnHost})
	if err != nil {
		return err
	}
	containers, err := driver.New(ctx, driver.Config{
		Keeper: s.keeper, DataDir: string(dir), Network: pods, Logger: s.logger, WatchSignals: options.WatchSignals,
		Backends: map[runtime.Kind]driver.Backend{runtime.Process: process.New(string(dir)), runtime.OCI: oci.New()},
	})
	if err != nil {
		return err
	}

	mode, err := route.ParseMode(options.Traffic)
	if err != nil {
		return err
	}
	bind, err := netip.ParseAddr(options.Bind)
	if err != nil {
		return err
	}
	trustedProxies, err := nginx.ParseRanges(options.TrustedProxies)
	if err != nil {
		return err
	}
	accessLog := dir.AccessLog()
	if options.NoAccessLog || options.AnyHostPorts {
		accessLog = ""
	}
	traffic := network.Config{
		Settings: network.Settings{
			Mode: mode, EndpointLag: options.EndpointLag, ProxyMemory: int64(options.ProxyMemory) << 20,
			AnyHostPorts: options.AnyHostPorts, ServeEveryIngress: options.AnyHostPorts,
			HTTPPort: options.HTTPPort, HTTPSPort: options.HTTPSPort, TrustedProxies: trustedProxies,
			AccessLog: accessLog, HostAliases: options.HostAliases,
			AllowEgress: options.AllowEgress, AllowHostLoopback: options.AllowHostLoopback,
			CertificateDir:        filepath.Join(dir.Keys(), "ingress"),
			GatewayCertificateDir: filepath.Join(dir.Keys(), "gateway"),
		},
		Registry: s.registry, Sockets: s.keeper, Bridge: pods, Bind: bind, ACME: options.ACMEEmail != "",
		DrainLimit: options.DrainLimit, OnExposure: s.feed.exposed, Timeline: s.feed, Logger: s.logger,
	}
	// A throwaway cluster is never upgraded, and would only start later with one more process.
	if !options.AnyHostPorts {
		traffic.DataDir, traffic.Notes = string(dir), s.keeper
	}
	if s.network, err = network.New(ctx, traffic); err != nil {
		return err
	}
	s.node, err = node.New(node.Config{
		Registry: node.InProcess(s.registry), Runtime: containers, Images: images,
		Tokens: auth.NewTokens(s.registry, s.keys.TokenKey), Traffic: s.network, Admit: s.network.Admit,
		Timeline: s.feed, Metrics: s.metrics, Logger: s.logger,
		DataDir: string(dir), Nodes: options.Nodes, DefaultRuntime: runtime.Kind(options.Runtime),
		Local: options.Local, PreloadedImages: options.PreloadedImages, HostResolver: "/etc/resolv.conf",
	})
	return err
}

func (s *server) openJournal() (err error) {
	exists := func(uid types.UID) bool {
		_, ok := s.registry.ByUID(uid)
		return ok
	}
	if s.journal, err = journal.Open(s.options.DataDir.Timelines(), exists, s.logger); err != nil {
		return err
	}
	s.registry.Pods.OnChange(func(old, pod *corev1.Pod) {
		if pod == nil {
			s.journal.Retire(timeline.PodRef{Namespace: old.Namespace, Name: old.Name, UID: old.UID})
		}
	})
	return nil
}

// serve starts the parts in order, and stops them at a signal.
func (s *server) serve(ctx context.Context, signals <-chan os.Signal) error {
	listeners, err := s.listen(ctx)
	if err != nil {
		return err
	}
	if err := s.network.ClaimPinnedPorts(ctx); err != nil {
		return err
	}
	wire := api.New(api.Config{
		Registry:  s.registry,
		PKI:       s.keys,
		Pods:      s.node,
		Timelines: countedTimelines{s.journal, s.network.Answers},
		Traffic:   s.network,
		Metrics:   prometheus.Gatherers{s.metrics, s.network},
		Logger:    s.logger,
		Lint:      s.lintErrors,
		Extra: map[string]http.Handler{
			cluster.FeedPath:      s.feed,
			cluster.ExposuresPath: http.HandlerFunc(s.serveExposures),
			cluster.BackupPath:    http.HandlerFunc(s.serveStore),
		},
	})

	parts := newParts(ctx)
	var running runningParts
	running.journal = parts.start("the journal", s.journal.Run)
	running.network = parts.start("the network", s.network.Run)
	running.node = parts.start("the node", s.node.Run)
	running.controllers = parts.start("the controllers", func(ctx context.Context) error {
		stopCertificates := s.runCertificates(ctx)
		defer stopCertificates()
		return control.Run(ctx, control.Config{
			Registry: s.registry, Logger: s.logger, Metrics: s.metrics,
			RootCA: s.keys.CA, VolumeRoot: string(s.options.DataDir), Usage: s.node.Usage, Answers: s.answers(),
		})
	})
	running.api = parts.start("the API", func(ctx context.Context) error { return wire.Serve(ctx, listeners...) })
	select {
	case <-s.network.Serving():
	case <-running.network.done: // parts.failed says why
	case <-time.After(carrierLimit):
		s.logger.Warn("no carrier serves yet, so connections wait")
	}
	if err := s.keeper.Ready(ctx); err != nil {
		return err
	}

	select {
	case received := <-signals:
		return s.shutDown(ctx, running, received, signals)
	case err := <-parts.failed:
		s.logger.Error("a part of the server failed", "error", err)
		s.exitAfter(releaseLimit, "close the store", 1)
		return err
	}
}

// answers is nil for a drill that stands in for Kubernetes, where no canary would hold a rollout back.
func (s *server) answers() deployment.AnswersFunc {
	if s.options.AnyHostPorts && s.options.Traffic == string(route.Kubernetes) {
		return nil
	}
	return s.network.Answers
}

func (s *server) serveStore(w http.ResponseWriter, _ *http.Request) {
	// The store cannot reuse its pages while a backup reads it. If the connection has gone, writing says so.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(5 * time.Minute))
	w.Header().Set("Content-Type", "application/octet-stream")
	if err := s.registry.Backup(w); err != nil {
		s.logger.Warn("could not send a backup of the store", "error", err)
		panic(http.ErrAbortHandler) // breaks the connection, so that a part is not taken for the whole
	}
}
