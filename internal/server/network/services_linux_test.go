package network

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/hostaddr"
	"github.com/evenkeel-project/evenkeel/internal/kube/support"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/netns/netnstest"
	"github.com/evenkeel-project/evenkeel/internal/server/network/egress"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

const refused = "connection refused"

func (f *fixture) expectPublished(service, want string) {
	f.Helper()
	f.await("the annotation of "+service, "["+want+"]", func() string {
		latest, _ := f.reg.Services.Get("default", service)
		return "[" + latest.Annotations[hostaddr.Annotation] + "]"
	})
}

// EP-4
func TestEveryWayInFollowsTheEndpoints(t *testing.T) {
	f := newFixture(t, Config{})
	web := f.pod("web-pod")
	service := f.service("web",
		`{type: LoadBalancer, ports: [{name: t, port: 9000, nodePort: 30001}, {name: u, port: 9000, nodePort: 30001, protocol: UDP}]}`)
	f.expectPublished("web", "9000=127.0.0.1:9000,9000/UDP=127.0.0.1:9000")
	expectAll := func(want string) {
		t.Helper()
		for _, network := range []string{"tcp", "udp"} {
			f.expect(web.ns, network, service.Spec.ClusterIP+":9000", want)
			f.expect(web.ns, network, "10.244.0.1:30001", want)
			f.expect(f.host, network, "127.0.0.1:30001", want)
			f.expect(f.host, network, "127.0.0.1:9000", want)
			f.expect(f.host, network, outsideAddr+":9000", refused)
		}
	}
	for range 2 {
		expectAll(refused)
		err := inNamespace(f.host, func() error { _, err := net.Listen("tcp", "127.0.0.1:9000"); return err })
		if err == nil {
			t.Fatal("another program took the port while the Service had no endpoint")
		}
		f.endpoints(service, web.addr)
		expectAll("web-pod")
		f.check(f.reg.EndpointSlices.Delete("default", "web", metav1.DeleteOptions{}))
	}
	if latest, _ := f.reg.Services.Get("default", "web"); latest.Status.LoadBalancer.Ingress[0].IP != "127.0.0.1" {
		t.Errorf("the status is %v", latest.Status)
	}
	f.check(f.reg.Services.Delete("default", "web", metav1.DeleteOptions{}))
	f.await("only the name server's sockets to be left", "2 held", func() string {
		return fmt.Sprint(len(must(f.Listening(t.Context()))), " held")
	})
}

func TestBusyPortIsRemappedAndConnectionsWaitThroughARestart(t *testing.T) {
	f := newFixture(t, Config{})
	busy := netnstest.Listen(t, f.host, "127.0.0.1:80")
	const spec = `{type: LoadBalancer, ports: [{port: 80}]}`
	f.service("gone", spec)
	f.expectPublished("gone", "80=127.0.0.1:8080")
	f.endpoints(f.service("web", spec), f.pod("web-pod").addr)
	f.expectPublished("web", "80=127.0.0.1:8081")
	f.expectEvent(
		"PortRemapped: Host port 80 is in use or needs privilege, so LoadBalancer port 80 is served at 127.0.0.1:8081")
	f.expect(f.host, "tcp", "127.0.0.1:8081", "web-pod")

	f.stop()
	busy.Close()
	f.check(f.reg.Services.Delete("default", "gone", metav1.DeleteOptions{}))
	waiting := must(dialFrom(f.host, "tcp", "127.0.0.1:8081"))
	f.start(Config{})
	if got := ask(waiting, testenv.Patience); !strings.Contains(got, "web-pod") {
		t.Errorf("the connection that waited got %q", got)
	}
	f.await("the deleted Service's port to be released", "false", func() string {
		return fmt.Sprint(strings.Contains(fmt.Sprint(must(f.Listening(t.Context()))), ":8080"))
	})
}

func TestSourceRanges(t *testing.T) {
	f := newFixture(t, Config{Bind: netip.IPv4Unspecified()})
	f.endpoints(f.service("web",
		`{type: LoadBalancer, loadBalancerSourceRanges: [192.0.2.0/24], ports: [{port: 9000}]}`), f.pod("web-pod").addr)
	f.expect(f.host, "tcp", outsideAddr+":9000", "web-pod")
	f.expect(f.host, "tcp", "127.0.0.1:9000", "reset")
}

func TestNoPortOnTheHostLeadsAroundAServicesAccessRules(t *testing.T) {
	f := newFixture(t, Config{Bind: netip.IPv4Unspecified()})
	f.endpoints(f.service("web", `{type: LoadBalancer, ports: [{port: 9000, nodePort: 30001}]}`), f.pod("web-pod").addr)
	const private = "service.beta.kubernetes.io/aws-load-balancer-internal"
	for _, tt := range []struct {
		annotations map[string]string
		outsider    string
	}{
		{nil, "web-pod"},
		{map[string]string{corev1.AnnotationLoadBalancerSourceRangesKey: "198.51.100.0/24"}, "reset"},
		{map[string]string{private: "true", support.IgnoreAccessRules: "true"}, "web-pod"},
		{map[string]string{private: "true"}, "reset"},
	} {
		must(f.reg.Services.Update("default", "web", func(s *corev1.Service) error {
			s.Annotations = tt.annotations
			return nil
		}))
		f.expect(f.host, "tcp", outsideAddr+":9000", tt.outsider)
		f.expect(f.host, "tcp", outsideAddr+":30001", tt.outsider)
		f.expect(f.host, "tcp", "127.0.0.1:30001", "web-pod")
	}
	for _, exposure := range f.network.Exposed() {
		if !exposure.Listening.Addr().IsUnspecified() {
			t.Errorf("port %d is said to listen on %s, want 0.0.0.0", exposure.Port, exposure.Listening)
		}
	}
}

