package carrier

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/server/network/access"
	"github.com/evenkeel-project/evenkeel/internal/server/network/clusterdns"
	"github.com/evenkeel-project/evenkeel/internal/server/network/egress"
	"github.com/evenkeel-project/evenkeel/internal/server/network/feed"
	"github.com/evenkeel-project/evenkeel/internal/server/network/gateway"
	"github.com/evenkeel-project/evenkeel/internal/server/network/ingress"
	"github.com/evenkeel-project/evenkeel/internal/server/network/logfile"
	"github.com/evenkeel-project/evenkeel/internal/server/network/policy"
	"github.com/evenkeel-project/evenkeel/internal/server/network/proxy"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
	"github.com/evenkeel-project/evenkeel/internal/server/network/router"
)

// CertificateCheck is how often the certificates' dates are looked at again.
const CertificateCheck = time.Minute

// Settings are what a carrier is started with. Other settings take another carrier.
type Settings struct {
	Mode        route.Mode
	EndpointLag time.Duration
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
	// CertificateDir, if set, is where the server keeps the Ingress's last good certificates.
	CertificateDir string
	// GatewayCertificateDir does the same for Gateways.
	GatewayCertificateDir string
	// HostAliases map names outside the cluster to the names that answer for them.
	HostAliases       map[string]string
	AllowEgress       bool
	AllowHostLoopback bool
}

// Sockets is the keeper. It holds the listening sockets, so connections wait while no carrier accepts them.
type Sockets interface {
	Listen(ctx context.Context, network, address string, onHost bool) (*os.File, error)
	DialHost(ctx context.Context, network, address string) (net.Conn, error)
}

// Config is what a Carrier needs.
type Config struct {
	Settings
	Sockets Sockets
	// Timeline is for a carrier inside the server. Without it, records go over the link.
	Timeline timeline.Recorder
	Logger   *slog.Logger
}

// Carrier serves nothing until it has had a whole snapshot.
type Carrier struct {
	config  Config
	metrics *prometheus.Registry
	news    *newsDesk

	table          *route.Table
	proxy          *proxy.Proxy
	http           *proxy.HTTPServer
	router         *router.Router
	ingress        *ingress.Ingress
	gateways       atomic.Pointer[gateway.Plan]
	gatewayKeys    *ingress.Keyring
	policies       *policy.Enforcer
	gate           *egress.Gate
	zone           *clusterdns.Zone
	conns          *connections
	authTransports *access.Transports
	accessLog      *logfile.File // optional

	// ownPorts holds the ownPort of each listener inside the cluster network.
	ownPorts sync.Map
	// securePort is the Ingress's HTTPS port on the host.
	securePort atomic.Uint32
	// changedServices holds the names of those whose listeners need another look, for which wake is signalled.
	changedServices sync.Map
	wake            chan struct{}

	// feeders counts the servers that are linked.
	feeders atomic.Int32

	// accepting ends when the carrier retires. acceptors counts the goroutines that depend on it.
	accepting     context.Context
	stopAccepting context.CancelFunc
	acceptors     sync.WaitGroup
	// drainingUntil is nil until then. overdue ends at that time.
	drainingUntil atomic.Pointer[time.Time]
	overdue       context.Context
	expire        context.CancelFunc

	// mu is held while changes are applied, and guards what follows.
	mu             sync.Mutex
	session        *session
	serving        bool
	objects        map[feed.Kind]map[feed.Key]kube.Object
	frontDoorStale bool
	listeners      map[feed.Key]*listener
	// drainLimit is that of the last Retire. drainTimer calls expire.
	drainLimit time.Duration
	drainTimer *time.Timer
}

// New returns a carrier that has yet to be fed. Call Run, and Follow for each connection.
func New(config Config) *Carrier {
	c := &Carrier{
		config: config, metrics: prometheus.NewRegistry(), news: newNewsDesk(), zone: clusterdns.NewZone(),
		wake: make(chan struct{}, 1), frontDoorStale: true,
		objects: map[feed.Kind]map[feed.Key]kube.Object{}, listeners: map[feed.Key]*listener{},
	}
	c.accepting, c.stopAccepting = context.WithCancel(context.Background())
	c.overdue, c.expire = context.WithCancel(context.Background())
	c.table = route.NewTable(route.Config{
		Mode: config.Mode, Lag: config.EndpointLag, Timeline: recorder{c}, Changed: c.noteChanged,
	})
	dialer := egress.Dialer{
		AllowEgress: config.AllowEgress, AllowHostLoopback: config.AllowHostLoopback, DialHost: config.Sockets.DialHost,
	}
	c.gate = egress.NewGate(dialer)
	c.proxy = proxy.New(proxy.Config{
		Mode: config.Mode, Dial: dialAsSource(c.gate.Dial), Metrics: c.metrics, Memory: config.ProxyMemory,
	})
	c.http = c.proxy.NewHTTPServer()
	c.authTransports = access.NewTransports(dialByName(dialer.Dial))
	routing := router.Config{Proxy: c.proxy, TrustedProxies: config.TrustedProxies, Metrics: c.metrics}
	if config.AccessLog != "" {
		c.accessLog = newAccessLog(config.AccessLog, c.metrics)
		routing.AccessLog = c.accessLog
	}
	c.router = router.New(routing)
	c.ingress = ingress.New(c.router, config.CertificateDir)
	c.ingress.SaveNothing()
	c.gatewayKeys = ingress.NewKeyring(config.GatewayCertificateDir)
	c.gatewayKeys.SaveNothing()
	c.policies = policy.NewEnforcer(serversBridge{}, nil)
	c.policies.Throwaway = config.AnyHostPorts
	c.conns = newConnections(cmp.Or(config.MaxConnections, defaultMaxConnections), c.metrics)
	return c
}

// Run returns when the carrier has retired and its last connection is closed.
func (c *Carrier) Run() {
	stopLog := c.writeAccessLog()
	defer stopLog()
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		c.drain()
	}()
	certificates := time.NewTicker(CertificateCheck)
	defer certificates.Stop()
	for {
		select {
		case <-drained:
			return
		case <-c.wake:
			c.refresh(false)
		case <-certificates.C:
			c.refresh(true)
		}
	}
}

// refresh follows the changes that only time brings.
func (c *Carrier) refresh(certificates bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.serving {
		c.frontDoorStale = certificates
		c.settle()
	}
}

func (c *Carrier) noteChanged(service types.NamespacedName) {
	c.changedServices.Store(service, true)
	select {
	case c.wake <- struct{}{}:
	default:
	}
}
