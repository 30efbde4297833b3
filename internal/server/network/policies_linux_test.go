package network

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/addressing"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/netns"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/netns/netnstest"
	"github.com/evenkeel-project/evenkeel/internal/server/network/podnet"
	"github.com/evenkeel-project/evenkeel/internal/server/network/policy"
	"github.com/evenkeel-project/evenkeel/internal/server/network/policy/policytest"
)

const (
	// silence is how long a test listens before it believes that a packet was dropped.
	silence = 100 * time.Millisecond

	onlyAppToDB = `{podSelector: {matchLabels: {app: db}},
      ingress: [{from: [{podSelector: {matchLabels: {app: app}}}]}]}`
	bothPorts = `ports: [{name: tcp, port: 80}, {name: udp, port: 80, protocol: UDP}]`
)

func (p testPod) address() string { return p.addr.String() + ":8080" }

func (f *fixture) storePod(name string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: meta(name), Spec: decode[corev1.PodSpec](`{containers: [{name: c, image: i}]}`)}
	pod.Labels = map[string]string{"app": name}
	return must(f.reg.Pods.Create(pod))
}

// labelledPod is a pod that the registry knows, with its name as the label app.
func (f *fixture) labelledPod(name string) testPod {
	running := f.pod(name)
	f.check(f.network.Admit(f.storePod(name), running.addr))
	must(f.reg.Pods.UpdateStatus("default", name, func(pod *corev1.Pod) error {
		pod.Status.PodIP = running.addr.String()
		pod.Status.PodIPs = []corev1.PodIP{{IP: pod.Status.PodIP}}
		return nil
	}))
	return running
}

func (f *fixture) policy(name, spec string) {
	f.Cleanup(func() { f.stop(); f.check(f.bridge.SetFilter(nil)) })
	object := &networkingv1.NetworkPolicy{ObjectMeta: meta(name), Spec: decode[networkingv1.NetworkPolicySpec](spec)}
	must(f.reg.NetworkPolicies.Create(object))
	f.check(f.network.policies.Sync())
}

// connects reports whether a TCP handshake ends, or a datagram is answered, within limit.
func connects(from *os.File, network, address string, limit time.Duration) bool {
	var conn net.Conn
	dialer := net.Dialer{Timeout: limit}
	if inNamespace(from, func() (err error) { conn, err = dialer.Dial(network, address); return err }) != nil {
		return false
	}
	if network == "udp" {
		return strings.HasSuffix(ask(conn, limit), "<nil>")
	}
	conn.Close()
	return true
}

func (f *fixture) expectDropped(from *os.File, network, address string) {
	f.Helper()
	if connects(from, network, address, silence) {
		f.Errorf("%s %s was reached", network, address)
	}
}

// expectHangUp is for what only the proxy can refuse, after the handshake.
func (f *fixture) expectHangUp(from *os.File, address string) {
	f.Helper()
	conn, err := dialFrom(from, "tcp", address)
	if err != nil {
		return
	}
	if answer := ask(conn, time.Minute); !strings.Contains(answer, "reset") && !strings.Contains(answer, "EOF") {
		f.Errorf("%s answered %q", address, answer)
	}
}

