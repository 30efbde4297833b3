//go:build linux

package parity

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testimage"
)

var (
	oneNode    = testenv.Shared("--traffic", "kubernetes")
	threeNodes = testenv.Shared("--traffic", "kubernetes", "--nodes", "3")
)

func TestMain(m *testing.M) { testenv.Main(m, oneNode, threeNodes) }

// cluster is all that a case knows of where it runs.
type cluster struct {
	Kubeconfig string
	Config     *rest.Config
	Client     kubernetes.Interface
	Dynamic    dynamic.Interface
	// Dial connects to the IP address and port of a pod or a Service.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)

	mapper meta.RESTMapper
	// arrivals spaces the cases out, so that they do not all start their pods at once.
	arrivals *time.Ticker
}

// clusters hands each case the cluster that it needs.
type clusters struct {
	name          string
	usual, larger *cluster
	startLarger   sync.Once
}

func connect(t *testing.T) *clusters {
	if *kubeconfig != "" {
		return &clusters{name: "kubernetes", usual: open(t, *kubeconfig, new(net.Dialer).DialContext)}
	}
	testenv.Need(t, "runc")
	return &clusters{name: "evenkeel", usual: start(t, oneNode)}
}

func (all *clusters) suitedTo(t *testing.T, c Case) *cluster {
	if c.Needs != "" && *kubeconfig != "" {
		t.Skipf("the reference cluster lacks %s", c.Needs)
	}
	if c.Needs != SeveralNodes {
		return all.usual
	}
	all.startLarger.Do(func() { all.larger = start(t, threeNodes) })
	if all.larger == nil {
		t.Fatal("the cluster of three nodes did not start")
	}
	return all.larger
}

func start(t *testing.T, shared *testenv.SharedCluster) *cluster {
	busybox, nginx := testimage.Busybox(t), testimage.Nginx(t)
	local := shared.Get(t)
	testimage.Load(t, local.ImageDir, testimage.BusyboxName, busybox)
	testimage.Load(t, local.ImageDir, testimage.NginxName, nginx)
	return open(t, local.Kubeconfig, local.Dial)
}

func open(t *testing.T, path string, dial func(context.Context, string, string) (net.Conn, error)) *cluster {
	config, err := clientcmd.BuildConfigFromFlags("", path)
	testenv.Must(t, err)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	client := kubernetes.NewForConfigOrDie(config)
	return &cluster{
		Kubeconfig: path, Config: config, Client: client, Dynamic: dynamic.NewForConfigOrDie(config), Dial: dial,
		mapper:   restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(client.Discovery())),
		arrivals: time.NewTicker(300 * time.Millisecond),
	}
}
