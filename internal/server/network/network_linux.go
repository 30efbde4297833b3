package network

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
	"github.com/evenkeel-project/evenkeel/internal/server/network/access"
	"github.com/evenkeel-project/evenkeel/internal/server/network/clusterdns"
	"github.com/evenkeel-project/evenkeel/internal/server/network/egress"
	"github.com/evenkeel-project/evenkeel/internal/server/network/gateway"
	"github.com/evenkeel-project/evenkeel/internal/server/network/ingress"
	"github.com/evenkeel-project/evenkeel/internal/server/network/logfile"
	"github.com/evenkeel-project/evenkeel/internal/server/network/policy"
	"github.com/evenkeel-project/evenkeel/internal/server/network/proxy"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
	"github.com/evenkeel-project/evenkeel/internal/server/network/router"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

const (
	// When Run ends, keep-alive clients get reconnectTime to be told to move, and requests in flight finishTime.
	reconnectTime = time.Second
	finishTime    = 10 * time.Second
)

var defaultBind = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// Sockets is the keeper. It holds listening sockets, so connections wait through a restart of the server.
// Sockets of the networks "tcp4" and "udp4" are this package's: it releases those that it has no use for.
type Sockets interface {
	Listen(ctx context.Context, network, address string, onHost bool) (*os.File, error)
	Release(ctx context.Context, network, address string, onHost bool) error
	Listening(ctx context.Context) ([]keeper.Socket, error)
	DialHost(ctx context.Context, network, address string) (net.Conn, error)
}

// Config is what a Network needs.
type Config struct {
	Registry    *registry.Registry
	Sockets     Sockets
	Bridge      policy.Kernel
	Mode        route.Mode
	EndpointLag time.Duration
	// Bind is the host address for node ports, load balancers, host ports and the Ingress. The default is 127.0.0.1.
	Bind netip.Addr
	// MaxConnections is for all listeners together; one may take three quarters of it. The default is 20,000.
	MaxConnections uint64
	// ProxyMemory is how many bytes those connections may hold. The default is proxy.DefaultMemory.
	ProxyMemory int64
	// AnyHostPorts picks free host ports instead of those asked for, so a throwaway cluster is in nobody's way.
	AnyHostPorts bool
	// ServeEveryIngress ignores Ingresses' classes and access rules, as a throwaway cluster does.
	ServeEveryIngress bool
	// HTTPPort and HTTPSPort, if set, are the Ingress's ports on the host, which then never give way to others.
	HTTPPort, HTTPSPort uint16
	// TrustedProxies stand before the Ingress, and are believed about a request's client and scheme.
	TrustedProxies []netip.Prefix
	// AccessLog, if set, is the file that gets a line for each request to the Ingress.
	AccessLog string
	// ACME says that certificates are fetched from an authority.
	ACME bool
	// CertificateDir, if set, keeps the Ingress's last good certificates for the next server.
	CertificateDir string
	// GatewayCertificateDir does the same for Gateways.
	GatewayCertificateDir string
	// HostAliases map names outside the cluster to the names that answer for them.
	HostAliases map[string]string
	// OnExposure, if set, is told of each port that opens on the host. It may not block.
	OnExposure        func(Exposure)
	AllowEgress       bool
	AllowHostLoopback bool
	Timeline          timeline.Recorder     // optional
	Metrics           prometheus.Registerer // optional
	Logger            *slog.Logger
}

// Network is the running whole. Through its Table it is the node's Traffic.
type Network struct {
	*route.Table
	config Config
	events registry.Recorder

	proxy   *proxy.Proxy
	http    *proxy.HTTPServer
	router  *router.Router
	ingress *ingress.Ingress
	zone    *clusterdns.Zone
	conns   *connections

	catchAnswers   func() error
	authTransports *access.Transports
	accessLog      *logfile.File // optional

	policies *policy.Enforcer
	// ownPorts holds the listeners inside the cluster network, by their ownPort.
	ownPorts sync.Map

	gateways    atomic.Pointer[gateway.Plan]
	gatewayKeys *ingress.Keyring

	queue       workqueue.TypedRateLimitingInterface[owner]
	unsubscribe []func()
	accepting   sync.WaitGroup
	// started is closed once the objects that existed at the start have their listeners.
	started chan struct{}
	// binding is full while an owner has only some of its listeners.
	binding chan struct{}

	// Only the worker writes these; mu is for those that others read.
	mu        sync.Mutex
	listeners map[owner]map[purpose]*listener
	inUse     map[keeper.Socket]bool
	recorded  map[recordKey]uint16   // host ports from before this server started
	inherited map[keeper.Socket]bool // held by the keeper when this server started
	reported  map[report]bool

	gate *egress.Gate
}