func TestPolicyHoldsOnEveryWayIn(t *testing.T) {
	f := newFixture(t, Config{})
	db, app, other := f.labelledPod("db"), f.labelledPod("app"), f.labelledPod("other")
	service := f.service("db", `{type: NodePort, `+bothPorts+`}`)
	f.endpoints(service, db.addr)
	must(f.reg.Ingresses.Create(&networkingv1.Ingress{ObjectMeta: meta("db"),
		Spec: decode[networkingv1.IngressSpec](`{defaultBackend: {service: {name: db, port: {name: tcp}}}}`)}))
	nodePort := fmt.Sprint(":", service.Spec.Ports[0].NodePort)
	f.expect(f.host, "tcp", "127.0.0.1"+nodePort, "db")
	f.expect(other.ns, "tcp", "10.244.0.1:80", "db")
	f.policy("db", onlyAppToDB)

	for _, network := range []string{"tcp", "udp"} {
		for _, address := range []string{db.address(), service.Spec.ClusterIP + ":80"} {
			f.expect(app.ns, network, address, "db")
			f.expect(nil, network, address, "db")
			f.expectDropped(other.ns, network, address)
		}
		f.expect(db.ns, network, other.address(), "other")
	}
	f.expectDropped(other.ns, "tcp", "10.244.0.1"+nodePort)
	f.expectHangUp(f.host, "127.0.0.1"+nodePort)
	f.expect(f.host, "tcp", "127.0.0.1:80", "db")
	f.expect(app.ns, "tcp", "10.244.0.1:80", "db")
	f.expectHangUp(other.ns, "10.244.0.1:80")

	f.policy("host", `{podSelector: {}, ingress: [{from: [{ipBlock: {cidr: 127.0.0.0/8}}]}]}`)
	f.expect(f.host, "tcp", "127.0.0.1"+nodePort, "db")
	for _, name := range []string{"db", "host"} {
		f.check(f.reg.NetworkPolicies.Delete("default", name, metav1.DeleteOptions{}))
	}
	f.expect(other.ns, "tcp", db.address(), "db")
}

func TestServiceThatLeadsBackToTheProxyGivesNoWayRound(t *testing.T) {
	f := newFixture(t, Config{})
	db, other := f.labelledPod("db"), f.labelledPod("other")
	service := f.service("db", `{ports: [{port: 8080}]}`)
	f.endpoints(service, db.addr)
	viaService := f.service("via-service", `{ports: [{port: 80}]}`)
	f.endpoints(viaService, netip.MustParseAddr(service.Spec.ClusterIP))
	viaNode := f.service("via-node", `{ports: [{port: 80}]}`)
	f.endpoints(viaNode, addressing.Gateway)
	must(f.reg.Pods.Create(&corev1.Pod{ObjectMeta: meta("port"), Spec: decode[corev1.PodSpec](
		`{containers: [{name: c, image: i, ports: [{containerPort: 8080, hostPort: 8080}]}]}`)}))
	guarded := f.pod("guarded")
	must(f.reg.Pods.UpdateStatus("default", "port", func(pod *corev1.Pod) error {
		pod.Status.PodIP = guarded.addr.String()
		return nil
	}))
	f.expect(other.ns, "tcp", viaService.Spec.ClusterIP+":80", "db")
	f.expect(other.ns, "tcp", viaNode.Spec.ClusterIP+":80", "guarded")

	f.policy("closed", `{podSelector: {}}`)
	f.expectDropped(other.ns, "tcp", viaService.Spec.ClusterIP+":80")
	f.expectHangUp(other.ns, viaNode.Spec.ClusterIP+":80")
	f.expectHangUp(other.ns, "10.244.0.1:8080")
	f.expectHangUp(f.host, "127.0.0.1:8080")
}

func TestEgressPolicyCoversDNSTheAPIAndTheOutside(t *testing.T) {
	f := newFixture(t, Config{Settings: Settings{AllowEgress: true}})
	app := f.labelledPod("app")
	f.serveName(f.host, outsideAddr+":8080", "outside")
	netnstest.Listen(t, must(os.Open("/proc/self/ns/net")), "10.96.0.1:443")
	f.expect(app.ns, "tcp", outsideAddr+":8080", "outside")
	f.policy("closed", `{podSelector: {}, policyTypes: [Egress]}`)
	for _, address := range []string{"10.96.0.10:53", "10.96.0.1:443", outsideAddr + ":8080"} {
		f.expectDropped(app.ns, "tcp", address)
	}
	f.expectDropped(app.ns, "udp", outsideAddr+":8080")
	f.expect(nil, "tcp", app.address(), "app")

	f.policy("open", `{podSelector: {}, policyTypes: [Egress], egress: [{to: [{ipBlock: {cidr: 192.0.2.0/24}},
      {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}},
       podSelector: {matchLabels: {k8s-app: kube-dns}}}]}]}`)
	f.expect(app.ns, "tcp", outsideAddr+":8080", "outside")
	f.expect(app.ns, "udp", outsideAddr+":8080", "outside")
	if !connects(app.ns, "tcp", "10.96.0.10:53", time.Minute) {
		t.Error("the name server was not reached")
	}
	f.expectDropped(app.ns, "tcp", "10.96.0.1:443")
}

