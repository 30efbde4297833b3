package network

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
	"github.com/evenkeel-project/evenkeel/internal/server/network/carrier"
	"github.com/evenkeel-project/evenkeel/internal/server/network/egress"
	"github.com/evenkeel-project/evenkeel/internal/server/network/feed"
	"github.com/evenkeel-project/evenkeel/internal/server/network/ingress"
	"github.com/evenkeel-project/evenkeel/internal/server/network/policy"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

var defaultBind = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// Sockets is the keeper. Sockets of the networks "tcp4" and "udp4" are this package's:
// it releases those that it has no use for.
type Sockets interface {
	carrier.Sockets
	Release(ctx context.Context, network, address string, onHost bool) error
	Listening(ctx context.Context) ([]keeper.Socket, error)
}

// Settings are those that the carriers need too.
type Settings = carrier.Settings

// Config is what a Network needs.
type Config struct {
	Settings
	Registry *registry.Registry
	Sockets  Sockets
	Bridge   policy.Kernel
	// Bind is the host address for node ports, load balancers, host ports and the Ingress. The default is 127.0.0.1.
	Bind netip.Addr
	// ACME says that certificates are fetched from an authority.
	ACME bool
	// DataDir, if set, gives the carrier a process of its own. Without it, the carrier runs inside the server.
	DataDir string
	// DrainLimit is how long a carrier that has been replaced keeps its connections.
	DrainLimit time.Duration
	// Notes, if set, keeps the withdrawn pods for the next server.
	Notes Notes
	// OnExposure, if set, is told of each port that opens on the host. It may not block.
	OnExposure func(Exposure)
	Timeline   timeline.Recorder // optional
	Logger     *slog.Logger
}

// Network is the running whole. It is the node's Traffic.
type Network struct {
	*feed.Feed
	config   Config
	events   registry.Recorder
	carriers *carrier.Supervisor

	// These work out what the carriers will, in order to report on it. No traffic passes through them.
	table       *route.Table
	ingress     *ingress.Ingress
	gatewayKeys *ingress.Keyring

	policies     *policy.Enforcer
	catchAnswers func() error

	// editing is held while a pod's state changes, and guards noted.
	editing sync.Mutex
	noted   map[types.UID]bool

	queue       workqueue.TypedRateLimitingInterface[owner]
	unsubscribe []func()
	// started is closed once the objects that existed at the start have their listeners.
	started chan struct{}
	// serving is closed once a carrier takes the new connections.
	serving chan struct{}
	// binding is full while an owner has only some of its listeners.
	binding chan struct{}

	// Only the worker writes these; mu is for those that others read, and for what a listener holds.
	mu        sync.Mutex
	listeners map[owner]map[purpose]*listener
	inUse     map[keeper.Socket]bool
	recorded  map[recordKey]uint16   // host ports from before this server started
	inherited map[keeper.Socket]bool // held by the keeper when this server started
	reported  map[report]bool
}

// New follows the registry from now on, so the node can withdraw routes at once. Run must be called to undo that.
func New(ctx context.Context, config Config) (*Network, error) {
	if !config.Bind.IsValid() {
		config.Bind = defaultBind
	}
	n := &Network{
		config:       config,
		events:       config.Registry.Recorder("evenkeel-network"),
		ingress:      ingress.New(nil, config.CertificateDir),
		gatewayKeys:  ingress.NewKeyring(config.GatewayCertificateDir),
		catchAnswers: sync.OnceValue(egress.CatchAnswers),
		noted:        map[types.UID]bool{},
		queue: workqueue.NewTypedRateLimitingQueue(
			workqueue.NewTypedItemExponentialFailureRateLimiter[owner](50*time.Millisecond, 30*time.Second)),
		listeners: map[owner]map[purpose]*listener{},
		inUse:     map[keeper.Socket]bool{},
		started:   make(chan struct{}),
		serving:   make(chan struct{}),
		binding:   make(chan struct{}, 1),
	}
	n.Feed = feed.New(n.takeNews)
	n.carriers = &carrier.Supervisor{
		Config: carrier.Config{
			Settings: config.Settings, Sockets: config.Sockets, Timeline: config.Timeline, Logger: config.Logger,
		},
		Feed: n.Feed, DataDir: config.DataDir, DrainLimit: config.DrainLimit,
		OnServing: sync.OnceFunc(func() { close(n.serving) }),
	}
	n.table = route.NewTable(route.Config{Mode: config.Mode})
	n.subscribe()
	n.followPolicies()
	if err := n.recallWithdrawals(ctx); err != nil {
		n.stop()
		return nil, fmt.Errorf("ask the keeper which pods are withdrawn: %w", err)
	}
	return n, nil
}

// Run works until ctx ends. It leaves the listening sockets with the keeper, and the carriers running.
func (n *Network) Run(ctx context.Context) error {
	defer n.stop()
	if err := n.inherit(ctx); err != nil {
		return fmt.Errorf("list the keeper's sockets: %w", err)
	}
	if err := n.bindDNS(ctx); err != nil {
		return fmt.Errorf("start the name server: %w", err)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		n.policies.Run(ctx)
		return nil
	})
	group.Go(func() error {
		defer context.AfterFunc(ctx, n.queue.ShutDown)()
		n.work(ctx)
		return nil
	})
	group.Go(func() error {
		<-n.started // before that, a snapshot would lack listeners and rules
		if ctx.Err() != nil {
			return nil
		}
		return n.carriers.Run(ctx)
	})
	return group.Wait()
}

// Serving is closed once a carrier takes the new connections.
func (n *Network) Serving() <-chan struct{} { return n.serving }

// EndCarriers makes the end of Run the carriers' end too.
func (n *Network) EndCarriers() { n.carriers.EndWithServer() }

func (n *Network) takeNews(news feed.News) {
	for _, failure := range news.Failures {
		n.markFailed(failure)
	}
	if n.config.Timeline == nil {
		return
	}
	for _, line := range news.Records {
		n.config.Timeline.Record(line.Pod, line.Record)
	}
	for uid, count := range news.Connections {
		for range count {
			n.config.Timeline.Record(timeline.PodRef{UID: uid}, timeline.Record{Kind: timeline.Connected})
		}
	}
}

func (n *Network) stop() {
	for _, cancel := range n.unsubscribe {
		cancel()
	}
	n.queue.ShutDown()
}