func TestHostPortFollowsItsPod(t *testing.T) {
	f := newFixture(t, Config{})
	web := f.pod("web-pod")
	must(f.reg.Pods.Create(&corev1.Pod{ObjectMeta: meta("web"), Spec: decode[corev1.PodSpec](
		`containers: [{name: app, image: app, ports: [{containerPort: 8080, hostPort: 9000, hostIP: ` + outsideAddr + `}]}]`)}))
	must(f.reg.Pods.UpdateStatus("default", "web", func(pod *corev1.Pod) error {
		pod.Status.PodIP = web.addr.String()
		return nil
	}))
	f.expect(f.host, "tcp", "127.0.0.1:9000", "web-pod")
	f.expect(f.host, "tcp", outsideAddr+":9000", refused)
	f.expect(web.ns, "tcp", "10.244.0.1:9000", "web-pod")
	f.check(f.reg.Pods.Delete("default", "web", metav1.DeleteOptions{}))
	f.expect(f.host, "tcp", "127.0.0.1:9000", refused)
}

func TestConnectionsPastTheLimitAreResetAndOtherServicesCarryOn(t *testing.T) {
	f := newFixture(t, Config{})
	web := f.pod("web-pod")
	crowded, other := f.service("crowded", `ports: [{port: 80}]`), f.service("other", `ports: [{port: 80}]`)
	f.endpoints(crowded, web.addr)
	f.endpoints(other, web.addr)
	f.expect(nil, "tcp", crowded.Spec.ClusterIP+":80", "web-pod")
	f.stop()
	f.start(Config{Settings: Settings{MaxConnections: 4}})
	for range 3 {
		defer must(dialFrom(nil, "tcp", crowded.Spec.ClusterIP+":80")).Close()
	}
	f.expect(nil, "tcp", crowded.Spec.ClusterIP+":80", "reset")
	f.expect(nil, "tcp", other.Spec.ClusterIP+":80", "web-pod")
}

func (f *fixture) expectName(ns *os.File, network, name, want string) {
	f.Helper()
	f.await("the address of "+name, want, func() string {
		conn, err := dialFrom(ns, network, "10.96.0.10:53")
		if err != nil {
			return err.Error()
		}
		defer conn.Close()
		reply, _, err := new(dns.Client).ExchangeWithConn(new(dns.Msg).SetQuestion(name+".", dns.TypeA),
			&dns.Conn{Conn: conn})
		return fmt.Sprint(reply, err)
	})
}

func TestNamesOverUDPAndTCP(t *testing.T) {
	f := newFixture(t, Config{})
	client, service := f.pod("client"), f.service("web", `ports: [{port: 80}]`)
	for _, network := range []string{"udp", "tcp"} {
		f.expectName(client.ns, network, "web.default.svc.cluster.local", "A\t"+service.Spec.ClusterIP)
	}
}

func TestEgress(t *testing.T) {
	for _, tt := range []struct {
		config                  Config
		outside, loopback, name string
	}{
		{Config{}, refused, refused, "NXDOMAIN"},
		{Config{Settings: Settings{AllowEgress: true}}, "outside-server", refused, "NXDOMAIN"},
		{Config{Settings: Settings{AllowHostLoopback: true}}, refused, "loopback-server", egress.HostLoopback.String()},
	} {
		t.Run(fmt.Sprint("egress ", tt.config.AllowEgress, ", loopback ", tt.config.AllowHostLoopback),
			func(t *testing.T) {
				f := newFixture(t, tt.config)
				f.serveName(f.host, outsideAddr+":8080", "outside-server")
				f.serveName(f.host, "127.0.0.1:8080", "loopback-server")
				client := f.pod("client")
				for _, from := range []*os.File{client.ns, nil} {
					f.expect(from, "tcp", outsideAddr+":8080", tt.outside)
					f.expect(from, "tcp", egress.HostLoopback.String()+":8080", tt.loopback)
					if tt.config.AllowEgress || !tt.config.AllowHostLoopback {
						f.expect(from, "udp", outsideAddr+":8080", tt.outside)
					}
				}
				f.expect(client.ns, "tcp", "10.244.0.1:8080", refused)
				f.expect(client.ns, "tcp", egress.Trap.String(), "connection re")
				f.expectName(client.ns, "udp", egress.HostName, tt.name)

				external := f.service("external", `ports: [{port: 80}]`)
				f.endpoints(external, netip.MustParseAddr(outsideAddr))
				f.expect(client.ns, "tcp", external.Spec.ClusterIP+":80",
					map[bool]string{true: "outside-server", false: "reset"}[tt.config.AllowEgress])
			})
	}
}
