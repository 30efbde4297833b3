package proxy

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/server/network/route"
	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = time.Minute

// fixture is a proxy for one Service whose pods are servers on loopback.
type fixture struct {
	testing.TB
	proxy *Proxy
	table *route.Table
	port  *route.Port
	pods  int
	// dial, if set, is asked before each connection to a pod.
	dial func(ctx context.Context, address netip.AddrPort) error
}

func newFixture(t testing.TB, mode route.Mode) *fixture {
	f := &fixture{TB: t, table: route.NewTable(route.Config{Mode: mode})}
	f.table.SetService(nil, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Protocol: corev1.ProtocolTCP}}},
	})
	f.port = f.table.Port(types.NamespacedName{Name: "web"}, "")
	f.proxy = New(Config{Mode: mode,
		Dial: func(ctx context.Context, network string, address netip.AddrPort) (net.Conn, error) {
			if f.dial != nil {
				if err := f.dial(ctx, address); err != nil {
					return nil, err
				}
			}
			return new(net.Dialer).DialContext(ctx, network, address.String())
		}})
	t.Cleanup(f.proxy.Close)
	return f
}

// route adds a pod at address. Pods are named 1, 2 and so on.
func (f *fixture) route(address net.Addr) types.UID {
	f.pods++
	name, parsed := fmt.Sprint(f.pods), netip.MustParseAddrPort(address.String())
	f.table.SetSlice(nil, &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: "web"}},
		AddressType: discoveryv1.AddressTypeIPv4, Ports: []discoveryv1.EndpointPort{{Port: new(int32(parsed.Port()))}},
		Endpoints: []discoveryv1.Endpoint{
			{
				Addresses: []string{parsed.Addr().String()},
				TargetRef: &corev1.ObjectReference{Kind: "Pod", UID: types.UID(name)},
			},
		},
	})
	return types.UID(name)
}

// refusingPod routes to a port where nothing can listen.
func (f *fixture) refusingPod() { f.route(&net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}) }

func (f *fixture) listen() *net.TCPListener {
	listener := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	_ = listener.SetDeadline(time.Now().Add(patience))
	f.Cleanup(func() { listener.Close() })
	return listener
}

func (f *fixture) httpPod(handler http.HandlerFunc) types.UID {
	server := &http.Server{Handler: handler, Protocols: new(http.Protocols), ErrorLog: silentLog}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	listener := f.listen()
	go func() { _ = server.Serve(listener) }()
	f.Cleanup(func() { server.Close() })
	return f.route(listener.Addr())
}

func (f *fixture) front(serve func(ctx context.Context, conn *net.TCPConn)) string {
	listener := f.listen()
	var running sync.WaitGroup
	running.Go(func() {
		for conn, err := listener.AcceptTCP(); err == nil; conn, err = listener.AcceptTCP() {
			running.Go(func() { serve(f.Context(), conn) })
		}
	})
	f.Cleanup(func() { listener.Close(); running.Wait() })
	return listener.Addr().String()
}

func (f *fixture) tcpFront() string {
	return f.front(func(ctx context.Context, conn *net.TCPConn) { f.proxy.ServeTCP(ctx, conn, f.port) })
}

func (f *fixture) httpFront() string {
	server := f.proxy.NewHTTPServer()
	f.Cleanup(func() { server.Close(f.Context()) })
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.proxy.Forward(w, r, Target{Port: f.port})
	})
	return f.front(func(ctx context.Context, conn *net.TCPConn) { server.Serve(ctx, conn, nil, handler, func() {}) })
}

func (f *fixture) adopt(conn net.Conn, err error) *net.TCPConn {
	f.Helper()
	testkit.Must(f, err)
	_ = conn.SetDeadline(time.Now().Add(patience))
	f.Cleanup(func() { conn.Close() })
	return conn.(*net.TCPConn)
}

// expectHeld looks for longer than anything but an owed reply can hold a drain.
func (f *fixture) expectHeld(pod types.UID) {
	f.Helper()
	if f.drains(pod, quietPeriod*5/4) {
		f.Error("the pod may be stopped, though it owes a reply")
	}
}

func (f *fixture) expectDrained(pod types.UID) {
	f.Helper()
	if !f.drains(pod, patience) {
		f.Fatal("the drain did not end")
	}
}

func (f *fixture) drains(pod types.UID, within time.Duration) bool {
	ctx, cancel := context.WithTimeout(f.Context(), within)
	defer cancel()
	f.table.Drain(ctx, pod)
	return ctx.Err() == nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