func TestPodIsClosedUntilAdmittedAndThroughARestart(t *testing.T) {
	f := newFixture(t, Config{})
	db, other := f.labelledPod("db"), f.labelledPod("other")
	f.policy("db", onlyAppToDB)
	app := f.pod("app")
	f.expectDropped(app.ns, "udp", other.address())
	f.expectDropped(other.ns, "udp", app.address())
	f.check(f.network.Admit(f.storePod("app"), app.addr))
	f.expect(app.ns, "tcp", db.address(), "db")

	f.stop()
	f.expectDropped(other.ns, "tcp", db.address())
	f.expect(app.ns, "tcp", db.address(), "db")
	f.start(Config{})
	f.expectDropped(other.ns, "tcp", db.address())
	f.expect(db.ns, "tcp", other.address(), "other")
}

func TestPodThatChangesItsOwnNetworkStaysOut(t *testing.T) {
	f := newFixture(t, Config{})
	app, other := f.labelledPod("app"), f.labelledPod("other")
	db := f.labelledPod("db")
	var inbox net.PacketConn
	f.check(netns.Do(db.ns, func() (err error) { inbox, err = net.ListenPacket("udp4", ":9000"); return err }))
	defer inbox.Close()
	f.check(os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0))
	f.policy("db", onlyAppToDB)
	send := func(from *os.File, source, destination netip.Addr, text string) {
		f.check(netns.Do(from, func() error {
			conn := must(net.ListenUDP("udp4", &net.UDPAddr{IP: source.AsSlice(), Port: 9001}))
			defer conn.Close()
			_, err := conn.WriteToUDPAddrPort([]byte(text), netip.AddrPortFrom(destination, 9000))
			return err
		}))
	}
	change := func(edit func(netlink.Link) error) {
		f.check(netns.Do(other.ns, func() error { return edit(must(netlink.LinkByName("eth0"))) }))
	}
	dbMAC := append(net.HardwareAddr{0x02, 0xe4}, db.addr.AsSlice()...)
	change(func(link netlink.Link) error {
		return netlink.NeighSet(&netlink.Neigh{
			LinkIndex: link.Attrs().Index, State: netlink.NUD_PERMANENT, IP: db.addr.AsSlice(), HardwareAddr: dbMAC,
		})
	})

	send(other.ns, other.addr, netip.MustParseAddr("10.244.255.255"), "a broadcast")
	change(func(link netlink.Link) error {
		return netlink.AddrAdd(link, must(netlink.ParseAddr(app.addr.String()+"/32")))
	})
	send(other.ns, app.addr, db.addr, "another pod's address")
	change(func(link netlink.Link) error {
		return netlink.RouteAdd(&netlink.Route{
			Dst: must(netlink.ParseIPNet(db.addr.String() + "/32")), Gw: addressing.Gateway.AsSlice(),
			LinkIndex: link.Attrs().Index,
		})
	})
	send(other.ns, other.addr, db.addr, "a route through the gateway")

	send(app.ns, app.addr, db.addr, "the application")
	f.check(inbox.SetDeadline(time.Now().Add(time.Minute)))
	first := make([]byte, 64)
	n, _, err := inbox.ReadFrom(first)
	if string(first[:n]) != "the application" {
		t.Errorf("the database got %q, %v", first[:n], err)
	}
}

// unableBridge is a kernel that cannot filter until it is mended.
type unableBridge struct {
	*podnet.Network
	mended atomic.Bool
}

func (b *unableBridge) SetFilter(filter *podnet.Filter) error {
	if filter != nil && !b.mended.Load() {
		return errors.ErrUnsupported
	}
	return b.Network.SetFilter(filter)
}

