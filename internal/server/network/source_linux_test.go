package network

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"testing"

	"github.com/vishvananda/netlink"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/evenkeel-project/evenkeel/internal/sandbox/netns"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/netns/netnstest"
)

// peerSeenBy asks the pod behind a port of the host who the client is.
func (f *fixture) peerSeenBy(client string, port int) string {
	transport := &http.Transport{DisableKeepAlives: true}
	transport.DialContext = func(ctx context.Context, network, address string) (conn net.Conn, err error) {
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(client)}}
		err = netns.Do(f.host, func() error { conn, err = dialer.DialContext(ctx, network, address); return err })
		return conn, err
	}
	answer, err := transport.RoundTrip(must(http.NewRequestWithContext(f.Context(), http.MethodGet,
		fmt.Sprintf("http://%s:%d", outsideAddr, port), nil)))
	if err != nil {
		return err.Error()
	}
	defer answer.Body.Close()
	return string(must(io.ReadAll(answer.Body)))
}

func TestWithALocalPolicyPodsSeeTheirClients(t *testing.T) {
	f := newFixture(t, Config{Bind: netip.IPv4Unspecified(), Settings: Settings{AllowEgress: true}})
	const neighbour, lookalike = "192.0.2.11", "10.244.0.9"
	f.check(netns.Do(f.host, func() error {
		loopback := must(netlink.LinkByName("lo"))
		f.check(netlink.AddrAdd(loopback, must(netlink.ParseAddr(lookalike+"/32"))))
		return netlink.AddrAdd(loopback, must(netlink.ParseAddr(neighbour+"/32")))
	}))
	ns := netnstest.New(t)
	server := &http.Server{Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RemoteAddr) })
	listener := netnstest.Listen(t, ns, ":8080")
	go func() { _ = server.Serve(listener) }()
	pod := must(f.bridge.Attach(ns))
	f.endpoints(f.service("hidden", `{type: LoadBalancer, ports: [{port: 2000}]}`), pod)
	f.endpoints(f.service("shown", `{type: LoadBalancer, externalTrafficPolicy: Local, ports: [{name: a, port: 2001},
  {name: b, port: 2002, appProtocol: http}, {name: c, port: 2003, appProtocol: kubernetes.io/h2c}]}`), pod)

	expect := func(client string, port int, want string) {
		f.Helper()
		f.await(fmt.Sprint(client, " at ", port), "from "+want+":",
			func() string { return "from " + f.peerSeenBy(client, port) })
	}
	expect(neighbour, 2000, "10.244.0.1")
	for port := 2001; port <= 2003; port++ {
		expect(outsideAddr, port, outsideAddr)
		// Asked once and at once, while the first client's connection to the pod is still kept.
		if got, _, _ := net.SplitHostPort(f.peerSeenBy(neighbour, port)); got != neighbour {
			t.Errorf("at port %d, the second client is seen as %q", port, got)
		}
		expect(lookalike, port, "198.19.255.253")
		expect("127.0.0.1", port, "10.244.0.1")
	}
	f.serveName(f.host, neighbour+":7000", "outside")
	f.expect(ns, "tcp", neighbour+":7000", "outside")

	object := &corev1.Pod{ObjectMeta: meta("shown"), Spec: decode[corev1.PodSpec](`containers: [{name: a, image: a}]`)}
	must(f.reg.NetworkPolicies.Create(&networkingv1.NetworkPolicy{
		ObjectMeta: meta("no-egress"), Spec: decode[networkingv1.NetworkPolicySpec](`policyTypes: [Egress]`),
	}))
	f.check(f.network.Admit(must(f.reg.Pods.Create(object)), pod))
	expect(neighbour, 2001, neighbour)
}
