package network

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/keeper"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/netns"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/netns/netnstest"
	"github.com/evenkeel-project/evenkeel/internal/server/network/podnet"
	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// The test process's own namespace is the cluster network, so these tests run one at a time.
func TestMain(m *testing.M) { netnstest.Main(m) }

// outsideAddr belongs to the stand-in for the host, which has no other link.
const outsideAddr = "192.0.2.10"

type fixture struct {
	*testing.T
	reg     *registry.Registry
	bridge  *podnet.Network
	host    *os.File
	network *Network
	stop    func()

	mu      sync.Mutex
	sockets map[keeper.Socket]*os.File
}

func newFixture(t *testing.T, config Config) *fixture {
	f := &fixture{T: t, host: netnstest.New(t), reg: registry.InMemory(), sockets: map[keeper.Socket]*os.File{}}
	f.bridge = must(podnet.Open())
	f.check(netns.Do(f.host, func() error {
		loopback := must(netlink.LinkByName("lo"))
		if err := netlink.AddrAdd(loopback, must(netlink.ParseAddr(outsideAddr+"/32"))); err != nil {
			return err
		}
		return netlink.LinkSetUp(loopback)
	}))
	t.Cleanup(func() {
		f.stop()
		for _, file := range f.sockets {
			file.Close()
		}
		f.bridge.Close()
	})
	f.start(config)
	return f
}

func (f *fixture) start(config Config) {
	config.Registry = f.reg
	config.Sockets = f
	if config.Bridge == nil {
		config.Bridge = f.bridge
	}
	config.Mode = route.Safe
	config.Logger = slog.New(slog.NewTextHandler(f.Output(), nil))
	f.network = must(New(f.Context(), config))
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- f.network.Run(ctx) }()
	f.stop = sync.OnceFunc(func() { cancel(); f.check(<-stopped) })
}

func (f *fixture) Listen(_ context.Context, network, address string, onHost bool) (*os.File, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	socket := keeper.Socket{Network: network, Address: address, OnHost: onHost}
	listen := func() (err error) {
		var conn io.Closer
		if strings.HasPrefix(network, "udp") {
			conn, err = net.ListenPacket(network, address)
		} else {
			var config net.ListenConfig
			config.SetMultipathTCP(false)
			conn, err = config.Listen(context.Background(), network, address)
		}
		if err == nil {
			defer conn.Close()
			f.sockets[socket], err = conn.(interface{ File() (*os.File, error) }).File()
		}
		return err
	}
	if f.sockets[socket] == nil {
		if err := inNamespace(map[bool]*os.File{true: f.host}[onHost], listen); err != nil {
			return nil, err
		}
	}
	return duplicate(f.sockets[socket])
}

func (f *fixture) Release(_ context.Context, network, address string, onHost bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	socket := keeper.Socket{Network: network, Address: address, OnHost: onHost}
	defer delete(f.sockets, socket)
	return f.sockets[socket].Close()
}

func (f *fixture) Listening(context.Context) ([]keeper.Socket, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Keys(f.sockets)), nil
}

func (f *fixture) DialHost(_ context.Context, network, address string) (net.Conn, error) {
	return dialFrom(f.host, network, address)
}

func duplicate(file *os.File) (copied *os.File, err error) {
	controlErr := must(file.SyscallConn()).Control(func(fd uintptr) {
		var n int
		n, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0)
		copied = os.NewFile(uintptr(n), file.Name())
	})
	return copied, errors.Join(controlErr, err)
}

// inNamespace takes nil for the cluster network.
func inNamespace(ns *os.File, fn func() error) error {
	if ns == nil {
		return fn()
	}
	return netns.Do(ns, fn)
}

func dialFrom(ns *os.File, network, address string) (conn net.Conn, err error) {
	err = inNamespace(ns, func() error { conn, err = net.DialTimeout(network, address, testenv.Patience); return err })
	return conn, err
}

type testPod struct {
	ns   *os.File
	addr netip.Addr
}

// pod answers with its name on port 8080.
func (f *fixture) pod(name string) testPod {
	ns := netnstest.New(f)
	f.serveName(ns, ":8080", name)
	return testPod{ns, must(f.bridge.Attach(ns))}
}

// serveName answers HTTP and UDP at address.
func (f *fixture) serveName(ns *os.File, address, name string) {
	listener := netnstest.Listen(f, ns, address)
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, name)
			if r.URL.Path == "/forwarded" {
				for _, part := range []string{"For", "Host", "Proto", "Port"} {
					fmt.Fprint(w, " ", r.Header.Get("X-Forwarded-"+part))
				}
			}
		}))
	}()
	var udp net.PacketConn
	f.check(netns.Do(ns, func() (err error) { udp, err = net.ListenPacket("udp4", address); return err }))
	f.Cleanup(func() { udp.Close() })
	go func() {
		for _, from, err := udp.ReadFrom(make([]byte, 64)); err == nil; _, from, err = udp.ReadFrom(make([]byte, 64)) {
			_, _ = udp.WriteTo([]byte(name), from)
		}
	}()
}

func (f *fixture) service(name, spec string) *corev1.Service {
	return must(f.reg.Services.Create(&corev1.Service{ObjectMeta: meta(name), Spec: decode[corev1.ServiceSpec](spec)}))
}

// endpoints sends all of a Service's ports to port 8080 of addr.
func (f *fixture) endpoints(service *corev1.Service, addr netip.Addr) {
	slice := &discoveryv1.EndpointSlice{ObjectMeta: meta(service.Name), AddressType: discoveryv1.AddressTypeIPv4,
		Endpoints: []discoveryv1.Endpoint{{Addresses: []string{addr.String()}}}}
	slice.Labels = map[string]string{discoveryv1.LabelServiceName: service.Name}
	for _, port := range service.Spec.Ports {
		slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{
			Name: &port.Name, Protocol: &port.Protocol, Port: new(int32(8080)),
		})
	}
	must(f.reg.EndpointSlices.Create(slice))
}

// expect waits until asking address from ns gives an answer or an error that contains want.
func (f *fixture) expect(ns *os.File, network, address, want string) {
	f.Helper()
	f.await(network+" "+address, want, func() string {
		conn, err := dialFrom(ns, network, address)
		if err != nil {
			return err.Error()
		}
		return ask(conn, time.Second)
	})
}

func ask(conn net.Conn, limit time.Duration) string {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(limit))
	_, writeErr := io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n")
	answer := make([]byte, 1024)
	n, err := conn.Read(answer)
	return fmt.Sprint(string(answer[:n]), " ", errors.Join(writeErr, err))
}

func (f *fixture) await(what, want string, get func() string) {
	f.Helper()
	testenv.Eventually(f.T, what, func() error {
		if got := get(); !strings.Contains(got, want) {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return nil
	})
}

func (f *fixture) expectEvent(want string) {
	f.Helper()
	f.await("an event", want, func() (all string) {
		for _, event := range f.reg.Events.List("") {
			all += event.Reason + ": " + event.Message + "\n"
		}
		return all
	})
}

func (f *fixture) check(err error) {
	f.Helper()
	testenv.Must(f, err)
}

func meta(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "default", Name: name} }

func decode[T any](text string) (value T) {
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		panic(err)
	}
	return value
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