func TestKernelThatCannotFilterClosesTheDoor(t *testing.T) {
	netnstest.Need(t)
	bridge := &unableBridge{Network: must(podnet.Open())}
	defer bridge.Close()
	f := newFixture(t, Config{Bridge: bridge})
	db, app, other := f.labelledPod("db"), f.labelledPod("app"), f.labelledPod("other")
	object := must(f.reg.NetworkPolicies.Create(
		&networkingv1.NetworkPolicy{ObjectMeta: meta("db"), Spec: decode[networkingv1.NetworkPolicySpec](onlyAppToDB)}))
	if warnings := f.network.PolicyWarnings(object); !strings.Contains(fmt.Sprint(warnings), "cut off") {
		t.Errorf("the warnings are %q", warnings)
	}
	f.expectEvent("CannotEnforce")
	f.expectDropped(other.ns, "tcp", db.address())
	f.expect(other.ns, "tcp", app.address(), "app")
	stored, _ := f.reg.Pods.Get("default", "db")
	if f.network.Admit(stored, db.addr) == nil {
		t.Error("a selected pod may start")
	}
	f.labelledPod("unselected")

	bridge.mended.Store(true)
	f.policy("again", onlyAppToDB)
	f.expect(app.ns, "tcp", db.address(), "db")
}

func TestBridgeAgreesWithTheOracle(t *testing.T) {
	f := newFixture(t, Config{})
	f.stop()
	t.Cleanup(func() { f.check(f.bridge.SetFilter(nil)) })
	pods := map[netip.Addr]testPod{}
	var addrs []netip.Addr
	for range 4 {
		pod := f.pod("pod")
		for _, port := range policytest.Ports[1:] {
			f.serveName(pod.ns, fmt.Sprint(":", port), "pod")
		}
		pods[pod.addr], addrs = pod, append(addrs, pod.addr)
	}
	for seed := range uint64(15) {
		world := policytest.NewWorld(rand.New(rand.NewPCG(seed, 1)), addrs)
		f.check(enforcerOf(world, f.bridge).Sync())
		var asking sync.WaitGroup
		ask := func(from netip.Addr, protocol corev1.Protocol, to netip.AddrPort) {
			want, limit := world.Allows(from, false, protocol, to), silence
			if want {
				limit = 10 * time.Second
			}
			if connects(pods[from].ns, strings.ToLower(string(protocol)), to.String(), limit) != want {
				t.Errorf("seed %d: %s to %s %s should be %t", seed, from, protocol, to, want)
			}
		}
		for _, from := range addrs {
			for _, to := range addrs {
				for _, port := range policytest.Ports {
					asking.Go(func() { ask(from, corev1.ProtocolTCP, netip.AddrPortFrom(to, port)) })
					asking.Go(func() { ask(from, corev1.ProtocolUDP, netip.AddrPortFrom(to, port)) })
				}
			}
		}
		asking.Wait()
		if t.Failed() {
			t.Fatal(world)
		}
	}
}

func TestBridgeTakesALargeFilter(t *testing.T) {
	f := newFixture(t, Config{})
	f.stop()
	t.Cleanup(func() { f.check(f.bridge.SetFilter(nil)) })
	var addrs []netip.Addr
	for addr := netip.MustParseAddr("10.244.100.0"); len(addrs) < 1000; addr = addr.Next() {
		addrs = append(addrs, addr)
	}
	random := rand.New(rand.NewPCG(1, 2))
	world := policytest.NewWorld(random, addrs)
	for len(world.Policies) < 50 {
		world.Policies = append(world.Policies, policytest.NewWorld(random, addrs[:9]).Policies...)
	}
	f.check(enforcerOf(world, f.bridge).Sync())
}

func enforcerOf(world policytest.World, kernel policy.Kernel) *policy.Enforcer {
	enforcer := policy.NewEnforcer(kernel, func([]*networkingv1.NetworkPolicy, error) {})
	for name, set := range world.Namespaces {
		enforcer.SetNamespace(nil, &corev1.Namespace{
			ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Labels: set},
		})
	}
	for addr, pod := range world.Pods {
		pod.UID, pod.Status.PodIP = types.UID(addr.String()), addr.String()
		enforcer.SetPod(nil, pod)
	}
	for i, object := range world.Policies {
		object.UID = types.UID(fmt.Sprint(i))
		enforcer.SetPolicy(nil, object)
	}
	return enforcer
}