// New follows the registry from now on, so the node can withdraw routes at once. Run must be called to undo that.
func New(config Config) *Network {
	if !config.Bind.IsValid() {
		config.Bind = defaultBind
	}
	n := &Network{
		config: config,
		events: config.Registry.Recorder("evenkeel-network"),
		zone:   clusterdns.NewZone(),
		queue: workqueue.NewTypedRateLimitingQueue(
			workqueue.NewTypedItemExponentialFailureRateLimiter[owner](50*time.Millisecond, 30*time.Second)),
		listeners: map[owner]map[purpose]*listener{},
		inUse:     map[keeper.Socket]bool{},
		started:   make(chan struct{}),
		binding:   make(chan struct{}, 1),
	}
	n.Table = route.NewTable(route.Config{Mode: config.Mode, Lag: config.EndpointLag, Timeline: config.Timeline,
		Changed: func(service types.NamespacedName) { n.queue.Add(owner{KindService, service}) }})
	dialer := egress.Dialer{
		AllowEgress: config.AllowEgress, AllowHostLoopback: config.AllowHostLoopback, DialHost: config.Sockets.DialHost,
	}
	n.gate = egress.NewGate(dialer)
	n.proxy = proxy.New(proxy.Config{
		Mode: config.Mode, Dial: dialAsSource(n.gate.Dial), Metrics: config.Metrics, Memory: config.ProxyMemory,
	})
	n.catchAnswers = sync.OnceValue(egress.CatchAnswers)
	n.authTransports = access.NewTransports(dialByName(dialer.Dial))
	routing := router.Config{Proxy: n.proxy, TrustedProxies: config.TrustedProxies, Metrics: config.Metrics}
	if config.AccessLog != "" {
		n.accessLog = newAccessLog(config.AccessLog, config.Metrics)
		routing.AccessLog = n.accessLog
	}
	n.router = router.New(routing)
	n.ingress = ingress.New(n.router, config.CertificateDir)
	n.gatewayKeys = ingress.NewKeyring(config.GatewayCertificateDir)
	n.conns = newConnections(cmp.Or(config.MaxConnections, defaultMaxConnections), config.Metrics)
	n.subscribe()
	n.followPolicies()
	return n
}

// Run serves until ctx ends. It then stops accepting, lets what is in flight finish,
// and leaves the listening sockets with the keeper for the next server.
func (n *Network) Run(ctx context.Context) error {
	n.http = n.proxy.NewHTTPServer()
	stopLog := n.writeAccessLog()
	defer stopLog()
	defer n.stop()
	if err := n.inherit(ctx); err != nil {
		return fmt.Errorf("list the keeper's sockets: %w", err)
	}
	dns, err := n.openDNS(ctx)
	if err != nil {
		return fmt.Errorf("start the name server: %w", err)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return dns(ctx) })
	group.Go(func() error {
		n.policies.Run(ctx)
		return nil
	})
	group.Go(func() error {
		if err := egress.SetTrap(); err != nil {
			n.config.Logger.Warn("pods cannot reach the outside", "error", err)
		} else if err := n.gate.Run(ctx); err != nil {
			n.config.Logger.Warn("to pods, every port outside will seem open", "error", err)
		}
		return nil
	})
	group.Go(func() error {
		defer context.AfterFunc(ctx, n.queue.ShutDown)()
		n.work(ctx)
		return nil
	})
	return group.Wait()
}

// Trace records which pod gets each of a Service's connections and requests. See proxy.Proxy.Trace.
func (n *Network) Trace(service types.NamespacedName) (take func() timeline.TraceBatch, stop func(), ok bool) {
	return n.proxy.Trace(service)
}

func (n *Network) stop() {
	for _, cancel := range n.unsubscribe {
		cancel()
	}
	n.queue.ShutDown()
	for _, listeners := range n.listeners {
		for _, l := range listeners {
			l.close()
		}
	}
	n.accepting.Wait()

	ctx, cancel := context.WithTimeout(context.Background(), finishTime)
	defer cancel()
	n.http.AskToReconnect()
	n.conns.await(reconnectTime)
	n.http.Close(ctx)
	n.AwaitQuiet(ctx)
	n.conns.closeAll()
	n.authTransports.Close()
	n.proxy.Close()
}
